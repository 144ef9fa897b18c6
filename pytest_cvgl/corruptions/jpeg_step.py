"""The pixels that saving an image as a JPEG and reading it back would give, without the file.

Entropy coding takes most of a codec's time and loses nothing, so it is left out. The other steps
use libjpeg's fixed-point precision and rounding, which makes every pixel equal to OpenCV's.

The image is coded in *strips* of 32 rows, so that the work stays in the processor's cache. A strip
is stored as 32 rows of luma, 16 of blue chroma and 16 of red, in 16 bits and centred on zero.
"""

import cv2
import numpy as np

from pytest_cvgl.corruptions.filters import scratch
from pytest_cvgl.corruptions.jpeg_blocks import code_blocks, quantizers
from pytest_cvgl.corruptions.lanes import Lanes, converted, reader, store, store_what_fits
from pytest_cvgl.corruptions.shuffles import dealt, descaled, interleaved, products
from pytest_cvgl.images import Array, Image
from pytest_cvgl.jit import helper, kernel

_ROWS, _PAIRS = 32, 16  # in a strip of the image
_BLUE, _RED = _ROWS, _ROWS + _PAIRS  # the stored rows at which the chroma starts
_STEP = 32  # pixels that are converted at a time
# In the mean of four chroma values, halves round down and up in turn.
_BIASES = np.resize(np.array([1, 2], np.int16), _STEP // 2)
_pixels = reader(np.uint8, 3 * _STEP)
_luma, _chroma = reader(np.int16, _STEP), reader(np.int16, _STEP // 2)


def through_jpeg(image: Image, quality: int) -> Image:
    """Return what a baseline JPEG with 4:2:0 chroma keeps of an image, at a quality of 1 to 100."""
    height, width, _ = image.shape
    image, out = np.require(image, requirements=["C", "W"]), np.empty(image.shape, np.uint8)
    whole, halved = width - width % _STEP, (width + 1) // 2
    # The last columns are padded to a whole step by themselves, which spares a copy of the image.
    rest = image[:, min(whole, width - 1) :]
    edge = cv2.copyMakeBorder(rest, 0, 0, 0, -width % _STEP, cv2.BORDER_REPLICATE)
    # Enlarging the chroma reads across the border between two strips, so two are kept.
    strips = scratch((2, 2 * _ROWS, whole + _STEP + 1), np.int16)
    for_luma, for_chroma = quantizers(quality)
    for top in range(0, height, _ROWS):
        stop, strip = min(top + _ROWS, height), strips[top // _ROWS % 2]
        _fill_strip(image, top, strip, 0)
        _fill_strip(edge, top, strip, whole)
        code_blocks(strip[:_BLUE], width, for_luma)
        code_blocks(strip[_BLUE:], halved, for_chroma)
        # A strip's last row waits for the chroma of the next strip.
        _draw_rows(strips, max(top - 1, 0), stop - 1 if stop < height else height, out)
    return out


@kernel
def _fill_strip(pixels: Image, top: int, strip: Array, start: int) -> None:
    """Convert 32 rows to luma and halved chroma, and put them in the strip from column `start`.

    Below the image's end, its last luma and its last chroma are repeated.
    """
    (height, width, _), stride = pixels.shape, strip.shape[1]
    for i in range(_PAIRS):
        y = top + 2 * i
        first, second = 3 * width * min(y, height - 1), 3 * width * min(y + 1, height - 1)
        for j in range(0, width - _STEP + 1, _STEP):
            upper, blue, red = _luma_and_chroma(pixels, first + 3 * j)
            lower, blue_below, red_below = _luma_and_chroma(pixels, second + 3 * j)
            store(strip, 2 * i * stride + start + j, upper)
            store(strip, (2 * i + 1) * stride + start + j, lower)
            for row, sums in ((_BLUE + i, blue + blue_below), (_RED + i, red + red_below)):
                at = row * stride + (start + j) // 2
                left, right = dealt(sums, 2)
                mean = (left + right + _chroma(_BIASES, 0)) >> 2
                store(strip, at, mean if y < height else _chroma(strip, at - stride))


@helper
def _luma_and_chroma(pixels: Array, at: int) -> tuple[Lanes, Lanes, Lanes]:
    """The weights are JFIF's, times 2¹⁶. Subtracting from green saves a third of the products."""
    red, green, blue = dealt(_pixels(pixels, at), 3)
    green = converted(green, np.int16)
    red, blue = green - converted(red, np.int16), green - converted(blue, np.int16)
    luma = products(red, -19595, blue, -7471)
    # libjpeg rounds the chroma's halves down.
    chroma = products(red, 11059, blue, -32768) - 1, products(red, -32768, blue, 5329) - 1
    luma, blue, red = descaled((luma, *chroma), 16)
    return luma + green - 128, blue, red


@kernel
def _draw_rows(strips: Array, first: int, stop: int, out: Image) -> None:
    """Enlarge the chroma and convert to RGB."""
    height, width, _ = out.shape
    stride, halved = strips.shape[2], (width + 1) // 2
    # The filter repeats the chroma's edges. What precedes a row is the spare end of the row above.
    for strip in range(2):
        for row in range(_BLUE, 2 * _ROWS):
            strips[strip, row - 1, -1] = strips[strip, row, 0]
            strips[strip, row, halved] = strips[strip, row, halved - 1]
    reach = 1 if halved > 2 else 0  # libjpeg does not filter so narrow an image
    for y in range(first, stop):
        own = y // 2
        other = own + (reach if y % 2 else -reach)
        other = other if 0 <= 2 * other < height else own
        near = (own // _PAIRS % 2 * 2 * _ROWS + own % _PAIRS) * stride
        far = (other // _PAIRS % 2 * 2 * _ROWS + other % _PAIRS) * stride
        for j in range(0, width, _STEP):
            luma = _luma(strips, (y // _ROWS % 2 * 2 * _ROWS + y % _ROWS) * stride + j) + 128
            blue = _enlarged(strips, near + _BLUE * stride + j // 2, far - near, reach)
            red = _enlarged(strips, near + _RED * stride + j // 2, far - near, reach)
            # Whole numbers are taken out of JFIF's weights, so that the rest fits in 16 bits.
            r, b = _scaled(red, 26345), _scaled(blue, -14942)
            (g,) = descaled((products(red, 18734, blue, -22554),), 16)
            r, g, b = luma + red + r, luma - red + g, luma + blue * 2 + b
            rgb = converted(r, np.uint8), converted(g, np.uint8), converted(b, np.uint8)
            store_what_fits(out[y], 3 * j, interleaved(rgb))


@helper
def _enlarged(strips: Array, at: int, to_far_row: int, reach: int) -> Lanes:
    """A triangle filter: along each axis, the nearer value has three times the other's weight."""
    left = _chroma(strips, at - reach) * 3 + _chroma(strips, at - reach + to_far_row)
    centre = _chroma(strips, at) * 3 + _chroma(strips, at + to_far_row)
    right = _chroma(strips, at + reach) * 3 + _chroma(strips, at + reach + to_far_row)
    return interleaved(((centre * 3 + left + 8) >> 4, (centre * 3 + right + 7) >> 4))


@helper
def _scaled(chroma: Lanes, weight: int) -> Lanes:
    """Multiply by a weight in 65,536ths, and round halves up."""
    return (converted(converted(chroma * 2, np.int32) * weight >> 16, np.int16) + 1) >> 1
