"""Defocus blur: filtering by a softened disc, in far fewer steps than the disc has pixels."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from pytest_cvgl.corruptions.filters import GUARD, gaussian_weights, pad, rows_of, scratch
from pytest_cvgl.corruptions.lanes import (
    LANES,
    floats,
    multiply_add,
    reader,
    store,
    store_what_fits,
)
from pytest_cvgl.images import Array, Image
from pytest_cvgl.jit import helper, kernel

# disc radius, softening σ, softening reach, reach of the grid that the kernel is drawn on
DEFOCUS = ((3, 0.1, 1, 8), (4, 0.5, 1, 8), (6, 0.5, 1, 8), (8, 0.5, 1, 8), (10, 0.5, 2, 10))

_REACH = 10  # of the largest kernel
_NEGLIGIBLE = 1e-12
_STRIP = 16 * LANES  # values filtered at a time, so that their columns stay in the cache
_shorts = reader(np.int16, LANES)


def defocused(image: Image, severities: Sequence[int]) -> list[Image]:
    """The image at each of the severities. They share the sums over vertical boxes."""
    weights = np.array([_box_weights(severity) for severity in severities])
    is_used = weights != 0
    sides = is_used.any(axis=2).sum(axis=1)
    spans = np.dstack([is_used.argmax(axis=2), _REACH + 1 - is_used[..., ::-1].argmax(axis=2)])
    padded = pad(image, _REACH, cv2.BORDER_REFLECT_101)
    outs = np.empty((len(severities), *rows_of(image).shape), np.uint8)
    # A strip's two margins fit in one more set of lanes.
    boxes, columns = scratch((2, sides.max(), _STRIP + LANES), np.float32)
    _filter_by_boxes(padded, weights, sides, spans.astype(np.uint8), boxes, columns, outs)
    return list(outs.reshape(-1, *image.shape))


@cache
def _box_weights(severity: int) -> Array:
    """The kernel's columns, from the centre outwards, as weights of centred vertical boxes.

    A disc's column is constant but for its ends, so few of those weights are not zero.
    """
    radius, sigma, softening, grid = DEFOCUS[severity - 1]
    down, across = np.ogrid[-grid : grid + 1, -grid : grid + 1]
    disc = (down**2 + across**2 <= radius**2).astype(float)
    gaussian = gaussian_weights(sigma, np.arange(-softening, softening + 1))
    # Mirroring at the grid's edge makes the two largest kernels sum to 1.01, as published.
    softened = cv2.sepFilter2D(disc / disc.sum(), -1, gaussian, gaussian)
    quadrant = np.pad(softened[grid:, grid:], (0, _REACH - grid))
    weights = -np.diff(quadrant, axis=1, append=0)
    return np.where(abs(weights) > _NEGLIGIBLE, weights, 0).astype(np.float32)


@kernel
def _filter_by_boxes(
    padded: Array,
    weights: Array,
    sides: Array,
    spans: Array,
    boxes: Array,
    columns: Array,
    outs: Array,
) -> None:
    """Sum the vertical boxes, weight them into each kernel's columns, and add the columns up.

    Output `k` has `sides[k]` columns from its kernel's centre outwards. The weights of its column
    `b` are zero outside the range `spans[k, b]`.
    """
    count, height, width = outs.shape
    stride = boxes.shape[1]
    for i in range(height):
        for left in range(0, width, _STRIP):
            strip = min(_STRIP, width - left)
            for j in range(0, strip + LANES, LANES):
                _sum_boxes(padded, (i + _REACH) * padded.shape[1] + left + j, boxes, j)
            for k in range(count):
                for b in range(sides[k]):
                    own, first, stop = weights[k, b], spans[k, b, 0], spans[k, b, 1]
                    for j in range(0, strip + LANES, LANES):
                        column = floats(boxes, first * stride + j) * own[first]
                        for a in range(first + 1, stop):
                            column = multiply_add(
                                floats(boxes, a * stride + j), own[np.uint64(a)], column
                            )
                        store(columns, b * stride + j, column)
                for j in range(0, strip, LANES):
                    centre = j + 3 * _REACH
                    total = floats(columns, centre)
                    for b in range(1, sides[k]):
                        total += floats(columns, b * stride + centre - 3 * b)
                        total += floats(columns, b * stride + centre + 3 * b)
                    store_what_fits(outs[k, i], left + j, total + GUARD)


@helper
def _sum_boxes(padded: Array, centre: int, boxes: Array, j: int) -> None:
    """Set `boxes[a, j:]` to the sum of the lanes from `a` rows above the centre to `a` below."""
    stride, box = padded.shape[1], _shorts(padded, centre)
    store(boxes, j, box)
    for a in range(1, len(boxes)):
        box += _shorts(padded, centre - a * stride) + _shorts(padded, centre + a * stride)
        store(boxes, a * boxes.shape[1] + j, box)
