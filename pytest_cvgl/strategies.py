"""Hypothesis strategies, for property tests of corruptions, preprocessing and adapters.

Images shrink towards a black, contiguous 32×32 one, and the rest towards the mildest and first.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from hypothesis import strategies as st

from pytest_cvgl.corruptions import SMALLEST_SIDE
from pytest_cvgl.errors import OptionError, unknown_name
from pytest_cvgl.images import Image
from pytest_cvgl.subsets import SEVERITIES, Subset, select

__all__ = ["corruptions", "images", "natural_image", "severities", "subsets"]

_WHITE = 0xFFFFFF


def natural_image(height: int, width: int, seed: int = 0) -> Image:
    """Like a photograph, it has detail at every scale, sharp edges and related channels."""
    rng = np.random.default_rng(seed)
    shades = np.full((height, width, 3), 120.0)
    for cells in (3, 9, 27, 81):
        coarse = rng.normal(0, 20, (cells, cells, 1)) + rng.normal(0, 8, (cells, cells, 3))
        shades += cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    for _ in range(6):
        (top, bottom), (left, right) = (np.sort(rng.integers(n, size=2)) for n in (height, width))
        shades[top:bottom, left:right] += rng.normal(0, 30) + rng.normal(0, 12, 3)
    return np.asarray(np.clip(shades, 0, 255), np.uint8)


def _flat_image(height: int, width: int, colour: int) -> Image:
    return np.full((height, width, 3), list(colour.to_bytes(3)), np.uint8)


def _saturated_image(height: int, width: int, seed: int) -> Image:
    return np.where(natural_image(height, width, seed) > 120, 255, 0).astype(np.uint8)


_KINDS: dict[str, Callable[[int, int, int], Image]] = {
    "flat": _flat_image,
    "saturated": _saturated_image,
    "natural": natural_image,
}
_LAYOUTS: dict[str, Callable[[Image], Image]] = {
    "contiguous": lambda image: image,
    "read-only": lambda image: np.broadcast_to(image, image.shape),
    "strided": lambda image: image.repeat(2, axis=1)[:, ::2],
    "reversed": lambda image: image[..., ::-1].copy()[..., ::-1],  # as from BGR
    "column-major": np.asfortranarray,
}
KINDS, LAYOUTS = tuple(_KINDS), tuple(_LAYOUTS)


def images(
    *,
    kinds: Sequence[str] = KINDS,
    layouts: Sequence[str] = LAYOUTS,
    min_side: int = SMALLEST_SIDE,
    max_side: int = 160,
) -> st.SearchStrategy[Image]:
    """H×W×3 `uint8` RGB arrays, of odd and even sides, with these contents and memory layouts."""
    kinds, layouts = ([given] if isinstance(given, str) else given for given in (kinds, layouts))
    for kind, given, known in (("kind", kinds, KINDS), ("layout", layouts, LAYOUTS)):
        for name in set(given) - set(known):
            raise unknown_name(kind, name, known)
    sides = st.integers(min_side, max_side)

    # Every kind takes the same draws, so that each draw can shrink on its own.
    def image(kind: str, height: int, width: int, seed: int, layout: str) -> Image:
        return _LAYOUTS[layout](_KINDS[kind](height, width, seed))

    seeds = st.integers(0, _WHITE)
    return st.builds(image, st.sampled_from(kinds), sides, sides, seeds, st.sampled_from(layouts))


def severities() -> st.SearchStrategy[int]:
    return st.integers(SEVERITIES[0], SEVERITIES[-1])


def corruptions(among: str = "all") -> st.SearchStrategy[str]:
    """Names for `corrupt`, from a list written as for `--cvgl-subsets`."""
    return st.sampled_from(list(dict.fromkeys(subset.corruption for subset in _corrupted(among))))


def subsets(among: str = "all") -> st.SearchStrategy[Subset]:
    """For `corrupt(image, *subset)`, from a list written as for `--cvgl-subsets`."""
    return st.sampled_from(_corrupted(among))


def _corrupted(among: str) -> list[Subset]:
    if ":" in among or not all(subset.severity for subset in select(among)):
        raise OptionError(
            f"List only installed corruptions, without clean or mixed: not {among!r}."
        )
    return list(select(among))
