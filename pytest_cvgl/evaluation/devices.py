"""Choosing the device, and this process's share of the cores."""

import os

import torch
from joblib import cpu_count

from pytest_cvgl.errors import OptionError


def choose_device(name: str | None) -> torch.device:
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


def name_of_device(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def usable_gpus(device: str | None) -> list[str]:
    """The GPUs that workers may share, as CUDA_VISIBLE_DEVICES names them."""
    if device not in (None, "cuda"):
        return []
    count, listed = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = map(str, range(count)) if listed is None else map(str.strip, listed.split(","))
    return list(names)[:count]


def core_share(processes: int) -> int:
    """One process's share of the cores, within a container's quota."""
    cores: int = cpu_count()
    return max(1, round(cores / processes))
