"""An ImageNet ResNet-18 that compares a panorama's lower half with the unrolled tile."""

from pathlib import Path

import cv2
import numpy as np
import timm
import torch

import pytest_cvgl

WIDTH, HEIGHT = 384, 64


class MyLocator(pytest_cvgl.RetrievalModel):
    def __init__(self, weights: Path | None = None) -> None:
        super().__init__()
        self.net = timm.create_model(
            "resnet18.a1_in1k", pretrained=weights is None, features_only=True, out_indices=[2]
        )
        if weights:
            self.net.load_state_dict(torch.load(weights, map_location="cpu"))

    def prepare_ground(self, image: np.ndarray) -> np.ndarray:
        return cv2.resize(image[len(image) // 2 :], (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)

    def prepare_aerial(self, image: np.ndarray) -> np.ndarray:
        side = len(image)
        rays = cv2.warpPolar(
            image, (HEIGHT, WIDTH), (side / 2, side / 2), side / 3, cv2.INTER_LINEAR
        )
        return np.roll(np.rot90(rays), -WIDTH // 4, axis=1)  # north in the middle

    def encode_ground(self, batch: torch.Tensor) -> torch.Tensor:
        (features,) = self.net((batch.permute(0, 3, 1, 2) - 115.0) / 58)
        return (features - features.mean(dim=3, keepdim=True)).flatten(1)

    encode_aerial = encode_ground
