"""The convolutions of VGG16, which most of the TensorFlow-era models start from."""

from collections.abc import Iterator

from torch import nn

from .extras import backbone, require

_STAGES = ((1, 2), (2, 2), (4, 3), (8, 3), (8, 3))  # multiples of the first width; convolutions
_DROPOUT_FROM_STAGE = 4
_FROZEN_CONVOLUTIONS = 7  # conv1 to conv3


def vgg_stages(count: int, width: int, pretrained: bool, dropout: bool = True) -> nn.Sequential:
    """Each stage ends in a pool that rounds sizes up, as TensorFlow's does."""
    if not 1 <= count <= len(_STAGES):
        raise ValueError(f"VGG16 has 1 to {len(_STAGES)} stages, not {count}.")
    plan = [step for times, depth in _STAGES[:count] for step in (*[times * width] * depth, "M")]
    layers = require("torchvision.models.vgg").make_layers(plan)
    if pretrained:
        imagenet = backbone("vgg16.tv_in1k", pretrained).features[: len(layers)]
        layers.load_state_dict(imagenet.state_dict())
    else:
        for layer in layers:
            start_for_relu(layer)
    return nn.Sequential(*_as_in_the_papers(layers, dropout))


def partly_frozen_trunk(count: int, width: int, pretrained: bool) -> nn.Sequential:
    """The stages without their last pool. The first three do not learn if they are pretrained."""
    trunk = vgg_stages(count, width, pretrained)[:-1]
    convolutions = [layer for layer in trunk if isinstance(layer, nn.Conv2d)]
    for convolution in convolutions[:_FROZEN_CONVOLUTIONS]:
        convolution.requires_grad_(not pretrained)
    return nn.Sequential(*trunk)


def channels_after(count: int, width: int) -> int:
    """How many channels come out of that many stages."""
    return _STAGES[count - 1][0] * width


def start_for_relu(layer: nn.Module) -> None:
    """With no normalization between them, torch's default start would fade the signal away."""
    if isinstance(layer, nn.Conv2d) and layer.bias is not None:
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        nn.init.zeros_(layer.bias)


def _as_in_the_papers(layers: nn.Sequential, dropout: bool) -> Iterator[nn.Module]:
    stage = 1
    for layer in layers:
        if isinstance(layer, nn.MaxPool2d):
            layer.ceil_mode, stage = True, stage + 1
        yield layer
        if dropout and isinstance(layer, nn.ReLU) and stage >= _DROPOUT_FROM_STAGE:
            yield nn.Dropout(0.2)
