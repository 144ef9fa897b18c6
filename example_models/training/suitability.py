"""Refuse a dataset that cannot train a model, before any time is spent on it."""

import argparse

import pytest_cvgl
from pytest_cvgl import OptionError

from ..parts.trainable import Trainable, family_of

_TASKS = {"retrieval": pytest_cvgl.RetrievalModel, "localization": pytest_cvgl.LocalizationModel}


def check_suitable(
    adapter: type[Trainable], dataset: pytest_cvgl.Dataset, options: argparse.Namespace
) -> None:
    for task, role in _TASKS.items():
        if issubclass(adapter, role) and task not in dataset.tasks:
            raise OptionError(
                f"{options.model} learns {task}, and {dataset.name} has no truth for that task. "
                "Choose another dataset or model."
            )
    if dataset.query_view != "ground":
        raise OptionError(f"Train on university-drone, whose weights serve {dataset.name} too.")
    if options.turns and (not dataset.has_panoramas or "fov" in dataset.protocol):
        raise OptionError("Only whole panoramas can be turned. Drop --turns.")

    choices = " or ".join(adapter.families)
    if options.like and options.like not in adapter.families:
        raise OptionError(f"{options.model} has no sizes for {options.like}. Use --like {choices}.")
    # Unknown data is prepared as panoramas are, which would distort ordinary photographs.
    if not (options.like or dataset.has_panoramas or family_of(dataset.name) in adapter.families):
        raise OptionError(
            f"The images of {dataset.name} are not panoramas, and {options.model} has no sizes for "
            f"them. Choose another model, or add --like {choices} to prepare them in that way."
        )
