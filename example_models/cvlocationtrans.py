"""CVLocationTrans (Yuan et al., 2024): choose the camera's cell of the tile, then its offset."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

import pytest_cvgl

from .parts.checkpoints import State, renamed
from .parts.extras import backbone
from .parts.fusion import Fusion
from .parts.pixels import IMAGENET, Image, Normalize, Size, resize
from .parts.trainable import Pairs, Predictions, Recipe, Settings, Trainable

# The paper does not cover KITTI, so its sizes are ours. They keep the photographs' shape.
_SIZES = {"vigor": ((256, 512), 256), "robotcar": ((160, 240), 512), "kitti": ((192, 640), 512)}
_VIEWS = {"1": "aerial", "2": "ground"}
_RENAMES = {
    "^sat_": "aerial.",
    "^grd_": "ground.",
    r"^feature_fusion_network\.encoder": "fusion",
    r"^feature_fusion_network\.decoder\.layers\.0": "fusion.last",
    r"^feature_fusion_network\.decoder": "fusion",
    r"self_attn_source(\d)": lambda at: f"{_VIEWS[at[1]]}_self.attention",
    r"sa_norm(\d)": lambda at: f"{_VIEWS[at[1]]}_self.norm",
    r"cros_attn_source(\d)": lambda at: f"{_VIEWS[at[1]]}_cross.cross_attn",
    r"source_(\d)_FFN": lambda at: f"{_VIEWS[at[1]]}_cross.FFN",
    r"ca_norm(\d)_(\d)": lambda at: f"{_VIEWS[at[1]]}_cross.norm{at[2]}",
    "cross_attn": "attend.attention",
    "norm1": "attend.norm",
    "norm2": "norm",
    "FFN": "feed_forward",
    r"^location_head\.layers\.(\d)": lambda at: f"classifier.{2 * int(at[1])}",
    r"^coordinator_head\.layers\.(\d)": lambda at: f"regressor.{2 * int(at[1])}",
}


class CvLocationTrans(Trainable, pytest_cvgl.LocalizationModel):
    recipe = Recipe(learning_rate=1e-4, batch_size=4, epochs=100, weight_decay=1e-4, asam=2)
    families = tuple(_SIZES)
    where_to_get_weights = "The authors link them from github.com/UQ-DongYuan/CVLocationTrans."

    def build(
        self,
        pretrained: bool,
        ground_size: Size | None = None,
        aerial_side: int | None = None,
        cells: int = 32,
        blocks: tuple[int, int, int] = (3, 4, 6),
        channels: int = 64,
        width: int = 256,
        layers: int = 4,
        dropout: float = 0.1,
    ) -> None:
        """`blocks` and `channels` size the ResNets, and `width` and `layers` the transformer."""
        self.ground_size = ground_size or _SIZES[self.family][0]
        self.aerial_side, self.cells = aerial_side or _SIZES[self.family][1], cells
        # The authors' VIGOR targets put the tile's centre at pixel 127 of 256.
        self.origin = 1 / self.aerial_side if self.family == "vigor" else 0
        self.normalize = Normalize(IMAGENET)
        self.ground = Encoder(pretrained, blocks, channels, width, cells=None)
        self.aerial = Encoder(pretrained, blocks, channels, width, cells)
        self.fusion = Fusion(width, layers, dropout)
        self.classifier, self.regressor = perceptron(width, 1), perceptron(width, 2)
        for name, parameter in self.named_parameters():
            if parameter.dim() > 1 and ".extractor." not in name:
                nn.init.xavier_uniform_(parameter)

    def from_authors(self, saved: State, path: Path) -> tuple[Settings, State]:
        return {}, renamed(saved["state_dict"], _RENAMES)

    def prepare_ground(self, image: Image) -> Image:
        return resize(image, self.ground_size, "pillow")

    def prepare_aerial(self, image: Image) -> Image:
        size = self.aerial_side, self.aerial_side
        return resize(image, size, "area" if self.family == "robotcar" else "pillow")

    def encode_ground(self, batch: torch.Tensor) -> torch.Tensor:
        return self.ground.forward(self.normalize(batch))

    def encode_aerial(self, batch: torch.Tensor) -> torch.Tensor:
        return self.aerial.forward(self.normalize(batch))

    def heads(
        self, ground: torch.Tensor, aerial: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Each cell's logit, and the (row, column) within it as shares of its side."""
        tokens = self.fusion(ground, aerial)
        return self.classifier(tokens)[..., 0], self.regressor(tokens).sigmoid()

    def localize(self, ground: torch.Tensor, aerial: torch.Tensor) -> pytest_cvgl.Pose:
        logits, offsets = self.heads(ground, aerial)
        best = logits.argmax(dim=1)
        corner = torch.stack([best // self.cells, best % self.cells], dim=1)
        position = (corner + offsets[range(len(best)), best]).flip(1) / self.cells + self.origin
        return pytest_cvgl.Pose(position, confidence=logits.softmax(dim=1).amax(dim=1))

    def predict(self, pairs: Pairs) -> Predictions:
        return self.heads(self.encode_ground(pairs.ground), self.encode_aerial(pairs.aerial))

    def loss(self, predictions: Predictions, pairs: Pairs) -> torch.Tensor:
        logits, offsets = predictions
        place = ((pairs.points.flip(1) - self.origin) * self.cells).clamp(0, self.cells - 1e-3)
        row, column = place.long().T
        cell = row * self.cells + column
        return cross_entropy(logits, cell) + mse_loss(offsets[range(len(cell)), cell], place % 1)

    def parameter_groups(self) -> Iterator[tuple[list[nn.Parameter], float]]:
        """Pretrained ResNets learn at a tenth of the rate."""
        named = list(self.named_parameters())
        yield [p for name, p in named if ".extractor." not in name], 1
        yield [p for name, p in named if ".extractor." in name], 0.1 if self.pretrained else 1


class Encoder(nn.Module):
    """A ResNet-50 up to its third stage, kept at an eighth of the image's size."""

    def __init__(
        self,
        pretrained: bool,
        blocks: tuple[int, ...],
        channels: int,
        width: int,
        cells: int | None,
    ) -> None:
        super().__init__()
        stages = {"layers": (*blocks, 3), "channels": [channels << stage for stage in range(4)]}
        resnet = backbone("resnet50.tv_in1k", pretrained, **stages)
        first = resnet.layer3[0]  # the only block that is dilated
        first.conv2.stride = first.downsample[0].stride = (1, 1)
        first.conv2.dilation = first.conv2.padding = (2, 2)
        self.extractor = nn.Sequential()
        for name in ("conv1", "bn1", "act1", "maxpool", "layer1", "layer2", "layer3"):
            self.extractor.add_module(name, resnet.get_submodule(name))
        self.pool = nn.AdaptiveMaxPool2d(cells) if cells else nn.Identity()
        self.proj = nn.Conv2d(first.conv3.out_channels, width, 1)

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        features: torch.Tensor = self.proj(self.pool(self.extractor(batch)))
        return features


def perceptron(width: int, outputs: int) -> nn.Sequential:
    hidden = (layer for _ in range(2) for layer in (nn.Linear(width, width), nn.ReLU()))
    return nn.Sequential(*hidden, nn.Linear(width, outputs))
