"""Panoramas of the demo's world, by casting rays over its height map."""

import cv2
import numpy as np
from numpy.random import Generator

from pytest_cvgl.datasets.demo.world import World, noise
from pytest_cvgl.images import Array, Image
from pytest_cvgl.jit import kernel

CAMERA_HEIGHT = 2.5  # metres
HORIZON = np.array([205, 216, 228], np.float32)
ZENITH = np.array([84, 134, 206], np.float32)


def photograph(world: World, x: float, y: float, size: tuple[int, int], rng: Generator) -> Image:
    """An equirectangular panorama from a pixel of the world, with north in the middle column."""
    width, height = size
    azimuth = 2 * np.pi * ((np.arange(width, dtype=np.float32) + 0.5) / width - 0.5)
    elevation = 2 * np.pi * (height / 2 - np.arange(height, dtype=np.float32) - 0.5) / width
    east, south = (step / world.metres_per_pixel for step in (np.sin(azimuth), -np.cos(azimuth)))
    slopes = np.tan(elevation)
    distance = _cast_rays(world.height, x, y, east, south, slopes)

    columns, rows = x - 0.5 + distance * east, y - 0.5 + distance * south
    view = cv2.remap(world.colour, columns, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
    is_building = cv2.remap(world.is_building, columns, rows, cv2.INTER_NEAREST) > 0
    above_ground = CAMERA_HEIGHT + distance * slopes[:, None]

    light = np.ones(distance.shape, np.float32)
    foliage = (above_ground > 0.2) & ~is_building
    light[foliage] += 0.17 * noise(distance.shape, width / 400, rng)[foliage]
    storey, along_wall = above_ground % 3, (columns + rows) * world.metres_per_pixel % 3.5
    light[is_building & (abs(storey - 1.7) < 0.6) & (along_wall < 1.4)] = 0.45
    haze = np.minimum(distance / 500, 0.5)[..., None]
    land = view * light[..., None] * (1 - haze) + HORIZON * haze

    picture = np.where((distance == 0)[..., None], _sky(elevation, width, rng), land)
    # Another camera on another day: the colours never quite match the tile's.
    picture *= np.float32(rng.uniform(0.85, 1.1) * rng.uniform(0.95, 1.05, 3))
    return cv2.GaussianBlur(np.clip(picture, 0, 255).astype(np.uint8), (3, 3), 0.6)


def _sky(elevation: Array, width: int, rng: Generator) -> Array:
    upward = np.sqrt(np.clip(elevation, 0, 1))[:, None, None]
    billows = sum(noise((3 * len(elevation), width), width / n, rng) * 8 / n for n in (8, 20, 50))
    cloud = np.clip(0.5 * np.asarray(billows)[::3] + rng.uniform(-0.4, 0.3), 0, 1)[..., None]
    return np.asarray((HORIZON + (ZENITH - HORIZON) * upward) * (1 - cloud) + 238 * cloud)


@kernel
def _cast_rays(
    heights: Array, x: float, y: float, east: Array, south: Array, slopes: Array
) -> Array:
    """Metres over the ground to what each pixel shows, or 0 for the sky."""
    distance = np.zeros((slopes.size, east.size), np.float32)
    for column in range(east.size):
        row, reach = slopes.size - 1, 0.5
        while row >= 0 and reach < 2000:
            i, j = int(y + reach * south[column]), int(x + reach * east[column])
            height = heights[i, j] if 0 <= i < len(heights) and 0 <= j < len(heights) else 0.0
            while row >= 0 and CAMERA_HEIGHT + reach * slopes[row] <= height:
                # A little way in, so that a wall takes its building's colour.
                distance[row, column] = reach + 0.3 if height else -CAMERA_HEIGHT / slopes[row]
                row -= 1
            reach += max(0.1, reach / 150)
    return distance
