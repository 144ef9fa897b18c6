"""What an adapter's methods get as `meta`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Intrinsics(NamedTuple):
    """A pinhole camera's focal lengths and principal point, in the native image's pixels."""

    fx: float
    fy: float
    cx: float
    cy: float


@dataclass(frozen=True)
class Meta:
    """What a model may know about an image besides its pixels. It never holds the truth."""

    id: str  # opaque; a ground image has another one in each subset
    width: int
    height: int
    metres_per_pixel: float | None = None  # of aerial tiles, where the dataset knows it
    extra: Mapping[str, str] = field(default_factory=dict)  # a manifest's other columns
    # The rest describe a ground image.
    intrinsics: Intrinsics | None = None
    heading_range: float = 0  # degrees to either side that its heading may vary; 0 if it is known
    fov: float | None = None  # degrees of the panorama that the data argument `fov` has kept


class PairMeta(NamedTuple):
    """The `meta` of `similarity` and `localize`: one entry for each row of either argument."""

    ground: list[Meta]
    aerial: list[Meta]
