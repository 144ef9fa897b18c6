"""Sensor noise. Every channel of every pixel has its own draw."""

from functools import cache

import numpy as np
from numpy.random import Generator
from scipy.special import pdtr

from pytest_cvgl.corruptions.filters import GUARD
from pytest_cvgl.corruptions.lanes import converted, looked_up, reader, store, where
from pytest_cvgl.corruptions.sampling import LEVELS, normal_quantiles, random_levels
from pytest_cvgl.images import Array, Image
from pytest_cvgl.jit import kernel

GAUSSIAN_DEVIATION = (0.08, 0.12, 0.18, 0.26, 0.38)
SHOT_PHOTONS_AT_WHITE = (60, 25, 12, 5, 3)
IMPULSE_SHARE = (0.03, 0.06, 0.09, 0.17, 0.27)
SPECKLE_DEVIATION = (0.15, 0.20, 0.35, 0.45, 0.60)

# Shot noise splits a random level into one of 64 columns and a height within it.
_HEIGHT_BITS = 10
_COLUMN_HEIGHT = 1 << _HEIGHT_BITS
_COLUMNS = LEVELS // _COLUMN_HEIGHT

_FEW = 32  # lanes
_values, _shorts = reader(np.float32, _FEW), reader(np.uint16, _FEW)


def gaussian_noise(image: Image, severity: int, rng: Generator) -> Image:
    return _with_normal_noise(image, rng, fixed=255 * GAUSSIAN_DEVIATION[severity - 1])


def speckle_noise(image: Image, severity: int, rng: Generator) -> Image:
    return _with_normal_noise(image, rng, relative=SPECKLE_DEVIATION[severity - 1])


def _with_normal_noise(
    image: Image, rng: Generator, fixed: float = 0, relative: float = 0
) -> Image:
    levels, deviation = random_levels(rng, image.size), (np.float32(fixed), np.float32(relative))
    out = np.empty_like(image)
    _add_noise(image, levels, normal_quantiles(0, 1), *deviation, out)
    return out


@kernel
def _add_noise(
    image: Image, levels: Array, normal: Array, fixed: np.float32, relative: np.float32, out: Image
) -> None:
    for first in range(0, image.size, _FEW):
        at = min(first, image.size - _FEW)  # The last lanes move back, so that they fit.
        values, level = _values(image, at), _shorts(levels, at)
        # The quantiles are symmetric, and half of their table suits the cache better.
        lower = looked_up(normal, min(level, level * -1 - 1))
        draws = where(converted(level, np.uint32) < LEVELS // 2, lower, lower * -1)
        store(out, at, values + (values * relative + fixed) * draws + GUARD)


def impulse_noise(image: Image, severity: int, rng: Generator) -> Image:
    tail = round(IMPULSE_SHARE[severity - 1] / 2 * LEVELS)
    out = np.empty_like(image)
    _salt_and_pepper(image, random_levels(rng, image.size), tail, out)
    return out


@kernel
def _salt_and_pepper(image: Image, levels: Array, tail: int, out: Image) -> None:
    """The lowest `tail` levels turn a value black, and as many of the highest turn it white."""
    for first in range(0, image.size, _FEW):
        at = min(first, image.size - _FEW)
        level = _shorts(levels, at)
        salted = where(level > LEVELS - 1 - tail, 255, _shorts(image, at))
        store(out, at, where(level < tail, 0, salted))


def shot_noise(image: Image, severity: int, rng: Generator) -> Image:
    table = _poisson_aliases(SHOT_PHOTONS_AT_WHITE[severity - 1])
    out = np.empty_like(image)
    _draw_aliased(image, random_levels(rng, image.size), table, out)
    return out


@cache
def _poisson_aliases(photons: int) -> Array:
    """Walker's alias table for each input value: 64 KB, where an inverse CDF would take 16 MB.

    An entry's top half is a height. Below it the output is byte 1, and from it on, byte 0.
    """
    counts = np.arange(_COLUMNS)
    outputs = np.minimum(counts * 255 // photons, 255)
    at_most = pdtr(counts, photons * np.arange(256)[:, None] / 255)
    at_most[:, photons:] = 1
    mass = np.diff(np.rint(at_most * LEVELS).astype(np.int64), prepend=0)

    table = np.empty((256, _COLUMNS), np.uint32)
    unfilled = np.ones(table.shape, bool)
    value = np.arange(256)
    for _ in range(_COLUMNS):
        lightest = np.where(unfilled, mass, LEVELS + 1).argmin(axis=1)
        heaviest = np.where(unfilled, mass, -1).argmax(axis=1)
        height = mass[value, lightest]
        table[value, lightest] = height << 16 | outputs[lightest] << 8 | outputs[heaviest]
        mass[value, heaviest] -= _COLUMN_HEIGHT - height
        unfilled[value, lightest] = False
    return table.ravel()


@kernel
def _draw_aliased(image: Image, levels: Array, table: Array, out: Image) -> None:
    for first in range(0, image.size, _FEW):
        at = min(first, image.size - _FEW)
        level = _shorts(levels, at)
        entry = looked_up(table, _shorts(image, at) * _COLUMNS + (level >> _HEIGHT_BITS))
        below = converted(level & (_COLUMN_HEIGHT - 1), np.uint32) < entry >> 16
        store(out, at, where(below, entry >> 8, entry) & 255)
