"""The pixels of each ground image and tile, and what a model may know about them."""

import threading
from typing import NamedTuple

from pytest_cvgl.corruptions import PUBLISHED_JPEG_QUALITY, corrupt
from pytest_cvgl.datasets.records import Query, Tile
from pytest_cvgl.errors import DataError, OptionError
from pytest_cvgl.images import Image, decode_image, decode_jpeg, encode_jpeg, read_bytes
from pytest_cvgl.meta import Meta
from pytest_cvgl.scoring.plan import Plan
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import CLEAN, Subset


class Picture(NamedTuple):
    pixels: Image
    meta: Meta
    content: str = ""  # a hash of a gallery tile's file


class GroundImage:
    """One query in any subset. Its panorama is decoded once, by the first thread to need it."""

    def __init__(self, plan: Plan, position: int) -> None:
        self._plan, self._position = plan, position
        self._query = plan.order[position]
        self._clean: Image | None = None
        self._lock = threading.Lock()

    def picture(self, subset: Subset) -> Picture:
        pixels = self._pixels(subset)
        height, width, _ = pixels.shape
        opaque_id = digest("ground", self._query.id, self._origin(subset))
        return Picture(pixels, Meta(opaque_id, width, height, extra=dict(self._query.extra)))

    def jpeg(self, subset: Subset) -> bytes:
        """The file that a corrupted set would hold."""
        plan, query = self._plan, self._query
        actual = plan.actual_subset(subset, self._position)
        try:
            corrupted = corrupt(
                self._decoded(),
                plan.own.get(actual.corruption, actual.corruption),
                actual.severity,
                seed=image_seed(plan.seed, query, actual),
                frost=plan.dataset.frost,
            )
        except OptionError as error:
            raise DataError(f"Cannot corrupt {query.path}. {error}") from None
        return encode_jpeg(corrupted, PUBLISHED_JPEG_QUALITY)

    def _origin(self, subset: Subset) -> object:
        """What tells this image from the query's others, so that no cache can confuse them."""
        plan, published = self._plan, self._plan.dataset.published
        if subset == CLEAN or (published and published.is_mixed):
            return subset
        return plan.actual_subset(subset, self._position), plan.seed

    def _pixels(self, subset: Subset) -> Image:
        plan, published = self._plan, self._plan.dataset.published
        if subset == CLEAN:
            return self._decoded().copy()  # an adapter may change it in place
        if not published:
            return decode_jpeg(self.jpeg(subset))
        if not published.is_mixed:
            subset = plan.actual_subset(subset, self._position)
        return published.read(self._query, subset, self._decoded())

    def _decoded(self) -> Image:
        with self._lock:
            if self._clean is None:
                self._clean = self._query.read()
            return self._clean


def image_seed(run_seed: int, query: Query, subset: Subset) -> int:
    return int(digest(run_seed, query.id, subset), 16)


def tile_picture(tile: Tile, *, hashed: bool = False) -> Picture:
    data = b"" if tile.cut else read_bytes(tile.path)
    pixels = tile.cut() if tile.cut else decode_image(data, tile.path, tile.decoding)
    height, width, _ = pixels.shape
    meta = Meta(digest("aerial", tile.id), width, height, tile.metres_per_pixel)
    return Picture(pixels, meta, digest(data or pixels.tobytes()) if hashed else "")
