"""The global random generators, which are seeded before every call so that a model repeats."""

import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from pytest_cvgl.storage import digest

_CPU = torch.device("cpu")


class Generators:
    """The generators of Python and NumPy, and torch's for the CPU and for one device."""

    def __init__(self, device: torch.device = _CPU) -> None:
        # `torch.manual_seed` would seed every device, and costs twenty times as much.
        self._device = device
        self._module: Any = None if device.type == "cpu" else torch.get_device_module(device)

    def seed(self, *parts: object) -> None:
        seed = int(digest(*parts)[:15], 16)
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        torch.default_generator.manual_seed(seed)
        if self._module:
            self._module.manual_seed(seed)

    def position(self) -> bytes:
        """A value that changes whenever any of the generators is drawn from."""
        python, numpy, *tensors = self._states()
        return pickle.dumps([python, numpy, *(state.numpy().tobytes() for state in tensors)])

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Leave the caller's generators as they were."""
        python, numpy, on_cpu, *on_device = self._states()
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)  # noqa: NPY002
            torch.set_rng_state(on_cpu)
            for state in on_device:
                self._module.set_rng_state(state, self._device)

    def _states(self) -> list[Any]:
        on_device = [self._module.get_rng_state(self._device)] if self._module else []
        numpy = np.random.get_state(legacy=False)  # noqa: NPY002
        return [random.getstate(), numpy, torch.get_rng_state(), *on_device]
