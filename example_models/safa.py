"""SAFA (Shi et al., 2019): polar tiles, VGG16, and eight learned weightings of its positions."""

import math

import torch
from torch import nn

from .parts.branches import TwoBranches
from .parts.pixels import IMAGENET, Image, Normalize, Size, polar, strip
from .parts.spatial_maps import PerMapLinear
from .parts.trainable import Recipe
from .parts.vgg import vgg_stages


class Safa(TwoBranches):
    recipe = Recipe(learning_rate=1e-5, batch_size=32, epochs=100)
    where_to_get_weights = "Train them with cvgl-train safa. For the authors' own, use onnx."

    def build(
        self, pretrained: bool, size: Size = (112, 616), width: int = 64, stages: int = 5
    ) -> None:
        self.size, self.normalize = size, Normalize(IMAGENET)
        positions = math.prod(math.ceil(side / 2**stages) for side in size)
        self.ground, self.aerial = (
            nn.Sequential(vgg_stages(stages, width, pretrained), SpatialAggregation(positions))
            for _ in range(2)
        )

    def prepare_ground(self, image: Image) -> Image:
        return strip(image, self.family, self.size, "area")

    def prepare_aerial(self, image: Image) -> Image:
        return polar(image, self.size)


class SpatialAggregation(nn.Module):
    def __init__(self, positions: int, maps: int = 8) -> None:
        super().__init__()
        self.weigh = nn.Sequential(
            PerMapLinear(positions, maps, positions // 2),
            PerMapLinear(positions // 2, maps, positions),
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        features = features.flatten(2)
        weights: torch.Tensor = self.weigh(features.mean(dim=1, keepdim=True))
        return (weights @ features.mT).flatten(1)
