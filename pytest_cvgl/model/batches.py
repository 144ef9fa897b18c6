"""What `prepare_*` returns for one image, and how several of those become a batch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from pytest_cvgl.errors import ModelError
from pytest_cvgl.model.meta import Meta


class Prepared(NamedTuple):
    """One prepared image: a tensor on the CPU, or a dict of them."""

    value: Any
    meta: Meta


class Stacked(NamedTuple):
    """A batch of prepared images, as `encode_*` takes it."""

    value: Any
    metas: list[Meta]
    contents: Sequence[str] = ()  # for the gallery, a hash of each tile's file


def each_leaf(change: Callable[[Any], Any], value: Any) -> Any:
    """Apply `change` to a value, or to every value within its dicts."""
    if isinstance(value, Mapping):
        return {key: each_leaf(change, item) for key, item in value.items()}
    return change(value)


def stacked(images: Sequence[Prepared], contents: Sequence[str] = ()) -> Stacked:
    values, metas = zip(*images, strict=True)
    return Stacked(_stack(values), list(metas), contents)


def _stack(values: Sequence[Any]) -> Any:
    if len({frozenset(value) if isinstance(value, dict) else None for value in values}) > 1:
        raise ModelError("prepare_* returned dicts with different keys for different images.")
    if isinstance(values[0], dict):
        return {key: _stack([value[key] for value in values]) for key in values[0]}
    if len(shapes := {tuple(tensor.shape) for tensor in values}) > 1:
        first, second, *_ = sorted(shapes)
        raise ModelError(
            f"Images of shapes {first} and {second} cannot share a batch. Resize them in "
            "prepare_ground and prepare_aerial, or use --cvgl-batch-size=1."
        )
    return torch.stack(list(values)).contiguous()


def as_tensor(item: Any) -> torch.Tensor:
    """View one part of a prepared image as a tensor on the CPU."""
    if isinstance(item, torch.Tensor):
        return item.detach().cpu()
    if isinstance(item, np.ndarray | np.number | int | float):
        array = np.asarray(item)
        # torch cannot view `image[..., ::-1]`, and warns about read-only memory.
        viewable = array.flags.writeable and min(array.strides, default=0) >= 0
        if array.dtype.kind in "biufc":
            return torch.from_numpy(array if viewable else array.copy())
    raise ModelError(
        f"prepare_ground or prepare_aerial returned {type(item).__name__}, alone or in a dict. "
        "Return only numeric arrays and tensors."
    )
