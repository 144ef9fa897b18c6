"""The four blurs. Defocus and zoom blur have modules of their own for the work."""

import cv2
import numpy as np
from numpy.random import Generator

from pytest_cvgl.corruptions.defocus import defocused
from pytest_cvgl.corruptions.filters import gaussian_blur, smear
from pytest_cvgl.corruptions.sampling import random_levels
from pytest_cvgl.corruptions.zoom import zoomed
from pytest_cvgl.images import Array, Image
from pytest_cvgl.jit import kernel

# σ, reach, sweeps
GLASS = ((0.7, 1, 2), (0.9, 2, 1), (1.0, 2, 3), (1.1, 3, 2), (1.5, 4, 2))
# radius, σ
MOTION = ((10, 3), (15, 5), (15, 8), (15, 12), (20, 15))

PUBLISHED_GLASS_SIDE = 224


def defocus_blur(image: Image, severity: int, rng: Generator) -> Image:
    return defocused(image, [severity])[0]


def glass_blur(image: Image, severity: int, rng: Generator) -> Image:
    """As published: only the top-left 224×224 pixels are scrambled."""
    return _glass(image, severity, rng, PUBLISHED_GLASS_SIDE)


def glass_blur_full(image: Image, severity: int, rng: Generator) -> Image:
    """Scrambles the whole frame. It is harsher than the published sets and outside the 80."""
    return _glass(image, severity, rng, max(image.shape))


def _glass(image: Image, severity: int, rng: Generator, side: int) -> Image:
    sigma, reach, sweeps = GLASS[severity - 1]
    blurred = gaussian_blur(image, sigma, out=np.empty_like(image))
    pane = blurred[:side, :side]
    rgba = cv2.cvtColor(pane, cv2.COLOR_RGB2RGBA)
    pixels = rgba.view(np.uint32)[..., 0]
    shifts = np.arange(-reach, reach)
    moves = np.add.outer(shifts * pixels.shape[1], shifts).ravel()
    for _ in range(sweeps):
        _scramble(pixels.ravel(), pixels.shape[1], reach, moves, random_levels(rng, pixels.size))
    cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB, pane)
    return gaussian_blur(blurred, sigma, out=blurred)


@kernel
def _scramble(flat: Array, width: int, reach: int, moves: Array, levels: Array) -> None:
    """Overwrite each pixel with a neighbour, last pixel first. It is a copy, not an exchange."""
    for i in range(flat.size // width - reach, reach, -1):
        for at in range(i * width + width - reach, i * width + reach, -1):
            move = moves[np.uint64((levels[np.uint64(at)] * moves.size) >> 16)]
            flat[np.uint64(at)] = flat[np.uint64(at + move)]


def motion_blur(image: Image, severity: int, rng: Generator) -> Image:
    return smear(image, *MOTION[severity - 1], degrees=rng.uniform(-45, 45))


def zoom_blur(image: Image, severity: int, rng: Generator) -> Image:
    return zoomed(image, [severity])[0]
