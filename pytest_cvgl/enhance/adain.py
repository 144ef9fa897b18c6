"""Stylization by adaptive instance normalization (Huang and Belongie, 2017)."""

import pickle
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import PIL.Image
import torch
from numpy.random import Generator
from torch import nn

from pytest_cvgl.enhance.transforms import Transform
from pytest_cvgl.errors import DataError, OptionError
from pytest_cvgl.images import Image, read_image
from pytest_cvgl.lfs import refuse_lfs_pointer

# The widths of the 3×3 convolutions, a group for each scale. The encoder is VGG19 to relu4_1.
_ENCODER = ((64, 64), (128, 128), (256, 256, 256, 256), (512,))
_DECODER = ((256,), (256, 256, 256, 128), (128, 64), (64, 3))
_STYLE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"}
_SMALLEST_SIZE = 16
_LONGEST_STYLE = 4  # times its shorter side; the rest of a scroll would only cost memory


class AdaIn(nn.Module):
    """The network, from the `vgg_normalised.pth` and `decoder.pth` of naoto0804/pytorch-AdaIN."""

    def __init__(self, encoder: str | Path, decoder: str | Path) -> None:
        super().__init__()
        pool, upsample = nn.MaxPool2d(2, ceil_mode=True), nn.Upsample(scale_factor=2)
        self.encoder = nn.Sequential(nn.Conv2d(3, 3, 1), *_layers(3, _ENCODER, pool))
        self.decoder = nn.Sequential(*_layers(512, _DECODER, upsample)[:-1])
        _load(self.encoder, Path(encoder), "vgg_normalised.pth")
        _load(self.decoder, Path(decoder), "decoder.pth")
        self.requires_grad_(False)

    def forward(
        self, content: torch.Tensor, style: torch.Tensor, strength: float = 1
    ) -> torch.Tensor:
        """Batches of RGB from 0 to 1. The result is unclipped, its sides rounded up to 8."""
        features = self.encoder(content)
        mean, deviation = _statistics(features)
        style_mean, style_deviation = _statistics(self.encoder(style))
        styled = (features - mean) / deviation * style_deviation + style_mean
        decoded: torch.Tensor = self.decoder(features.lerp(styled, strength))
        return decoded


class Stylize(Transform):
    """Repaint each image in the style of one drawn from a folder, keeping its size.

    Both are stylized at a shorter side of `size`, or at their own if that is `None`.
    """

    def __init__(
        self,
        styles: str | Path,
        encoder: str | Path,
        decoder: str | Path,
        *,
        strength: float = 1,
        size: int | None = 512,
        device: str | torch.device = "cpu",
    ) -> None:
        if not 0 <= strength <= 1 or (size is not None and size < _SMALLEST_SIZE):
            raise OptionError(f"strength is from 0 to 1, and size at least {_SMALLEST_SIZE}.")
        files = (path for path in Path(styles).rglob("*") if not path.name.startswith("."))
        self.styles = sorted(path for path in files if path.suffix.lower() in _STYLE_SUFFIXES)
        if not self.styles:
            raise DataError(f"{styles} holds no images. Name a folder of paintings to draw from.")
        self.network = AdaIn(encoder, decoder).to(device)
        self.strength, self.size, self.device = strength, size, device

    def apply(self, image: Image, rng: Generator) -> Image:
        style = read_image(self.styles[rng.integers(len(self.styles))])
        longest = _LONGEST_STYLE * min(style.shape[:2])
        content = self._as_input(image)
        stylized = self.network(content, self._as_input(style[:longest, :longest]), self.strength)
        stylized = stylized[0, :, : content.shape[2], : content.shape[3]].permute(1, 2, 0)
        pixels = (255 * stylized).round().clamp(0, 255).byte().cpu().numpy()
        return _resized(pixels, image.shape[:2])

    def _as_input(self, image: Image) -> torch.Tensor:
        scale = self.size / min(image.shape[:2]) if self.size else 1
        resized = _resized(image, [round(scale * side) for side in image.shape[:2]])
        return torch.from_numpy(resized).to(self.device)[None].permute(0, 3, 1, 2) / 255


def _resized(image: Image, size: Sequence[int]) -> Image:
    bilinear = PIL.Image.Resampling.BILINEAR
    return np.array(PIL.Image.fromarray(image).resize((size[1], size[0]), bilinear))


def _statistics(features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    variance, mean = torch.var_mean(features, dim=(2, 3), keepdim=True)
    return mean, (variance + 1e-5).sqrt()


def _layers(inputs: int, scales: Sequence[Sequence[int]], resample: nn.Module) -> list[nn.Module]:
    """The padding is a layer of its own, since the files number the layers so."""
    layers: list[nn.Module] = []
    for widths in scales:
        for width in widths:
            layers += [nn.ReflectionPad2d(1), nn.Conv2d(inputs, width, 3), nn.ReLU(inplace=True)]
            inputs = width
        layers.append(resample)
    return layers[:-1]


def _load(network: nn.Sequential, path: Path, usual_name: str) -> None:
    refuse_lfs_pointer(path, DataError)
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        # The encoder's file goes on to relu5_4.
        network.load_state_dict({key: state[key] for key in network.state_dict()})
    except (
        OSError,
        EOFError,
        pickle.UnpicklingError,
        RuntimeError,
        LookupError,
        TypeError,
    ) as error:
        raise DataError(
            f"{path} is missing, or is not AdaIN's {usual_name}. Download that from release v0.0.0 "
            "of github.com/naoto0804/pytorch-AdaIN."
        ) from error
