"""CVM-Net-I (Hu et al., 2018): VGG16 and NetVLAD for each view, and one reduction for both."""

import torch
from torch import nn
from torch.nn.functional import normalize

from .parts.branches import TwoBranches
from .parts.pixels import IMAGENET, Image, Normalize, Size, resize, strip
from .parts.trainable import Recipe
from .parts.vgg import channels_after, partly_frozen_trunk

SHARPNESS = 10  # of NetVLAD's first assignments


class CvmNet(TwoBranches):
    recipe = Recipe(learning_rate=1e-5, batch_size=12, epochs=100)
    where_to_get_weights = "Train them with cvgl-train cvmnet. For the authors' own, use onnx."

    def build(
        self,
        pretrained: bool,
        ground_size: Size = (224, 1232),
        aerial_size: Size = (512, 512),
        width: int = 64,
        stages: int = 5,
        clusters: int = 64,
        outputs: int = 4096,
    ) -> None:
        self.ground_size, self.aerial_size = ground_size, aerial_size
        self.normalize = Normalize(IMAGENET)
        self.ground, self.aerial = (
            nn.Sequential(
                partly_frozen_trunk(stages, width, pretrained),
                NetVlad(channels_after(stages, width), clusters),
            )
            for _ in range(2)
        )
        self.reduction = nn.Linear(channels_after(stages, width) * clusters, outputs)
        nn.init.zeros_(self.reduction.bias)  # a random bias would drown the unit-length input

    def prepare_ground(self, image: Image) -> Image:
        return strip(image, self.family, self.ground_size, "area")

    def prepare_aerial(self, image: Image) -> Image:
        return resize(image, self.aerial_size, "area")

    def encode_ground(self, batch: torch.Tensor) -> torch.Tensor:
        return self.reduction.forward(super().encode_ground(batch))

    def encode_aerial(self, batch: torch.Tensor) -> torch.Tensor:
        return self.reduction.forward(super().encode_aerial(batch))


class NetVlad(nn.Module):
    """Sum the local features' offsets from learned centres, wherever in the image they lie."""

    def __init__(self, channels: int, clusters: int) -> None:
        super().__init__()
        self.assign = nn.Linear(channels, clusters)
        self.centres = nn.Parameter(torch.randn(channels, clusters) / channels**0.5)
        # As in NetVLAD's paper, a feature starts out assigned by its distance from each centre.
        # With torch's default start, every cluster gets an equal share and holds the same sum.
        with torch.no_grad():
            self.assign.weight.copy_(2 * SHARPNESS * self.centres.T)
            self.assign.bias.copy_(-SHARPNESS * self.centres.square().sum(dim=0))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        # In float16, normalizing a feature that is all zeros would divide zero by zero.
        local = normalize(features.flatten(2).to(self.centres.dtype))  # B×channels×positions
        shares = self.assign(local.mT).softmax(dim=2)  # B×positions×clusters
        # Expanding the sum avoids a tensor with every position's offset from every centre.
        residuals = local @ shares - self.centres * shares.sum(dim=1, keepdim=True)
        return normalize(normalize(residuals).flatten(1))
