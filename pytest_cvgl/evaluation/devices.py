"""Choosing the device, and this process's share of the cores."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch
from joblib import cpu_count

from pytest_cvgl.errors import OptionError


def parse_device(name: str | None) -> torch.device | None:
    """Check only the spelling, since the main process of a distributed run may have no GPU."""
    with suppress(RuntimeError):
        if name is None or torch.device(name).type != "meta":
            return None if name is None else torch.device(name)
    raise OptionError(f"{name!r} is not a torch device. Write cpu, cuda or cuda:1.")


def choose_device(name: str | None) -> torch.device:
    """The default is CUDA if the machine has a GPU. One that torch cannot use is an error."""
    count = torch.cuda.device_count()  # from the driver's own list, even if CUDA cannot start
    device = parse_device(name) or torch.device("cuda" if count else "cpu")
    if device.type == "cuda" and (device.index or 0) >= count:
        raise OptionError(
            f"The device {name} is not there: torch {torch.__version__} sees {count} CUDA devices. "
            "Check the driver and CUDA_VISIBLE_DEVICES, or use --cvgl-device=cpu."
        )
    if device.type == "cuda" and not torch.cuda.is_available():
        raise _unusable("CUDA does not start")
    return device


@contextmanager
def as_current(device: torch.device) -> Iterator[None]:
    """Make a GPU the current one, so that an adapter's own `.cuda()` lands on it too."""
    if device.type != "cuda":
        yield
        return
    with torch.cuda.device(device):
        try:
            torch.ones(1, device=device).add(1).item()
        except RuntimeError as error:
            raise _unusable(str(error).splitlines()[0].rstrip(".")) from error
        yield


def _unusable(reason: str) -> OptionError:
    return OptionError(
        f"This machine has a GPU, but torch {torch.__version__} cannot use it: {reason}. The "
        f"driver may be too old for CUDA {torch.version.cuda}. Update it, install a torch that "
        "fits the GPU, or score on the processor with --cvgl-device=cpu."
    )


def name_of_device(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def usable_gpus(name: str | None) -> list[str]:
    """The GPUs that local workers may share, as CUDA_VISIBLE_DEVICES names them."""
    if name not in (None, "cuda"):
        return []
    count, listed = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = map(str, range(count)) if listed is None else map(str.strip, listed.split(","))
    return list(names)[:count]


def core_share(processes: int) -> int:
    """One process's share of the cores, within a container's quota."""
    cores: int = cpu_count()
    return max(1, round(cores / processes))
