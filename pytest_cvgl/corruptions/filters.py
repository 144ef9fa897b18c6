"""The linear filters and the 8-bit truncation that several corruptions share."""

import math
from fractions import Fraction
from functools import lru_cache

import cv2
import numpy as np

from pytest_cvgl.corruptions.lanes import LANES, filled, floats, multiply_add, reader, store
from pytest_cvgl.images import Array
from pytest_cvgl.jit import kernel

# Added before truncating, so that rounding error cannot darken a flat area by a whole level.
GUARD = np.float32(2e-4)
# The published smear adds 1/514 before it truncates.
SMEAR_BIAS = np.float32(1 / 514)
_CACHE_LINE = 64  # bytes
_FEW = 32  # lanes, which even the narrowest row holds
_few_floats = reader(np.float32, _FEW)


def gaussian_weights(sigma: float, positions: Array) -> Array:
    weights = np.exp(-(positions**2) / (2 * sigma**2))
    return np.asarray(weights / weights.sum())


def gaussian_blur(values: Array, sigma: float, out: Array) -> Array:
    """Blur into `out`, which may be `values` itself. An 8-bit `out` is truncated.

    OpenCV's filters round differently on different processors. The sums here are in the order
    that OpenCV uses with AVX2, since spatter's thresholds would magnify any other rounding.
    """
    reach = int(4 * sigma + 0.5)
    weights = gaussian_weights(sigma, np.arange(-reach, reach + 1)).astype(np.float32)
    guard = GUARD if out.dtype == np.uint8 else np.float32(0)
    rows, channels = rows_of(values), values[0, 0].size
    latest = scratch((weights.size, rows.shape[1]), np.float32)
    line = scratch((latest.shape[1] + 2 * reach * channels,), np.float32)
    starts = np.empty(weights.size, np.int64)
    _filter_separably(rows, channels, weights, guard, line, latest, starts, rows_of(out))
    return out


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
    for i in range(-reach, height):
        if i + reach < height:
            for first in range(0, width, _FEW):
                j = min(first, width - _FEW)  # The last lanes move back, so that they fit.
                store(line, margin + j, _few_floats(rows, (i + reach) * width + j))
            for j in range(margin):
                line[margin - 1 - j] = line[margin - 1 - j + channels]
                line[margin + width + j] = line[margin + width + j - channels]
            newest = latest[(i + reach) % taps]
            for j in range(0, width, LANES):
                total = filled(np.float32(0), LANES)
                for t in range(taps):
                    total = multiply_add(floats(line, j + t * channels), weights[t], total)
                store(newest, j, total)
        if i >= 0:
            for t in range(taps):
                starts[t] = min(max(i + t - reach, 0), height - 1) % taps * latest.shape[1]
            for j in range(0, width, LANES):
                total = floats(latest, starts[reach] + j) * weights[reach]
                for t in range(reach + 1, taps):
                    pair = floats(latest, starts[t] + j) + floats(latest, starts[2 * reach - t] + j)
                    total = multiply_add(pair, weights[t], total)
                store(out[i], j, total + guard)


def smear(image: Array, radius: int, sigma: float, degrees: float) -> Array:
    """One-sided motion blur of an 8-bit image or single channel."""
    steps = np.arange(2 * radius + 1)
    down = np.ceil(steps * math.sin(math.radians(degrees)) - 0.5)
    across = np.ceil(steps * math.cos(math.radians(degrees)) - 0.5)
    margin = 2 * radius
    padded = pad(image, margin, cv2.BORDER_REPLICATE)
    offsets = (down + margin) * padded.shape[1] + (across + margin) * image[0, 0].size
    # On a slant, two steps may land on the same pixel.
    offsets, tap_of_step = np.unique(offsets.astype(np.int64), return_inverse=True)
    weights = np.bincount(tap_of_step, gaussian_weights(sigma, steps)).astype(np.float32)
    out = np.empty_like(image)
    filter_sparsely(padded, offsets, weights, SMEAR_BIAS, rows_of(out))
    return out


@kernel
def filter_sparsely(
    padded: Array, offsets: Array, weights: Array, bias: np.float32, out: Array
) -> None:
    """Set `out[i, j]` to a weighted sum of the values at the flat offsets from `padded[i, j]`."""
    for i in range(len(out)):
        for j in range(0, out.shape[1], LANES):
            at, total = i * padded.shape[1] + j, filled(np.float32(0), LANES)
            for t in range(offsets.size):
                total = multiply_add(floats(padded, at + offsets[t]), weights[t], total)
            store(out[i], j, total + bias)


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
    return np.ndarray(shape, dtype, memory, offset=-memory.ctypes.data % _CACHE_LINE)
