"""Contrast loss, pixelation and JPEG compression."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from pytest_cvgl.corruptions.filters import GUARD, rows_of, scratch, with_spare_row
from pytest_cvgl.corruptions.jpeg_step import through_jpeg
from pytest_cvgl.corruptions.lanes import (
    LANES,
    converted,
    filled,
    floats,
    reader,
    store,
    store_what_fits,
)
from pytest_cvgl.images import Array, Image
from pytest_cvgl.jit import kernel

CONTRAST_KEPT = (0.4, 0.3, 0.2, 0.1, 0.05)
PIXELATE_PERCENT = (60, 50, 40, 30, 25)
JPEG_QUALITY = (25, 18, 15, 10, 7)

_HALF = 0.5 + GUARD
_FEW = 32  # lanes
_shorts, _floats = reader(np.int16, _FEW), reader(np.float32, _FEW)
_pixel = reader(np.uint8, 4)


def contrast(image: Image, severity: int, rng: Generator) -> Image:
    kept = CONTRAST_KEPT[severity - 1]
    means = np.array(cv2.mean(image)[:3])
    offsets = np.tile((1 - kept) * means, image.shape[1]).astype(np.float32)
    out = np.empty_like(image)
    _scale_and_offset(rows_of(image), np.float32(kept), offsets, rows_of(out))
    return out


@kernel
def _scale_and_offset(rows: Array, scale: np.float32, offsets: Array, out: Array) -> None:
    height, width = rows.shape
    for i in range(height):
        for first in range(0, width, LANES):
            j = min(first, width - LANES)  # The last lanes move back, so that they fit.
            at = i * width + j
            store(out, at, floats(rows, at) * scale + floats(offsets, j) + GUARD)


def pixelate(image: Image, severity: int, rng: Generator) -> Image:
    height, width, _ = image.shape
    row_starts, shown_rows = _cells(height, PIXELATE_PERCENT[severity - 1])
    rows = np.empty((row_starts.size - 1, 3 * width), np.uint8)
    columns = _columns(width, PIXELATE_PERCENT[severity - 1])
    means = scratch((3 * width + 1,), np.uint8)
    _average_cells(with_spare_row(image), row_starts, *columns, means, rows)
    return np.asarray(rows[shown_rows]).reshape(image.shape)


@lru_cache(maxsize=32)
def _columns(width: int, percent: int) -> tuple[int, Array, Array, Array]:
    """The arguments of `_average_cells` that describe the cells along a row.

    They are the narrower cells' width; for each value, whether its cell is wider and its share of
    that cell; and for each pixel, the value at which the cell that it shows starts.
    """
    starts, shown = _cells(width, percent)
    widths = np.diff(starts).repeat(3 * np.diff(starts))
    is_wide, shares = scratch(widths.shape, np.int16), scratch(widths.shape, np.float32)
    is_wide[: widths.size], shares[: widths.size] = widths - widths.min(), 1 / widths
    return int(widths.min()), is_wide, shares, 3 * starts[shown]


@lru_cache(maxsize=64)
def _cells(length: int, percent: int) -> tuple[Array, Array]:
    """Where each cell starts, and which one each output shows. They disagree at exact borders."""
    count = length * percent // 100
    centres = (2 * np.arange(length) + 1) * count
    averaged_into = (centres - 1) // (2 * length)
    return np.searchsorted(averaged_into, np.arange(count + 1)), centres // (2 * length)


@kernel
def _average_cells(
    padded: Array,
    row_starts: Array,
    narrow: int,
    is_wide: Array,
    shares: Array,
    shown: Array,
    means: Array,
    rows: Array,
) -> None:
    """Average across, round, and average down. A cell is `narrow` pixels wide, or one more.

    It is fastest to average as if a cell started at every pixel, and then to pick those that do.
    """
    width = rows.shape[1]
    for row in range(len(rows)):
        share = 1 / (row_starts[row + 1] - row_starts[row])
        for j in range(0, width, _FEW):
            total = filled(np.int32(0), _FEW)
            for i in range(row_starts[row], row_starts[row + 1]):
                at = i * width + j
                across = _shorts(padded, at + 3 * narrow) * _shorts(is_wide, j)
                for step in range(narrow):
                    across += _shorts(padded, at + 3 * step)
                mean = converted(across, np.float32) * _floats(shares, j) + _HALF
                total += converted(mean, np.int32)
            store(means, j, converted(total, np.float32) * share + _HALF)
        for j in range(shown.size):  # Each pixel overwrites the fourth value of the one before.
            store_what_fits(rows[row], 3 * j, _pixel(means, shown[j]))


def jpeg_compression(image: Image, severity: int, rng: Generator) -> Image:
    return through_jpeg(image, JPEG_QUALITY[severity - 1])
