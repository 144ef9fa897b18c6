"""MCC (Xia et al., 2022): match a ground image with a tile's cells, and decode a heat map."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, max_pool2d, normalize

import pytest_cvgl

from .parts.pixels import IMAGENET, Image, Normalize, Size, resize
from .parts.spatial_maps import MAPS, SpatialAggregation, safa_branch
from .parts.trainable import Pairs, Predictions, Recipe, Trainable
from .parts.vgg import channels_after, start_for_relu, vgg_stages

CELL = 4  # positions of the last feature map along a cell's side
TEMPERATURE = 0.1
MATCHING_WEIGHT = 10_000
LEAST_CELL_WEIGHT = 0.01
# The paper does not cover KITTI, so its size is ours. It keeps the photographs' shape.
_GROUND_SIZES = {"vigor": (320, 640), "robotcar": (154, 231), "kitti": (192, 640)}


class Mcc(Trainable, pytest_cvgl.LocalizationModel):
    recipe = Recipe(learning_rate=1e-5, batch_size=8, epochs=100)
    families = tuple(_GROUND_SIZES)
    where_to_get_weights = "Train them with cvgl-train mcc."

    def build(
        self,
        pretrained: bool,
        ground_size: Size | None = None,
        aerial_side: int = 512,
        width: int = 64,
        stages: int = 5,
        sigma: float = 4,
    ) -> None:
        """`sigma` is the spread of the true heat map, in pixels of the resized tile."""
        if aerial_side % (cell_side := CELL * 2 ** (stages - 1)):
            raise ValueError(f"aerial_side must be a multiple of {cell_side}, not {aerial_side}.")
        self.ground_size = ground_size or _GROUND_SIZES[self.family]
        self.settings |= {"ground_size": self.ground_size}  # the weights' shapes depend on it
        self.side, self.sigma, self.normalize = aerial_side, sigma, Normalize(IMAGENET)
        self.ground = safa_branch(self.ground_size, stages, width, pretrained)
        self.aerial = TileEncoder(stages, width, pretrained)
        self.decoder = Decoder(stages, width)

    def prepare_ground(self, image: Image) -> Image:
        return self._resized(image, self.ground_size)

    def prepare_aerial(self, image: Image) -> Image:
        return self._resized(image, (self.side, self.side))

    def encode_ground(self, batch: torch.Tensor) -> torch.Tensor:
        return normalize(self.ground(self.normalize(batch)))

    def heads(
        self, ground: torch.Tensor, aerial: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Each pixel's logit, and each cell's cosine with the ground image.

        The tile is encoded here, since the plugin would copy its 130 MB of feature maps if they
        came from `encode_aerial`.
        """
        cells, skips = self.aerial(self.normalize(aerial))
        cosines = (cells * ground[..., None, None]).sum(dim=1, keepdim=True)
        return self.decoder(torch.cat([cosines, cells], dim=1), skips)[:, 0], cosines[:, 0]

    def localize(self, ground: torch.Tensor, aerial: torch.Tensor) -> pytest_cvgl.Pose:
        logits, _ = self.heads(ground, aerial)
        peak, best = logits.flatten(1).softmax(dim=1).max(dim=1)
        pixel = torch.stack([best % self.side, best // self.side], dim=1)
        return pytest_cvgl.Pose((pixel + 0.5) / self.side, confidence=peak)

    def predict(self, pairs: Pairs) -> Predictions:
        return self.heads(self.encode_ground(pairs.ground), pairs.aerial)

    def loss(self, predictions: Predictions, pairs: Pairs) -> torch.Tensor:
        logits, cosines = predictions
        centres = torch.arange(self.side, device=logits.device) + 0.5
        across, down = ((centres - self.side * pairs.points[..., None]) / self.sigma).unbind(dim=1)
        exponents = -(across[:, None] ** 2 + down[..., None] ** 2) / 2
        heat_map = cross_entropy(logits.flatten(1), exponents.flatten(1).softmax(dim=1))

        weights = max_pool2d(exponents.exp(), self.side // cosines.shape[1]).flatten(1)
        weights = weights * (weights > LEAST_CELL_WEIGHT)
        surprise = -(cosines.flatten(1) / TEMPERATURE).log_softmax(dim=1)
        matching = (weights * surprise).sum() / weights.sum().clamp_min(LEAST_CELL_WEIGHT)
        return heat_map + MATCHING_WEIGHT * matching

    def _resized(self, image: Image, size: Size) -> Image:
        """On VIGOR, the authors resize floats, so that the result is not rounded."""
        return resize(image.astype(np.float32) if self.family == "vigor" else image, size, "area")


class TileEncoder(nn.Module):
    def __init__(self, stages: int, width: int, pretrained: bool) -> None:
        super().__init__()
        self.trunk = vgg_stages(stages, width, pretrained)[:-1]
        self.summarize = SpatialAggregation(CELL**2)

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """A map of the cells' descriptors, and each stage's features from fine to coarse."""
        skips = []
        for layer in self.trunk:
            if isinstance(layer, nn.MaxPool2d):
                skips.append(features)
            features = layer(features)
        cells = features.unfold(2, CELL, CELL).unfold(3, CELL, CELL).movedim(1, 3)
        descriptors = normalize(self.summarize(cells.flatten(0, 2)))
        return descriptors.view(*cells.shape[:3], -1).movedim(3, 1), [*skips, features]


class Decoder(nn.Module):
    """Double the cells' map until it has the tile's size, taking in each stage's features."""

    def __init__(self, stages: int, width: int) -> None:
        super().__init__()
        inputs = width * 2**stages // 4
        self.first = Doubling(1 + MAPS * channels_after(stages, width), 2 * inputs, 0, inputs)
        self.later = nn.ModuleList()
        for stage in range(stages, 0, -1):
            own = inputs // 2
            self.later.append(Doubling(inputs, own, channels_after(stage, width), own, stage == 1))
            inputs = own

    def forward(self, cells: torch.Tensor, skips: list[torch.Tensor]) -> torch.Tensor:
        features: torch.Tensor = self.first(cells)
        for doubling, skip in zip(self.later, reversed(skips), strict=True):
            features = doubling(features, skip)
        return features


class Doubling(nn.Module):
    def __init__(
        self, inputs: int, enlarged: int, skipped: int, width: int, is_last: bool = False
    ) -> None:
        super().__init__()
        self.enlarge = nn.ConvTranspose2d(inputs, enlarged, 3, 2)
        self.mix = nn.Sequential(
            nn.Conv2d(enlarged + skipped, width, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, 1 if is_last else width, 3, padding=1),
            nn.Identity() if is_last else nn.ReLU(inplace=True),
        )
        self.mix.apply(start_for_relu)

    def forward(self, features: torch.Tensor, *skip: torch.Tensor) -> torch.Tensor:
        # TensorFlow's "same" padding drops the last row and column of a transposed convolution.
        enlarged = self.enlarge(features)[..., :-1, :-1].relu()
        mixed: torch.Tensor = self.mix(torch.cat([enlarged, *skip], dim=1))
        return mixed
