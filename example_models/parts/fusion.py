"""CVLocationTrans's transformer: a tile's cells and a ground image attend to each other."""

from functools import partial
from typing import NamedTuple

import torch
from torch import nn

HEADS = 8


class Tokens(NamedTuple):
    values: torch.Tensor  # B×N×width
    positions: torch.Tensor  # N×width: added to queries and keys, never to values


def as_tokens(features: torch.Tensor) -> Tokens:
    """Row by row. Each frequency has the sine and cosine of x, then of y, counted from 1."""
    _, width, rows, columns = features.shape
    count = partial(torch.arange, dtype=features.dtype, device=features.device)
    y, x = torch.meshgrid(count(1, rows + 1), count(1, columns + 1), indexing="ij")
    frequencies = 10_000 ** -(count(width // 4) / (width // 4))
    across, down = (at.reshape(-1, 1) * frequencies for at in (x, y))
    waves = torch.stack([across.sin(), across.cos(), down.sin(), down.cos()], dim=2)
    return Tokens(features.flatten(2).mT, waves.flatten(1))


class Attend(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, HEADS, dropout, batch_first=True)
        self.dropout, self.norm = nn.Dropout(dropout), nn.LayerNorm(width)

    def forward(self, own: Tokens, other: Tokens) -> Tokens:
        queries, keys = own.values + own.positions, other.values + other.positions
        # Without its weights, torch takes the fused kernel.
        attended, _ = self.attention(queries, keys, other.values, need_weights=False)
        return own._replace(values=self.norm(own.values + self.dropout(attended)))


class CrossBlock(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.attend = Attend(width, dropout)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 4 * width),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(4 * width, width),
            nn.Dropout(dropout),
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, own: Tokens, other: Tokens) -> Tokens:
        values = self.attend(own, other).values
        return own._replace(values=self.norm(values + self.feed_forward(values)))


class FusionLayer(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.aerial_self, self.ground_self = Attend(width, dropout), Attend(width, dropout)
        self.aerial_cross = CrossBlock(width, dropout)
        self.ground_cross = CrossBlock(width, dropout)

    def forward(self, aerial: Tokens, ground: Tokens) -> tuple[Tokens, Tokens]:
        aerial, ground = self.aerial_self(aerial, aerial), self.ground_self(ground, ground)
        aerial = self.aerial_cross(aerial, ground)
        return aerial, self.ground_cross(ground, aerial)  # the tile is already updated


class Fusion(nn.Module):
    def __init__(self, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList(FusionLayer(width, dropout) for _ in range(layers))
        self.last, self.norm = CrossBlock(width, dropout), nn.LayerNorm(width)

    def forward(self, ground_features: torch.Tensor, aerial_features: torch.Tensor) -> torch.Tensor:
        """A token for each cell of the tile."""
        aerial, ground = as_tokens(aerial_features), as_tokens(ground_features)
        for layer in self.layers:
            aerial, ground = layer(aerial, ground)
        cells: torch.Tensor = self.norm(self.last(aerial, ground).values)
        return cells
