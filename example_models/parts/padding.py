"""TensorFlow's "same" padding, which differs from torch's where a convolution has a stride."""

import torch
from torch import nn
from torch.nn.functional import pad


def pad_same(features: torch.Tensor, convolution: nn.Conv2d) -> torch.Tensor:
    """Pad so that n pixels give ⌈n / stride⌉ outputs. An odd pixel goes below or to the right."""
    sides = zip(features.shape[2:], convolution.kernel_size, convolution.stride, strict=True)
    rows, columns = (max(0, kernel - 1 - (side - 1) % stride) for side, kernel, stride in sides)
    return pad(features, (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2))


class SameConv2d(nn.Conv2d):
    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return super().forward(pad_same(features, self))
