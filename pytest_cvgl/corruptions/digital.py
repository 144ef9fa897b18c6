"""Contrast loss, pixelation and JPEG compression."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from pytest_cvgl.corruptions.filters import rows_of, truncate
from pytest_cvgl.corruptions.jpeg_step import through_jpeg
from pytest_cvgl.images import Array, Image
from pytest_cvgl.jit import kernel

CONTRAST_KEPT = (0.4, 0.3, 0.2, 0.1, 0.05)
PIXELATE_PERCENT = (60, 50, 40, 30, 25)
JPEG_QUALITY = (25, 18, 15, 10, 7)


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
    # Columns first: the rounding after each direction makes the order matter.
    narrow = _average_rows(cv2.transpose(image), column_starts)
    small = _average_rows(cv2.transpose(narrow), row_starts)
    return cv2.transpose(cv2.transpose(small)[shown_columns])[shown_rows]


@lru_cache(maxsize=64)
def _cells(length: int, percent: int) -> tuple[Array, Array]:
    """Where each cell starts, and which one each output shows. They disagree at exact borders."""
    count = length * percent // 100
    centres = (2 * np.arange(length) + 1) * count
    averaged_into = (centres - 1) // (2 * length)
    return np.searchsorted(averaged_into, np.arange(count + 1)), centres // (2 * length)


@kernel
def _average_rows(image: Image, starts: Array) -> Image:
    rows = image.reshape(len(image), -1)
    out = np.empty((starts.size - 1, rows.shape[1]), np.uint8)
    total = np.empty(rows.shape[1], np.float32)
    for cell in range(len(out)):
        share = np.float32(1 / (starts[cell + 1] - starts[cell]))
        for j in range(total.size):
            total[j] = 0.5
        for i in range(starts[cell], starts[cell + 1]):
            for j in range(total.size):
                total[j] += share * rows[i, j]
        for j in range(total.size):
            out[cell, j] = truncate(total[j])
    return out.reshape(len(out), -1, 3)


def jpeg_compression(image: Image, severity: int, rng: Generator) -> Image:
    return through_jpeg(image, JPEG_QUALITY[severity - 1])
