"""What an adapter's methods get as `meta`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(frozen=True)
class Meta:
    """What a model may know about an image besides its pixels. It never holds the truth."""

    id: str  # opaque; a ground image has another one in each subset
    width: int
    height: int
    metres_per_pixel: float | None = None  # of aerial tiles, where the dataset knows it
    extra: Mapping[str, str] = field(default_factory=dict)  # a manifest's other columns


class PairMeta(NamedTuple):
    """The `meta` of `similarity` and `localize`: one entry for each row of either argument."""

    ground: list[Meta]
    aerial: list[Meta]
