"""The pixels that saving an image as a JPEG and reading it back would give, without the file.

Entropy coding takes most of a codec's time and loses nothing, so it is left out. The other steps
use libjpeg's fixed-point precision and rounding, which makes every pixel equal to OpenCV's.

The image is coded in *strips* of 32 rows, so that the work stays in the processor's cache. A strip
is stored as 32 rows of luma, 16 of blue chroma and 16 of red, in 16 bits and centred on zero.
"""

import cv2
import numpy as np

from pytest_cvgl.corruptions.filters import scratch
from pytest_cvgl.corruptions.jpeg_blocks import SPAN, code_blocks, quantizers
from pytest_cvgl.corruptions.lanes import Lanes, converted, reader, store, store_what_fits
from pytest_cvgl.corruptions.shuffles import dealt, descaled, interleaved, products, scaled
from pytest_cvgl.images import Array, Image
from pytest_cvgl.jit import helper, kernel

_ROWS, _PAIRS = 32, 16  # in a strip of the image
_BLUE, _RED = _ROWS, _ROWS + _PAIRS  # the stored rows at which the chroma starts
_STORED = _RED + _PAIRS  # the number of stored rows in a strip
_MARGIN = 16  # spare values before a line of chroma, since the filter reads past its ends
_STEP = 32  # pixels that are converted at a time
_HALF = 2**15  # half a level in 65,536ths, which is added to round to the nearest
# In the mean of four chroma values, halves round down and up in turn.
_BIASES = np.resize(np.array([1, 2], np.int16), _STEP // 2)
_pixels = reader(np.uint8, 3 * _STEP)
_luma, _chroma = reader(np.int16, _STEP), reader(np.int16, _STEP // 2)


def through_jpeg(image: Image, quality: int, out: Image | None = None) -> Image:
    """Return what a baseline JPEG with 4:2:0 chroma keeps of an image, at a quality of 1 to 100.

    `out` may be the image itself, which spares the cache: a row is written only after it is read.
    """
    width = image.shape[1]
    image = np.require(image, requirements=["C", "W"])
    out = np.empty_like(image) if out is None else out
    # The last columns are padded to a whole step by themselves, which spares a copy of the image.
    rest = image[:, min(width - width % _STEP, width - 1) :]
    edge = cv2.copyMakeBorder(rest, 0, 0, 0, -width % _STEP, cv2.BORDER_REPLICATE)
    # Enlarging the chroma reads across the border between two strips, so two are kept.
    rows = scratch((2 * _STORED + 2, width + SPAN), np.int16)
    strips, lines = rows[:-2].reshape(2, _STORED, -1), rows[-2:]
    _code_strips(image, edge, quantizers(quality), strips, lines, out)
    return out


@kernel
def _code_strips(
    image: Image, edge: Image, quantizer: Array, strips: Array, lines: Array, out: Image
) -> None:
    height, width, _ = image.shape
    for top in range(0, height, _ROWS):
        stop, strip = min(top + _ROWS, height), strips[top // _ROWS % 2]
        for pixels, start in ((image, 0), (edge, width - width % _STEP)):
            _fill_strip(pixels, top, strip, start)
        for row in range(0, _STORED, 8):
            is_chroma = int(row >= _BLUE)  # Its rows are half as wide, rounded up.
            code_blocks(strip, row, (width + is_chroma) >> is_chroma, quantizer[is_chroma])
        # A strip's last row waits for the chroma of the next strip.
        for y in range(max(top - 1, 0), stop - 1 if stop < height else height):
            _draw_row(strips, y, lines, out)


@helper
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
    red, blue = converted(red, np.int16) - green, converted(blue, np.int16) - green
    (luma,) = descaled((products(red, 19595, blue, 7471) + _HALF,), 16)
    # Each chroma's other weight is a half. libjpeg rounds the chroma's halves down, as this does.
    halved = (blue - scaled(red, 2 * 11059)) >> 1, (red - scaled(blue, 2 * 5329)) >> 1
    return luma + green - 128, halved[0], halved[1]


@helper
def _draw_row(strips: Array, y: int, lines: Array, out: Image) -> None:
    """Enlarge the chroma down into the two `lines` and then across, and convert to RGB.

    The filter is a triangle: along each axis, the nearer value has three times the other's weight.
    """
    height, width, _ = out.shape
    halved = (width + 1) // 2
    reach = 1 if halved > 2 else 0  # libjpeg does not filter so narrow an image
    own = y // 2
    other = own + (reach if y % 2 else -reach)
    other = other if 0 <= 2 * other < height else own
    for plane in range(2):
        near = strips[own // _PAIRS % 2, _BLUE + plane * _PAIRS + own % _PAIRS]
        far = strips[other // _PAIRS % 2, _BLUE + plane * _PAIRS + other % _PAIRS]
        line = lines[plane]
        for j in range(0, halved, _STEP // 2):
            store(line, _MARGIN + j, _chroma(near, j) * 3 + _chroma(far, j))
        line[_MARGIN - 1], line[_MARGIN + halved] = line[_MARGIN], line[_MARGIN + halved - 1]
    for j in range(0, width, _STEP):
        luma, at = _luma(strips[y // _ROWS % 2, y % _ROWS], j) + 128, _MARGIN + (j >> 1)
        blue, red = _widened(lines[0], at, reach), _widened(lines[1], at, reach)
        # A whole number is taken out of JFIF's weight, so that the rest fits in 16 bits.
        (g,) = descaled((products(red, 18734, blue, -22554) + _HALF,), 16)
        r, g, b = luma + _weighted(red, 22970), luma - red + g, luma + _weighted(blue, 29033)
        rgb = converted(r, np.uint8), converted(g, np.uint8), converted(b, np.uint8)
        store_what_fits(out[y], 3 * j, interleaved(rgb))


@helper
def _widened(line: Array, at: int, reach: int) -> Lanes:
    centre = _chroma(line, at) * 3
    left, right = _chroma(line, at - reach), _chroma(line, at + reach)
    return interleaved(((centre + left + 8) >> 4, (centre + right + 7) >> 4))


@helper
def _weighted(chroma: Lanes, weight: int) -> Lanes:
    """Multiply by a weight in 16,384ths, and round.

    libjpeg's two weights are in 65,536ths, but they give the same result for every chroma value.
    """
    return (scaled(chroma * 64, weight) + 8) >> 4
