"""The example models at sizes that train in a second."""

from importlib.metadata import entry_points

import torch
from pytest_cvgl_examples.parts.trainable import Untrained

SMALL = {
    "cvft": {"ground_size": (16, 32), "aerial_side": 16, "width": 4, "stages": 2},
    "cvlocationtrans": {
        "ground_size": (32, 64),
        "aerial_side": 64,
        "cells": 8,
        "blocks": (1, 1, 1),
        "channels": 8,
        "width": 32,
        "layers": 1,
    },
    "cvmnet": {
        "ground_size": (16, 32),
        "aerial_size": (16, 16),
        "width": 4,
        "stages": 2,
        "clusters": 4,
        "outputs": 16,
    },
    "dsm": {"size": (32, 64), "width": 4},
    "geodtr": {"backbone": "test_resnet", "size": (32, 128), "layers": 1},
    "l2ltr": {"size": (16, 32), "depth": 1, "width": 96, "blocks": (1, 1, 1)},
    "mcc": {"ground_size": (16, 32), "aerial_side": 32, "width": 4, "stages": 2, "sigma": 1},
    "oricnn": {"ground_size": (16, 64), "aerial_size": (32, 32), "width": 4, "layers": 4},
    "safa": {"size": (16, 64), "width": 8, "stages": 2},
    "sample4geo": {"backbone": "test_convnext", "ground_size": (32, 64), "aerial_size": (32, 32)},
    "transgeo": {
        "backbone": "deit_tiny_distilled_patch16_224",
        "depth": 2,
        "ground_size": (32, 64),
        "aerial_side": 64,
    },
    "vigor-baseline": {
        "ground_size": (16, 32),
        "aerial_size": (16, 16),
        "width": 4,
        "stages": 2,
        "hidden": 16,
    },
}


def adapter(name):
    return entry_points(group="pytest_cvgl.models")[name].load()


def small(name, dataset=None, **settings):
    torch.manual_seed(0)
    return adapter(name)(Untrained(SMALL[name] | settings), dataset).eval()
