"""Snow, frost, fog, brightness and spatter."""

from fractions import Fraction

import cv2
import numpy as np
from numpy.random import Generator

from pytest_cvgl.corruptions.drops import relief
from pytest_cvgl.corruptions.filters import (
    gaussian_blur,
    magnified_span,
    rows_of,
    smear,
    truncate,
)
from pytest_cvgl.corruptions.frost_textures import Textures, procedural_textures, random_window
from pytest_cvgl.corruptions.plasma import plasma
from pytest_cvgl.corruptions.sampling import normal_field
from pytest_cvgl.images import Array, Image
from pytest_cvgl.jit import kernel

# field mean, magnification, threshold, smear radius, smear σ, scene weight
SNOW = (
    (0.1, 3, 0.5, 10, 4, 0.8),
    (0.2, 2, 0.5, 12, 4, 0.7),
    (0.55, 4, 0.9, 12, 8, 0.7),
    (0.55, 4.5, 0.85, 12, 8, 0.65),
    (0.55, 2.5, 0.85, 12, 12, 0.55),
)
SNOW_DEVIATION = 0.3
# scene weight, texture weight
FROST = ((1, 0.4), (0.8, 0.6), (0.7, 0.7), (0.65, 0.7), (0.6, 0.75))
# strength, decay
FOG = ((1.5, 2), (2, 2), (2.5, 1.7), (2.5, 1.5), (3, 1.4))
BRIGHTNESS = (0.1, 0.2, 0.3, 0.4, 0.5)
# field mean, field deviation, σ, threshold, gain of water (None: mud)
SPATTER = (
    (0.65, 0.3, 4, 0.69, 0.6),
    (0.65, 0.3, 3, 0.68, 0.6),
    (0.65, 0.3, 2, 0.68, 0.5),
    (0.65, 0.3, 1, 0.65, None),
    (0.67, 0.4, 1, 0.65, None),
)
WATER_COLOUR = (175, 238, 238)
MUD_COLOUR = (63, 42, 20)


def snow(image: Image, severity: int, rng: Generator) -> Image:
    mean, zoom, threshold, radius, sigma, scene_weight = SNOW[severity - 1]
    height, width, _ = image.shape
    # Only the part of the field that the magnification shows is drawn.
    _, rows, row_step = magnified_span(height, Fraction(zoom))
    _, columns, column_step = magnified_span(width, Fraction(zoom))
    field = normal_field(rng, rows, columns, mean, SNOW_DEVIATION)
    field = _lengthen(cv2.transpose(field), column_step, width)
    field = _lengthen(cv2.transpose(field), row_step, height)
    flakes = smear(_keep_from(field, np.float32(threshold)), radius, sigma, rng.uniform(-135, -45))
    flakes = cv2.add(flakes, cv2.flip(flakes, -1))
    return _whiten(image.ravel(), flakes.ravel(), np.float32(scene_weight)).reshape(image.shape)


@kernel
def _lengthen(field: Array, step: float, rows: int) -> Array:
    """Linearly. OpenCV's warps round positions to 1/32 pixel in some versions and not in others."""
    out = np.empty((rows, field.shape[1]), np.float32)
    for i in range(rows):
        before = min(int(i * step), len(field) - 2)
        upper, lower, weight = field[before], field[before + 1], np.float32(i * step - before)
        for j in range(upper.size):
            out[i, j] = upper[j] + weight * (lower[j] - upper[j])
    return out


@kernel
def _keep_from(field: Array, threshold: np.float32) -> Array:
    """A 0-to-1 field in 8 bits, black below the threshold."""
    out = np.empty(field.shape, np.uint8)
    for i in range(field.shape[0]):
        for j in range(field.shape[1]):
            out[i, j] = truncate(np.float32(255) * field[i, j]) * (field[i, j] >= threshold)
    return out


@kernel
def _whiten(values: Array, flakes: Array, scene_weight: np.float32) -> Array:
    out = np.empty_like(values)
    glare_weight = np.float32(1) - scene_weight
    for p in range(flakes.size):
        red, green, blue = values[3 * p], values[3 * p + 1], values[3 * p + 2]
        luma = np.float32(0.299) * red + np.float32(0.587) * green + np.float32(0.114) * blue
        glare = np.float32(1.5) * luma + np.float32(127.5)
        for c in range(3):
            value = np.float32(values[3 * p + c])
            lit = scene_weight * value + glare_weight * max(value, glare)
            out[3 * p + c] = truncate(lit + flakes[p])
    return out


def frost(image: Image, severity: int, rng: Generator, textures: Textures | None = None) -> Image:
    scene_weight, texture_weight = map(np.float32, FROST[severity - 1])
    window = random_window(textures or procedural_textures(), image.shape[0], image.shape[1], rng)
    return _blend(rows_of(image), scene_weight, *window, texture_weight).reshape(image.shape)


@kernel
def _blend(
    rows: Array, weight: np.float32, layer: Array, top: int, left: int, layer_weight: np.float32
) -> Array:
    out = np.empty_like(rows)
    for i in range(rows.shape[0]):
        over = layer[top + i].reshape(-1)[3 * left :]
        for j in range(rows.shape[1]):
            out[i, j] = truncate(weight * rows[i, j] + layer_weight * over[j])
    return out


def fog(image: Image, severity: int, rng: Generator) -> Image:
    strength, decay = FOG[severity - 1]
    brightest = int(image.max()) / 255
    scale = brightest / (brightest + strength)
    density = np.ascontiguousarray(plasma(image.shape[0], image.shape[1], decay, rng))
    veil = np.float32(255 * strength * scale)
    return _veil(image.ravel(), np.float32(scale), density.ravel(), veil).reshape(image.shape)


@kernel
def _veil(values: Array, scale: np.float32, density: Array, veil: np.float32) -> Array:
    out = np.empty_like(values)
    for p in range(density.size):
        for c in range(3):
            out[3 * p + c] = truncate(scale * values[3 * p + c] + veil * density[p])
    return out


def brightness(image: Image, severity: int, rng: Generator) -> Image:
    lift = np.float32(255 * BRIGHTNESS[severity - 1])
    return _brighten(image.ravel(), lift).reshape(image.shape)


@kernel
def _brighten(values: Array, lift: np.float32) -> Array:
    out = np.empty_like(values)
    for p in range(values.size // 3):
        largest = np.float32(max(values[3 * p], values[3 * p + 1], values[3 * p + 2]))
        gain = min(largest + lift, np.float32(255)) / max(largest, np.float32(1))
        grey = lift if largest == 0 else np.float32(0)
        for c in range(3):
            out[3 * p + c] = truncate(gain * values[3 * p + c] + grey)
    return out


def spatter(image: Image, severity: int, rng: Generator) -> Image:
    mean, deviation, sigma, threshold, water_gain = SPATTER[severity - 1]
    field = normal_field(rng, image.shape[0], image.shape[1], mean, deviation)
    liquid = _keep_from(gaussian_blur(field, sigma, out=field), np.float32(threshold))
    if water_gain is None:
        np.greater(liquid, 0, out=field)
        cover = gaussian_blur(field, 1.5, out=field)
        return _add_mud(image.ravel(), cover.ravel()).reshape(image.shape)
    del field  # The relief can then use its memory, which is still in the cache.
    shine = cv2.multiply(liquid, relief(liquid), dtype=cv2.CV_16U)
    gain = np.float32(water_gain / max(int(shine.max()), 1))
    return _add_water(image.ravel(), shine.ravel(), gain).reshape(image.shape)


@kernel
def _add_water(values: Array, shine: Array, gain: np.float32) -> Array:
    out = np.empty_like(values)
    for p in range(shine.size):
        for c in range(3):
            water = gain * np.float32(shine[p]) * np.float32(WATER_COLOUR[c])
            out[3 * p + c] = truncate(values[3 * p + c] + water)
    return out


@kernel
def _add_mud(values: Array, cover: Array) -> Array:
    out = np.empty_like(values)
    for p in range(cover.size):
        mud = cover[p] if cover[p] >= np.float32(0.8) else np.float32(0)
        for c in range(3):
            value = np.float32(values[3 * p + c])
            out[3 * p + c] = truncate(value + mud * (np.float32(MUD_COLOUR[c]) - value))
    return out
