"""A retrieval model and a localizer as one adapter, for --cvgl-tasks=end_to_end."""

import cv2
from pytest_cvgl_examples.birdseye import Birdseye

import pytest_cvgl


class Colours(pytest_cvgl.RetrievalModel):
    """A weak stand-in for your retrieval model, which compares histograms of colours."""

    def prepare_ground(self, image):
        below_the_horizon = image[len(image) // 2 : 2 * len(image) // 3]
        return self.prepare_aerial(below_the_horizon)

    def prepare_aerial(self, image):
        return cv2.calcHist([image], [0, 1, 2], None, [32] * 3, [0, 256] * 3).ravel() ** 0.5

    def encode_ground(self, batch):
        return batch

    def encode_aerial(self, batch):
        return batch


class System(pytest_cvgl.RetrievalModel, pytest_cvgl.LocalizationModel):
    def __init__(self):
        super().__init__()
        self.coarse, self.fine = Colours(), Birdseye()  # your two adapters

    def prepare_ground(self, image):
        return {
            "coarse": self.coarse.prepare_ground(image),
            "fine": self.fine.prepare_ground(image),
        }

    def prepare_aerial(self, image):
        return {
            "coarse": self.coarse.prepare_aerial(image),
            "fine": self.fine.prepare_aerial(image),
        }

    def encode_ground(self, batch):
        descriptor = self.coarse.encode_ground(batch["coarse"])
        return {"descriptor": descriptor, "fine": self.fine.encode_ground(batch["fine"])}

    def encode_aerial(self, batch):
        descriptor = self.coarse.encode_aerial(batch["coarse"])
        return {"descriptor": descriptor, "fine": self.fine.encode_aerial(batch["fine"])}

    def localize(self, ground, aerial, meta):
        return self.fine.localize(ground["fine"], aerial["fine"], meta)
