"""Datasets and adapters that several benchmarks share."""

from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import torch

import pytest_cvgl

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
IMAGENET_SCALE = 1 / (np.array([0.229, 0.224, 0.225], np.float32) * 255)


def repeated(dataset: pytest_cvgl.Dataset, count: int) -> pytest_cvgl.Dataset:
    """More queries from the same files. Each is decoded and corrupted anew, as a real one is."""
    queries = islice(cycle(dataset.queries), count)
    return replace(dataset, queries=[q._replace(id=f"{n}-{q.id}") for n, q in enumerate(queries)])


def peak_megabytes(status: Path = Path("/proc/self/status")) -> float:
    """Linux only. Unlike `ru_maxrss`, it leaves out the peak of the parent process."""
    return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024


def shrink(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (64, 16))


def sample4geo_preprocessing(image: np.ndarray) -> torch.Tensor:
    """An exact linear resize, then ImageNet's normalization in float32 on the CPU."""
    resized = cv2.resize(image, (768, 140), interpolation=cv2.INTER_LINEAR_EXACT)
    mean, scale = (np.tile(values, 768) for values in (IMAGENET_MEAN, IMAGENET_SCALE))
    normalized = (resized.reshape(140, -1) - mean) * scale
    return torch.from_numpy(normalized.reshape(140, 768, 3)).permute(2, 0, 1)


class Network(pytest_cvgl.RetrievalModel):
    """One preprocessing and one network for both views."""

    def __init__(self, prepare=shrink, network: torch.nn.Module | None = None) -> None:
        super().__init__()
        self.prepare, self.network = prepare, network or torch.nn.Flatten()

    def prepare_ground(self, image: np.ndarray):
        return self.prepare(image)

    def encode_ground(self, batch: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cuda", torch.float16, enabled=batch.is_cuda):
            return self.network(batch)

    prepare_aerial, encode_aerial = prepare_ground, encode_ground
