"""Contrast loss, pixelation and JPEG compression."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from pytest_cvgl.corruptions.filters import GUARD, pad, rows_of, scratch
from pytest_cvgl.corruptions.jpeg_step import through_jpeg
from pytest_cvgl.corruptions.lanes import LANES, converted, filled, floats, reader, store
from pytest_cvgl.images import Array, Image
from pytest_cvgl.jit import kernel

CONTRAST_KEPT = (0.4, 0.3, 0.2, 0.1, 0.05)
PIXELATE_PERCENT = (60, 50, 40, 30, 25)
JPEG_QUALITY = (25, 18, 15, 10, 7)

_HALF = 0.5 + GUARD
_pixel, _cell = reader(np.int32, 4), reader(np.uint8, 4)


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
    column_starts, shown_columns = _cells(width, PIXELATE_PERCENT[severity - 1])
    padded = pad(image, 0, cv2.BORDER_REPLICATE)
    shares = (1 / np.diff(column_starts)).astype(np.float32)
    cells = scratch((row_starts.size - 1, 4 * shares.size), np.uint8)
    totals = scratch(cells.shape[1:], np.int32)
    _average_cells(padded, row_starts, column_starts, shares, totals, cells)
    rows = np.empty((len(cells), width, 3), np.uint8)
    _widen(cells, shown_columns, rows)
    return np.asarray(rows[shown_rows])


@lru_cache(maxsize=64)
def _cells(length: int, percent: int) -> tuple[Array, Array]:
    """Where each cell starts, and which one each output shows. They disagree at exact borders."""
    count = length * percent // 100
    centres = (2 * np.arange(length) + 1) * count
    averaged_into = (centres - 1) // (2 * length)
    return np.searchsorted(averaged_into, np.arange(count + 1)), centres // (2 * length)


@kernel
def _average_cells(
    padded: Array, row_starts: Array, starts: Array, shares: Array, totals: Array, cells: Array
) -> None:
    """Average across, round, and average down. A cell has four values, and the last is unused."""
    for row in range(len(cells)):
        for i in range(row_starts[row], row_starts[row + 1]):
            at = row_start = i * padded.shape[1]
            for cell in range(shares.size):
                total, at = _pixel(padded, at), at + 3
                while at < row_start + 3 * starts[cell + 1]:
                    total, at = total + _pixel(padded, at), at + 3
                mean = converted(converted(total, np.float32) * shares[cell] + _HALF, np.int32)
                store(totals, 4 * cell, _pixel(totals, 4 * cell) + mean)
        share = 1 / (row_starts[row + 1] - row_starts[row])
        for j in range(0, 4 * shares.size, LANES):
            store(cells[row], j, floats(totals, j) * share + _HALF)
            store(totals, j, filled(np.int32(0), LANES))


@kernel
def _widen(cells: Array, shown: Array, rows: Array) -> None:
    for i in range(len(rows)):
        for j in range(shown.size):
            store(rows[i], 3 * j, _cell(cells[i], 4 * shown[j]))


def jpeg_compression(image: Image, severity: int, rng: Generator) -> Image:
    return through_jpeg(image, JPEG_QUALITY[severity - 1])
