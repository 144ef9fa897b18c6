"""How the processes of a run share a machine's cores and GPUs."""

import os
from collections.abc import Sequence
from typing import Any

import pytest
import torch
from joblib import cpu_count

from pytest_cvgl.plugin.settings import Settings


def is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def core_share(config: pytest.Config) -> int:
    """This process's share of the cores, within a container's quota."""
    neighbours: int = getattr(config, "workerinput", {}).get("cvgl_neighbours", 1)
    cores: int = cpu_count()
    return max(1, round(cores / neighbours))


def limit_threads(config: pytest.Config) -> None:
    """torch would take every core that it can see. OpenCV and Numba run on the loader's threads."""
    if torch.get_num_threads() > core_share(config):
        torch.set_num_threads(core_share(config))


def usable_gpus(config: pytest.Config) -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. None if the options choose a device themselves."""
    if Settings(config).all("device")[-1:] not in ([], ["cuda"]):
        return []
    count = torch.cuda.device_count()
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = map(str, range(count)) if listed is None else map(str.strip, listed.split(","))
    return list(names)[:count]


def pin_to_gpus(specs: Sequence[Any], gpus: Sequence[str]) -> None:
    """Through each local worker's environment, so that it holds before anything is imported."""
    for number, spec in enumerate(spec for spec in specs if spec.popen and gpus):
        spec.env.setdefault("CUDA_VISIBLE_DEVICES", gpus[number % len(gpus)])


def host_of(spec: Any) -> str:
    return "" if spec.popen else spec.ssh or str(spec.socket).rpartition(":")[0]
