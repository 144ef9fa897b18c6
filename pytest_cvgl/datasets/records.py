"""What a reader returns: plain records, with no image opened."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pytest_cvgl.datasets.published import PublishedSet
from pytest_cvgl.geometry import Point
from pytest_cvgl.images import Decoding, Image, read_image


class Tile(NamedTuple):
    """An aerial image."""

    id: str
    path: Path
    point: Point | None = None  # of its centre
    metres_per_pixel: float | None = None
    size: tuple[int, int] | None = None  # the width and height that positions in it assume
    cut: Callable[[], Image] | None = None  # makes its pixels, where `path` is a larger map
    decoding: Decoding = Decoding()  # set by `open_dataset`

    def read(self) -> Image:
        return self.cut() if self.cut else read_image(self.path, self.decoding)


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
    decoding: Decoding = Decoding()  # set by `open_dataset`

    def read(self) -> Image:
        return read_image(self.path, self.decoding)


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

    name: str = "custom"
    split: str = "test"
    skipped_files: int = 0
    frost: Sequence[Image] | None = field(default=None, repr=False)
    published: PublishedSet | None = None

    @cached_property
    def tile_index(self) -> dict[str, int]:
        return {tile.id: index for index, tile in enumerate(self.gallery)}

    def tile(self, tile_id: str) -> Tile:
        return self.gallery[self.tile_index[tile_id]]
