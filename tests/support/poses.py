"""Small localizers that give a `Pose`, and data for them. Plugin tests load this file by path."""

import cv2
import numpy as np
import torch

import pytest_cvgl
from pytest_cvgl import Pose

TILE_METRES = 64


def write_poses(root, count=48, headings=(0, 256)):
    """A ground image's colour is the camera's x, y and heading, in 256ths of the tile or a turn."""
    root.mkdir(exist_ok=True)
    cv2.imwrite(str(root / "tile.png"), np.zeros((32, 32, 3), np.uint8))
    rng, lines = np.random.default_rng(0), ["ground,aerial,x,y,metres_per_pixel,heading,group"]
    for n in range(count):
        (x, y), turn = rng.integers(64, 192, 2), rng.integers(*headings)
        cv2.imwrite(str(root / f"{n}.png"), np.full((32, 32, 3), (turn, y, x), np.uint8))
        lines.append(f"{n}.png,tile.png,{x / 8},{y / 8},2,{turn * 360 / 256},{'AB'[n % 2]}")
    (root / "poses.csv").write_text("\n".join(lines))
    return root / "poses.csv"


class ReadsColours(pytest_cvgl.LocalizationModel):
    """Reads one pixel of `write_poses`, and is less sure where the image is noisy.

    `heading` and `confidence` are expressions in `h` and `c`, which are the sound answers.
    """

    def __init__(self, heading: str = "h", confidence: str = "c"):
        super().__init__()
        self.heading, self.confidence = heading, confidence

    def prepare_ground(self, image):
        pixel = image[7, 7].astype(float)
        return np.append(pixel / 256, -abs(pixel - image.mean(axis=(0, 1))).sum() - pixel[0] / 99)

    def localize(self, ground, aerial):
        names = {"h": 360 * ground[:, 2], "c": ground[:, 3], "torch": torch, "x": ground[:, 0]}
        return Pose(ground[:, :2], eval(self.heading, names), eval(self.confidence, names))


class FixedPose(pytest_cvgl.LocalizationModel):
    """Answers the tile's centre and one heading."""

    def __init__(self, heading):
        super().__init__()
        self.heading = heading

    def prepare_ground(self, image):
        return 0

    prepare_aerial = prepare_ground

    def localize(self, ground, aerial):
        return Pose(np.full((len(ground), 2), 0.5), [self.heading] * len(ground))


def numbered_tile(number):
    tile = np.zeros((640, 640, 3), np.uint8)
    tile[0, 0, :2] = divmod(number, 256)
    return tile


def spelling(tile, x, y):
    """A ground image that tells `ObeysTheImage` which tile to retrieve, and where to point."""
    image = np.zeros((32, 32, 3), np.uint8)
    image[0, :3, :2] = [divmod(round(value), 256) for value in (tile, 2**15 * x, 2**15 * y)]
    return image


class ObeysTheImage(pytest_cvgl.RetrievalModel, pytest_cvgl.LocalizationModel):
    def prepare_ground(self, image):
        return image[0, :3, :2] @ [256.0, 1] / [1, 2**15, 2**15]

    def prepare_aerial(self, image):
        return np.array([256.0 * image[0, 0, 0] + image[0, 0, 1]])

    def encode_ground(self, batch):
        return batch

    encode_aerial = encode_ground

    def similarity(self, ground, aerial):
        return -abs(ground[:, :1] - aerial.T)

    def localize(self, ground, aerial):
        return ground[:, 1:3]


def haversine(latitude, longitude, other_latitude, other_longitude):
    a, b, c, d = np.radians([latitude, longitude, other_latitude, other_longitude])
    half = np.sin((c - a) / 2) ** 2 + np.cos(a) * np.cos(c) * np.sin((d - b) / 2) ** 2
    return 2 * 6_371_004 * np.arcsin(np.sqrt(half))
