"""What a reader returns: plain records, with no image opened."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pytest_cvgl.datasets.framing import Framing
from pytest_cvgl.datasets.published import PublishedSet
from pytest_cvgl.errors import DataError
from pytest_cvgl.geometry import Point
from pytest_cvgl.images import Decoding, Image, decode_image, read_bytes
from pytest_cvgl.model.meta import Intrinsics


class Tile(NamedTuple):
    """An aerial image."""

    id: str
    path: Path
    point: Point | None = None  # of its centre
    metres_per_pixel: float | None = None
    size: tuple[int, int] | None = None  # the width and height that positions in it assume
    cut: Callable[[], Image] | None = None  # makes its pixels, where `path` is a larger map
    place: str | None = None  # a name that it shares with other images of the same place
    needs: tuple[Path, ...] = ()  # any further files that `cut` reads
    decoding: Decoding = Decoding()  # set by `open_dataset`

    def read(self) -> Image:
        return self.cut() if self.cut else self.decode(read_bytes(self.path))

    def decode(self, file: bytes) -> Image:
        return decode_image(file, self.path, self.decoding)

    @property
    def arguments(self) -> dict[str, str]:
        """The data arguments that decide what `read` makes of the file."""
        return self.decoding.arguments

    def extent(self, size: Sequence[int]) -> tuple[float, float]:
        """Its width and height in metres, given the size in pixels that its file has."""
        if self.size not in (None, tuple(size)):
            raise DataError(
                f"{self.path} is {size[0]}×{size[1]}, but its labels and scale are for "
                f"{'×'.join(map(str, self.size or ()))}. Use the tiles as they were downloaded."
            )
        if self.metres_per_pixel is None:
            raise DataError(f"{self.path} has no metres per pixel, which localization needs.")
        return size[0] * self.metres_per_pixel, size[1] * self.metres_per_pixel


class Position(NamedTuple):
    """The camera's place in a tile, in pixels from the top-left corner."""

    tile: str
    x: float
    y: float


class Query(NamedTuple):
    """A ground image and the truth about it. Tiles are named by id."""

    id: str
    path: Path
    tile: str
    point: Point | None = None
    group: str | None = None
    positions: tuple[Position, ...] = ()  # to localize in; every query has equally many
    overlapping: tuple[str, ...] = ()  # other tiles that cover it, for `hit_rate`
    nearby: tuple[str, ...] = ()  # tiles that `near_recall@K` accepts
    extra: Mapping[str, str] = {}
    heading: float | None = None  # of its middle column, in degrees clockwise from the tile's up
    intrinsics: Intrinsics | None = None
    other_tiles: tuple[str, ...] = ()  # as true as `tile` is, for retrieval
    cluster: str | None = None  # shared by queries that are not independent, as on one drive
    # `open_dataset` sets these two.
    decoding: Decoding = Decoding()
    framing: Framing | None = None

    def read(self) -> Image:
        """The clean image, as the model gets it."""
        return self.decode(read_bytes(self.path))

    def decode(self, file: bytes) -> Image:
        image = decode_image(file, self.path, self.decoding)
        return self.framing.apply(image) if self.framing else image

    @property
    def true_tiles(self) -> tuple[str, ...]:
        return self.tile, *self.other_tiles

    @property
    def arguments(self) -> dict[str, str]:
        """The data arguments that decide what `read` makes of the file."""
        return self.decoding.arguments | (self.framing.arguments if self.framing else {})


@dataclass(frozen=True)
class Dataset:
    """One split of a dataset: its queries with their truth, and its gallery of tiles.

    A reader gives the first group of fields, and `open_dataset` adds the second after it has
    looked for every file. A dataset holds no pixels and never changes, so each process of a run
    opens or inherits its own.
    """

    queries: Sequence[Query] = field(repr=False)
    gallery: Sequence[Tile] = field(repr=False)
    tasks: tuple[str, ...] = ("retrieval",)
    protocol: Mapping[str, str] = field(default_factory=dict)  # choices that change the scores
    official_queries: int | None = None
    synthetic: bool = False
    # Generated files differ a little between processors, so this recipe identifies them instead.
    generated_as: str = ""
    heading_range: float | None = None  # degrees to either side, if a prior limits the headings
    has_panoramas: bool = True  # or may have, so that `heading=unknown` can turn them
    north_in_the_middle: bool = False  # of every panorama, with north at the top of every tile
    test_turns: Callable[[], Sequence[float]] | None = None  # if its protocol fixes those angles
    query_view: str = "ground"  # "aerial" if it searches among ground images for a tile's place
    one_percent: int | None = None  # the K of `recall@1%`, if the dataset has its own rule

    name: str = "custom"
    split: str = "test"
    options: tuple[str, ...] = field(default=(), repr=False)  # that open it for `cvgl show`
    skipped_files: int = 0
    frost: Sequence[Image] | None = field(default=None, repr=False)
    published: Mapping[str, PublishedSet] = field(default_factory=dict)  # by view

    @cached_property
    def tile_index(self) -> dict[str, int]:
        return {tile.id: index for index, tile in enumerate(self.gallery)}

    @cached_property
    def has_headings(self) -> bool:
        return all(query.heading is not None for query in self.queries)

    @property
    def tile_view(self) -> str:
        return "aerial" if self.query_view == "ground" else "ground"

    def records(self, view: str) -> Sequence[Query] | Sequence[Tile]:
        return self.queries if view == self.query_view else self.gallery

    def pixel_arguments(self, view: str) -> dict[str, str]:
        """The data arguments that this view's clean images depend on, as an export records them."""
        first = self.records(view)[0]
        is_cut = isinstance(first, Tile) and first.cut  # and so made as the protocol says
        return first.arguments | (dict(self.protocol) if is_cut else {})

    def tile(self, tile_id: str) -> Tile:
        return self.gallery[self.tile_index[tile_id]]
