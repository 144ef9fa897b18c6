"""Retrieval with one network for each view, and the loss that nearly every paper trains it by."""

import torch
from torch.nn.functional import softplus

import pytest_cvgl

from .pixels import Normalize
from .trainable import Pairs, Predictions, Trainable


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

    def predict(self, pairs: Pairs) -> Predictions:
        return self.encode_ground(pairs.ground), self.encode_aerial(pairs.aerial)

    def loss(self, predictions: Predictions, pairs: Pairs) -> torch.Tensor:
        return soft_margin_triplet(self.similarity(*predictions), pairs.matches)


def soft_margin_triplet(cosines: torch.Tensor, matches: torch.Tensor) -> torch.Tensor:
    """Average over every non-matching pair of the batch, in both directions of retrieval."""
    distances, differ = 2 - 2 * cosines, ~matches
    matching = distances.diagonal()
    losses = softplus(10 * (matching[:, None] - distances)) + softplus(10 * (matching - distances))
    return (losses * differ).sum() / (2 * differ.sum().clamp_min(1))
