"""Snow, frost, fog, brightness and spatter."""

from fractions import Fraction

import cv2
import numpy as np
from numpy.random import Generator

from pytest_cvgl.corruptions.drops import relief
from pytest_cvgl.corruptions.filters import GUARD, gaussian_blur, magnified_span, rows_of, smear
from pytest_cvgl.corruptions.frost_textures import Textures, procedural_textures, random_window
from pytest_cvgl.corruptions.lanes import LANES, Lanes, converted, floats, reader, store, where
from pytest_cvgl.corruptions.plasma import plasma
from pytest_cvgl.corruptions.sampling import normal_field
from pytest_cvgl.corruptions.shuffles import dealt, interleaved
from pytest_cvgl.images import Array, Image
from pytest_cvgl.jit import helper, kernel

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

_FEW = 32  # pixels at a time
_pixels, _values = reader(np.uint8, 3 * _FEW), reader(np.float32, _FEW)


def snow(image: Image, severity: int, rng: Generator) -> Image:
    mean, zoom, threshold, radius, sigma, scene_weight = SNOW[severity - 1]
    height, width, _ = image.shape
    # Only the part of the field that the magnification shows is drawn.
    _, rows, row_step = magnified_span(height, Fraction(zoom))
    _, columns, column_step = magnified_span(width, Fraction(zoom))
    field = normal_field(rng, rows, columns, mean, SNOW_DEVIATION)
    for step, length in ((column_step, width), (row_step, height)):
        short = cv2.transpose(field)
        field = np.empty((length, short.shape[1]), np.float32)
        _lengthen(short, step, field)
    flakes = smear(_kept_from(field, threshold), radius, sigma, rng.uniform(-135, -45))
    out = np.empty_like(image)
    _whiten(image, cv2.add(flakes, cv2.flip(flakes, -1)), np.float32(scene_weight), out)
    return out


@kernel
def _lengthen(field: Array, step: float, out: Array) -> None:
    """Linearly. OpenCV's warps round positions to 1/32 pixel in some versions and not in others."""
    for i in range(len(out)):
        before = min(int(i * step), len(field) - 2)
        upper, lower, weight = field[before], field[before + 1], np.float32(i * step - before)
        for j in range(upper.size):
            out[i, j] = upper[j] + weight * (lower[j] - upper[j])


def _kept_from(field: Array, threshold: float) -> Array:
    """A 0-to-1 field in 8 bits, black below the threshold."""
    out = np.empty(field.shape, np.uint8)
    _keep_from(field, np.float32(threshold), out)
    return out


@kernel
def _keep_from(field: Array, threshold: np.float32, out: Array) -> None:
    for first in range(0, field.size, _FEW):
        at = min(first, field.size - _FEW)  # The last lanes move back, so that they fit.
        value = _values(field, at)
        store(out, at, where(value < threshold, 0, value * 255 + GUARD))


@kernel
def _whiten(image: Image, flakes: Array, scene_weight: np.float32, out: Image) -> None:
    glare_weight = np.float32(1) - scene_weight
    for first in range(0, flakes.size, _FEW):
        at = min(first, flakes.size - _FEW)
        (red, green, blue), flake = _read(image, at), _values(flakes, at)
        glare = (red * 0.299 + green * 0.587 + blue * 0.114) * 1.5 + 127.5
        red = red * scene_weight + max(red, glare) * glare_weight + flake
        green = green * scene_weight + max(green, glare) * glare_weight + flake
        blue = blue * scene_weight + max(blue, glare) * glare_weight + flake
        _write(out, at, red, green, blue)


def frost(image: Image, severity: int, rng: Generator, textures: Textures | None = None) -> Image:
    scene_weight, texture_weight = map(np.float32, FROST[severity - 1])
    height, width, _ = image.shape
    layer, top, left = random_window(textures or procedural_textures(), height, width, rng)
    out = np.empty_like(image)
    _blend(rows_of(image), scene_weight, rows_of(layer[top:]), 3 * left, texture_weight, out)
    return out


@kernel
def _blend(
    rows: Array, weight: np.float32, layer: Array, left: int, layer_weight: np.float32, out: Image
) -> None:
    height, width = rows.shape
    for i in range(height):
        for first in range(0, width, LANES):
            j = min(first, width - LANES)
            at, over = i * width + j, floats(layer[i], left + j)
            store(out, at, floats(rows, at) * weight + over * layer_weight + GUARD)


def fog(image: Image, severity: int, rng: Generator) -> Image:
    strength, decay = FOG[severity - 1]
    brightest = int(image.max()) / 255
    scale = brightest / (brightest + strength)
    density = np.ascontiguousarray(plasma(image.shape[0], image.shape[1], decay, rng))
    out = np.empty_like(image)
    _veil(image, scale, density, 255 * strength * scale, (1, 1, 1), out)
    return out


@kernel
def _veil(
    image: Image, scale: float, density: Array, gain: float, colour: tuple[int, ...], out: Image
) -> None:
    """Scale the image, and add a colour in proportion to each pixel's density."""
    for first in range(0, density.size, _FEW):
        at = min(first, density.size - _FEW)
        (red, green, blue), veil = _read(image, at), _values(density, at) * gain
        red, green = red * scale + veil * colour[0], green * scale + veil * colour[1]
        _write(out, at, red, green, blue * scale + veil * colour[2])


def brightness(image: Image, severity: int, rng: Generator) -> Image:
    out = np.empty_like(image)
    _brighten(image, 255 * BRIGHTNESS[severity - 1], out)
    return out


@kernel
def _brighten(image: Image, lift: float, out: Image) -> None:
    for first in range(0, image.size // 3, _FEW):
        at = min(first, image.size // 3 - _FEW)
        red, green, blue = _read(image, at)
        largest = max(max(red, green), blue)
        gain = min(largest + lift, 255) / max(largest, 1)
        grey = where(largest == 0, lift, largest * 0)
        _write(out, at, red * gain + grey, green * gain + grey, blue * gain + grey)


def spatter(image: Image, severity: int, rng: Generator) -> Image:
    mean, deviation, sigma, threshold, water_gain = SPATTER[severity - 1]
    field = normal_field(rng, image.shape[0], image.shape[1], mean, deviation)
    liquid = _kept_from(gaussian_blur(field, sigma, out=field), threshold)
    if water_gain is None:
        np.greater(liquid, 0, out=field)
        out = np.empty_like(image)
        _add_mud(image, gaussian_blur(field, 1.5, out=field), out)
        return out
    del field  # The relief can then use its memory, which is still in the cache.
    shine = cv2.multiply(liquid, relief(liquid), dtype=cv2.CV_32F)
    out = np.empty_like(image)
    _veil(image, 1.0, shine, water_gain / max(int(shine.max()), 1), WATER_COLOUR, out)
    return out


@kernel
def _add_mud(image: Image, cover: Array, out: Image) -> None:
    for first in range(0, cover.size, _FEW):
        at = min(first, cover.size - _FEW)
        (red, green, blue), mud = _read(image, at), _values(cover, at)
        mud = where(mud < 0.8, 0, mud)
        red, green = red - (red - MUD_COLOUR[0]) * mud, green - (green - MUD_COLOUR[1]) * mud
        _write(out, at, red, green, blue - (blue - MUD_COLOUR[2]) * mud)


@helper
def _read(image: Image, at: int) -> tuple[Lanes, Lanes, Lanes]:
    """The channels of a few pixels, as floats."""
    red, green, blue = dealt(_pixels(image, 3 * at), 3)
    return converted(red, np.float32), converted(green, np.float32), converted(blue, np.float32)


@helper
def _write(out: Image, at: int, red: Lanes, green: Lanes, blue: Lanes) -> None:
    """Clip to 0…255 and round down, as the published images were."""
    red, green = converted(red + GUARD, np.uint8), converted(green + GUARD, np.uint8)
    store(out, 3 * at, interleaved((red, green, converted(blue + GUARD, np.uint8))))
