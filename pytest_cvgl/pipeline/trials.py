"""The pictures of the adapter's self-check."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from pytest_cvgl.pipeline.pixels import Picture, Recipe
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import CLEAN

_TINT = np.array([0, 16, 48], np.uint8)
_GRAIN = np.random.default_rng(0).integers(32, size=(61, 67, 3), dtype=np.uint8) + _TINT


def trial_pictures(
    recipe: Recipe, clean: Sequence[int], damaged: Sequence[int]
) -> dict[str, list[Picture]]:
    """The fields of a `Trial` for these queries, before they are prepared.

    With no queries to damage, only the clean pictures and their tiles are made.
    """
    dataset = recipe.dataset
    ground, others = (
        [recipe.source(dataset.query_view, n).picture(CLEAN) for n in own]
        for own in (clean, damaged)
    )
    tiles = (dataset.tile_index[dataset.queries[index].tile] for index in (*clean, *damaged))
    return {
        "clean": ground,
        "damaged": list(map(_damaged, others)),
        "swapped": list(map(_with_pixels_of, ground, [*ground[1:], ground[0]] if others else [])),
        "tiles": [recipe.source(dataset.tile_view, index).picture(CLEAN) for index in tiles],
    }


def _damaged(picture: Picture) -> Picture:
    """Make it dim, tinted and grainy, so that it moves any statistic of a batch that it joins."""
    height, width, _ = picture.pixels.shape
    grain = cv2.copyMakeBorder(_GRAIN, 0, height, 0, width, cv2.BORDER_WRAP)[:height, :width]
    pixels = cv2.addWeighted(picture.pixels, 1 / 3, grain, 1, 0)
    return Picture(pixels, replace(picture.meta, id=digest("damaged", picture.meta.id)))


def _with_pixels_of(picture: Picture, other: Picture) -> Picture:
    meta = picture.meta
    pixels = cv2.resize(other.pixels, (meta.width, meta.height))
    return Picture(pixels, replace(meta, id=digest(meta.id, other.meta.id)))
