"""Reading and writing images. Everywhere else an image is an H×W×3 `uint8` RGB array."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import cv2
import numpy as np
import PIL.Image
import simplejpeg
from numpy.typing import NDArray

from pytest_cvgl.errors import DataError, OptionError

# OpenCV's stubs forget the element type, so these two document more than they enforce.
Array: TypeAlias = NDArray[Any]
Image: TypeAlias = NDArray[Any]


PIXEL_LIMIT = 50_000_000


def checked_rgb(image: object) -> Image:
    if not isinstance(image, np.ndarray):
        raise OptionError(f"Expected a NumPy array, not {type(image).__name__}: use np.asarray.")
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
        raise OptionError(
            f"Expected an H×W×3 uint8 RGB image, not {image.dtype} of shape {image.shape}. "
            "Do this before any scaling or change of layout."
        )
    return image


def read_image(path: Path) -> Image:
    """Any 8- or 16-bit image as RGB, turned as its EXIF tag says, without its alpha channel."""
    return decode_image(read_bytes(path), path)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error


def decode_image(data: bytes, origin: Path) -> Image:
    damaged = DataError(f"{origin} is truncated or is not an 8- or 16-bit image. Check the file.")
    oversized = DataError(f"{origin} has over {PIXEL_LIMIT:,} pixels. Scale it down or crop it.")
    try:
        header = PIL.Image.open(io.BytesIO(data))
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning):
        raise oversized from None
    except OSError:
        raise damaged from None
    if header.width * header.height > PIXEL_LIMIT:
        raise oversized
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
    if image is None or (header.format in ("JPEG", "MPO") and _ends_early(image, data)):
        raise damaged
    return image


def _ends_early(image: Image, jpeg: bytes) -> bool:
    """OpenCV fills what a JPEG lacks with grey, and reads a tail of zeros as stripes.

    Sound files can show either sign too, so a strict decoder has the last word.
    """
    height, width, _ = image.shape
    corners = image[:: max(height - 1, 1), :: max(width - 1, 1)]
    if (corners == 128).all(axis=2).any() or not jpeg.endswith(b"\xff\xd9"):
        try:
            simplejpeg.decode_jpeg(jpeg, strict=True)
        except ValueError:
            return True
    return False


def encode_jpeg(image: Image, quality: int) -> bytes:
    """Baseline JPEG with 4:2:0 chroma, which are OpenCV's defaults."""
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def encode_png(image: Image) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def decode_jpeg(data: bytes) -> Image:
    """Of `encode_jpeg`'s own output, which needs no checks."""
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB))


def through_jpeg(image: Image, quality: int) -> Image:
    return decode_jpeg(encode_jpeg(image, quality))


@contextmanager
def opencv_on_one_thread() -> Iterator[None]:
    """While threads of ours fill the cores."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)
