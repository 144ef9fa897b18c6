"""CVFT (Shi et al., 2020): optimal transport moves a panorama's features to the tile's layout."""

import math

import torch
from torch import nn

from .parts.branches import TwoBranches
from .parts.padding import SameConv2d
from .parts.pixels import IMAGENET, Image, Normalize, Size, resize, strip
from .parts.trainable import Recipe
from .parts.vgg import channels_after, partly_frozen_trunk, start_for_relu

SHARPNESS = 100
SINKHORN_ROUNDS = 20


class Cvft(TwoBranches):
    recipe = Recipe(learning_rate=1e-5, batch_size=32, epochs=100)
    where_to_get_weights = "Train them with cvgl-train cvft. For the authors' own, use onnx."

    def build(
        self,
        pretrained: bool,
        ground_size: Size = (112, 616),
        aerial_side: int = 256,
        width: int = 64,
        stages: int = 5,
    ) -> None:
        self.ground_size, self.aerial_size = ground_size, (aerial_side, aerial_side)
        self.normalize = Normalize(IMAGENET)
        transport = Transport(width, side=math.ceil(aerial_side / 2**stages))
        self.ground = nn.Sequential(*encoder(stages, width, pretrained), transport)
        self.aerial = nn.Sequential(*encoder(stages, width, pretrained), Cells())

    def prepare_ground(self, image: Image) -> Image:
        return strip(image, self.family, self.ground_size, "area")

    def prepare_aerial(self, image: Image) -> Image:
        return resize(image, self.aerial_size, "area")


def encoder(stages: int, width: int, pretrained: bool) -> list[nn.Module]:
    trunk = partly_frozen_trunk(stages, width, pretrained)
    reduction = SameConv2d(channels_after(stages, width), width, 3, 2)
    start_for_relu(reduction)
    return [trunk, reduction, nn.ReLU()]


class Cells(nn.Module):
    """Turn a feature map into B×cells×channels, row by row."""

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features.flatten(2).mT


class Transport(nn.Module):
    """Share out a panorama's features among the tile's cells, by a cost that it predicts."""

    def __init__(self, channels: int, side: int) -> None:
        super().__init__()
        self.side, self.cells, count = side, Cells(), side**2
        self.summary, self.cost = nn.Linear(channels, 1), nn.Linear(count, count**2)
        with torch.no_grad():
            self.cost.weight.normal_(std=0.005)
            self.cost.bias.copy_(torch.eye(count).flatten())

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        cells: torch.Tensor = self.cells(resize_as_tensorflow_1(features, self.side))
        cost = self.cost(self.summary(cells).relu().flatten(1)).unflatten(1, (self.side**2, -1))
        # In mixed precision, 40 roundings in a row would blur the plan.
        return sinkhorn(cost.to(self.cost.weight.dtype)).mT @ cells


def sinkhorn(cost: torch.Tensor) -> torch.Tensor:
    """Normalize the rows and then the columns of exp(-100 × cost), twenty times over.

    It works on logarithms, because that exponential leaves float32's range at a cost of ±1.
    """
    plan = -SHARPNESS * cost
    for _ in range(SINKHORN_ROUNDS):
        plan = plan.log_softmax(dim=2).log_softmax(dim=1)
    return plan.exp()


def resize_as_tensorflow_1(features: torch.Tensor, side: int) -> torch.Tensor:
    """Resize bilinearly with no half-pixel shift, which none of torch's own modes does."""
    for axis in (2, 3):
        length = features.shape[axis]
        source = torch.arange(side, device=features.device) * length
        before = source // side
        after = (before + 1).clamp_max(length - 1)
        share = (source % side).to(features.dtype).view(-1, *[1] * (3 - axis)) / side
        features = features.index_select(axis, before).lerp(
            features.index_select(axis, after), share
        )
    return features
