"""From an image file to its pixels. A file's first bytes choose the decoder, not its name."""

import io
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from pytest_cvgl.errors import DataError
from pytest_cvgl.images import jpeg, tiff
from pytest_cvgl.images.arrays import Image, upright
from pytest_cvgl.images.samples import (
    STRICT,
    Decoding,
    Samples,
    check_size,
    oversized,
    to_eight_bits,
)
from pytest_cvgl.lfs import refuse_lfs_pointer

_ALWAYS_EIGHT_BITS = (".jpg", ".jpeg", ".webp", ".bmp", ".gif")
_PNG_START, _PNG_DEPTH_AT = b"\x89PNG", 24


def read_image(path: Path, decoding: Decoding = STRICT) -> Image:
    """Read any image as 8-bit RGB, turned as its orientation tag says, without further bands."""
    return decode_image(read_bytes(path), path, decoding)


def read_bytes(path: Path, limit: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(limit)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error


def decode_image(data: bytes, origin: Path, decoding: Decoding = STRICT) -> Image:
    return to_eight_bits(decode_samples(data, origin, decoding.read_damaged), decoding, origin)


def decode_samples(data: bytes, origin: Path, read_damaged: bool = False) -> Samples:
    if data.startswith(tiff.STARTS):
        return tiff.decode(data, origin, read_damaged)
    header = _header(data, origin)
    check_size(*header.size, origin)
    if not data.startswith(jpeg.START):
        return decode_with_opencv(data, origin)
    if read_damaged:  # OpenCV gives up on a truncated file unless it has an end marker
        return decode_with_opencv(data + jpeg.END, origin)
    return Samples(upright(jpeg.decode_strictly(data, origin), jpeg.orientation(header)), 8)


def decode_with_opencv(data: bytes, origin: Path) -> Samples:
    """Decode a file of any size."""
    flags = cv2.IMREAD_COLOR_BGR | cv2.IMREAD_ANYDEPTH
    bgr = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    if bgr is None:
        raise _unreadable(origin)
    return Samples(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB, bgr), 8 * bgr.itemsize)


def may_be_deep(path: Path) -> bool:
    """Whether a file could hold more than 8 bits for each value, going by its name and header."""
    if path.suffix.lower() in _ALWAYS_EIGHT_BITS:
        return False
    start = read_bytes(path, _PNG_DEPTH_AT + 1)
    if start.startswith(_PNG_START):
        return start[_PNG_DEPTH_AT:] == bytes([16])
    return tiff.is_deep(path) if start.startswith(tiff.STARTS) else True


def _header(data: bytes, origin: Path) -> PIL.Image.Image:
    try:
        return PIL.Image.open(io.BytesIO(data))
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning):
        raise oversized(origin) from None
    except (OSError, ValueError):
        raise _unreadable(origin) from None


def _unreadable(origin: Path) -> DataError:
    refuse_lfs_pointer(origin, DataError)
    return DataError(f"{origin} is truncated or damaged, or is not an image. Restore the file.")
