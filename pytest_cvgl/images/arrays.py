"""Images in memory."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pytest_cvgl.errors import OptionError

# OpenCV's stubs forget the element type, so these two document more than they enforce.
Array: TypeAlias = NDArray[Any]
Image: TypeAlias = NDArray[Any]


def checked_rgb(image: object) -> Image:
    if not isinstance(image, np.ndarray):
        raise OptionError(f"Expected a NumPy array, not {type(image).__name__}: use np.asarray.")
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
        raise OptionError(
            f"Expected an H×W×3 uint8 RGB image, not {image.dtype} of shape {image.shape}. "
            "Do this before any scaling or change of layout."
        )
    return image


def upright(image: Array, orientation: object) -> Array:
    """Apply an EXIF or TIFF orientation, from 1 to 8. Any other value leaves the image as it is."""
    if orientation in (5, 6, 7, 8):
        image = image.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        image = image[:, ::-1]
    if orientation in (3, 4, 7, 8):
        image = image[::-1]
    return np.ascontiguousarray(image)
