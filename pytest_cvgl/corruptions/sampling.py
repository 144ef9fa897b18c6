"""Random fields, several times faster than `Generator` draws them one value at a time.

Each value costs 16 random bits and a table look-up, so every probability is exact to 1/65,536.
"""

from functools import cache

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from pytest_cvgl.images import Array
from pytest_cvgl.jit import kernel

LEVELS = 1 << 16


def random_levels(rng: Generator, count: int) -> Array:
    """`count` uniform `uint16` values."""
    seed = np.uint64(rng.bit_generator.random_raw())
    words = np.empty((count + 3) // 4, np.uint64)
    _splitmix64(seed, words)
    return words.view(np.uint16)[:count]


@kernel
def _splitmix64(state: np.uint64, words: Array) -> None:
    """Steele, Lea and Flood's generator. It vectorizes, so it is four times as fast as PCG64."""
    for i in range(words.size):
        state += np.uint64(0x9E3779B97F4A7C15)
        word = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        words[i] = word ^ (word >> np.uint64(31))


@cache
def normal_quantiles(mean: float, deviation: float) -> Array:
    """The normal value that each level stands for."""
    standard: Array = ndtri((np.arange(LEVELS) + 0.5) / LEVELS)
    return (mean + deviation * standard).astype(np.float32)


def normal_field(rng: Generator, height: int, width: int, mean: float, deviation: float) -> Array:
    field = np.empty(height * width, np.float32)
    _look_up(normal_quantiles(mean, deviation), random_levels(rng, field.size), field)
    return field.reshape(height, width)


@kernel
def _look_up(table: Array, levels: Array, out: Array) -> None:
    for i in range(levels.size):
        out[i] = table[levels[i]]
