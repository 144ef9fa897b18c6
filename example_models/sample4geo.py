"""Sample4Geo (Deuser et al., 2023): one ConvNeXt for both views, trained by symmetric InfoNCE."""

import math
from contextlib import nullcontext
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy

import pytest_cvgl

from .parts import extras
from .parts.checkpoints import State, renamed
from .parts.pixels import IMAGENET, Image, Normalize, Size, resize
from .parts.trainable import Pairs, Predictions, Recipe, Settings, Trainable, Weights

_GROUND_SIZES = {"vigor": (384, 768), "university": (384, 384)}


class Sample4Geo(Trainable, pytest_cvgl.RetrievalModel):
    recipe = Recipe(1e-3, batch_size=128, epochs=40, weight_decay=0.01, cosine=True, chunk_size=8)
    families = (*Trainable.families, "university")
    where_to_get_weights = "The authors link them from github.com/Skyy93/Sample4Geo."

    def __init__(
        self, weights: Weights = None, dataset: str | None = None, mixed_precision: bool = True
    ) -> None:
        """`mixed_precision` applies on CUDA, as in the authors' evaluation."""
        super().__init__(weights, dataset)
        self.mixed_precision = mixed_precision

    def build(
        self,
        pretrained: bool,
        backbone: str = "convnext_base.fb_in22k_ft_in1k_384",
        ground_size: Size | None = None,
        aerial_size: Size = (384, 384),
    ) -> None:
        self.ground_size = ground_size or _GROUND_SIZES.get(self.family, (140, 768))
        self.aerial_size, self.normalize = aerial_size, Normalize(IMAGENET)
        self.model = extras.backbone(backbone, pretrained, num_classes=0)
        self.logit_scale = torch.nn.Parameter(torch.tensor(math.log(1 / 0.07)))

    def from_authors(self, saved: State, path: Path) -> tuple[Settings, State]:
        return {}, renamed(saved, {})

    def prepare_ground(self, image: Image) -> Image:
        return resize(image, self.ground_size, "linear")

    def prepare_aerial(self, image: Image) -> Image:
        return resize(image, self.aerial_size, "linear")

    def encode_ground(self, batch: torch.Tensor) -> torch.Tensor:
        halved = self.mixed_precision and batch.is_cuda and not self.training
        # `autocast(enabled=False)` would also switch off the training loop's mixed precision.
        with torch.autocast("cuda", torch.float16) if halved else nullcontext():
            descriptors: torch.Tensor = self.model(self.normalize(batch))
        return descriptors

    encode_aerial = encode_ground

    def predict(self, pairs: Pairs) -> Predictions:
        return self.encode_ground(pairs.ground), self.encode_aerial(pairs.aerial)

    def loss(self, predictions: Predictions, pairs: Pairs) -> torch.Tensor:
        logits = self.logit_scale.exp() * self.similarity(*predictions)
        matches = torch.cat([pairs.matches, pairs.matches.T]).to(logits.dtype)
        target = matches / matches.sum(dim=1, keepdim=True)
        return cross_entropy(torch.cat([logits, logits.T]), target, label_smoothing=0.1)
