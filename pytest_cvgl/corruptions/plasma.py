"""The diamond-square surface that gives fog its shape."""

import numpy as np
from numpy.random import Generator

from pytest_cvgl.corruptions.sampling import LEVELS, random_levels
from pytest_cvgl.images import Array
from pytest_cvgl.jit import helper, kernel

# The surface is rescaled by its extremes over the whole periodic grid. Levels past these move
# the extremes by under 1% of the range, so they are computed only where the image is.
WHOLE_LEVELS = 8
# Cells around a window that absorb the error of refining it as if it were periodic.
_MARGIN = 2


def plasma(height: int, width: int, decay: float, rng: Generator) -> Array:
    """The top-left corner of a surface that spans 0 to 1 on a power-of-two grid."""
    levels = (max(height, width) - 1).bit_length()
    whole_levels = min(levels, WHOLE_LEVELS)
    whole = _refine(np.zeros((1, 1), np.float32), range(whole_levels), decay, rng)
    low, high = whole.min(), whole.max()

    cell = 1 << (levels - whole_levels)
    rows, columns = (np.arange(-_MARGIN, side // cell + 1 + _MARGIN) for side in (height, width))
    window = whole.take(rows, 0, mode="wrap").take(columns, 1, mode="wrap")
    fine = _refine(
        (window - low) / (high - low), range(whole_levels, levels), decay, rng, 1 / (high - low)
    )
    corner = _MARGIN * cell
    return fine[corner : corner + height, corner : corner + width]


def _refine(grid: Array, levels: range, decay: float, rng: Generator, scale: float = 1) -> Array:
    for level in levels:
        draws = random_levels(rng, 3 * grid.size).reshape(3, *grid.shape)
        # Each has one spare entry in a row, for the neighbour across the periodic border.
        corners = np.concatenate([grid, grid[:, :1]], axis=1)
        centres, amplitude = np.empty_like(corners), np.float32(scale * decay ** (-2 * level))
        grid = np.empty((2 * len(grid), 2 * grid.shape[1]), np.float32)
        _halve_spacing(corners, draws, amplitude, centres, grid)
    return grid


@kernel
def _halve_spacing(
    corners: Array, draws: Array, amplitude: np.float32, centres: Array, fine: Array
) -> None:
    _, height, width = draws.shape
    for i in range(height):
        top, bottom = corners[i], corners[(i + 1) % height]
        for j in range(width):
            around = top[j] + top[j + 1] + bottom[j] + bottom[j + 1]
            centres[i, j + 1] = _perturbed_mean(around, draws[0, i, j], amplitude)
        centres[i, 0] = centres[i, width]
    for i in range(height):
        top, bottom = corners[i], corners[(i + 1) % height]
        above, between = centres[i - 1], centres[i]
        even, odd = fine[2 * i], fine[2 * i + 1]
        for j in range(width):
            around = top[j] + top[j + 1] + above[j + 1] + between[j + 1]
            even[2 * j] = top[j]
            even[2 * j + 1] = _perturbed_mean(around, draws[1, i, j], amplitude)
        for j in range(width):
            around = top[j] + bottom[j] + between[j] + between[j + 1]
            odd[2 * j] = _perturbed_mean(around, draws[2, i, j], amplitude)
            odd[2 * j + 1] = between[j + 1]


@helper
def _perturbed_mean(sum_of_four: np.float32, level: np.uint16, amplitude: np.float32) -> np.float32:
    uniform = (np.float32(level) - np.float32((LEVELS - 1) / 2)) * np.float32(2 / LEVELS)
    return sum_of_four * np.float32(0.25) + amplitude * uniform
