"""The packages that only the example models need."""

import importlib
from typing import Any

import pytest_cvgl


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise pytest_cvgl.ModelError(
            f"This example model needs {error.name}. Install it, or pytest-cvgl's extra `models`."
        ) from None


def backbone(name: str, pretrained: bool, **changes: Any) -> Any:
    """A network of timm's. Pretrained weights come from the Hugging Face hub."""
    return require("timm").create_model(name, pretrained=pretrained, **changes)
