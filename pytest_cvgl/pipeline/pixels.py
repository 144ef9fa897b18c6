"""The pixels of any image in any subset, and what a model may know about them. Needs no torch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from numpy.random import Generator, default_rng

from pytest_cvgl.corruptions import PUBLISHED_JPEG_QUALITY, Corrupter
from pytest_cvgl.corruptions.jpeg_step import through_jpeg
from pytest_cvgl.corruptions.own import OwnCorruption
from pytest_cvgl.datasets.records import Dataset, Query, Tile
from pytest_cvgl.errors import DataError, OptionError
from pytest_cvgl.images import Image, read_bytes
from pytest_cvgl.model.meta import Meta
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import CLEAN, Subset


class Picture(NamedTuple):
    """An image as `prepare_*` receives it."""

    pixels: Image
    meta: Meta


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a run's pixels. Each loader process holds a copy."""

    dataset: Dataset
    seed: int = 0
    own: Mapping[str, OwnCorruption] = field(default_factory=dict)

    def source(self, view: str, index: int) -> "Source":
        """A query by its index in the dataset, or a tile by its index in the gallery."""
        return Source(self, view, self.dataset.records(view)[index])


class Source:
    """One ground image or tile. It is decoded once, for as many subsets as are asked of it."""

    def __init__(self, recipe: Recipe, view: str, record: Query | Tile) -> None:
        self.recipe, self.view, self.record = recipe, view, record
        self.decoded: Image | None = None  # once it is read; a caller that has it may set it
        self._expected: dict[Subset, Generator] = {}
        self._corrupter: Corrupter | None = None
        self._bytes: bytes | None = None

    def expect(self, subsets: Iterable[Subset]) -> None:
        """Name the subsets that will be asked for, so that severities can share work.

        This changes no pixel, and other subsets may still be asked for.
        """
        self._expected = {subset: self._generator(subset) for subset in subsets if subset != CLEAN}
        self._corrupter = None

    def picture(self, subset: Subset) -> Picture:
        """Decode, corrupt, and go through JPEG as the published files did."""
        record, published = self.record, self.recipe.dataset.published.get(self.view)
        if subset == CLEAN:
            pixels = self._clean.copy()  # an adapter may change it in place
        elif published:
            pixels = published.read(record, subset, self._clean)
        else:
            pixels = self.corrupted(subset)
            through_jpeg(pixels, PUBLISHED_JPEG_QUALITY, out=pixels)
        # The id differs wherever the pixels do, so that no cache can confuse two images.
        origin: list[object] = [] if subset == CLEAN else [subset, self.recipe.seed]
        origin += self.recipe.dataset.protocol.items()
        opaque_id, (height, width, _) = digest(self.view, record.id, *origin), pixels.shape
        if isinstance(record, Tile):
            return Picture(pixels, Meta(opaque_id, width, height, record.metres_per_pixel))
        dataset, fov = self.recipe.dataset, record.framing and record.framing.fov
        meta = Meta(
            opaque_id,
            width,
            height,
            extra=dict(record.extra),
            intrinsics=record.intrinsics,
            heading_range=dataset.heading_range or (180 if dataset.has_headings else 0),
            fov=fov if fov != 360 else None,
        )
        return Picture(pixels, meta)

    def corrupted(self, subset: Subset) -> Image:
        """The image before its JPEG step."""
        recipe, (name, severity) = self.recipe, subset
        corruption, frost = recipe.own.get(name, name), recipe.dataset.frost
        try:
            self._corrupter = self._corrupter or Corrupter(self._clean, self._expected)
            rng = self._expected.pop(subset, None) or self._generator(subset)
            return self._corrupter.corrupt(corruption, severity, seed=rng, frost=frost)
        except OptionError as error:
            raise DataError(f"Cannot corrupt {self.record.path}. {error}") from None

    def content(self) -> str:
        """A hash of the file, or of the pixels if they are cut from a larger map."""
        return digest(self._clean.tobytes() if self._is_cut else self._file)

    def _generator(self, subset: Subset) -> Generator:
        # A tile may have its query's id, and the same snow on both would help to match them.
        apart = ["aerial"] if self.view == "aerial" else []
        return default_rng(int(digest(self.recipe.seed, self.record.id, subset, *apart), 16))

    @property
    def _is_cut(self) -> bool:
        return isinstance(self.record, Tile) and self.record.cut is not None

    @property
    def _file(self) -> bytes:
        """In Python 3.11, a `cached_property` would let only one thread read a file at a time."""
        if self._bytes is None:
            self._bytes = read_bytes(self.record.path)
        return self._bytes

    @property
    def _clean(self) -> Image:
        if self.decoded is None:
            self.decoded = self.record.read() if self._is_cut else self.record.decode(self._file)
        return self.decoded
