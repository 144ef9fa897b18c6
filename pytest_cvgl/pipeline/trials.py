"""The pictures of the adapter's self-check."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from pytest_cvgl.pipeline.pixels import Picture, Recipe
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import CLEAN


def trial_pictures(recipe: Recipe, queries: Sequence[int]) -> dict[str, list[Picture]]:
    """The fields of a `Trial`, before they are prepared. Half of the queries are damaged."""
    dataset, half = recipe.dataset, len(queries) // 2
    ground = [recipe.source("ground", index).picture(CLEAN) for index in queries]
    tiles = (dataset.tile_index[dataset.queries[index].tile] for index in queries)
    clean = ground[:half]
    return {
        "clean": clean,
        "damaged": list(map(_damaged, ground[half:])),
        "swapped": list(map(_with_pixels_of, clean, [*clean[1:], clean[0]])),
        "tiles": [recipe.source("aerial", index).picture(CLEAN) for index in tiles],
    }


def _damaged(picture: Picture) -> Picture:
    """Make it dim, tinted and grainy, so that it moves any statistic of a batch that it joins."""
    grain = np.random.default_rng(0).integers(32, size=picture.pixels.shape, dtype=np.uint8)
    pixels = cv2.add(picture.pixels // 3 + grain, (0, 16, 48, 0))
    return Picture(pixels, replace(picture.meta, id=digest("damaged", picture.meta.id)))


def _with_pixels_of(picture: Picture, other: Picture) -> Picture:
    meta = picture.meta
    pixels = cv2.resize(other.pixels, (meta.width, meta.height))
    return Picture(pixels, replace(meta, id=digest(meta.id, other.meta.id)))
