"""OriCNN (Liu and Li, 2019): a plain network that is told the direction of every pixel."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn.functional import interpolate, leaky_relu

from .parts.branches import TwoBranches
from .parts.padding import SameConv2d
from .parts.pixels import SIGNED, Image, Normalize, Size, resize, strip
from .parts.trainable import Recipe

POOLED_LAYERS = 3


class OriCnn(TwoBranches):
    recipe = Recipe(learning_rate=1e-5, batch_size=12, epochs=100)
    where_to_get_weights = "Train them with cvgl-train oricnn."
    # The authors' batch norm uses the current batch's statistics in evaluation too.
    batch_dependent = True

    def build(
        self,
        pretrained: bool,
        ground_size: Size = (224, 1232),
        aerial_size: Size = (512, 512),
        width: int = 64,
        layers: int = 7,
    ) -> None:
        """This network has no ImageNet weights, so it always starts from scratch."""
        if layers <= POOLED_LAYERS:
            raise ValueError(f"OriCNN needs at least {POOLED_LAYERS + 1} layers, not {layers}.")
        self.ground_size, self.aerial_size = ground_size, aerial_size
        self.normalize = Normalize(SIGNED)
        self.ground = Branch(panorama_directions(ground_size, self.family), width, layers)
        self.aerial = Branch(tile_directions(aerial_size), width, layers)

    def prepare_ground(self, image: Image) -> Image:
        return strip(image, self.family, self.ground_size, "area")

    def prepare_aerial(self, image: Image) -> Image:
        return resize(image, self.aerial_size, "area")


def panorama_directions(size: Size, family: str) -> torch.Tensor:
    """Each pixel's azimuth and elevation, divided by π. Both grow with the pixel's index.

    CVUSA's pixels span the same angle in both directions. Other panoramas are cut to 45° on either
    side of the horizon, and the authors' values for those are unconfirmed.
    """
    height, width = size
    reach = (height - 1) / (width - 1) if family == "cvusa" else 1 / 4
    directions = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-reach, reach, height))
    return torch.tensor(np.array(directions), dtype=torch.float32)


def tile_directions(size: Size) -> torch.Tensor:
    """Each pixel's azimuth divided by π, and its radius from -1 at the centre to 1 at a corner.

    The azimuth runs clockwise from north, as a panorama's does. The authors' zero direction, sign
    and scale of the radius are unconfirmed.
    """
    east, north = np.meshgrid(np.linspace(-1, 1, size[1]), np.linspace(1, -1, size[0]))
    azimuth, radius = np.arctan2(east, north), np.hypot(east, north) / np.sqrt(2)
    return torch.tensor(np.array([azimuth / np.pi, 2 * radius - 1]), dtype=torch.float32)


class Branch(nn.Module):
    directions: torch.Tensor

    def __init__(self, directions: torch.Tensor, width: int, layers: int) -> None:
        super().__init__()
        self.register_buffer("directions", directions, persistent=False)
        widths = [width * min(2**number, 8) for number in range(layers)]
        self.first = SameConv2d(3 + len(directions), width, 4, 2)
        self.later = nn.ModuleList(
            nn.Sequential(
                SameConv2d(inputs, outputs, 4, 2),
                nn.BatchNorm2d(outputs, track_running_stats=False),
            )
            for inputs, outputs in pairwise(widths)
        )

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        directions = self.directions.expand(len(rgb), -1, -1, -1)
        maps = [self.first(torch.cat([rgb.flip(1), directions], dim=1))]  # the authors' is BGR
        for layer in self.later:
            maps.append(layer(leaky_relu(maps[-1], 0.2)))
        grid = maps[-1].shape[2:]
        last = [interpolate(own, grid, mode="bilinear") for own in maps[-POOLED_LAYERS:]]
        return torch.cat(last, dim=1).clamp_min(1e-6).pow(3).mean(dim=(2, 3)).pow(1 / 3)
