"""The relief of spatter's drops of water, which is shaded from each pixel's distance to an edge."""

import cv2
import numpy as np

from pytest_cvgl.corruptions.edges import canny_edges
from pytest_cvgl.corruptions.filters import GUARD, filter_sparsely, pad
from pytest_cvgl.corruptions.lanes import (
    LANES,
    filled,
    floats,
    multiply_add,
    reader,
    store,
    store_what_fits,
)
from pytest_cvgl.images import Array
from pytest_cvgl.jit import kernel

EDGE_THRESHOLDS = 50, 150
FARTHEST = 20
EMBOSS = np.array([[-2, -1, 0], [-1, 1, 1], [0, 1, 2]])
# The chamfer distance's steps that lead to another row: down, across, length
STEPS = (
    (1, 0, 1.0),
    (1, -1, 1.4),
    (1, 1, 1.4),
    (1, -2, 2.1969),
    (1, 2, 2.1969),
    (2, -1, 2.1969),
    (2, 1, 2.1969),
)

_MARGIN = 2  # the reach of those steps
_LEAPS = (1, 2, 4, 8, 16)  # Some of these add up to any distance within a row.
_bytes = reader(np.uint8, LANES)


def relief(liquid: Array) -> Array:
    """Drops shaded as if lit from one corner."""
    distances = _padded_distances(canny_edges(liquid, *EDGE_THRESHOLDS))
    heights, embossed = np.empty_like(liquid), np.empty_like(liquid)
    _average_3x3(distances, heights)
    padded = pad(cv2.equalizeHist(heights), 1, cv2.BORDER_REFLECT_101)
    taps = {i * padded.shape[1] + j: weight for (i, j), weight in np.ndenumerate(EMBOSS) if weight}
    filter_sparsely(padded, taps, 0, 0, embossed)
    return cv2.blur(embossed, (3, 3))


@kernel
def _average_3x3(distances: Array, out: Array) -> None:
    stride = distances.shape[1]
    for i in range(len(out)):
        for j in range(0, out.shape[1], LANES):
            total = filled(np.float32(0), LANES)
            for row in range(i + _MARGIN - 1, i + _MARGIN + 2):
                for at in range(row * stride + j + _MARGIN - 1, row * stride + j + _MARGIN + 2):
                    total = multiply_add(floats(distances, at), np.float32(1 / 9), total)
            store_what_fits(out[i], j, total + GUARD)


def _padded_distances(is_edge: Array) -> Array:
    """Each pixel's chamfer distance to an edge, up to `FARTHEST`. One pixel around is mirrored.

    The order of a path's steps does not matter. So all steps within a row come first, and after
    them no pixel waits for its neighbour in the same row, as it does in `cv2.distanceTransform`.
    """
    height, width = is_edge.shape
    stride = width + LANES + 2 * _MARGIN
    distances = np.full((height + 2 * _MARGIN, stride), FARTHEST, np.float32)
    line = np.full(stride + 2 * _LEAPS[-1], FARTHEST, np.uint8)
    _step_within_rows(np.ascontiguousarray(is_edge), line, line.copy(), distances)
    _step_between_rows(distances, height, width)
    for rows, end in ((distances, _MARGIN + height), (distances.T, _MARGIN + width)):
        rows[_MARGIN - 1], rows[end] = rows[_MARGIN + 1], rows[end - 2]
    return distances


@kernel
def _step_within_rows(is_edge: Array, line: Array, spare: Array, distances: Array) -> None:
    height, width = is_edge.shape
    first = _LEAPS[-1]
    for i in range(height):
        for j in range(width):
            line[first + j] = 0 if is_edge[i, j] else FARTHEST
        store(line, first + width, filled(np.uint8(FARTHEST), LANES))  # an earlier row wrote here
        for leap in _LEAPS:
            for j in range(first, first + width, LANES):
                beside = min(_bytes(line, j - leap), _bytes(line, j + leap))
                store(spare, j, min(_bytes(line, j), beside + leap))
            line, spare = spare, line
        for j in range(0, width, LANES):
            store(distances[_MARGIN + i], _MARGIN + j, floats(line, first + j))


@kernel
def _step_between_rows(distances: Array, height: int, width: int) -> None:
    """Sweep down the image and then up it."""
    stride = distances.shape[1]
    for first_row, direction in ((_MARGIN, 1), (_MARGIN + height - 1, -1)):
        for n in range(height):
            start = (first_row + direction * n) * stride + _MARGIN
            for at in range(start, start + width, LANES):
                nearest = floats(distances, at)
                for down, across, length in STEPS:
                    before = at - direction * down * stride + across
                    nearest = min(nearest, floats(distances, before) + length)
                store(distances, at, nearest)
