"""Encoding images as the bytes of a file."""

from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np

from pytest_cvgl.images.arrays import Image


def encode_jpeg(image: Image, quality: int) -> bytes:
    """Baseline JPEG with 4:2:0 chroma, which are OpenCV's defaults."""
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def encode_png(image: Image) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def decode_jpeg(data: bytes) -> Image:
    """Decode the output of `encode_jpeg`, which needs no checks."""
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB))


@contextmanager
def opencv_on_one_thread() -> Iterator[None]:
    """Limit OpenCV to one thread, because the caller already uses every core."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)
