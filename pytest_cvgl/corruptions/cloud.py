"""Cloud over an aerial image. It is outside the 80, and registers as users' corruptions do."""

import cv2
import numpy as np
from numpy.random import Generator

from pytest_cvgl.images import Array, Image

COVERED_SHARE = (0.1, 0.2, 0.35, 0.5, 0.7)  # of the frame, under cloud that is half opaque or more

_FIELD_SIDE = 192  # cells along the image's longer side, since cloud has no finer detail
_BILLOWS = (3, 6, 12, 24, 48)  # across that side, in each octave of noise
_EDGE = 1.2  # deviations of the noise, from clear sky to the thickest cloud
_THICKEST, _DARKEST_SHADOW, _WHITE = 0.95, 0.55, 242
_SHADOW_CELLS = 24  # from a cloud to its shadow


def cloud(image: Image, severity: int, rng: Generator) -> Image:
    """Cover part of a tile with soft white cloud, and darken the ground where its shadow falls."""
    height, width, _ = image.shape
    rows, columns = (max(2, round(_FIELD_SIDE * n / max(height, width))) for n in (height, width))
    field, reach = _billows(_FIELD_SIDE + 2 * _SHADOW_CELLS, rng), _SHADOW_CELLS
    edge = np.quantile(field[reach:, reach:][:rows, :columns], 1 - COVERED_SHARE[severity - 1])
    depth = np.clip(0.5 + (field - edge) / _EDGE, 0, 1)
    cover = depth**2 * (3 - 2 * depth)
    sun = rng.uniform(0, 2 * np.pi)
    top, left = (reach + round(reach * step) for step in (np.sin(sun), np.cos(sun)))
    opacity = _THICKEST * cover[reach:, reach:][:rows, :columns]
    ground = (1 - opacity) * (1 - _DARKEST_SHADOW * cover[top:, left:][:rows, :columns])
    # Eight bits are enough for both, and are several times as quick to enlarge and apply.
    kept, added = (
        cv2.resize(cv2.merge(3 * [np.rint(levels).astype(np.uint8)]), (width, height))
        for levels in (255 * ground, _WHITE * opacity)
    )
    return cv2.add(cv2.multiply(image, kept, scale=1 / 255), added)


def _billows(side: int, rng: Generator) -> Array:
    """Smooth noise with a deviation of one, in which the larger shapes are the stronger."""
    field = np.zeros((side, side), np.float32)
    for count in _BILLOWS:
        octave = rng.standard_normal((count + 1, count + 1), np.float32) / count**0.8
        field += cv2.resize(octave, (side, side), interpolation=cv2.INTER_CUBIC)
    return np.asarray(field / field.std())
