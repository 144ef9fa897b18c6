"""Retrieval with one network for each view, and the loss that nearly every paper trains it by."""

import torch
from torch.nn.functional import softplus

import pytest_cvgl

from .pixels import Normalize
from .trainable import Pairs, Trainable


class TwoBranches(Trainable, pytest_cvgl.RetrievalModel):
    normalize: Normalize
    ground: torch.nn.Module
    aerial: torch.nn.Module

    def encode_ground(self, batch: torch.Tensor) -> torch.Tensor:
        descriptors: torch.Tensor = self.ground(self.normalize(batch))
        return descriptors

    def encode_aerial(self, batch: torch.Tensor) -> torch.Tensor:
        descriptors: torch.Tensor = self.aerial(self.normalize(batch))
        return descriptors

    def loss(self, pairs: Pairs) -> torch.Tensor:
        ground, aerial = self.encode_ground(pairs.ground), self.encode_aerial(pairs.aerial)
        return soft_margin_triplet(self.similarity(ground, aerial), pairs.tiles)


def soft_margin_triplet(cosines: torch.Tensor, tiles: torch.Tensor) -> torch.Tensor:
    """Over every non-matching pair of the batch, in both directions of retrieval."""
    distances, differ = 2 - 2 * cosines, tiles[:, None] != tiles
    matching = distances.diagonal()
    losses = softplus(10 * (matching[:, None] - distances)) + softplus(10 * (matching - distances))
    return (losses * differ).sum() / (2 * differ.sum().clamp_min(1))
