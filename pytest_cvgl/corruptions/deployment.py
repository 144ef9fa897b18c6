"""Faults that cross-view deployments meet. Outside the 80, they register as users' do."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from pytest_cvgl.corruptions.sampling import random_levels
from pytest_cvgl.images import Array, Image
from pytest_cvgl.jit import kernel

LARGEST_TURN = (10, 22.5, 45, 90, 180)  # degrees either way
FIELD_OF_VIEW = (270, 180, 120, 90, 70)  # degrees
STOPS_DARKER = (2, 3, 4, 5, 6)
HIDDEN_SHARE = (0.05, 0.1, 0.2, 0.35, 0.5)

_GAMMA = 2.2
_PHOTONS_AT_WHITE, _READ_NOISE = 2000, 1.5  # electrons
_OUTPUTS = 1024  # so the noise stops at 3.3 deviations
_DIRT = (38, 31, 25)
_BLOBS_DOWN, _CELLS_PER_BLOB = 3, 16


def unknown_heading(image: Image, severity: int, rng: Generator) -> Image:
    """Turn the panorama by a random angle; at severity 5, any."""
    degrees = rng.uniform(-1, 1) * LARGEST_TURN[severity - 1]
    return np.roll(image, round(image.shape[1] * degrees / 360), axis=1)


def limited_fov(image: Image, severity: int, rng: Generator) -> Image:
    """Black out all but a sector of the panorama, which faces anywhere and stays in its place."""
    width = image.shape[1]
    start = int(rng.integers(width))
    end = start + width - round(width * FIELD_OF_VIEW[severity - 1] / 360)
    limited = image.copy()
    limited[:, start:end] = limited[:, : max(0, end - width)] = 0
    return limited


def low_light(image: Image, severity: int, rng: Generator) -> Image:
    """Underexpose, with the shot and read noise of the few photons that are left."""
    table = _underexposures(STOPS_DARKER[severity - 1])
    return _draw(table, image.ravel(), random_levels(rng, image.size)).reshape(image.shape)


@cache
def _underexposures(stops: int) -> Array:
    """For each input value, its equally likely outputs."""
    photons = _PHOTONS_AT_WHITE * (np.arange(256)[:, None] / 255) ** _GAMMA / 2**stops
    noise = ndtri((np.arange(_OUTPUTS) + 0.5) / _OUTPUTS) * np.sqrt(photons + _READ_NOISE**2)
    light = np.maximum(photons + noise, 0) / _PHOTONS_AT_WHITE
    return np.asarray(np.rint(255 * light ** (1 / _GAMMA)), np.uint8)


@kernel
def _draw(table: Array, values: Array, levels: Array) -> Array:
    out = np.empty_like(values)
    for i in range(values.size):
        out[i] = table[values[i], levels[i] % _OUTPUTS]
    return out


def lens_occlusion(image: Image, severity: int, rng: Generator) -> Image:
    """Cover part of the frame with dark, out-of-focus blobs of dirt."""
    height, width, _ = image.shape
    blobs = _BLOBS_DOWN, int(np.clip(_BLOBS_DOWN * width / height, 2, 32))
    cells = [_CELLS_PER_BLOB * count for count in blobs[::-1]]
    field = cv2.resize(rng.standard_normal(blobs, np.float32), cells, interpolation=cv2.INTER_CUBIC)
    edge = float(np.quantile(field, HIDDEN_SHARE[severity - 1]))
    clear = cv2.resize(np.clip(0.5 + 4 * (field - edge), 0, 1), (width, height))
    dirt = np.tile(np.array(_DIRT, np.uint8), (height, width, 1))
    return cv2.blendLinear(image, dirt, clear, 1 - clear)
