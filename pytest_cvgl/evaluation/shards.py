"""Dividing a run's subsets between machines."""

import re
from collections.abc import Sequence

from pytest_cvgl.errors import OptionError
from pytest_cvgl.subsets import CLEAN, Subset

# Roughly, milliseconds for a CVUSA panorama beyond what every image costs.
_EXTRA_COST = {"spatter": 2, "defocus_blur": 2, "glass_blur": 1, "zoom_blur": 1, "snow": 1}
_COMMON_COST = 10  # decoding, JPEG, preparation and the model


def parse_shard(text: str, subsets: Sequence[Subset]) -> tuple[int, int]:
    parts = re.fullmatch(r"(\d+)/(\d+)", text.strip())
    if not (parts and 1 <= int(parts[1]) <= int(parts[2])):
        raise OptionError(f"--cvgl-shard takes I/N, with I from 1 to N, not {text!r}.")
    if int(parts[2]) > len(subsets) - 1:
        raise OptionError(
            f"This run has {len(subsets) - 1} corrupted subsets. Use no more shards than that."
        )
    return int(parts[1]), int(parts[2])


def cost(subset: Subset) -> int:
    return _COMMON_COST + _EXTRA_COST.get(subset.corruption, 0)


def subsets_of_shard(subsets: Sequence[Subset], number: int, count: int) -> tuple[Subset, ...]:
    """A shard gets clean, which RCE needs, and one unbroken stretch of the other subsets."""
    left = list(subsets[1:])
    for shards_after in range(count - 1, count - number - 1, -1):
        budget = sum(map(cost, left)) / (shards_after + 1)
        own = [left.pop(0)]
        while len(left) > shards_after and sum(map(cost, own)) + cost(left[0]) / 2 <= budget:
            own.append(left.pop(0))
    return CLEAN, *own
