"""Reading and writing images. Everywhere else an image is an H×W×3 `uint8` RGB array."""

from pytest_cvgl.images.arrays import Array, Image, checked_rgb
from pytest_cvgl.images.encoding import (
    decode_jpeg,
    encode_jpeg,
    encode_png,
    opencv_on_one_thread,
)
from pytest_cvgl.images.reading import decode_image, read_bytes, read_image
from pytest_cvgl.images.samples import Decoding

__all__ = [
    "Array",
    "Decoding",
    "Image",
    "checked_rgb",
    "decode_image",
    "decode_jpeg",
    "encode_jpeg",
    "encode_png",
    "opencv_on_one_thread",
    "read_bytes",
    "read_image",
]
