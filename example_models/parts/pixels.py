"""The papers' ways of preparing an image. Their weights expect these very filters."""

from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias

import cv2
import numpy as np
import PIL.Image
import torch
from numpy.typing import NDArray
from torch.nn.functional import grid_sample

Image: TypeAlias = NDArray[Any]  # H×W×3 `uint8` RGB
Size: TypeAlias = tuple[int, int]  # height, width
Filter: TypeAlias = Literal["pillow", "area", "linear"]


class Scaling(NamedTuple):
    """For red, green and blue, in levels from 0 to 255."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]


IMAGENET = Scaling((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
SIGNED = Scaling((127.5,) * 3, (127.5,) * 3)


class Normalize(torch.nn.Module):
    """Stacked 8-bit images to a network's input. On the device, a quarter as much goes up to it."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, scaling: Scaling) -> None:
        super().__init__()
        for name, values in scaling._asdict().items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        return ((batch - self.mean) / self.deviation).permute(0, 3, 1, 2)


def resize(image: Image, size: Size, method: Filter) -> Image:
    """`pillow` and `area` average pixel noise away. `linear` keeps most of it."""
    height, width = size
    if method == "pillow":
        bilinear = PIL.Image.Resampling.BILINEAR
        return np.array(PIL.Image.fromarray(image).resize((width, height), bilinear))
    interpolation = cv2.INTER_AREA if method == "area" else cv2.INTER_LINEAR_EXACT
    return cv2.resize(image, (width, height), interpolation=interpolation)


def middle_half(panorama: Image) -> Image:
    """A full sphere without its sky and its car."""
    return panorama[len(panorama) // 4 : len(panorama) - len(panorama) // 4]


def strip(panorama: Image, family: str, size: Size, method: Filter) -> Image:
    """The band around the horizon, to match a polar tile. CVUSA's panoramas are that already."""
    if family == "cvusa":
        return resize(panorama, size, method)
    return resize(middle_half(panorama), size, "area")


def polar(tile: Image, size: Size, stretch: bool = True) -> Image:
    """SAFA's polar transform: north in the middle, and the tile's centre along the bottom.

    `stretch` takes the darkest value to 0 and the lightest to 255, as SciPy's `imsave` did.
    """
    # Not `cv2.remap`, which rounds positions to 1/32 pixel in some versions.
    channels = torch.from_numpy(tile.astype(np.float32)).permute(2, 0, 1)
    places = _polar_places(tile.shape[:2], size)
    sampled = grid_sample(channels[None], places, align_corners=False)[0].permute(1, 2, 0).numpy()
    if stretch:
        darkest, span = sampled.min(), np.ptp(sampled) or 1
        return np.asarray(np.rint((sampled - darkest) * (255 / span)), np.uint8, "C")
    return np.asarray(sampled + 1e-3, np.uint8, "C")  # truncated, but not by float32's rounding


@cache
def _polar_places(tile: Size, size: Size) -> torch.Tensor:
    """From -1 to 1. The centre is the middle of pixel S/2, half a pixel past the tile's own."""
    height, width = size
    radius = (height - 1 - np.arange(height))[:, None] / height
    angle = 2 * np.pi * np.arange(width) / width
    x, y = 1 / tile[1] - radius * np.sin(angle), 1 / tile[0] + radius * np.cos(angle)
    return torch.tensor(np.dstack([x, y])[None], dtype=torch.float32)
