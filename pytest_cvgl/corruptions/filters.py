"""The linear filters and the 8-bit truncation that several corruptions share."""

import math
from fractions import Fraction

import cv2
import numpy as np

from pytest_cvgl.images import Array
from pytest_cvgl.jit import kernel

# Added before truncating, so that rounding error cannot darken a flat area by a whole level.
GUARD = np.float32(2e-4)
# The published smear adds 1/514 before it truncates.
SMEAR_BIAS = np.float32(1 / 514) - GUARD
TAPS_PER_PASS = 4


@kernel
def truncate(value: np.float32) -> np.uint8:
    """Clip to 0…255 and round down, as the published images were."""
    return np.uint8(min(max(np.int32(value + GUARD), np.int32(0)), np.int32(255)))


@kernel
def truncate_row(values: Array, out: Array) -> None:
    for j in range(out.size):
        out[j] = truncate(values[j])


def taps(offsets: Array, weights: Array) -> tuple[Array, Array]:
    """A filter in the form that `weighted_sum` takes: filled up to whole passes."""
    spare = -len(offsets) % TAPS_PER_PASS
    return (
        np.concatenate([offsets, np.zeros(spare)]).astype(np.uint64),
        np.concatenate([weights, np.zeros(spare)]).astype(np.float32),
    )


@kernel
def weighted_sum(source: Array, offsets: Array, weights: Array, total: Array) -> None:
    """Set `total[j]` to the sum over t of `weights[t] * source[offsets[t] + j]`."""
    for t in range(0, offsets.size, TAPS_PER_PASS):
        a, b, c, d = offsets[t], offsets[t + 1], offsets[t + 2], offsets[t + 3]
        wa, wb, wc, wd = weights[t], weights[t + 1], weights[t + 2], weights[t + 3]
        for j in range(np.uint64(total.size)):
            first, second = (
                wa * source[a + j] + wb * source[b + j],
                wc * source[c + j] + wd * source[d + j],
            )
            total[j] = total[j] + (first + second) if t else first + second


def gaussian_weights(sigma: float, positions: Array) -> Array:
    weights = np.exp(-(positions**2) / (2 * sigma**2))
    return np.asarray(weights / weights.sum())


def filter_separably(values: Array, weights: Array, border: int, *, truncated: bool) -> Array:
    """Filter both axes in `float32`; the result stays so, or is truncated to 8 bits."""
    depth, shift = (cv2.CV_8U, float(GUARD) - 0.5) if truncated else (cv2.CV_32F, 0)
    return cv2.sepFilter2D(values, depth, weights, weights, delta=shift, borderType=border)


def gaussian_blur(values: Array, sigma: float, *, truncated: bool = False) -> Array:
    """`cv2.GaussianBlur` would round both the weights and the result."""
    reach = int(4 * sigma + 0.5)
    weights = gaussian_weights(sigma, np.arange(-reach, reach + 1))
    return filter_separably(values, weights, cv2.BORDER_REPLICATE, truncated=truncated)


def smear(image: Array, radius: int, sigma: float, degrees: float) -> Array:
    """One-sided motion blur of an 8-bit image or single channel."""
    steps = np.arange(2 * radius + 1)
    down = np.ceil(steps * math.sin(math.radians(degrees)) - 0.5)
    across = np.ceil(steps * math.cos(math.radians(degrees)) - 0.5)
    margin = 2 * radius
    padded = pad(image, margin, cv2.BORDER_REPLICATE)
    offsets = (down + margin) * padded.shape[1] + (across + margin) * image[0, 0].size
    out = np.empty_like(image)
    _filter_sparsely(padded, *taps(offsets, gaussian_weights(sigma, steps)), rows_of(out))
    return out


@kernel
def _filter_sparsely(padded: Array, offsets: Array, weights: Array, out: Array) -> None:
    source, total = padded.reshape(-1), np.empty(out.shape[1], np.float32)
    for i in range(out.shape[0]):
        weighted_sum(source[i * padded.shape[1] :], offsets, weights, total)
        for j in range(total.size):
            out[i, j] = truncate(total[j] + SMEAR_BIAS)


def magnified_span(length: int, zoom: Fraction) -> tuple[int, int, float]:
    """Where an axis magnified about its centre reads: first input, input count, step per output."""
    count = math.ceil(length / zoom)
    magnified = math.floor(count * zoom + Fraction(1, 2))
    return (length - count) // 2, count, (count - 1) / (magnified - 1)


def rows_of(image: Array) -> Array:
    """A view with each row's channels side by side, so that one loop covers them all."""
    return image.reshape(len(image), -1)


def pad(image: Array, margin: int, border: int) -> Array:
    return rows_of(cv2.copyMakeBorder(image, margin, margin, margin, margin, border))
