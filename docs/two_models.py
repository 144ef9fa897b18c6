"""A retrieval model and a localizer as one adapter, for --cvgl-tasks=end_to_end."""

from pytest_cvgl_examples.birdseye import Birdseye
from pytest_cvgl_examples.polar import Polar

import pytest_cvgl


class System(pytest_cvgl.RetrievalModel, pytest_cvgl.LocalizationModel):
    def __init__(self):
        super().__init__()
        self.coarse, self.fine = Polar(), Birdseye()  # your two adapters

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
