"""Defocus blur: filtering by a softened disc, in far fewer steps than the disc has pixels."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from pytest_cvgl.corruptions.filters import GUARD, gaussian_weights, pad, rows_of, scratch
from pytest_cvgl.corruptions.lanes import LANES, converted, filled, reader, store, store_what_fits
from pytest_cvgl.corruptions.shuffles import interleaved, pair_products
from pytest_cvgl.images import Array, Image
from pytest_cvgl.jit import helper, kernel

# disc radius, softening σ, softening reach, reach of the grid that the kernel is drawn on
DEFOCUS = ((3, 0.1, 1, 8), (4, 0.5, 1, 8), (6, 0.5, 1, 8), (8, 0.5, 1, 8), (10, 0.5, 2, 10))

_REACH = 10  # of the largest kernel
_LARGEST_SCALE = 8_000_000  # of the weights, so that 255 times their sum fits in 32 bits
_STRIP = 16 * LANES  # values filtered at a time, so that their columns stay in the cache
_shorts, _pairs = reader(np.int16, LANES), reader(np.int16, 2 * LANES)
_integers = reader(np.int32, LANES)


class _Kernels(NamedTuple):
    """Each kernel's columns, from its centre outwards, as weights of centred vertical boxes.

    A disc's column is constant but for its ends, so few of those weights are not zero. The boxes
    are taken in pairs, of which the first holds the smallest box twice.
    """

    weights: Array  # whole numbers, for each kernel, column and pair
    spans: Array  # for each kernel and column, the range of the pairs that have a weight
    sides: Array  # each kernel's number of columns
    units: Array  # what a weight of 1 stands for in each kernel


def defocused(image: Image, severities: Sequence[int]) -> list[Image]:
    """The image at each of the severities. They share the sums over vertical boxes."""
    kernels, padded = _kernels(tuple(severities)), pad(image, _REACH, cv2.BORDER_REFLECT_101)
    outs = np.empty((len(severities), *rows_of(image).shape), np.uint8)
    # A strip's two margins fit in one more set of lanes.
    boxes = scratch((int(kernels.spans.max()), 2 * (_STRIP + LANES)), np.int16)
    columns = scratch((kernels.sides.max(), _STRIP + LANES), np.int32)
    _filter_by_boxes(padded, kernels, boxes, columns, outs)
    return list(outs.reshape(-1, *image.shape))


@cache
def _kernels(severities: tuple[int, ...]) -> _Kernels:
    weights, units = zip(*(_rounded(_box_weights(s)) for s in severities), strict=True)
    # A weight of zero goes before each column's first, for the smallest box's second copy.
    pairs = np.pad(weights, [(0, 0), (0, 0), (1, 0)]).reshape(len(severities), _REACH + 1, -1, 2)
    is_used = np.asarray(pairs.any(axis=3))
    firsts = is_used.argmax(axis=2)
    stops = (is_used * np.arange(1, is_used.shape[2] + 1)).max(axis=2)
    spans, sides = np.dstack([firsts, stops]).astype(np.uint8), np.count_nonzero(stops, axis=1)
    return _Kernels(pairs, spans, sides, np.array(units, np.float32))


def _rounded(exact: Array) -> tuple[Array, float]:
    """The weights in 16 bits, and a unit that keeps their sum, so that a flat area stays flat."""
    whole = np.rint(exact * min(np.iinfo(np.int16).max / abs(exact).max(), _LARGEST_SCALE))
    # Each column but the centre is used on both sides, and each box is two rows taller.
    pixels = np.outer([1] + [2] * _REACH, 2 * np.arange(_REACH + 1) + 1)
    return whole.astype(np.int16), (exact * pixels).sum() / (whole * pixels).sum()


def _box_weights(severity: int) -> Array:
    """For each column of the kernel from its centre outwards, the weight of each vertical box."""
    radius, sigma, softening, grid = DEFOCUS[severity - 1]
    down, across = np.ogrid[-grid : grid + 1, -grid : grid + 1]
    disc = (down**2 + across**2 <= radius**2).astype(float)
    gaussian = gaussian_weights(sigma, np.arange(-softening, softening + 1))
    # Mirroring at the grid's edge makes the two largest kernels sum to 1.01, as published.
    softened = cv2.sepFilter2D(disc / disc.sum(), -1, gaussian, gaussian)
    quadrant = np.pad(softened[grid:, grid:], (0, _REACH - grid))
    return -np.diff(quadrant, axis=1, append=0)


@kernel
def _filter_by_boxes(
    padded: Array, kernels: _Kernels, boxes: Array, columns: Array, outs: Array
) -> None:
    """Sum the vertical boxes, weight them into each kernel's columns, and add the columns up."""
    weights, spans, sides, units = kernels
    count, height, width = outs.shape
    stride = columns.shape[1]
    for i in range(height):
        for left in range(0, width, _STRIP):
            strip = min(_STRIP, width - left)
            for j in range(0, strip + LANES, LANES):
                _sum_boxes(padded, (i + _REACH) * padded.shape[1] + left + j, boxes, 2 * j)
            for k in range(count):
                for b in range(sides[k]):
                    own, first, stop = weights[k, b], spans[k, b, 0], spans[k, b, 1]
                    for j in range(0, strip + LANES, LANES):
                        column = filled(np.int32(0), LANES)
                        for p in range(first, stop):
                            pair = _pairs(boxes, p * boxes.shape[1] + 2 * j)
                            column += pair_products(pair, own[p, 0], own[p, 1])
                        store(columns, b * stride + j, column)
                for j in range(0, strip, LANES):
                    centre = j + 3 * _REACH
                    total = _integers(columns, centre)
                    for b in range(1, sides[k]):
                        total += _integers(columns, b * stride + centre - 3 * b)
                        total += _integers(columns, b * stride + centre + 3 * b)
                    blurred = converted(total, np.float32) * units[k] + GUARD
                    store_what_fits(outs[k, i], left + j, blurred)


@helper
def _sum_boxes(padded: Array, centre: int, boxes: Array, at: int) -> None:
    """Box `a` is the sum of the lanes from `a` rows above the centre to `a` rows below."""
    stride, box = padded.shape[1], _shorts(padded, centre)
    store(boxes, at, interleaved((box, box)))
    for p in range(1, len(boxes)):
        near, far = (2 * p - 1) * stride, 2 * p * stride
        smaller = box + _shorts(padded, centre - near) + _shorts(padded, centre + near)
        box = smaller + _shorts(padded, centre - far) + _shorts(padded, centre + far)
        store(boxes, p * boxes.shape[1] + at, interleaved((smaller, box)))
