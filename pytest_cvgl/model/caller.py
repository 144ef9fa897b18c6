"""Making one call to an adapter's method, in the same way in every process."""

import inspect
from typing import Any

import torch

from pytest_cvgl.errors import ModelError
from pytest_cvgl.lookup import blaming
from pytest_cvgl.model.adapter import Model
from pytest_cvgl.model.generators import Generators
from pytest_cvgl.shortages import is_out_of_memory

_METHODS = (
    *("prepare_ground", "prepare_aerial", "encode_ground", "encode_aerial"),
    *("similarity", "localize"),
)


class Caller:
    """Calls a model's methods in inference mode, seeded, and with `meta` if they declare it."""

    def __init__(self, model: Model, device: torch.device, seed: int) -> None:
        self.model, self.name, self.generators = model, type(model).__name__, Generators(device)
        self._device, self._seed = device, seed
        self.watching = False  # for random draws, which costs too much outside the self-check
        self.has_drawn = False
        self._wants_meta = {
            method
            for method in _METHODS
            if hasattr(model, method)
            and "meta" in inspect.signature(getattr(model, method)).parameters
        }

    def call(self, method: str, key: str, meta: object, *inputs: Any) -> Any:
        """`key` names the images, and decides the random numbers that the method can draw."""
        extra = {"meta": meta} if method in self._wants_meta else {}
        self.generators.seed(self._seed, method, key)
        before = self.watching and self.generators.position()
        try:
            with blaming(f"{self.name}.{method}", ModelError), torch.inference_mode():
                output = getattr(self.model, method)(*inputs, **extra)
        except ModelError as error:
            cause = error.__cause__
            if is_out_of_memory(cause):
                raise ModelError(
                    f"{self.name}.{method} ran out of memory on {self._device}. {_advice(method)}"
                ) from cause
            raise
        self.has_drawn |= self.watching and before != self.generators.position()
        return output


def _advice(method: str) -> str:
    if method.startswith("prepare"):
        return "Lower --cvgl-loaders, or give the job more memory."
    if method == "similarity":
        return (
            "If it normalizes along a row, it needs the whole gallery in one call: remove that "
            "step, which changes no rank. Otherwise run fewer workers on each device."
        )
    return "Lower --cvgl-batch-size, or run fewer workers on each device."
