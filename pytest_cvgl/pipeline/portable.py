"""Sending an adapter to a freshly started process, without its weights.

A forked loader shares the scoring process's memory and needs none of this.
"""

import io
import pickle
import sys
from contextlib import ExitStack
from importlib.machinery import PathFinder
from types import FunctionType, ModuleType
from typing import Any, NoReturn

import cloudpickle
import torch

from pytest_cvgl.model.adapter import Model
from pytest_cvgl.model.features import as_bytes
from pytest_cvgl.pipeline.pixels import Recipe

_LARGEST_WEIGHT_SENT = 4096  # bytes; a transform may use a small buffer, such as a mean colour


class _LeftBehind:
    """Stands in for what cannot be sent, such as an ONNX session. Any use of it raises."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A {vars(self).get('_kind')} cannot be sent to a loader process")


def _method_of(owner: Any, name: str) -> Any:
    """A compiled method is sent as its owner and its name, so it stays behind with its owner."""
    return owner if isinstance(owner, _LeftBehind) else getattr(owner, name)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, model: Model) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._weights = set(map(id, model.state_dict(keep_vars=True).values()))

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return self._tensor(value)
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented or isinstance(value, type | FunctionType):
            return reduced
        if type(value) in self.dispatch_table:
            return NotImplemented
        try:
            reduced = value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        except Exception:  # each library refuses in its own way
            return _LeftBehind, (type(value).__name__,)
        return (_method_of, reduced[1]) if reduced[0] is getattr else reduced

    def _tensor(self, tensor: torch.Tensor) -> Any:
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        if torch.nn.parameter.is_lazy(tensor) or tensor.is_quantized or tensor.is_sparse:
            return _LeftBehind, (type(tensor).__name__,)
        is_weight = is_parameter or id(tensor) in self._weights
        if (
            tensor.is_meta
            or not tensor.nbytes
            or (is_weight and tensor.nbytes > _LARGEST_WEIGHT_SENT)
        ):
            return _rebuilt, (None, tensor.shape, tensor.dtype)
        values = as_bytes(tensor.detach().cpu().reshape(1, -1)).copy()
        return _rebuilt, (values, tensor.shape, tensor.dtype)


def _rebuilt(values: Any, shape: torch.Size, dtype: torch.dtype) -> torch.Tensor:
    if values is None:
        return torch.empty(shape, dtype=dtype, device="meta" if shape.numel() else "cpu")
    return torch.from_numpy(values).view(dtype).view(shape)


def packed(recipe: Recipe, model: Model) -> bytes:
    """Code that the other process could not import, as from a file or a notebook, goes along."""
    classes = {cls for module in model.modules() for cls in type(module).__mro__}
    functions = (getattr(own.function, "func", own.function) for own in recipe.own.values())
    names = {getattr(code, "__module__", None) or "" for code in (*classes, *functions)}
    with ExitStack() as stack:
        for module in filter(_cannot_be_imported, filter(None, map(sys.modules.get, names))):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        _Pickler(file := io.BytesIO(), model).dump((recipe, model))
    return file.getvalue()


def _cannot_be_imported(module: ModuleType) -> bool:
    top = module.__name__.partition(".")[0]
    finders = (finder for finder in (PathFinder, *sys.meta_path) if hasattr(finder, "find_spec"))
    return not any(finder.find_spec(top, None) for finder in finders)
