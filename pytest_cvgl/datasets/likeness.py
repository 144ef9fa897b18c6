"""Telling a corrupted file from a copy of its clean image.

No limit on the difference can do that: the published spatter-1 changes a panorama less than saving
it again as a JPEG can. So the clean image is saved as the file was, and must then match the file.
"""

import io
import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import PIL.Image
from PIL import JpegImagePlugin

from pytest_cvgl.corruptions import PUBLISHED_JPEG_QUALITY, corrupt
from pytest_cvgl.corruptions.jpeg_step import through_jpeg
from pytest_cvgl.errors import DataError, OptionError
from pytest_cvgl.images import (
    Decoding,
    Image,
    decode_image,
    decode_jpeg,
    encode_jpeg,
    jpeg,
    read_bytes,
)
from pytest_cvgl.subsets import MIXED, Subset, is_built_in

_ALIKE = 0.5  # in grey levels, as a root mean square; the published spatter-1 differs by 2.1
_DRAWS = 24  # many, since some draws of spatter leave a small picture dry
_COARSEST_STEP = 30  # of the first coefficient; jpeg_compression-1, at quality 25, has 32


class _Saving(NamedTuple):
    """A way to save an image: as a JPEG with these tables, or without loss if there are none."""

    tables: tuple[tuple[int, ...], ...] = ()
    subsampling: int = -1

    def apply(self, image: Image) -> Image:
        if not self.tables:
            return image
        file, tables = io.BytesIO(), [list(table) for table in self.tables]
        PIL.Image.fromarray(image).save(file, "JPEG", qtables=tables, subsampling=self.subsampling)
        return decode_jpeg(file.getvalue())


_LOSSLESS = _Saving()


class Original:
    """A clean image, which remembers how it looks once saved again."""

    def __init__(self, pixels: Image) -> None:
        self._pixels = pixels
        self._saved: dict[_Saving, Image] = {}

    def is_copied_in(self, path: Path, decoding: Decoding, subset: Subset) -> bool:
        data = read_bytes(path)
        image = decode_image(data, path, decoding)
        _check_size(path, image, self._pixels)
        if subset != MIXED and not is_built_in(subset):  # a user's corruption may be very mild
            return _is_exact_copy(image, self._pixels, subset)
        for saving in dict.fromkeys([_LOSSLESS, _saving_of(data), _as_published()]):
            if saving not in self._saved:
                self._saved[saving] = saving.apply(self._pixels)
            is_alike = _distance(image, self._saved[saving]) < _ALIKE
            if is_alike and _would_change(self._pixels, subset, saving):
                return True
        return False


def check_file(path: Path, image: Image, clean: Image, subset: Subset) -> None:
    """Make the checks that are cheap enough for every file that is scored."""
    _check_size(path, image, clean)
    if _is_exact_copy(image, clean, subset):
        raise DataError(
            f"{path} is a copy of the clean image. Restore the corrupted file, or drop corrupted= "
            "to generate the corruptions."
        )


def _check_size(path: Path, image: Image, clean: Image) -> None:
    if image.shape != clean.shape:
        size, clean_size = (f"{each.shape[1]}×{each.shape[0]}" for each in (image, clean))
        raise DataError(
            f"{path} has {size} pixels, but its clean image has {clean_size}, so one of them was "
            "cropped or resized. Use both at their original size, and resize in prepare_ground."
        )


def _is_exact_copy(image: Image, clean: Image, subset: Subset) -> bool:
    return (
        np.array_equal(image, clean)
        and not np.array_equal(through_jpeg(clean, PUBLISHED_JPEG_QUALITY), clean)
        and _would_change(clean, subset, _LOSSLESS)
    )


def _would_change(clean: Image, subset: Subset, saving: _Saving) -> bool:
    """Blur leaves a flat picture as it is, so a match shows nothing unless this is true."""
    if subset == MIXED or not is_built_in(subset):
        return True
    saved = saving.apply(clean)
    draws = (corrupt(clean, *subset, seed=seed) for seed in range(_DRAWS))
    try:
        return all(_distance(saving.apply(draw), saved) > 2 * _ALIKE for draw in draws)
    except OptionError:  # the image is too small or too large for our corruptions
        return True


def _saving_of(data: bytes) -> _Saving:
    """How a file was saved, unless that was coarse enough to be `jpeg_compression` itself."""
    header = PIL.Image.open(io.BytesIO(data)) if data.startswith(jpeg.START) else None
    if not isinstance(header, JpegImagePlugin.JpegImageFile):
        return _LOSSLESS
    tables = tuple(tuple(table) for _, table in sorted(header.quantization.items()))
    if not tables or tables[0][0] > _COARSEST_STEP:
        return _LOSSLESS
    return _Saving(tables, JpegImagePlugin.get_sampling(header))


@cache
def _as_published() -> _Saving:
    """A PNG in a corrupted set holds the pixels of such a JPEG."""
    return _saving_of(encode_jpeg(np.zeros((8, 8, 3), np.uint8), PUBLISHED_JPEG_QUALITY))


def _distance(first: Image, second: Image) -> float:
    return cv2.norm(first, second, cv2.NORM_L2) / math.sqrt(first.size)
