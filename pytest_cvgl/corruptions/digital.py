"""Contrast loss, pixelation and JPEG compression."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from pytest_cvgl.corruptions.filters import GUARD, pad, rows_of, truncate
from pytest_cvgl.corruptions.lanes import LANES, converted, floats, loader, store
from pytest_cvgl.images import Array, Image, through_jpeg
from pytest_cvgl.jit import kernel

CONTRAST_KEPT = (0.4, 0.3, 0.2, 0.1, 0.05)
PIXELATE_PERCENT = (60, 50, 40, 30, 25)
JPEG_QUALITY = (25, 18, 15, 10, 7)

_HALF = 0.5 + GUARD
_pixel, _four_bytes = loader(np.int32, 4), loader(np.uint8, 4)


def contrast(image: Image, severity: int, rng: Generator) -> Image:
    kept = CONTRAST_KEPT[severity - 1]
    means = np.array(cv2.mean(image)[:3])
    offsets = np.tile((1 - kept) * means, image.shape[1]).astype(np.float32)
    return _scale_and_offset(rows_of(image), np.float32(kept), offsets).reshape(image.shape)


@kernel
def _scale_and_offset(rows: Array, scale: np.float32, offsets: Array) -> Array:
    out = np.empty_like(rows)
    for i in range(rows.shape[0]):
        for j in range(offsets.size):
            out[i, j] = truncate(scale * rows[i, j] + offsets[j])
    return out


def pixelate(image: Image, severity: int, rng: Generator) -> Image:
    height, width, _ = image.shape
    row_starts, shown_rows = _cells(height, PIXELATE_PERCENT[severity - 1])
    column_starts, shown_columns = _cells(width, PIXELATE_PERCENT[severity - 1])
    padded = pad(image, 0, cv2.BORDER_REPLICATE)
    return _average_cells(padded, row_starts, column_starts, shown_columns)[shown_rows]


@lru_cache(maxsize=64)
def _cells(length: int, percent: int) -> tuple[Array, Array]:
    """Where each cell starts, and which one each output shows. They disagree at exact borders."""
    count = length * percent // 100
    centres = (2 * np.arange(length) + 1) * count
    averaged_into = (centres - 1) // (2 * length)
    return np.searchsorted(averaged_into, np.arange(count + 1)), centres // (2 * length)


@kernel
def _average_cells(padded: Array, row_starts: Array, starts: Array, shown: Array) -> Image:
    """One full-width row for each row of cells. It averages across, rounds, and averages down."""
    out = np.empty((row_starts.size - 1, shown.size, 3), np.uint8)
    shares = np.empty(starts.size - 1, np.float32)
    for cell in range(shares.size):
        shares[cell] = 1 / (starts[cell + 1] - starts[cell])
    totals, means = np.empty(4 * shares.size + LANES, np.int32), np.empty(4 * shares.size, np.uint8)
    for row in range(len(out)):
        totals.fill(0)
        for i in range(row_starts[row], row_starts[row + 1]):
            at = i * padded.shape[1]
            for cell in range(shares.size):
                total, at, end = (
                    _pixel(padded, at),
                    at + 3,
                    i * padded.shape[1] + 3 * starts[cell + 1],
                )
                while at < end:
                    total, at = total + _pixel(padded, at), at + 3
                mean = converted(converted(total, np.float32) * shares[cell] + _HALF, np.int32)
                store(totals, 4 * cell, _pixel(totals, 4 * cell) + mean)
        for j in range(0, means.size, LANES):
            store(means, j, floats(totals, j) / (row_starts[row + 1] - row_starts[row]) + _HALF)
        for j in range(shown.size):
            store(out[row], 3 * j, _four_bytes(means, 4 * shown[j]))
    return out


def jpeg_compression(image: Image, severity: int, rng: Generator) -> Image:
    return through_jpeg(image, JPEG_QUALITY[severity - 1])
