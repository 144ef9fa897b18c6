"""Adapters that put the loader processes to the test."""

import multiprocessing
import os
import random
import signal
import time
from pathlib import Path

import numpy as np
import torch

import pytest_cvgl


class Thumbnails(pytest_cvgl.RetrievalModel):
    def prepare_ground(self, image):
        return image[::5, ::6].astype(np.float32) - 125

    def prepare_aerial(self, image):
        return Thumbnails.prepare_ground(self, image)

    def encode_ground(self, batch):
        return batch.flatten(1)

    def encode_aerial(self, batch):
        return batch.flatten(1)


class Draws(Thumbnails):
    def prepare_ground(self, image):
        noise = np.random.normal(0, 30, (8, 8, 3)) + torch.randn(8, 8, 3).numpy() * 30  # noqa: NPY002
        return (super().prepare_ground(image) + noise + random.gauss(0, 30)).astype(np.float32)

    def encode_ground(self, batch):
        return torch.nn.functional.dropout(batch.flatten(1), 0.7)


class Misbehaves(Thumbnails):
    """Notes each loader's process id. On an image with no contrast, it does as it is told."""

    def __init__(self, how: str = "nothing"):
        super().__init__()
        self.how = how

    def prepare_ground(self, image):
        Path(f"loader-{os.getpid()}").touch()
        if image.std(axis=(0, 1)).max() < 4:
            Path("begun").touch()
            if self.how == "hangs":
                time.sleep(300)
            if self.how == "exits":
                os._exit(3)
            if self.how.startswith("SIG"):
                os.kill(os.getpid(), getattr(signal, self.how))
        return super().prepare_ground(image)


class Heavy(Thumbnails):
    """Holds weights, a small buffer that its transform uses, and things that cannot be pickled."""

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(192, 192, bias=False)
        torch.nn.init.eye_(self.layer.weight)
        self.register_buffer("mean", torch.tensor(125.0))
        self.session = (n for n in ())
        self.run = self.session.send
        self.compiled = torch.compile(self.layer, backend="eager")
        self.encode_aerial = torch.compile(self.encode_ground, backend="eager")

    def prepare_ground(self, image):
        if multiprocessing.parent_process() and multiprocessing.get_start_method() != "fork":
            Path(f"weights-on-{self.layer.weight.device}").touch()
        return torch.from_numpy(image[::5, ::6].copy()) - self.mean

    def encode_ground(self, batch):
        return self.compiled(batch.flatten(1))


class PreparesWithWeights(Thumbnails):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.eye(192))

    def prepare_ground(self, image):
        values = torch.from_numpy(super().prepare_ground(image)).reshape(1, -1)
        return torch.nn.functional.linear(values, self.weight).nan_to_num()
