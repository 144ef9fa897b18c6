"""GeoDTR (Zhang et al., 2023): a ResNet's features, weighted by a transformer's view of layout."""

import json
import math
from contextlib import suppress
from pathlib import Path

import torch
from torch import nn
from torch.nn.functional import hardtanh, normalize, softplus

import pytest_cvgl

from .parts import extras, pixels
from .parts.branches import TwoBranches, soft_margin_triplet
from .parts.checkpoints import State, renamed
from .parts.pixels import SIGNED, Image, Normalize, Size, resize, strip
from .parts.spatial_maps import PerMapLinear
from .parts.trainable import Pairs, Predictions, Recipe, Settings, Weights

STRIDE = 16
PLAIN_TILE = (256, 256)
_RENAMES = {
    r"^backbone_(\w+)\.layers": r"\1.resnet",
    r"^ge_": "",
    "^grd": "ground",
    "^sat": "aerial",
    r"\.w1": ".to_tokens.weight",
    r"\.b1": ".to_tokens.bias",
    r"\.w2": ".to_maps.weight",
    r"\.b2": ".to_maps.bias",
    r"tr_module\.pos_encoder\.linear": "to_positions.weight",
    r"tr_module\.pos_encoder\.embedding_parameter": "to_positions.bias",
    r"tr_module\.transformer_encoder": "transformer",
}


class GeoDtr(TwoBranches):
    recipe = Recipe(learning_rate=1e-4, batch_size=32, epochs=200, weight_decay=0.03, cosine=True)
    where_to_get_weights = (
        "The authors' copy on GitHub links none: see gitlab.com/vail-uvm/geodtr, or train them "
        "with cvgl-train geodtr."
    )
    ground: "Branch"
    aerial: "Branch"

    def __init__(
        self, weights: Weights = None, dataset: str | None = None, heads: int | None = None
    ) -> None:
        """`heads` is for the authors' checkpoints, whose shapes do not show it."""
        self.given_heads = heads
        super().__init__(weights, dataset)

    def build(
        self,
        pretrained: bool,
        backbone: str = "resnet34.tv_in1k",
        size: Size = (122, 671),
        polar: bool = True,
        maps: int = 8,
        layers: int = 2,
        heads: int = 4,
    ) -> None:
        self.size, self.is_polar, self.normalize = size, polar, Normalize(SIGNED)
        self.ground, self.aerial = (
            Branch(extras.backbone(backbone, pretrained), own, maps, layers, heads)
            for own in (size, size if polar else PLAIN_TILE)
        )

    def from_authors(self, saved: State, path: Path) -> tuple[Settings, State]:
        state = renamed(saved["model_state_dict"], _RENAMES)
        positions, maps, _ = state["aerial.to_tokens.weight"].shape
        return {
            "polar": positions != positions_in(PLAIN_TILE),
            "maps": maps,
            "layers": sum(key.startswith("aerial") and "linear1.bias" in key for key in state),
            "heads": self.given_heads or recorded_heads(path),
        }, state

    def prepare_ground(self, image: Image) -> Image:
        return strip(image, self.family, self.size, "pillow")

    def prepare_aerial(self, image: Image) -> Image:
        if self.is_polar:
            return pixels.polar(image, self.size, stretch=False)
        return resize(image, PLAIN_TILE, "pillow")

    def predict(self, pairs: Pairs) -> Predictions:
        return (
            self.ground.real_and_imagined(self.normalize(pairs.ground)),
            self.aerial.real_and_imagined(self.normalize(pairs.aerial)),
        )

    def loss(self, predictions: Predictions, pairs: Pairs) -> torch.Tensor:
        """The counterfactual term is low if random maps would give unlike descriptors."""
        real, imagined = torch.stack(predictions).unbind(dim=2)
        counterfactual = softplus(-5 * (2 - 2 * (real * imagined).sum(dim=2))).mean()
        return soft_margin_triplet(real[0] @ real[1].T, pairs.matches) + counterfactual


def recorded_heads(checkpoint: Path) -> int:
    """Training saves its options in the folder above each epoch's."""
    for folder in checkpoint.absolute().parents[:2]:
        if len(records := list(folder.glob("*parameter.json"))) == 1:
            with suppress(ValueError, LookupError, TypeError):
                return int(json.loads(records[0].read_bytes())["TR_heads"])
    raise pytest_cvgl.ModelError(
        f"{checkpoint} does not show how many heads GeoDTR had, and no *parameter.json beside it "
        "has TR_heads. Add --cvgl-model-arg=heads=N: the authors' documented recipe has 4."
    )


def positions_in(size: Size) -> int:
    return math.prod(math.ceil(side / STRIDE) for side in size)


class Branch(nn.Module):
    def __init__(self, resnet: nn.Module, size: Size, maps: int, layers: int, heads: int) -> None:
        super().__init__()
        stages = ("conv1", "bn1", "act1", "layer1", "layer2", "layer3", "layer4")  # no max-pool
        self.resnet = nn.Sequential(*map(resnet.get_submodule, stages))
        positions = positions_in(size)
        width = positions // 2
        self.to_tokens = PerMapLinear(positions, maps, width)
        self.to_positions = PerMapLinear(positions, maps, width)
        layer = nn.TransformerEncoderLayer(width, heads, 2048, 0.3, "gelu", batch_first=True)
        self.transformer = nn.TransformerEncoder(
            layer, layers, nn.LayerNorm(width), enable_nested_tensor=False
        )
        self.to_maps = PerMapLinear(width, maps, positions)

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        return describe(*self._features_and_maps(batch))

    def real_and_imagined(self, batch: torch.Tensor) -> torch.Tensor:
        """Each image's descriptor, stacked with the descriptor that random maps would give."""
        features, maps = self._features_and_maps(batch)
        imagined = describe(features, 2 * torch.rand_like(maps) - 1)
        return torch.stack([describe(features, maps), imagined], dim=1)

    def _features_and_maps(self, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        features = self.resnet(batch).flatten(2)
        strongest, channel = features.max(dim=1, keepdim=True)
        positions = hardtanh(self.to_positions(channel.to(features.dtype) / features.shape[1]))
        tokens = self.transformer(self.to_tokens(strongest) + positions)
        return features, hardtanh(self.to_maps(tokens))


def describe(features: torch.Tensor, maps: torch.Tensor) -> torch.Tensor:
    return normalize((features @ maps.mT).flatten(1))
