"""Which model a run scores: an adapter to find and build, or one that the caller has built."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from pytest_cvgl.arguments import bind_arguments
from pytest_cvgl.errors import CvglError, ModelError, OptionError
from pytest_cvgl.lookup import blaming, find, registered
from pytest_cvgl.model.adapter import Model, roles_of
from pytest_cvgl.options import Given


@dataclass(frozen=True)
class ModelChoice:
    """A model's name and class are known at once. It is built only when something is scored."""

    name: str
    adapter: type[Model]
    texts: Mapping[str, str] = field(default_factory=dict)  # the arguments as they were typed
    arguments: Mapping[str, Any] = field(default_factory=dict)  # converted for the constructor
    instance: Model | None = None

    def built(self) -> Model:
        if self.instance is not None:
            return self.instance
        with blaming(f"Building {self.adapter.__name__}", ModelError, unless=CvglError):
            return self.adapter(**self.arguments)


def find_adapter(name: str) -> type[Model]:
    """The adapter class behind an entry point, `module:attr` or `file.py:attr`."""
    found: type[Model] = find("model", name, registered("model"))
    if not isinstance(found, type):
        raise OptionError(f"{name} is not a class. Name the adapter's class; the plugin builds it.")
    roles_of(found)
    return found


def with_arguments(
    name: str, adapter: type[Model], given: Mapping[str, Given], dataset: str | None
) -> ModelChoice:
    """Convert the constructor's arguments. A parameter named `dataset` gets the dataset's name."""
    constructor: Callable[..., None] = adapter.__init__
    if constructor is torch.nn.Module.__init__:
        constructor = _no_arguments
    self_name, *names = inspect.signature(constructor).parameters
    values = {"dataset": dataset, **given} if "dataset" in names else given
    arguments = bind_arguments(constructor, values, "model", supplied=[self_name])
    return ModelChoice(name, adapter, {key: value.text for key, value in given.items()}, arguments)


def _no_arguments(self: object) -> None:
    pass
