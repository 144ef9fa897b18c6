"""Matching a model with a plan's dataset, and with a device."""

from dataclasses import replace

import torch

from pytest_cvgl.adapter import tasks_of
from pytest_cvgl.errors import OptionError
from pytest_cvgl.scoring.plan import Plan


def with_tasks(plan: Plan, adapter: type) -> Plan:
    offered, dataset = tasks_of(adapter), plan.dataset
    common = tuple(task for task in offered if task in dataset.tasks)
    if not common:
        raise OptionError(
            f"{adapter.__name__} does {offered[0]}, but {dataset.name} has the truth for "
            f"{dataset.tasks[0]} only. Choose a model and a dataset with a task in common."
        )
    return replace(plan, tasks=common, unscored_tasks=tuple(t for t in offered if t not in common))


def choose_device(name: str | torch.device | None) -> torch.device:
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type == "meta":
        raise OptionError(f"{name!r} is not a torch device. Write cpu, cuda or cuda:1.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise OptionError(
            f"The device {name} is not there: torch {torch.__version__} sees "
            f"{torch.cuda.device_count()} CUDA devices. Check the driver and "
            "CUDA_VISIBLE_DEVICES, or use --cvgl-device=cpu."
        )
    return device
