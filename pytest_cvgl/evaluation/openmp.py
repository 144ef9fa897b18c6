"""Keeping torch's idle threads from spinning on the loaders' cores, once torch is imported."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

_ENOUGH_VALUES_TO_SHARE = 2**17


@contextmanager
def idle_threads_asleep(device: torch.device) -> Iterator[None]:
    """It is too late for OMP_WAIT_POLICY, but GNU OpenMP barely spins while it has more threads
    than cores (see GOMP_SPINCOUNT in its manual). So a second team sleeps beside the model's.
    """
    threads = torch.get_num_threads()
    with ThreadPoolExecutor(1, "cvgl-idle") as owner:  # a team lasts as long as its owner
        if device.type == "cpu" and threads > 1 and "OMP_WAIT_POLICY" not in os.environ:
            owner.submit(_start_team, (os.cpu_count() or 1) + 1).result()
            torch.set_num_threads(threads)
        yield


def set_threads_here(count: int) -> None:
    """torch counts threads for each caller apart, from a shared default that it reads once."""
    torch.get_num_threads()
    torch.set_num_threads(count)


def _start_team(size: int) -> None:
    set_threads_here(size)
    torch.ones(_ENOUGH_VALUES_TO_SHARE, device="cpu")
