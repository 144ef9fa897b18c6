"""The linear filters and the 8-bit truncation that several corruptions share."""

import ctypes
import math
from collections import defaultdict
from collections.abc import Mapping
from fractions import Fraction
from functools import cache, lru_cache

import cv2
import numpy as np

from pytest_cvgl.corruptions.lanes import (
    LANES,
    filled,
    floats,
    multiply_add,
    reader,
    store,
    store_what_fits,
)
from pytest_cvgl.corruptions.shuffles import descaled, products
from pytest_cvgl.images import Array
from pytest_cvgl.jit import kernel

# Added before truncating, so that rounding error cannot darken a flat area by a whole level.
GUARD = np.float32(2e-4)
_SMEAR_BITS = 15  # of its weights
_SMEAR_BIAS = round(2**_SMEAR_BITS / 514)  # The published smear adds 1/514 before it truncates.
_CACHE_LINE = 64  # bytes
_FEW = 32  # lanes, which even the narrowest row holds
_ROWS_TOGETHER = 8  # that a blur filters down, so that they share what they read from memory
_few_floats, _shorts = reader(np.float32, _FEW), reader(np.int16, LANES)


def gaussian_weights(sigma: float, positions: Array) -> Array:
    weights = np.exp(-(positions**2) / (2 * sigma**2))
    return np.asarray(weights / weights.sum())


def gaussian_blur(values: Array, sigma: float, out: Array) -> Array:
    """Blur into `out`, which may be `values` itself. An 8-bit `out` is truncated.

    OpenCV's filters round differently on different processors. The sums here are in the order
    that OpenCV uses with AVX2, since spatter's thresholds would magnify any other rounding.
    """
    weights = _blur_weights(sigma)
    guard = GUARD if out.dtype == np.uint8 else np.float32(0)
    rows, channels = rows_of(values), values[0, 0].size
    latest = scratch((weights.size + _ROWS_TOGETHER - 1, rows.shape[1]), np.float32)
    line = scratch((latest.shape[1] + weights.size * channels,), np.float32)
    starts = np.empty(len(latest), np.int64)
    _filter_separably(rows, channels, weights, guard, line, latest, starts, rows_of(out))
    return out


@cache
def _blur_weights(sigma: float) -> Array:
    reach = int(4 * sigma + 0.5)
    return gaussian_weights(sigma, np.arange(-reach, reach + 1)).astype(np.float32)


@kernel
def _filter_separably(
    rows: Array,
    channels: int,
    weights: Array,
    guard: np.float32,
    line: Array,
    latest: Array,
    starts: Array,
    out: Array,
) -> None:
    """Copy each row to `line`, filter it across into `latest`, and filter those few rows down.

    Borders replicate. An output row is written only after its input row has been read.
    """
    height, width = rows.shape
    taps, reach = weights.size, weights.size // 2
    margin = reach * channels
    for top in range(0, height, _ROWS_TOGETHER):
        count = min(_ROWS_TOGETHER, height - top)
        for i in range(top + reach if top else 0, min(top + count + reach, height)):
            for first in range(0, width, _FEW):
                j = min(first, width - _FEW)  # The last lanes move back, so that they fit.
                store(line, margin + j, _few_floats(rows, i * width + j))
            for j in range(margin):
                line[margin - 1 - j] = line[margin - 1 - j + channels]
                line[margin + width + j] = line[margin + width + j - channels]
            newest = latest[i % len(latest)]
            for j in range(0, width, LANES):
                total = filled(np.float32(0), LANES)
                for t in range(taps):
                    total = multiply_add(floats(line, j + t * channels), weights[t], total)
                store(newest, j, total)
        for t in range(len(starts)):
            starts[t] = min(max(top + t - reach, 0), height - 1) % len(latest) * latest.shape[1]
        for j in range(0, width, LANES):
            for centre in range(reach, reach + count):
                total = floats(latest, starts[centre] + j) * weights[reach]
                for t in range(1, reach + 1):
                    below, above = starts[np.uint64(centre + t)], starts[np.uint64(centre - t)]
                    pair = floats(latest, below + j) + floats(latest, above + j)
                    total = multiply_add(pair, weights[np.uint64(reach + t)], total)
                store_what_fits(out[top + centre - reach], j, total + guard)


def smear(image: Array, radius: int, sigma: float, degrees: float) -> Array:
    """One-sided motion blur of an 8-bit image or single channel."""
    down, across = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))
    margin, channels = 2 * radius, image[0, 0].size
    padded, out = pad(image, margin, cv2.BORDER_REPLICATE), np.empty_like(image)
    taps: dict[int, int] = defaultdict(int)  # On a slant, two steps may land on the same pixel.
    for step, weight in _smear_weights(radius, sigma):
        row, column = math.ceil(step * down - 0.5), math.ceil(step * across - 0.5)
        taps[(row + margin) * padded.shape[1] + (column + margin) * channels] += weight
    filter_sparsely(padded, taps, _SMEAR_BITS, _SMEAR_BIAS, rows_of(out))
    return out


@cache
def _smear_weights(radius: int, sigma: float) -> list[tuple[int, int]]:
    """Each step that has a weight. Rounding their running sum keeps a flat area as it is."""
    running = np.cumsum(gaussian_weights(sigma, np.arange(2 * radius + 1)))
    weights = np.diff(np.rint(running * 2**_SMEAR_BITS), prepend=0)
    return [(step, int(weight)) for step, weight in enumerate(weights) if weight]


def filter_sparsely(
    padded: Array, taps: Mapping[int, int], bits: int, bias: int, out: Array
) -> None:
    """Set `out[i, j]` to a weighted sum of the bytes around `padded[i, j]`, rounded down.

    `taps` maps flat offsets to weights. The weights and the bias are in units of `2**-bits`.
    """
    to_pairs = [0] * (len(taps) % 2)
    offsets, weights = [*taps, *to_pairs], [*taps.values(), *to_pairs]
    _add_taps(padded, np.array(offsets), np.array(weights, np.int16), bits, bias, out)


@kernel
def _add_taps(
    padded: Array, offsets: Array, weights: Array, bits: int, bias: int, out: Array
) -> None:
    for i in range(len(out)):
        for j in range(0, out.shape[1], LANES):
            at, total = i * padded.shape[1] + j, filled(np.int32(bias), LANES)
            for t in range(offsets.size // 2):
                a = _shorts(padded, at + offsets[2 * t])
                b = _shorts(padded, at + offsets[2 * t + 1])
                total += products(a, weights[2 * t], b, weights[2 * t + 1])
            store_what_fits(out[i], j, descaled((total,), bits)[0])


@lru_cache(maxsize=256)
def magnified_span(length: int, zoom: Fraction) -> tuple[int, int, float]:
    """Where an axis magnified about its centre reads: first input, input count, step per output."""
    count = math.ceil(length / zoom)
    magnified = math.floor(count * zoom + Fraction(1, 2))
    return (length - count) // 2, count, (count - 1) / (magnified - 1)


def rows_of(image: Array) -> Array:
    """A view with each row's channels side by side, so that one loop covers them all."""
    return image.reshape(len(image), -1)


def pad(image: Array, margin: int, border: int) -> Array:
    """The rows with a margin all round, and spare rows below, so that any lanes can be read."""
    spare = math.ceil(LANES / image.shape[1])
    return rows_of(cv2.copyMakeBorder(image, margin, margin + spare, margin, margin, border))


def with_spare_row(image: Array) -> Array:
    """Like `pad` with no margin, but in one copy. Zen 3 can be very slow to copy row by row."""
    return rows_of(np.concatenate([image, image[-1:]]))


def scratch(shape: tuple[int, ...], dtype: type[np.number]) -> Array:
    """Zeros for a kernel to work in, with rows that are lengthened to hold whole lanes.

    Lanes are read fastest from the start of a cache line. Rows whose length is a power of two
    would compete for the same few lines, so the number of lanes in a row is odd.
    """
    shape = (*shape[:-1], (math.ceil(shape[-1] / LANES) | 1) * LANES)
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory.data))  # `memory.ctypes` is slow
    return np.ndarray(shape, dtype, memory, offset=-address % _CACHE_LINE)
