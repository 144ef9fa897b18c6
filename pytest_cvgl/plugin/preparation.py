"""From options to a model's constructor and a plan, refusing mistakes before any work."""

import inspect
from collections.abc import Callable
from typing import Any

import pytest
import torch

from pytest_cvgl.adapter import Model
from pytest_cvgl.arguments import bind_arguments
from pytest_cvgl.datasets import open_dataset
from pytest_cvgl.errors import OptionError
from pytest_cvgl.plugin.settings import Settings, split_pair
from pytest_cvgl.scoring.matching import with_tasks
from pytest_cvgl.scoring.plan import DEFAULT_BATCH_SIZE, Plan, make_plan


def dataset_choice(settings: Settings, adapter: type[Model] | None) -> tuple[str, str]:
    choice = settings.text("data") or (adapter.default_data if adapter else None)
    if not choice:
        raise OptionError(
            "Say what to score on: --cvgl-data=cvusa=PATH, or --cvgl-data=demo to try the "
            "adapter on synthetic scenes."
        )
    return split_pair(choice)


def plan_from_options(config: pytest.Config, adapter: type[Model] | None) -> Plan:
    settings = Settings(config)
    queries = settings.number("queries", 0) if settings.all("queries") else None
    seed, batch_size = settings.number("seed", 0), settings.number("batch_size", DEFAULT_BATCH_SIZE)
    arguments = settings.arguments("data_arg")
    split = str(arguments.pop("split", "test"))
    dataset = open_dataset(*dataset_choice(settings, adapter), split, **arguments)
    plan = make_plan(dataset, settings.text("subsets"), queries, seed, batch_size)
    return with_tasks(plan, adapter) if adapter else plan


def constructor_arguments(settings: Settings, adapter: type[Model]) -> dict[str, Any]:
    given = settings.arguments("model_arg")
    constructor: Callable[..., None] = adapter.__init__
    if constructor is torch.nn.Module.__init__:
        constructor = _no_arguments
    self_name, *names = inspect.signature(constructor).parameters
    if "dataset" in names:
        given = {"dataset": dataset_choice(settings, adapter)[0], **given}
    return bind_arguments(constructor, given, "model", supplied=[self_name])


def _no_arguments(self: object) -> None:
    pass
