"""`NetworkAdapter`: a network and its transform as a retrieval model, with no subclass."""

from collections.abc import Callable
from typing import Any

import PIL.Image
import torch

from pytest_cvgl.model.adapter import RetrievalModel


class NetworkAdapter(RetrievalModel):
    """Scores a network that turns a batch of images into one descriptor for each.

    `transform` turns one image into a tensor. It gets a PIL image, as torchvision's and timm's
    transforms expect, or an H×W×3 `uint8` RGB array if `pil` is false. Tiles go through the same
    network and transform, unless they are given their own.
    """

    def __init__(
        self,
        network: Callable[[Any], Any],
        transform: Callable[[Any], Any],
        aerial_network: Callable[[Any], Any] | None = None,
        aerial_transform: Callable[[Any], Any] | None = None,
        *,
        pil: bool = True,
    ) -> None:
        super().__init__()
        self.network, self.transform, self.pil = network, transform, pil
        self.aerial_network = network if aerial_network is None else aerial_network
        self.aerial_transform = transform if aerial_transform is None else aerial_transform
        # The module behind a method such as `net.encode` must be moved and hashed too.
        owners = (getattr(own, "__self__", None) for own in (network, aerial_network))
        self.owners = torch.nn.ModuleList(o for o in owners if isinstance(o, torch.nn.Module))

    def prepare_ground(self, image: Any) -> Any:
        return self.transform(PIL.Image.fromarray(image) if self.pil else image)

    def prepare_aerial(self, image: Any) -> Any:
        return self.aerial_transform(PIL.Image.fromarray(image) if self.pil else image)

    def encode_ground(self, batch: Any) -> Any:
        return self.network(batch)

    def encode_aerial(self, batch: Any) -> Any:
        return self.aerial_network(batch)
