"""Procedural ice with the statistics of ImageNet-C's four frost photographs.

Each kind is a drawing of crystals, whose spectrum, tones and colour are then bent to its
photograph's. The drawing supplies what statistics cannot: edges that line up into shapes.

All of it is computed in `float64`. OpenCV and NumPy round differently on different processors,
and in `float32` that would change a few dozen texels of each texture.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from scipy import fft

from pytest_cvgl.images import Array, Image

BAND_EDGES = (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2)  # cycles per texel


@dataclass(frozen=True)
class Kind:
    draw: Callable[[tuple[int, int], Generator], Array]
    seed: int  # one whose large patches give windows the photograph's means
    shape: tuple[int, int]
    mean: tuple[int, int, int]
    deviation: tuple[int, int, int]
    luma_percentiles: tuple[int, int, int]  # 1, 50 and 99
    band_rms: tuple[float, ...]
    haze_slope: float  # how much of the lowest band is wider than a window
    tint: tuple[float, float, float] = (0, 0, 0)  # colour variation that leaves luma alone


def grow(kind: Kind) -> Image:
    rng = np.random.default_rng(kind.seed)
    frequency = _frequencies(kind.shape)
    band = np.searchsorted(BAND_EDGES, frequency, side="right")
    spectrum = fft.rfft2(kind.draw(kind.shape, rng))
    haze = (
        np.exp(2j * np.pi * rng.random(band.shape)) / np.maximum(frequency, 1e-3) ** kind.haze_slope
    )
    luma = _with_band_rms(np.where(band == 0, haze, spectrum), band, kind)
    for _ in range(3):
        luma = _with_band_rms(fft.rfft2(_with_tones(luma, kind)), band, kind)
    # Tones and spectrum pull against each other, so meet in the middle.
    luma = luma + _with_tones(luma, kind)
    luma = (luma - luma.mean()) / 2

    tint = np.array(kind.tint)
    gain = np.sqrt(np.square(kind.deviation) - tint**2) / luma.std()
    colour = kind.mean + luma[..., None] * gain
    patches = np.tanh(_smooth_noise(kind.shape, 24, rng))
    colour += ((patches - patches.mean()) / patches.std())[..., None] * tint
    return np.asarray(np.clip(np.rint(colour), 0, 255), np.uint8)


def _frequencies(shape: tuple[int, int]) -> Array:
    return np.asarray(np.hypot(fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])))


def _with_band_rms(spectrum: Array, band: Array, kind: Kind) -> Array:
    spectrum[0, 0] = 0
    power = np.abs(spectrum) ** 2
    power[:, 1:] *= 2  # a real transform leaves out the mirrored half
    rms = np.sqrt(np.bincount(band.ravel(), power.ravel())) / np.prod(kind.shape)
    scaled = spectrum * (kind.band_rms / rms)[band]
    return np.asarray(fft.irfft2(scaled, kind.shape))


def _with_tones(luma: Array, kind: Kind) -> Array:
    """Meet the three percentiles, on the curve between them that best meets the deviation."""
    low, middle, high = np.percentile(luma[::2, ::2], (1, 50, 99))
    dark, median, light = kind.luma_percentiles
    tone = np.clip((luma - middle) / np.where(luma < middle, middle - low, high - middle), -2, 2)

    def curve(values: Array, bend: float) -> Array:
        bent = values * (1 + bend) / (1 + bend * abs(values))
        return np.asarray(median + bent * np.where(values < 0, median - dark, light - median))

    deviation = np.linalg.norm(kind.band_rms)
    bends = np.linspace(-0.2, 1, 25)
    bend = min(bends, key=lambda bend: abs(curve(tone[::5, ::5], bend).std() - deviation))
    return np.asarray(np.clip(curve(tone, bend), 0, 255))


def _smooth_noise(shape: tuple[int, int], sigma: float, rng: Generator) -> Array:
    white = rng.standard_normal(shape, np.float32).astype(np.float64)
    field = cv2.GaussianBlur(white, (0, 0), sigma)
    return np.asarray((field - field.mean()) / field.std())


def _strokes(shape: tuple[int, int], starts: Array, ends: Array) -> Array:
    """Anti-aliased lines between points given as complex numbers."""
    canvas = np.zeros(shape, np.uint8)
    points = np.stack([starts.ravel(), ends.ravel()], axis=1)
    sixteenths = (16 * np.stack([points.real, points.imag], axis=2)).astype(np.int32)
    cv2.polylines(canvas, list(sixteenths), False, (255,), 1, cv2.LINE_AA, shift=4)
    return np.asarray(canvas / 255)


def _fronds(
    shape: tuple[int, int], count: int, length: float, barb: float, rng: Generator
) -> Array:
    """Curved stems with barbs at 60°, as ice grows, that shorten towards the tip."""
    joints = max(4, round(length / 4))
    roots = rng.uniform(0, shape[1], (count, 1)) + 1j * rng.uniform(0, shape[0], (count, 1))
    along = np.linspace(0, 1, joints)
    heading = np.exp(1j * (rng.uniform(0, 7, (count, 1)) + rng.normal(0, 0.5, (count, 1)) * along))
    size = rng.uniform(0.4, 1.6, (count, 1))
    stem = roots + np.cumsum(heading * size * length / joints, axis=1)
    drawing = _strokes(shape, stem[:, :-1], stem[:, 1:])
    for side in (-1, 1):
        reach = barb * size * (1.1 - along) * rng.uniform(0.4, 1, stem.shape)
        drawing += 0.6 * _strokes(shape, stem, stem + heading * np.exp(side * 1j) * reach)
    return drawing


def _ripples(shape: tuple[int, int], rng: Generator) -> Array:
    ridges = np.exp(-((_smooth_noise(shape, 2.5, rng) / 0.45) ** 2))
    strength = np.exp(0.27 * _smooth_noise(shape, 10, rng))
    speckle = 0.36 * _smooth_noise(shape, 0.5, rng)
    return np.asarray(
        (ridges - ridges.mean() + speckle) * strength + _fronds(shape, 90, 40, 6, rng)
    )


def _needles(shape: tuple[int, int], rng: Generator) -> Array:
    """So dense that they show mostly by the dark gaps left between them."""
    gaps = np.exp(-1.5 * sum(_fronds(shape, 260, 44, 9, rng) for _ in range(7)))
    return np.asarray((gaps.mean() - gaps) * np.exp(0.34 * _smooth_noise(shape, 10, rng)))


def _grain(shape: tuple[int, int], rng: Generator) -> Array:
    strength = np.exp(0.24 * _smooth_noise(shape, 10, rng))
    crystals = _fronds(shape, 900, 12, 4, rng)
    return np.asarray(
        (crystals - crystals.mean() + 0.75 * _smooth_noise(shape, 0.6, rng)) * strength
    )


def _feathers(shape: tuple[int, int], rng: Generator) -> Array:
    plumes = _fronds(shape, 200, 110, 26, rng) + 0.6 * _fronds(shape, 600, 30, 8, rng)
    crystals = np.tanh(1.2 * plumes) + 0.2 * _smooth_noise(shape, 0.6, rng)
    return np.asarray((crystals - crystals.mean()) * np.exp(0.25 * _smooth_noise(shape, 10, rng)))


KINDS = (
    Kind(
        _ripples,
        seed=43,
        shape=(600, 900),
        mean=(78, 149, 166),
        deviation=(27, 16, 15),
        luma_percentiles=(95, 128, 177),
        band_rms=(14.5, 4.2, 3.4, 3.9, 5.9, 6.7, 1.7),
        haze_slope=1.25,
        tint=(10, -3.3, -8.2),
    ),
    Kind(
        _needles,
        seed=4,
        shape=(315, 560),
        mean=(201, 205, 214),
        deviation=(21, 22, 23),
        luma_percentiles=(140, 208, 244),
        band_rms=(15.0, 6.5, 7.0, 7.3, 7.6, 7.0, 1.4),
        haze_slope=2,
    ),
    Kind(
        _grain,
        seed=29,
        shape=(350, 527),
        mean=(138, 153, 165),
        deviation=(28, 28, 30),
        luma_percentiles=(81, 150, 231),
        band_rms=(18.7, 5.5, 7.9, 9.5, 11.9, 11.8, 2.5),
        haze_slope=2,
    ),
    Kind(
        _feathers,
        seed=13,
        shape=(495, 660),
        mean=(112, 123, 135),
        deviation=(44, 43, 42),
        luma_percentiles=(43, 117, 237),
        band_rms=(28.3, 15.1, 14.7, 14.6, 14.4, 13.9, 5.6),
        haze_slope=2,
    ),
)
