"""Defocus, glass, motion and zoom blur."""

from fractions import Fraction
from functools import cache, lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from pytest_cvgl.corruptions.filters import (
    gaussian_blur,
    gaussian_weights,
    magnified_span,
    pad,
    rows_of,
    smear,
    taps,
    truncate_row,
    weighted_sum,
)
from pytest_cvgl.corruptions.sampling import random_levels
from pytest_cvgl.images import Array, Image
from pytest_cvgl.jit import kernel

# disc radius, softening σ, softening reach, reach of the grid that the kernel is drawn on
DEFOCUS = ((3, 0.1, 1, 8), (4, 0.5, 1, 8), (6, 0.5, 1, 8), (8, 0.5, 1, 8), (10, 0.5, 2, 10))
# σ, reach, sweeps
GLASS = ((0.7, 1, 2), (0.9, 2, 1), (1.0, 2, 3), (1.1, 3, 2), (1.5, 4, 2))
# radius, σ
MOTION = ((10, 3), (15, 5), (15, 8), (15, 12), (20, 15))
# percent per step, steps
ZOOM = ((1, 11), (1, 15), (2, 10), (2, 12), (3, 10))

PUBLISHED_GLASS_SIDE = 224
_NEGLIGIBLE = 1e-12
# Values filtered at a time, so that their sums stay in the cache. A power of two would collide.
_STRIP = 816


def defocus_blur(image: Image, severity: int, rng: Generator) -> Image:
    boxes = _defocus_boxes(severity)
    reach = len(boxes) - 1
    padded = pad(image, reach, cv2.BORDER_REFLECT_101)
    out = np.empty_like(image)
    _filter_by_boxes(padded, *_box_taps(severity), rows_of(out))
    return out


@cache
def _defocus_boxes(severity: int) -> Array:
    """The kernel's columns, from the centre outwards, as weights of centred vertical boxes.

    A disc's column is constant but for its ends, so few of those weights are not zero.
    """
    radius, sigma, softening, grid = DEFOCUS[severity - 1]
    down, across = np.ogrid[-grid : grid + 1, -grid : grid + 1]
    disc = (down**2 + across**2 <= radius**2).astype(float)
    weights = gaussian_weights(sigma, np.arange(-softening, softening + 1))
    # Mirroring at the grid's edge makes the two largest kernels sum to 1.01, as published.
    softened = cv2.sepFilter2D(disc / disc.sum(), -1, weights, weights)
    quadrant = softened[grid:, grid:]
    side = np.count_nonzero(quadrant[0] > _NEGLIGIBLE)
    return -np.diff(quadrant[:side, :side], axis=1, append=0)


@cache
def _box_taps(severity: int) -> tuple[Array, Array, Array]:
    boxes = _defocus_boxes(severity)
    used = [np.flatnonzero(abs(column) > _NEGLIGIBLE) for column in boxes]
    columns = [taps(rows * _STRIP, column[rows]) for rows, column in zip(used, boxes, strict=True)]
    offsets, weights = zip(*columns, strict=True)
    return np.concatenate(offsets), np.concatenate(weights), np.cumsum([0, *map(len, offsets)])


@kernel
def _filter_by_boxes(
    padded: Array, offsets: Array, weights: Array, column_starts: Array, out: Array
) -> None:
    reach = column_starts.size - 2
    box_sums = np.zeros((reach + 1, _STRIP), np.float32)
    column, total = np.empty(_STRIP, np.float32), np.empty(_STRIP, np.float32)
    stride = _STRIP - 6 * reach
    for i in range(out.shape[0]):
        for left in range(0, out.shape[1], stride):
            width = min(stride, out.shape[1] - left)
            centre = padded[i + reach, left:]
            for j in range(width + 6 * reach):
                box_sums[0, j] = centre[j]
            for a in range(1, reach + 1):
                above, below = padded[i + reach - a, left:], padded[i + reach + a, left:]
                shorter, longer = box_sums[a - 1], box_sums[a]
                for j in range(width + 6 * reach):
                    longer[j] = shorter[j] + np.float32(np.int32(above[j] + below[j]))
            for b in range(reach + 1):
                first, last = column_starts[b], column_starts[b + 1]
                weighted_sum(box_sums.reshape(-1), offsets[first:last], weights[first:last], column)
                on_left, on_right = column[3 * (reach - b) :], column[3 * (reach + b) :]
                for j in range(width):
                    total[j] = total[j] + on_left[j] + on_right[j] if b else on_left[j]
            truncate_row(total, out[i, left : left + width])


def glass_blur(image: Image, severity: int, rng: Generator) -> Image:
    """As published: only the top-left 224×224 pixels are scrambled."""
    return _glass(image, severity, rng, PUBLISHED_GLASS_SIDE)


def glass_blur_full(image: Image, severity: int, rng: Generator) -> Image:
    """Scrambles the whole frame. It is harsher than the published sets and outside the 80."""
    return _glass(image, severity, rng, max(image.shape))


def _glass(image: Image, severity: int, rng: Generator, side: int) -> Image:
    sigma, reach, sweeps = GLASS[severity - 1]
    blurred = gaussian_blur(image, sigma, truncated=True)
    pane = blurred[:side, :side]
    rgba = cv2.cvtColor(pane, cv2.COLOR_RGB2RGBA)
    pixels = rgba.view(np.uint32)[..., 0]
    shifts = np.arange(-reach, reach)
    moves = np.add.outer(shifts * pixels.shape[1], shifts).ravel()
    for _ in range(sweeps):
        _scramble(pixels, reach, moves, random_levels(rng, pixels.size))
    pane[:] = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
    return gaussian_blur(blurred, sigma, truncated=True)


@kernel
def _scramble(pixels: Array, reach: int, moves: Array, levels: Array) -> None:
    """Overwrite each pixel with a neighbour, last pixel first. It is a copy, not an exchange."""
    height, width = pixels.shape
    flat = pixels.reshape(-1)
    for i in range(height - reach, reach, -1):
        for at in range(i * width + width - reach, i * width + reach, -1):
            move = moves[np.uint64((levels[np.uint64(at)] * moves.size) >> 16)]
            flat[np.uint64(at)] = flat[np.uint64(at + move)]


def motion_blur(image: Image, severity: int, rng: Generator) -> Image:
    return smear(image, *MOTION[severity - 1], degrees=rng.uniform(-45, 45))


def zoom_blur(image: Image, severity: int, rng: Generator) -> Image:
    height, width, _ = image.shape
    rgba = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)
    pixels = rgba.astype(np.uint16).view(np.uint64)[..., 0]
    _average_zooms(
        pixels, *_zoom_samples(height, severity), *_zoom_samples(width, severity), rows_of(rgba)
    )
    return cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)


@lru_cache(maxsize=64)
def _zoom_samples(length: int, severity: int) -> tuple[Array, Array]:
    """For each zoom and output index: the input before it, and the next one's weight in 256ths."""
    percent, steps = ZOOM[severity - 1]
    zooms = [Fraction(100 + percent * step, 100) for step in range(1, steps + 1)]
    spans = [magnified_span(length, zoom) for zoom in zooms]
    positions = np.array([first + step * np.arange(length) for first, _, step in spans])
    before = np.minimum(positions.astype(np.uint32), length - 2)
    return before, np.rint((positions - before) * 256).astype(np.uint32)


@kernel
def _average_zooms(
    pixels: Array, rows: Array, row_weights: Array, columns: Array, weights: Array, out: Array
) -> None:
    """Average the zooms, with the unmagnified image counting twice.

    A pixel is four 16-bit lanes of one word, so one multiplication stretches all its channels.
    Each zoom keeps its last two stretched rows, and so stretches each input row once.
    """
    zooms, width = columns.shape
    stretched = np.empty((zooms, 2, width), np.uint64)
    lanes = stretched.view(np.uint16)
    next_row = rows[:, 0].astype(np.int64)
    total = np.empty(4 * width, np.float32)
    share = 1 / (zooms + 2)
    for i in range(out.shape[0]):
        for j in range(total.size):
            total[j] = np.float32(2 * share) * out[i, j]
        for z in range(zooms):
            top = np.int64(rows[z, i])
            for row in range(next_row[z], top + 2):
                _stretch(pixels[row], columns[z], weights[z], stretched[z, row % 2])
            next_row[z] = top + 2
            upper, lower = lanes[z, top % 2], lanes[z, 1 - top % 2]
            lower_weight = np.float32(share * row_weights[z, i] / 256**2)
            upper_weight = np.float32(share / 256) - lower_weight
            for j in range(total.size):
                total[j] += upper_weight * np.float32(upper[j]) + lower_weight * np.float32(
                    lower[j]
                )
        truncate_row(total, out[i])


@kernel
def _stretch(row: Array, columns: Array, weights: Array, out: Array) -> None:
    following = row[1:]
    for j in range(out.size):
        left = row[columns[j]]
        out[j] = (left << np.uint64(8)) + weights[j] * (following[columns[j]] - left)
