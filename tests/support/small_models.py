"""The example models at sizes that train in a second."""

from importlib.metadata import entry_points

import torch
from pytest_cvgl_examples.parts.trainable import Untrained

SMALL = {
    "cvlocationtrans": {
        "ground_size": (32, 64),
        "aerial_side": 64,
        "cells": 8,
        "blocks": (1, 1, 1),
        "channels": 8,
        "width": 32,
        "layers": 1,
    },
    "dsm": {"size": (32, 64), "width": 4},
    "geodtr": {"backbone": "test_resnet", "size": (32, 128), "layers": 1},
    "l2ltr": {"size": (16, 32), "depth": 1},
    "safa": {"size": (16, 64), "width": 8, "stages": 2},
    "sample4geo": {"backbone": "test_convnext", "ground_size": (32, 64), "aerial_size": (32, 32)},
    "transgeo": {
        "backbone": "deit_tiny_distilled_patch16_224",
        "depth": 2,
        "ground_size": (32, 64),
        "aerial_side": 64,
    },
}


def adapter(name):
    return entry_points(group="pytest_cvgl.models")[name].load()


def small(name, dataset=None, **settings):
    torch.manual_seed(0)
    return adapter(name)(Untrained(SMALL[name] | settings), dataset).eval()
