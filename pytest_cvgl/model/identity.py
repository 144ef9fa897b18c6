"""Hashes that tell whether two runs had the same model."""

import os
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from hashlib import file_digest
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from pytest_cvgl.lookup import source_file_hash
from pytest_cvgl.model.features import as_bytes
from pytest_cvgl.storage import digest

_CONFIGURATION = {".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".py"}
_WEIGHTS = {
    *(".onnx", ".ort", ".engine", ".plan", ".trt", ".tflite", ".pb", ".h5", ".keras", ".bin"),
    *(".pt", ".pt2", ".pth", ".ckpt", ".safetensors", ".npy", ".npz", ".pkl"),
}
_DEPTH = 4  # of plain objects and containers, below each torch module
_LONGEST_CONTAINER = 64  # a longer one holds data, and not a model's parts
_TORCHS_OWN = {*vars(torch.nn.Module())}


def weights_hash(model: torch.nn.Module, arguments: Mapping[str, Any]) -> str:
    """Hash the state dict, and weights that torch does not know of.

    Those are networks in a list or a plain object, graphs held as bytes and, if the adapter has no
    parameters of its own, the files of weights that it or its arguments name.
    """
    held = [value for _, value in _held_values(model)]
    networks = [model, *(value for value in held if isinstance(value, torch.nn.Module))]
    states = (item for network in networks for item in network.state_dict().items())
    parts = [digest(name, _tensor_bytes(value)) for name, value in states]
    parts += [digest(value) for value in held if isinstance(value, bytes) and len(value) > 256]
    if next(model.parameters(), None) is None:
        files = _files_among([*arguments.values(), *held], _WEIGHTS)
        parts += sorted(set(map(_file_hash, files)))
    return digest(*parts)


def configuration_hash(model: torch.nn.Module, arguments: Mapping[str, Any]) -> str:
    """Hash the settings files that the arguments name, or the attributes if there are none."""
    values = [value for _, value in sorted(arguments.items()) or _held_values(model)]
    return digest(*map(source_file_hash, _files_among(values, _CONFIGURATION)))


def other_files_hash(model: torch.nn.Module, arguments: Mapping[str, Any]) -> str:
    """Hash any other file that a model without parameters is given, since it may hold weights."""
    files = _files_among(arguments.values()) if next(model.parameters(), None) is None else []
    known = _WEIGHTS | _CONFIGURATION
    return digest(*(_file_hash(path) for path in files if path.suffix.lower() not in known))


def settings_hash(model: torch.nn.Module) -> str:
    """Hash the plain attributes, which stand in for the arguments of a model built elsewhere."""
    plain = str | int | float | Path | Enum | torch.dtype | np.generic
    parts: list[object] = []
    for where, value in _held_values(model):
        if isinstance(value, np.ndarray | torch.Tensor):
            parts += (
                where,
                value.tobytes() if isinstance(value, np.ndarray) else _tensor_bytes(value),
            )
        elif isinstance(value, plain):
            parts += where, value
    return digest(*parts)


def _held_values(model: torch.nn.Module) -> Iterator[tuple[str, Any]]:
    """Everything that the model's modules hold besides each other, with where it is held."""
    seen = set(map(id, model.modules()))

    def within(where: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
        if id(value) in seen:
            return
        yield where, value
        if isinstance(value, torch.nn.Module):
            seen.update(map(id, value.modules()))
        elif depth and not (callable(value) and hasattr(value, "__qualname__")):
            for key, item in _items_of(value):
                yield from within(f"{where}.{key}", item, depth - 1)

    for name, module in model.named_modules():
        for key, value in vars(module).items():
            if key not in _TORCHS_OWN:
                yield from within(f"{name}.{key}", value, _DEPTH)


def _items_of(value: Any) -> list[tuple[object, Any]]:
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return list(items) if len(value) <= _LONGEST_CONTAINER else []
    is_opaque = isinstance(value, ModuleType | Path | Enum | torch.Tensor)
    return [] if is_opaque else list(getattr(value, "__dict__", {}).items())


def _files_among(values: Iterable[Any], suffixes: set[str] | None = None) -> list[Path]:
    items = (item for v in values for item in (v if isinstance(v, list | tuple) else [v]))
    # Path.is_file would raise for a long text, such as a prompt.
    names = (item for item in items if isinstance(item, str | Path) and os.path.isfile(item))  # noqa: PTH113
    paths = dict.fromkeys(map(Path, names))
    return [path for path in paths if suffixes is None or path.suffix.lower() in suffixes]


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _tensor_bytes(value: Any) -> object:
    if isinstance(value, tuple | list):  # a quantized layer's packed parameters
        return digest(*map(_tensor_bytes, value))
    if not isinstance(value, torch.Tensor):
        return value if isinstance(value, str | int | float | torch.dtype) else type(value)
    if value.is_meta or torch.nn.parameter.is_lazy(value):  # it has no values yet
        return b""
    plain = value.dequantize() if value.is_quantized else value.detach().to_dense()
    return as_bytes(plain.cpu().reshape(1, -1)).data if plain.numel() else b""
