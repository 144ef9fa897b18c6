"""The pixels that saving an image as a JPEG and reading it back would give, without the file.

Entropy coding takes most of a codec's time and loses nothing, so it is left out. The other steps
use libjpeg's fixed-point precision and rounding, which makes every pixel equal to OpenCV's.

The image is coded in *strips* of 16 rows, so that the work stays in the processor's cache. A strip
is stored as one row of 8×8 blocks, in which these four parts stand side by side:

    luma of the upper 8 rows | luma of the lower 8 rows | blue chroma | red chroma

Every inner loop is written for the compiler to vectorize. Numba widens all integer arithmetic to
64 bits, so casts and NumPy's functions are used to keep it narrow.
"""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numba.extending import register_jitable
from numpy import int16, int32, uint32

from pytest_cvgl.images import Array, Image
from pytest_cvgl.jit import kernel

Integer: TypeAlias = Any  # NumPy's stubs do not describe Numba's arithmetic
Line: TypeAlias = tuple[Integer, ...]  # a row or a column of a block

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

_GROUP = 32  # blocks that are transformed together, one in each lane of a vector
_ROW = 8 * _GROUP  # values in one row of a group


# Unlike a kernel, such a function gets no wrapper for Python, so it compiles much sooner.
_inlined = register_jitable(forceinline=True, error_model="numpy")


def through_jpeg(image: Image, quality: int) -> Image:
    """Return what a baseline JPEG with 4:2:0 chroma keeps of an image, at a quality of 1 to 100."""
    height, width, _ = image.shape
    rows = np.ascontiguousarray(image).reshape(height, -1)
    rows.flags.writeable = False  # so that writable and read-only images share one compilation
    padded = -(-width // 16) * 16
    luma_groups, chroma_groups = -(-2 * padded // _ROW), -(-padded // _ROW)
    starts = 0, padded, luma_groups * _ROW, luma_groups * _ROW + padded // 2
    # Enlarging the chroma reads across the border between two strips, so two are kept.
    strips = np.zeros((2, 8, (luma_groups + chroma_groups) * _ROW), np.uint8)
    words, quantizers, out = strips.view(uint32), _quantizers(quality), np.empty_like(rows)
    for top in range(0, height, 16):
        _fill_strip(rows, top, starts, strips)
        _code_strip(words[top // 16 % 2], luma_groups, quantizers)
        # A strip's last row waits for the chroma of the next strip.
        _draw_rows(strips, starts, max(top - 1, 0), top + 15 if top + 16 < height else height, out)
    return out.reshape(image.shape)


@cache
def _quantizers(quality: int) -> Array:
    """For luma and chroma, each frequency's step, and a factor and a shift that divide by it.

    The factor is a little too large, which rounds halves away from zero and changes nothing else.
    """
    percent = 5000 // quality if quality < 50 else 200 - 2 * quality
    steps = np.clip((np.array([_LUMA_STEPS, _CHROMA_STEPS]) * percent + 50) // 100, 1, 255)
    divisors = 8 * steps  # the forward transform leaves its results 8 times too large
    shifts = 15 + np.frexp(divisors)[1].astype(np.int64)
    table = np.stack([steps, 2**shifts // divisors + 1, shifts], axis=-1)
    return np.asarray(table.reshape(2, 64, 3), int32)


@kernel
def _fill_strip(rows: Array, top: int, starts: Line, strips: Array) -> None:
    """Convert 16 rows to luma and halved chroma. The last row and column fill the spare room."""
    strip, width, padded = strips[top // 16 % 2], rows.shape[1] // 3, starts[1]
    chroma = np.empty((2, 2 * padded), np.uint8)  # two rows at full size, blue and then red
    biases = np.empty(padded, np.uint8)
    for j in range(padded):
        biases[j] = 1 + j % 2  # halves round down and up in turn, which keeps the mean
    for i in range(16):
        rgb, luma = rows[min(top + i, len(rows) - 1)], strip[i % 8, starts[i // 8] :]
        blues, reds = chroma[i % 2], chroma[i % 2, padded:]
        for j in range(width):
            # The weights are JFIF's, times 2¹⁶. Subtracting green saves a third of the products.
            green = int16(rgb[3 * j + 1])
            red, blue = np.subtract(rgb[3 * j], green), np.subtract(rgb[3 * j + 2], green)
            luma[j] = green + _mixed(19595, red, 7471, blue, 32768)
            blues[j] = 128 + _mixed(-11059, red, 32768, blue, 32767)
            reds[j] = 128 + _mixed(32768, red, -5329, blue, 32767)
        for j in range(width, padded):
            luma[j], blues[j], reds[j] = luma[j - 1], blues[j - 1], reds[j - 1]
        if i % 2 == 0:
            continue
        halved, upper, lower = strip[i // 2, starts[2] :], chroma[0], chroma[1]
        if top + i <= len(rows):
            for j in range(padded):
                total = upper[2 * j] + upper[2 * j + 1] + lower[2 * j] + lower[2 * j + 1]
                halved[j] = int16(total + biases[j]) >> 2
        else:
            above = strip[i // 2 - 1, starts[2] :]
            for j in range(padded):
                halved[j] = above[j]


@kernel
def _code_strip(words: Array, luma_groups: int, quantizers: Array) -> None:
    """Transform each block, quantize it and transform it back. A word holds four samples.

    The transform's constants have 13 fractional bits. In each direction, the first pass keeps 2
    of them for the second.
    """
    work = np.empty(64 * _GROUP, int32)  # by row, then column, then block
    for group in range(words.shape[1] // (2 * _GROUP)):
        for row in range(8):
            line = words[row, 2 * _GROUP * group :]
            for block in range(_GROUP):
                samples = _unpacked(line[2 * block]) + _unpacked(line[2 * block + 1])
                _store(work, row * _ROW + block, _GROUP, _forward(samples), 13 - 2)
        for at in range(_ROW):
            _store(work, at, _ROW, _forward(_load(work, at, _ROW)), 13 + 2)
        table = quantizers[0 if group < luma_groups else 1]
        for frequency in range(64):
            step, factor = table[frequency, 0], table[frequency, 1]
            shift = table[frequency, 2] & 31  # which spares a check for overlong shifts
            for block in range(_GROUP):
                at = frequency * _GROUP + block
                work[at] = step * _rounded(work[at] * factor, shift)
        for at in range(_ROW):
            _store(work, at, _ROW, _inverse(_load(work, at, _ROW)), 13 - 2)
        for row in range(8):
            line = words[row, 2 * _GROUP * group :]
            for block in range(_GROUP):
                x = _inverse(_load(work, row * _ROW + block, _GROUP))
                line[2 * block] = _packed(x[0], x[1], x[2], x[3])
                line[2 * block + 1] = _packed(x[4], x[5], x[6], x[7])


@kernel
def _draw_rows(strips: Array, starts: Line, first: int, stop: int, out: Array) -> None:
    """Enlarge the chroma by a triangle filter that repeats its edges, and convert to RGB."""
    width, last = out.shape[1] // 3, (len(out) - 1) // 2
    count = (width + 1) // 2
    blended, chroma = np.empty(count + 2, int16), np.empty((2, 2 * count), np.uint8)
    for y in range(first, stop):
        own, other = y // 2, min(max(y // 2 + (1 if y % 2 else -1), 0), last)
        for part in range(2):
            near = strips[own // 8 % 2, own % 8, starts[2 + part] :]
            far, wide = strips[other // 8 % 2, other % 8, starts[2 + part] :], chroma[part]
            if count <= 2:  # libjpeg does not filter so narrow an image
                wide[0] = wide[1] = near[0]
                wide[-2] = wide[-1] = near[count - 1]
                continue
            for j in range(count):
                blended[j + 1] = 3 * near[j] + far[j]
            blended[0], blended[count + 1] = blended[1], blended[count]
            for j in range(count):
                wide[2 * j] = int16(3 * blended[j + 1] + blended[j] + 8) >> 4
                wide[2 * j + 1] = int16(3 * blended[j + 1] + blended[j + 2] + 7) >> 4
        luma, rgb = strips[y // 16 % 2, y % 8, starts[y // 8 % 2] :], out[y]
        for j in range(width):
            # Whole numbers are taken out of JFIF's weights, so that the rest fits in 16 bits.
            blue, red = int16(chroma[0, j] - 128), int16(chroma[1, j] - 128)
            rgb[3 * j] = _byte(luma[j] + red + _mixed(26345, red, 0, blue, 32768))
            rgb[3 * j + 1] = _byte(luma[j] - red + _mixed(18734, red, -22554, blue, 32768))
            rgb[3 * j + 2] = _byte(luma[j] + 2 * blue + _mixed(0, red, -14942, blue, 32768))


@_inlined
def _forward(x: Line) -> Line:
    """The 8-point cosine transform of Loeffler, Ligtenberg and Moschytz (ICASSP 1989)."""
    (s0, d0), (s1, d1) = _butterfly(x[0], x[7]), _butterfly(x[1], x[6])
    (s2, d2), (s3, d3) = _butterfly(x[2], x[5]), _butterfly(x[3], x[4])
    (e0, e3), (e1, e2) = _butterfly(s0, s3), _butterfly(s1, s2)
    (f0, f4), (f2, f6) = _butterfly(e0, e1), _rotated(e3, e2)
    f1, f3, f5, f7 = _odd_part(d0, d1, d2, d3)
    return int32(f0 << 13), f1, f2, f3, int32(f4 << 13), f5, f6, f7


@_inlined
def _inverse(f: Line) -> Line:
    """The steps of `_forward` in reverse order. Each is a symmetric matrix, so it serves both."""
    d0, d1, d2, d3 = _odd_part(f[1], f[3], f[5], f[7])
    (e0, e1), (e3, e2) = _butterfly(int32(f[0] << 13), int32(f[4] << 13)), _rotated(f[2], f[6])
    (s0, s3), (s1, s2) = _butterfly(e0, e3), _butterfly(e1, e2)
    (x0, x7), (x1, x6) = _butterfly(s0, d0), _butterfly(s1, d1)
    (x2, x5), (x3, x4) = _butterfly(s2, d2), _butterfly(s3, d3)
    return x0, x1, x2, x3, x4, x5, x6, x7


@_inlined
def _butterfly(a: Integer, b: Integer) -> Line:
    return int32(a + b), int32(a - b)


@_inlined
def _rotated(a: Integer, b: Integer) -> Line:
    """With cₖ = 2¹³·√2·cos(kπ/16), this is c₂a + c₆b and c₆a - c₂b, in three products."""
    shared = int32(4433 * (a + b))
    return int32(shared + 6270 * a), int32(shared - 15137 * b)


@_inlined
def _odd_part(a: Integer, b: Integer, c: Integer, d: Integer) -> Line:
    """This is c₁a + c₃b + c₅c + c₇d and the three other odd frequencies, in nine products."""
    ac, bd = int32(a + c), int32(b + d)
    shared = int32(9633 * (ac + bd))
    ac, bd = int32(shared - 3196 * ac), int32(shared - 16069 * bd)
    ad, bc = int32(-7373 * (a + d)), int32(-20995 * (b + c))
    first, third = int32(12299 * a + ad + ac), int32(25172 * b + bc + bd)
    return first, third, int32(16819 * c + bc + ac), int32(2446 * d + ad + bd)


@_inlined
def _load(work: Array, at: int, stride: int) -> Line:
    low = work[at], work[at + stride], work[at + 2 * stride], work[at + 3 * stride]
    at += 4 * stride
    return *low, work[at], work[at + stride], work[at + 2 * stride], work[at + 3 * stride]


@_inlined
def _store(work: Array, at: int, stride: int, values: Line, bits: int) -> None:
    for k in range(8):
        work[at + k * stride] = _rounded(values[k], bits)


@_inlined
def _unpacked(word: Integer) -> Line:
    """Four samples, centred on zero. Numba runs only on little-endian processors."""
    a, b, c, d = word & 255, word >> 8 & 255, word >> 16 & 255, word >> 24
    return int32(a - 128), int32(b - 128), int32(c - 128), int32(d - 128)


@_inlined
def _packed(a: Integer, b: Integer, c: Integer, d: Integer) -> Integer:
    return _sample(a) | _sample(b) << 8 | _sample(c) << 16 | _sample(d) << 24


@_inlined
def _sample(value: Integer) -> Integer:
    bits = 13 + 2 + 3  # the constants', the first pass's, and the inverse transform's gain of 8
    return min(max(_rounded(value + (128 << bits), bits), int32(0)), int32(255))


@_inlined
def _byte(value: Integer) -> Integer:
    return min(max(int16(value), int16(0)), int16(255))


@_inlined
def _mixed(red_weight: int, red: Integer, blue_weight: int, blue: Integer, bias: int) -> Integer:
    """A weighted sum over 2¹⁶. Unlike operators, NumPy's functions always stay in 32 bits."""
    reds, blues = np.multiply(int32(red_weight), red), np.multiply(int32(blue_weight), blue)
    return int16(np.right_shift(np.add(np.add(reds, blues), int32(bias)), int32(16)))


@_inlined
def _rounded(value: Integer, bits: Integer) -> Integer:
    return np.right_shift(int32(value + (1 << bits >> 1)), int32(bits))
