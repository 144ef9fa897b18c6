"""The convolutions of VGG16, which SAFA and DSM start from."""

from collections.abc import Iterator

from torch import nn

from .extras import backbone, require

_STAGES = ((1, 2), (2, 2), (4, 3), (8, 3), (8, 3))  # multiples of the first width; convolutions
_DROPOUT_FROM_STAGE = 4


def vgg_stages(count: int, width: int, pretrained: bool) -> nn.Sequential:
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
    return nn.Sequential(*_as_in_the_papers(layers))


def start_for_relu(layer: nn.Module) -> None:
    """With no normalization between them, torch's default start would fade the signal away."""
    if isinstance(layer, nn.Conv2d) and layer.bias is not None:
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        nn.init.zeros_(layer.bias)


def _as_in_the_papers(layers: nn.Sequential) -> Iterator[nn.Module]:
    stage = 1
    for layer in layers:
        if isinstance(layer, nn.MaxPool2d):
            layer.ceil_mode, stage = True, stage + 1
        yield layer
        if isinstance(layer, nn.ReLU) and stage >= _DROPOUT_FROM_STAGE:
            yield nn.Dropout(0.2)
