"""What JPEG does to each 8×8 block: a cosine transform, quantization, and the way back.

The transform is that of Loeffler, Ligtenberg and Moschytz (ICASSP 1989), with libjpeg's constants
multiplied out. The weights are close to 2¹³·√2·cos(kπ/16), and their last digits matter.
"""

from functools import cache
from typing import TypeAlias

import numpy as np

from pytest_cvgl.corruptions.lanes import Lanes, are_zero, reader, store, where
from pytest_cvgl.corruptions.shuffles import REGISTER, descaled, products, scaled, transposed
from pytest_cvgl.images import Array
from pytest_cvgl.jit import helper

Eight: TypeAlias = tuple[Lanes, ...]  # the values of a row or a column, with a lane for each block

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

_BLOCKS = REGISTER  # that are coded at once, each in a lane of its own
SPAN = 8 * _BLOCKS  # the columns that they cover
_read = reader(np.int16, _BLOCKS)
# In each direction, the first pass keeps 2 of the weights' 13 fractional bits for the second.
# The inverse transform's gain of 8 takes 3 more bits.
_FIRST_BITS, _FORWARD_BITS, _INVERSE_BITS = 13 - 2, 13 + 2, 13 + 2 + 3


@cache
def quantizers(quality: int) -> Array:
    """For luma and chroma, and for each frequency: a step, a factor and a shift.

    Multiplying by the factor and shifting by 16 more bits divides by the step, and by the forward
    transform's gain of 8. The factor has 15 bits, which makes that exact for values below 2¹⁴.
    """
    percent = 5000 // quality if quality < 50 else 200 - 2 * quality
    steps = np.clip((np.array([_LUMA_STEPS, _CHROMA_STEPS]) * percent + 50) // 100, 1, 255)
    shifts = np.ceil(np.log2(8 * steps)) - 2
    table = np.stack([steps, np.ceil(2 ** (16 + shifts) / (8 * steps)), shifts], axis=-1)
    return table.astype(np.int16)


@helper
def code_blocks(plane: Array, top: int, width: int, quantizer: Array) -> None:
    """Transform the blocks in the eight rows from `top`, quantize them and transform them back.

    A *span* is one block for each lane, side by side, and the plane's rows must hold whole spans.
    Transposing a row of a span gives eight sets of lanes, one for each column of the blocks. Every
    step after that treats all lanes alike, until the last transposes them back.
    """
    stride = plane.shape[1]
    corners = range(top * stride, top * stride + width, SPAN)
    for y in range(8):
        for corner in corners:
            at = corner + y * stride
            across = _forward(transposed(_load(plane, at, _BLOCKS)), _FIRST_BITS)
            _store(plane, at, _BLOCKS, across)
    columns = range(corners.start, corners.start + len(corners) * SPAN, _BLOCKS)
    for at in columns:
        _store(plane, at, stride, _forward(_load(plane, at, stride), _FORWARD_BITS))
    for y in range(8):
        for x in range(8):
            step, factor, shift = quantizer[y, x, 0], quantizer[y, x, 1], quantizer[y, x, 2]
            for corner in corners:
                at = corner + y * stride + x * _BLOCKS
                value = _read(plane, at)
                size = max(value, value * -1) + step * 4  # Halves round away from zero.
                kept = (scaled(size, factor) >> shift) * step
                store(plane, at, where(value < 0, kept * -1, kept))
    for at in columns:
        frequencies = _load(plane, at, stride)
        if not are_zero(frequencies):  # Most fine detail is quantized away.
            _store(plane, at, stride, _inverse(frequencies, _FIRST_BITS))
    for y in range(8):
        for corner in corners:
            at = corner + y * stride
            samples = transposed(_inverse(_load(plane, at, _BLOCKS), _INVERSE_BITS))
            for k in range(8):
                store(plane, at + k * _BLOCKS, min(max(samples[k], -128), 127))


@helper
def _load(plane: Array, at: int, stride: int) -> Eight:
    a, b = _read(plane, at), _read(plane, at + stride)
    c, d = _read(plane, at + 2 * stride), _read(plane, at + 3 * stride)
    e, f = _read(plane, at + 4 * stride), _read(plane, at + 5 * stride)
    return a, b, c, d, e, f, _read(plane, at + 6 * stride), _read(plane, at + 7 * stride)


@helper
def _store(plane: Array, at: int, stride: int, values: Eight) -> None:
    for k in range(8):
        store(plane, at + k * stride, values[k])


@helper
def _forward(x: Eight, bits: int) -> Eight:
    s0, s1, s2, s3 = x[0] + x[7], x[1] + x[6], x[2] + x[5], x[3] + x[4]
    # These two frequencies have weights of ±1, so they need no more than 16 bits.
    gain, half = 1 << (_FORWARD_BITS - bits), 1 << (bits - 1)
    f0, f4 = ((s0 + s3 + s1 + s2) * gain + 2) >> 2, ((s0 + s3 - (s1 + s2)) * gain + 2) >> 2
    f2, f6 = _even_part(s0 - s3, s1 - s2)
    f1, f3, f5, f7 = _odd_part(x[0] - x[7], x[1] - x[6], x[2] - x[5], x[3] - x[4])
    sums = f1 + half, f2 + half, f3 + half, f5 + half, f6 + half, f7 + half
    f1, f2, f3, f5, f6, f7 = descaled(sums, bits)
    return f0, f1, f2, f3, f4, f5, f6, f7


@helper
def _inverse(f: Eight, bits: int) -> Eight:
    """The steps of `_forward` in reverse order. Each is a symmetric matrix, so it serves both."""
    half = 1 << (bits - 1)
    e0, e1 = products(f[0], 8192, f[4], 8192) + half, products(f[0], 8192, f[4], -8192) + half
    e3, e2 = _even_part(f[2], f[6])
    d0, d1, d2, d3 = _odd_part(f[1], f[3], f[5], f[7])
    s0, s1, s2, s3 = e0 + e3, e1 + e2, e1 - e2, e0 - e3
    sums = s0 + d0, s1 + d1, s2 + d2, s3 + d3, s3 - d3, s2 - d2, s1 - d1, s0 - d0
    values: Eight = descaled(sums, bits)
    return values


@helper
def _even_part(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    return products(a, 10703, b, 4433), products(a, 4433, b, -10704)


@helper
def _odd_part(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> tuple[Lanes, ...]:
    return (
        products(a, 11363, b, 9633) + products(c, 6437, d, 2260),
        products(a, 9633, b, -2259) + products(c, -11362, d, -6436),
        products(a, 6437, b, -11362) + products(c, 2261, d, 9633),
        products(a, 2260, b, -6436) + products(c, 9633, d, -11363),
    )
