"""VIGOR's baseline (Zhu et al., 2021): retrieve a tile by SAFA, and regress the camera's offset."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cosine_similarity, mse_loss

import pytest_cvgl

from .parts.branches import TwoBranches
from .parts.pixels import IMAGENET, Image, Normalize, Size, resize
from .parts.spatial_maps import MAPS, safa_branch
from .parts.trainable import Pairs, Predictions, Recipe
from .parts.vgg import channels_after

OFFSET_WEIGHT = 0.01
OVERLAP_WEIGHT = 0.1


class VigorBaseline(TwoBranches, pytest_cvgl.LocalizationModel):
    # The rate and the batch are SAFA's, since the authors' own are unconfirmed.
    recipe = Recipe(learning_rate=1e-5, batch_size=32, epochs=100, chunk_size=16)
    families = ("vigor",)
    uses_semi_positives = True
    where_to_get_weights = "Train them with cvgl-train vigor-baseline."

    def build(
        self,
        pretrained: bool,
        ground_size: Size = (320, 640),
        aerial_size: Size = (320, 320),
        width: int = 64,
        stages: int = 5,
        hidden: int = 512,
    ) -> None:
        """`hidden` is the width of the offset head."""
        self.ground_size, self.aerial_size = ground_size, aerial_size
        self.normalize = Normalize(IMAGENET)
        self.ground, self.aerial = (
            safa_branch(size, stages, width, pretrained, torch.amax, dropout=False)
            for size in (ground_size, aerial_size)
        )
        both = 2 * MAPS * channels_after(stages, width)
        self.head = nn.Sequential(nn.Linear(both, hidden), nn.ReLU(), nn.Linear(hidden, 2))

    def prepare_ground(self, image: Image) -> Image:
        """The authors resize floats, so that the result is not rounded."""
        return resize(image.astype(np.float32), self.ground_size, "area")

    def prepare_aerial(self, image: Image) -> Image:
        return resize(image.astype(np.float32), self.aerial_size, "area")

    def localize(self, ground: torch.Tensor, aerial: torch.Tensor) -> torch.Tensor:
        """The head gives VIGOR's label: south and west of the centre, in halves of the side."""
        south, west = self.head(torch.cat([aerial, ground], dim=1)).T
        return (1 + torch.stack([-west, south], dim=1)) / 2

    def predict(self, pairs: Pairs) -> Predictions:
        if pairs.semi_positives is None:
            return super().predict(pairs)
        return *super().predict(pairs), self.encode_aerial(pairs.semi_positives)

    def loss(self, predictions: Predictions, pairs: Pairs) -> torch.Tensor:
        ground, aerial = predictions[:2]
        error = 2 * (self.localize(ground, aerial) - pairs.points)  # in halves of the side
        loss = super().loss((ground, aerial), pairs) + OFFSET_WEIGHT * error.square().sum(1).mean()
        if pairs.semi_positive_points is None:  # the dataset labels one tile for each image
            return loss
        likeness = cosine_similarity(ground, predictions[2]) / cosine_similarity(ground, aerial)
        overlap = iou_with_centred(pairs.semi_positive_points) / iou_with_centred(pairs.points)
        return loss + OVERLAP_WEIGHT * mse_loss(likeness, overlap)


def iou_with_centred(points: torch.Tensor) -> torch.Tensor:
    """A tile's intersection over union with a tile of its size that is centred on the camera."""
    shared = (1 - (points - 0.5).abs()).clamp_min(0).prod(dim=1)
    return shared / (2 - shared)
