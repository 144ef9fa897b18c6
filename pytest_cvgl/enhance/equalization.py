"""CLAHE on each colour channel, with OpenCV's pixels in a fraction of OpenCV's time.

Each of 8×8 tiles gets a curve that equalizes its clipped histogram. A pixel blends the curves of
the four tiles around it. OpenCV does that one value at a time. Here one lookup fetches all four
results, and the blend is vectorized.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pytest_cvgl.images import Image
from pytest_cvgl.jit import kernel

TILES = 8  # along each side
CLIP_LIMIT = 2  # times a histogram's mean height
_LEVELS = 256


def equalized(image: Image) -> Image:
    height, width, _ = image.shape
    padded = image = np.ascontiguousarray(image)
    if height % TILES or width % TILES:  # OpenCV then pads both sides, even one that 8 divides
        below, right = TILES - height % TILES, TILES - width % TILES
        padded = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_REFLECT_101)
    tile_height, tile_width = len(padded) // TILES, padded.shape[1] // TILES
    curves = _curves(_histograms(padded.reshape(len(padded), -1)), tile_height * tile_width)

    # A cell lies between four tiles' centres. Their curves are packed into the bytes of one table.
    edged = np.pad(curves, [(1, 1), (1, 1), (0, 0), (0, 0)], mode="edge")
    tables = edged[:-1, :-1] | edged[:-1, 1:] << 8 | edged[1:, :-1] << 16 | edged[1:, 1:] << 24
    (rows, down), (columns, across) = _cells(height, tile_height), _cells(width, tile_width)
    starts = (_LEVELS * (3 * columns[:, None] + np.arange(3))).astype(np.uint32).ravel()
    values, tables = image.reshape(height, -1), tables.reshape(TILES + 1, -1)
    blended: Image = _blended(values, tables, rows, down, starts, across.repeat(3))
    return blended.reshape(image.shape)


def _cells(length: int, tile: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each pixel's cell along one axis, and the share of the way across that cell."""
    place = np.arange(length, dtype=np.float32) * (1 / np.float32(tile)) - np.float32(0.5)
    return np.floor(place).astype(np.int64) + 1, place - np.floor(place)


@kernel
def _histograms(values: NDArray[Any]) -> NDArray[Any]:
    counts = np.zeros((TILES, TILES, 3, _LEVELS), np.uint32)
    height, width = len(values) // TILES, values.shape[1] // TILES
    for y in range(len(values)):
        for column in range(TILES):
            own, part = counts[y // height, column], values[y, column * width :][:width]
            for x in range(width // 3):
                own[0, part[3 * x]] += 1
                own[1, part[3 * x + 1]] += 1
                own[2, part[3 * x + 2]] += 1
    return counts


@kernel
def _curves(counts: NDArray[Any], area: int) -> NDArray[Any]:
    """Clip each histogram, hand the excess out evenly, and replace it by its running sum."""
    limit, scale = max(1, CLIP_LIMIT * area // _LEVELS), np.float32(255) / np.float32(area)
    for own in counts.reshape(-1, _LEVELS):
        excess = area
        for level in range(_LEVELS):
            own[level] = min(own[level], limit)
            excess -= own[level]
        each, rest = divmod(excess, _LEVELS)
        for number in range(rest):
            own[number * (_LEVELS // rest)] += 1
        total = 0
        for level in range(_LEVELS):
            total += own[level] + each
            own[level] = np.rint(np.float32(total) * scale)
    return counts


@kernel
def _blended(
    values: NDArray[Any],
    tables: NDArray[Any],
    rows: NDArray[Any],
    down: NDArray[Any],
    starts: NDArray[Any],
    across: NDArray[Any],
) -> NDArray[Any]:
    result, found, one = np.empty_like(values), np.empty_like(starts), np.float32(1)
    for y in range(len(values)):
        table, source, target, lower = tables[rows[y]], values[y], result[y], down[y]
        for x in range(len(source)):
            found[x] = table[starts[x] + source[x]]
        for x in range(len(source)):
            four, right = found[x], across[x]
            above = np.float32(np.uint8(four)) * (one - right)
            above += np.float32(np.uint8(four >> 8)) * right
            below = np.float32(np.uint8(four >> 16)) * (one - right)
            below += np.float32(np.uint8(four >> 24)) * right
            target[x] = np.int32(np.rint(above * (one - lower) + below * lower))
    return result
