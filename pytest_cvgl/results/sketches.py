"""Summaries of a corruption's output that tell an edit from a difference of rounding.

A hash changes when another processor rounds one pixel the other way. A *sketch* deals an image's
values out to 251 cells in turn, and keeps each cell's sum. Rounding moves values by one level, so
it moves all the sums a little. A masked patch moves a few sums a lot, and a change of strength
alters the *effect*, which is the mean distance from the clean image.
"""

import base64
from collections.abc import Iterable
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

_CELLS = 251  # a prime, so that each row, column and channel is spread over all the cells
# Between OpenCV's code paths, float filters and cubic resizing move up to 4% of the values by one
# level, and the effect by up to 0.004%.
_ROUNDED_SHARE = 0.1
_EFFECT_SHARE, _EFFECT_LEVELS = 1e-3, 1e-3
_DEVIATIONS, _STRAY_LEVELS = 6, 8  # a sum that moves by more than both together is a stray
# A threshold on a float field, which makes a mask, turns about one pixel in ten million.
_STRAY_PIXELS, _STRAY_SHARE = 2, 2.5e-7


class PixelSketch(TypedDict):
    values: int  # in each draw
    effects: list[float]
    sums: str  # in base64, for each draw and cell, modulo 2¹⁶


def sketch_of(clean: NDArray[Any], draws: Iterable[NDArray[Any]]) -> PixelSketch:
    effects, sums = [], []
    for draw in draws:
        distance = np.maximum(draw, clean) - np.minimum(draw, clean)
        effects.append(round(int(_cell_sums(distance).sum()) / clean.size, 5))
        sums.append(_cell_sums(draw))
    packed = base64.b64encode(np.array(sums).astype("<u2").tobytes()).decode()
    return PixelSketch(values=clean.size, effects=effects, sums=packed)


def differ_by_rounding_only(first: PixelSketch, second: PixelSketch) -> bool:
    values, draws = first["values"], len(first["effects"])
    if (values, draws) != (second["values"], len(second["effects"])):
        return False
    these, those = (np.frombuffer(base64.b64decode(s["sums"]), "<i2") for s in (first, second))
    moves = (these - those).reshape(draws, _CELLS).astype(float)
    # Medians describe the rounding alone, whatever the few strays do.
    bias = np.median(moves, axis=1, keepdims=True)
    distances = abs(moves - bias)
    deviation = 1.48 * np.median(distances, axis=1, keepdims=True)
    strays = np.count_nonzero(distances > _DEVIATIONS * deviation + _STRAY_LEVELS)
    rounded_values = max(abs(bias).max(), deviation.max() ** 2)  # in a cell of the worst draw
    return bool(
        np.allclose(first["effects"], second["effects"], _EFFECT_SHARE, _EFFECT_LEVELS)
        and rounded_values <= _ROUNDED_SHARE * values / _CELLS
        and strays <= 3 * _STRAY_PIXELS + _STRAY_SHARE * draws * values
    )


def _cell_sums(image: NDArray[Any]) -> NDArray[Any]:
    values = image.ravel()
    whole = values.size - values.size % _CELLS
    sums: NDArray[Any] = values[:whole].reshape(-1, _CELLS).sum(axis=0, dtype=np.uint32)
    sums[: values.size - whole] += values[whole:]
    return sums
