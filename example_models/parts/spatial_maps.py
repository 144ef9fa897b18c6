"""Learned weightings of a feature map's positions, which SAFA began and other models borrow."""

import math
from collections.abc import Callable

import torch
from torch import nn

from .pixels import Size
from .vgg import vgg_stages

MAPS = 8


class PerMapLinear(nn.Module):
    """A linear layer of its own for each map: from B×maps×inputs, or B×1×inputs for all."""

    def __init__(self, inputs: int, maps: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.005 * torch.randn(inputs, maps, outputs))
        self.bias = nn.Parameter(torch.full((1, maps, outputs), 0.1))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.einsum("bmi,imo->bmo", rows, self.weight) + self.bias


class SpatialAggregation(nn.Module):
    """SAFA's module. It returns each map's weighted sum of the features, one map after another.

    The maps are computed from a `summary` of each position's channels, such as their mean.
    """

    def __init__(self, positions: int, summary: Callable[..., torch.Tensor] = torch.mean) -> None:
        super().__init__()
        self.summary = summary
        self.weigh = nn.Sequential(
            PerMapLinear(positions, MAPS, positions // 2),
            PerMapLinear(positions // 2, MAPS, positions),
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        features = features.flatten(2)
        weights: torch.Tensor = self.weigh(self.summary(features, dim=1, keepdim=True))
        return (weights @ features.mT).flatten(1)


def safa_branch(
    size: Size,
    stages: int,
    width: int,
    pretrained: bool,
    summary: Callable[..., torch.Tensor] = torch.mean,
    dropout: bool = True,
) -> nn.Sequential:
    """SAFA's network for one view, whose images have this size."""
    trunk = vgg_stages(stages, width, pretrained, dropout)
    positions = math.prod(math.ceil(side / 2**stages) for side in size)
    return nn.Sequential(trunk, SpatialAggregation(positions, summary))
