"""Decoding JPEG files strictly, since a lenient decoder invents the pixels that a file has lost."""

import re
import struct
from pathlib import Path

import PIL.Image
import simplejpeg
from PIL import ExifTags

from pytest_cvgl.errors import DataError
from pytest_cvgl.images.arrays import Image

START, END = b"\xff\xd8", b"\xff\xd9"

_ZEROS = bytes(64)
_SEQUENTIAL_FRAMES, _HUFFMAN_TABLES, _SCAN = (0xC0, 0xC1), 0xC4, 0xDA
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # restart markers are part of a scan
_END_OF_BLOCK = 0


def decode_strictly(data: bytes, origin: Path) -> Image:
    try:
        image: Image = simplejpeg.decode_jpeg(data, strict=True)
    except ValueError as error:
        raise _damaged(origin, f'the JPEG decoder says "{error}"') from None
    if (offset := _zeroed_at(data)) is not None:
        raise _damaged(origin, f"its JPEG data is overwritten with zeros from byte {offset:,}")
    return image


def _damaged(origin: Path, reason: str) -> DataError:
    return DataError(
        f"{origin} is truncated, damaged or irregular: {reason}. Restore the file, or accept what "
        "a lenient decoder makes of it with --cvgl-data-arg damaged=read."
    )


def _zeroed_at(data: bytes) -> int | None:
    """Find a zeroed sector that the decoder has accepted.

    JPEG has no checksum and zeros are valid codes, so the decoder objects only if they yield too
    many or too few blocks. Where the all-zero code ends a block, zeros are a flat area, and are
    far too many blocks if they are damage. With any other code they are a row of blocks whose 63
    coefficients are all alike, which no picture gives. See annexes B and C of ITU-T T.81.
    """
    is_sequential, zero_codes, at = False, {}, len(START)
    while marker := _MARKER.search(data, at):
        kind, start = marker[0][1], marker.end() + 2
        at = marker.end() + int.from_bytes(data[marker.end() : start])
        is_sequential |= kind in _SEQUENTIAL_FRAMES
        # A table is its id, 16 counts and its symbols, of which the first has the all-zero code.
        while kind == _HUFFMAN_TABLES and start + 17 < at:
            zero_codes[data[start]] = data[start + 17]
            start += 17 + sum(data[start + 1 : start + 17])
        if kind == _SCAN:
            first_ac_table = 0x10 | data[start + 2] & 0x0F
            if not is_sequential or zero_codes.get(first_ac_table) == _END_OF_BLOCK:
                return None
            offset = data.find(_ZEROS, at)
            return None if offset < 0 or _MARKER.search(data, at, offset) else offset
    return None


def orientation(header: PIL.Image.Image) -> object:
    """Read the EXIF tag alone, as OpenCV does. Pillow's `getexif` would also obey XMP."""
    exif = PIL.Image.Exif()
    try:
        exif.load(header.info.get("exif", b""))
        return exif.get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):  # broken metadata leaves the pixels sound
        return None
