"""Decoding TIFF files, in the layouts that mapping tools write."""

import io
import re
from pathlib import Path

import cv2
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TiffPage

from pytest_cvgl.errors import DataError
from pytest_cvgl.images import jpeg
from pytest_cvgl.images.arrays import Array, upright
from pytest_cvgl.images.samples import Samples, check_size

STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # the last two are BigTIFF
_GDAL_COLOUR = re.compile(r'sample="(\d+)" role="colorinterp">(Red|Green|Blue)<')


def decode(data: bytes, origin: Path, read_damaged: bool) -> Samples:
    try:
        with tifffile.TiffFile(io.BytesIO(data)) as file:
            page = _main_page(file, origin)
            check_size(page.imagewidth, page.imagelength, origin)
            _check_segments(page, data, origin, read_damaged)
            # The axes are planes, depth, rows, columns and interleaved bands.
            stored = page.asarray(squeeze=False, maxworkers=1)[:, 0]
            bands = np.moveaxis(stored, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
            values, bits = _as_rgb(bands, page, origin)
            return Samples(upright(values, page.tags.valueof("Orientation")), bits)
    except DataError:
        raise
    except Exception as error:  # the errors of tifffile and its codecs share no other base
        raise DataError(
            f'{origin} is truncated, damaged or irregular: the TIFF decoder says "{error}". '
            "Restore the file, or convert it to PNG."
        ) from error


def is_deep(path: Path) -> bool:
    """Whether the header announces more than 8 bits for each value."""
    try:
        with tifffile.TiffFile(path) as file:
            return _main_page(file, path).dtype not in (np.uint8, np.bool_)
    except Exception:  # `decode` gives the reason, if the run needs this file
        return False


def _main_page(file: tifffile.TiffFile, origin: Path) -> TiffPage:
    """The picture itself, among its overviews, thumbnails and masks."""
    pages = [page.aspage() for page in file.pages]
    pages = [page for page in pages if not (page.is_reduced or page.is_mask)]
    if not pages:
        raise ValueError("no full-size image found")
    main = max(pages, key=lambda page: page.imagewidth)
    count = sum(page.imagedepth for page in pages if page.imagewidth == main.imagewidth)
    if count > 1:
        raise DataError(
            f"{origin} is a stack of {count} pages, and could mean any of them. Save one picture "
            "in each file, with its colours as bands."
        )
    return main


def _check_segments(page: TiffPage, data: bytes, origin: Path, read_damaged: bool) -> None:
    """tifffile's codecs fill in what a strip or tile has lost, so they cannot be the judge."""
    is_jpeg = page.compression == COMPRESSION.JPEG and page.bitspersample == 8
    tables = (page.jpegtables or jpeg.START).removesuffix(jpeg.END)
    for start, length in zip(page.dataoffsets, page.databytecounts, strict=True):
        if start + length > len(data):
            raise ValueError("the file ends before its pixels do")
        # The strict decoder takes one, three or four bands.
        if is_jpeg and length and page.shaped[-1] != 2 and not read_damaged:
            jpeg.decode_strictly(tables + data[start + len(jpeg.START) : start + length], origin)


def _as_rgb(bands: Array, page: TiffPage, origin: Path) -> Samples:
    colours, bits = page.photometric, page.bitspersample
    if colours == PHOTOMETRIC.PALETTE and page.colormap is not None:
        # The standard asks for 16-bit colours, but some writers store 8-bit ones.
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        return Samples(palette.astype(np.uint8).take(bands[..., 0], axis=0), 8)
    if bits < 8:
        bands, bits = bands.astype(np.uint8) * (255 // (2**bits - 1)), 8

    if colours in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK):
        return Samples(bands[..., _colour_bands(page, origin)], bits)
    if colours == PHOTOMETRIC.MINISWHITE and bands.dtype.kind == "u":
        return Samples(2**bits - 1 - bands[..., _colour_bands(page, origin)], bits)
    if colours == PHOTOMETRIC.YCBCR and bits == 8:
        is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
        if is_jpeg and page.planarconfig == PLANARCONFIG.CONTIG:  # the codec has converted it
            return Samples(bands[..., :3], bits)
        return Samples(cv2.cvtColor(bands[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB), bits)
    if colours == PHOTOMETRIC.SEPARATED and bits == 8 and bands.shape[2] >= 4:
        light = 255 - bands.astype(np.uint16)
        return Samples((light[..., :3] * light[..., 3:4] // 255).astype(np.uint8), bits)
    raise DataError(
        f"{origin} holds {bits}-bit {PHOTOMETRIC(colours).name} colours, which are not supported. "
        "Convert it to RGB."
    )


def _colour_bands(page: TiffPage, origin: Path) -> list[int]:
    """The bands that hold red, green and blue. Any other, alpha or infrared, is left out."""
    metadata = page.tags.valueof("GDAL_METADATA", "")
    named = {colour: int(band) for band, colour in _GDAL_COLOUR.findall(metadata)}
    if len(named) == 3:
        return [named["Red"], named["Green"], named["Blue"]]
    if page.samplesperpixel > 4 and page.photometric != PHOTOMETRIC.RGB:
        raise DataError(
            f"{origin} has {page.samplesperpixel} bands, and does not say which are red, green "
            "and blue. Save those three alone, as with gdal_translate -b."
        )
    return [0, 1, 2] if page.samplesperpixel >= 3 else [0, 0, 0]
