"""Whatever `encode_*` returns: tensors and arrays, perhaps inside containers of the user's."""

import copy
from collections.abc import Callable, MutableMapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import torch

_HOLDING_VALUES = torch.Tensor, np.ndarray, list, tuple, dict


def copied(features: Any) -> Any:
    """A copy that shares no memory with the model, which may reuse or overwrite its buffers."""
    return _mapped(lambda x: x.clone() if isinstance(x, torch.Tensor) else x.copy(), features)


def tensors_in(features: Any) -> list[torch.Tensor]:
    """Every dense tensor and numeric array in the features."""
    found = []

    def note(values: Any) -> Any:
        if isinstance(values, np.ndarray) and values.dtype.kind in "biufc":
            found.append(torch.from_numpy(values.copy()))
        elif isinstance(values, torch.Tensor) and values.layout == torch.strided:
            found.append(values)
        return values

    _mapped(note, features)
    return found


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """The same containers, around changed tensors and arrays."""
    if isinstance(value, torch.Tensor | np.ndarray):
        return change(value)
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))([_mapped(change, item) for item in value])
    if isinstance(value, MutableMapping):
        mapping = copy.copy(value)
        for key, item in value.items():
            mapping[key] = _mapped(change, item)
        return mapping
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    fields = {
        name: item
        for name in names
        if isinstance(item := getattr(value, name, None), _HOLDING_VALUES) or is_dataclass(item)
    }
    if callable(value) or not fields:  # a callable is part of the model, and not its output
        return value
    record = copy.copy(value)
    for name, item in fields.items():
        object.__setattr__(record, name, _mapped(change, item))  # a dataclass may be frozen
    return record


def as_bytes(rows: torch.Tensor) -> Any:
    """A NumPy array with the bytes of each row, even for a dtype that NumPy lacks."""
    flat = rows.reshape(-1).contiguous()
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy().reshape(len(rows), -1)
