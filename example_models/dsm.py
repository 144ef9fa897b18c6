"""DSM (Shi et al., 2020): feature strips, compared at the heading where they agree best."""

from itertools import pairwise

import torch
from torch import nn
from torch.fft import irfft, rfft
from torch.nn.functional import normalize, pad

import pytest_cvgl

from .parts.branches import TwoBranches
from .parts.padding import pad_same
from .parts.pixels import IMAGENET, Image, Normalize, Size, polar, strip
from .parts.trainable import Recipe, Weights
from .parts.vgg import partly_frozen_trunk, start_for_relu


class Dsm(TwoBranches):
    recipe = Recipe(learning_rate=1e-5, batch_size=32, epochs=100)
    where_to_get_weights = "Train them with cvgl-train dsm."

    def __init__(
        self,
        weights: Weights = None,
        dataset: str | None = None,
        aligned: bool = False,
        fov: float = 360,
    ) -> None:
        """`aligned` trusts north to be in the middle. `fov` keeps that many degrees around it."""
        super().__init__(weights, dataset)
        if not 0 < fov <= 360 or (aligned and fov < 360):
            raise pytest_cvgl.OptionError("fov is in degrees up to 360, and aligned needs all 360.")
        self.aligned, self.fov = aligned, fov

    def build(self, pretrained: bool, size: Size = (128, 512), width: int = 64) -> None:
        self.size, self.normalize = size, Normalize(IMAGENET)
        self.ground = branch(width, pretrained, wraps=False)
        self.aerial = branch(width, pretrained, wraps=True)

    def prepare_ground(self, image: Image, meta: pytest_cvgl.Meta | None = None) -> Image:
        if meta and meta.fov:  # the dataset has narrowed the panorama already
            if self.aligned or self.fov < 360:
                raise pytest_cvgl.OptionError(
                    "With the data argument fov=, drop dsm's aligned and fov."
                )
            width = max(1, round(self.size[1] * meta.fov / 360))
            return strip(image, self.family, (self.size[0], width), "area")
        whole = strip(image, self.family, self.size, "area")
        margin = int(self.size[1] * (1 - self.fov / 360) / 2)
        return whole[:, margin : self.size[1] - margin]

    def prepare_aerial(self, image: Image) -> Image:
        return polar(image, self.size)

    def similarity(self, ground: torch.Tensor, aerial: torch.Tensor) -> torch.Tensor:
        if self.aligned:
            cosines: torch.Tensor = super().similarity(ground, aerial)
            return cosines
        return cosine_at_best_heading(ground, aerial)


def cosine_at_best_heading(ground: torch.Tensor, aerial: torch.Tensor) -> torch.Tensor:
    """Of Q and G feature maps. The ground's may be narrower; the tile's wraps around."""
    headings, seen = aerial.shape[-1], ground.shape[-1]
    ground, aerial = normalize(ground.flatten(1)).view(len(ground), -1, seen), aerial.flatten(1, 2)
    spectra = torch.einsum("qcf,gcf->qgf", rfft(ground, headings).conj(), rfft(aerial))
    best, heading = irfft(spectra, headings).max(dim=2)
    energy = aerial.square().sum(dim=1).repeat(1, 2).unfold(1, seen, 1).sum(dim=2)
    cosines: torch.Tensor = best * energy.gather(1, heading.T).T.clamp_min(1e-24).rsqrt()
    return cosines


def branch(width: int, pretrained: bool, wraps: bool) -> nn.Sequential:
    trunk = partly_frozen_trunk(4, width, pretrained)
    head: list[nn.Module] = []
    for number, (inputs, outputs) in enumerate(pairwise((8 * width, 4 * width, width, 16))):
        head += [nn.Conv2d(inputs, outputs, 3, (2, 1) if number < 2 else 1), nn.ReLU()]
        start_for_relu(head[-2])
    layers = [*trunk, *head[:-1]]
    return nn.Sequential(*(Padded(x, wraps) if isinstance(x, nn.Conv2d) else x for x in layers))


class Padded(nn.Module):
    """A convolution that wraps around a polar tile, or pads a panorama as TensorFlow does."""

    def __init__(self, convolution: nn.Conv2d, wraps: bool) -> None:
        super().__init__()
        self.convolution, self.wraps = convolution, wraps
        convolution.padding = (0, 0)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if self.wraps:
            padded = pad(pad(features, (1, 1, 0, 0), "circular"), (0, 0, 1, 1))
        else:
            padded = pad_same(features, self.convolution)
        convolved: torch.Tensor = self.convolution(padded)
        return convolved
