"""Retrieval with no training: unroll the tile into a panorama, then compare colours and edges."""

from itertools import product

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d, normalize

import pytest_cvgl

WIDTH, HEIGHT = 256, 32  # of the strip of ground that both views become
CELLS = (4, 64)
GROUND_FROM = 0.55  # of the panorama's height: just below the horizon
NEAREST, FARTHEST = 0.025, 0.35  # of the tile's side: the ground that the strip shows
WANDER = 0.013  # of the tile's side: the camera is a few metres off its centre


class Polar(pytest_cvgl.RetrievalModel):
    default_data = "demo"  # leave this out of your own adapter

    def prepare_ground(self, image: NDArray[np.uint8]) -> torch.Tensor:
        return lab_strip(image[int(GROUND_FROM * len(image)) :])

    def prepare_aerial(self, image: NDArray[np.uint8]) -> torch.Tensor:
        centres = product((0.5 - WANDER, 0.5, 0.5 + WANDER), repeat=2)
        return torch.stack([lab_strip(unroll(image, x, y)) for x, y in centres])

    def encode_ground(self, batch: torch.Tensor) -> torch.Tensor:
        return describe(batch)

    def encode_aerial(self, batch: torch.Tensor) -> torch.Tensor:
        return torch.stack([describe(strips) for strips in batch.unbind(1)]).mean(0)


def unroll(tile: NDArray[np.uint8], x: float, y: float) -> NDArray[np.uint8]:
    """The view from a point of the tile, with north in the middle and the near ground below."""
    azimuth = np.linspace(-np.pi, np.pi, 2 * WIDTH, endpoint=False, dtype=np.float32)
    radius = np.geomspace(FARTHEST, NEAREST, 2 * HEIGHT, dtype=np.float32)[:, None]
    columns = (x + radius * np.sin(azimuth)) * tile.shape[1]
    rows = (y - radius * np.cos(azimuth)) * tile.shape[0]
    return np.asarray(cv2.remap(tile, columns, rows, cv2.INTER_LINEAR))


def lab_strip(image: NDArray[np.uint8]) -> torch.Tensor:
    strip = cv2.resize(image, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
    lab = cv2.cvtColor(strip.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    return torch.from_numpy(lab).permute(2, 0, 1)


def describe(strips: torch.Tensor) -> torch.Tensor:
    """Lightness, colour, and which way edges lean: roadsides converge on the road's direction."""
    down, across = torch.gradient(strips, dim=(2, 3))
    products = torch.stack([2 * down * across, down**2 + across**2], dim=1).sum(dim=2)
    lean, strength = avg_pool2d(products, 8, stride=4, padding=2).chunk(2, dim=1)
    features = strips[:, :1], strips[:, 1:], lean / (strength + 0.15)
    cells = (adaptive_avg_pool2d(feature, CELLS) for feature in features)
    # Two cameras never agree on exposure, so only the differences around each ring count.
    return torch.cat([normalize((c - c.mean(3, keepdim=True)).flatten(1)) for c in cells], dim=1)
