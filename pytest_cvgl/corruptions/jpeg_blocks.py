"""What JPEG does to each 8×8 block: a cosine transform, quantization, and the way back.

The transform is that of Loeffler, Ligtenberg and Moschytz (ICASSP 1989), with libjpeg's constants
multiplied out. The weights are close to 2¹³·√2·cos(kπ/16), and their last digits matter.
"""

from functools import cache
from typing import TypeAlias

import numpy as np

from pytest_cvgl.corruptions.lanes import Lanes, converted, reader, store, where
from pytest_cvgl.corruptions.shuffles import descaled, products, transposed
from pytest_cvgl.images import Array
from pytest_cvgl.jit import helper, kernel

Rows: TypeAlias = tuple[Lanes, ...]  # the eight rows of two blocks that stand side by side

# The quantization steps at quality 50, from Annex K of the JPEG standard, ITU-T T.81.
_LUMA_STEPS = (
    (16, 11, 10, 16, 24, 40, 51, 61),
    (12, 12, 14, 19, 26, 58, 60, 55),
    (14, 13, 16, 24, 40, 57, 69, 56),
    (14, 17, 22, 29, 51, 87, 80, 62),
    (18, 22, 37, 56, 68, 109, 103, 77),
    (24, 35, 55, 64, 81, 104, 113, 92),
    (49, 64, 78, 87, 103, 121, 120, 101),
    (72, 92, 95, 98, 112, 100, 103, 99),
)
_LOW_CHROMA_STEPS = ((17, 18, 24, 47), (18, 21, 26, 66), (24, 26, 56, 99), (47, 66, 99, 99))
_CHROMA_STEPS = np.pad(_LOW_CHROMA_STEPS, (0, 4), constant_values=99)

_WIDTH = 16  # of two blocks
_row = reader(np.int16, _WIDTH)


@cache
def quantizers(quality: int) -> Array:
    """For luma and chroma, and for each row of frequencies: their steps, and then their factors.

    A factor divides by its step, and by the forward transform's gain of 8. It is in 65,536ths and
    is rounded up, so a quotient may be one too large.
    """
    percent = 5000 // quality if quality < 50 else 200 - 2 * quality
    steps = np.clip((np.array([_LUMA_STEPS, _CHROMA_STEPS]) * percent + 50) // 100, 1, 255)
    table = np.stack([steps, -(-(2**16) // (8 * steps))], axis=2)
    return np.tile(table, _WIDTH // 8).astype(np.int16)


@kernel
def code_blocks(plane: Array, width: int, quantizer: Array) -> None:
    """Transform each block, quantize it and transform it back.

    In each direction, the first pass keeps 2 of the weights' 13 fractional bits for the second.
    The inverse transform's gain of 8 takes 3 more bits.
    """
    stride = plane.shape[1]
    for top in range(0, len(plane), 8):
        places = range(top * stride, top * stride + width, _WIDTH)
        for bits in (13 - 2, 13 + 2):
            for at in places:
                rows = _forward(transposed(_load(plane, at, stride)), bits)
                for k in range(8):
                    store(plane, at + k * stride, rows[k])
        for k in range(8):
            step = _row(quantizer, 2 * k * _WIDTH)
            factor = converted(_row(quantizer, (2 * k + 1) * _WIDTH), np.int32)
            for at in places:
                value = _row(plane, at + k * stride)
                size = max(value, value * -1) + step * 4  # Halves round away from zero.
                kept = converted(converted(size, np.int32) * factor >> 16, np.int16) * step
                kept = where(kept * 8 > size, kept - step, kept)
                store(plane, at + k * stride, where(value < 0, kept * -1, kept))
        # Only the last pass clips, to the range of a sample.
        for bits, limit in ((13 - 2, 32767), (13 + 2 + 3, 127)):
            for at in places:
                rows = transposed(_inverse(_load(plane, at, stride), bits))
                for k in range(8):
                    store(plane, at + k * stride, min(max(rows[k], -limit - 1), limit))


@helper
def _load(plane: Array, at: int, stride: int) -> Rows:
    a, b = _row(plane, at), _row(plane, at + stride)
    c, d = _row(plane, at + 2 * stride), _row(plane, at + 3 * stride)
    e, f = _row(plane, at + 4 * stride), _row(plane, at + 5 * stride)
    return a, b, c, d, e, f, _row(plane, at + 6 * stride), _row(plane, at + 7 * stride)


@helper
def _forward(x: Rows, bits: int) -> Rows:
    s0, s1, s2, s3 = x[0] + x[7], x[1] + x[6], x[2] + x[5], x[3] + x[4]
    f0, f4, f2, f6 = _even_part(s0 + s3, s1 + s2, s0 - s3, s1 - s2)
    f1, f3, f5, f7 = _odd_part(x[0] - x[7], x[1] - x[6], x[2] - x[5], x[3] - x[4])
    rows: Rows = descaled((f0, f1, f2, f3, f4, f5, f6, f7), bits)
    return rows


@helper
def _inverse(f: Rows, bits: int) -> Rows:
    """The steps of `_forward` in reverse order. Each is a symmetric matrix, so it serves both."""
    d0, d1, d2, d3 = _odd_part(f[1], f[3], f[5], f[7])
    e0, e1, e3, e2 = _even_part(f[0], f[4], f[2], f[6])
    s0, s1, s2, s3 = e0 + e3, e1 + e2, e1 - e2, e0 - e3
    sums = s0 + d0, s1 + d1, s2 + d2, s3 + d3, s3 - d3, s2 - d2, s1 - d1, s0 - d0
    rows: Rows = descaled(sums, bits)
    return rows


@helper
def _even_part(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Rows:
    return (
        products(a, 8192, b, 8192),
        products(a, 8192, b, -8192),
        products(c, 10703, d, 4433),
        products(c, 4433, d, -10704),
    )


@helper
def _odd_part(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Rows:
    return (
        products(a, 11363, b, 9633) + products(c, 6437, d, 2260),
        products(a, 9633, b, -2259) + products(c, -11362, d, -6436),
        products(a, 6437, b, -11362) + products(c, 2261, d, 9633),
        products(a, 2260, b, -6436) + products(c, 9633, d, -11363),
    )
