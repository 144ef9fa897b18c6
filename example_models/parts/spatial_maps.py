"""The layer with which SAFA and GeoDTR make several weightings of a feature map."""

import torch
from torch import nn


class PerMapLinear(nn.Module):
    """A linear layer of its own for each map: from B×maps×inputs, or B×1×inputs for all."""

    def __init__(self, inputs: int, maps: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.005 * torch.randn(inputs, maps, outputs))
        self.bias = nn.Parameter(torch.full((1, maps, outputs), 0.1))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.einsum("bmi,imo->bmo", rows, self.weight) + self.bias
