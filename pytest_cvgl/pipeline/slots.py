"""Shared memory, into which loaders write a batch's rows and from which the model reads it.

A slot is a file that exists only in memory. It is not in /dev/shm, which Docker limits to 64 MB,
and the system frees it when the run ends, however that happens.
"""

import math
import mmap
import os
import sys
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
import torch

from pytest_cvgl.model.batches import each_leaf

_ALIGNMENT = 64
# A model that keeps its batches gets copies beyond this, since each slot holds open files.
_MOST_SLOTS = 128
# Mapping all pages in one call is several times as fast as a page fault for each.
_ALL_AT_ONCE: dict[str, Any] = (
    {"flags": mmap.MAP_SHARED | mmap.MAP_POPULATE} if sys.platform == "linux" else {}
)


class Leaf(NamedTuple):
    """The shape and dtype of one tensor of a prepared image."""

    shape: tuple[int, ...]
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Leaf":
        return cls(tuple(tensor.shape), tensor.dtype)

    def size(self, rows: int) -> int:
        return rows * math.prod(self.shape) * self.dtype.itemsize


Layout: TypeAlias = Any  # a `Leaf`, or a dict of layouts


def leaves(value: Any) -> Iterator[Any]:
    """The values within nested dicts, in an order that does not depend on how they were filled."""
    if isinstance(value, dict):
        for key in sorted(value, key=repr):
            yield from leaves(value[key])
    else:
        yield value


def size_of(layout: Layout, rows: int) -> int:
    return sum(_aligned(leaf.size(rows)) for leaf in leaves(layout)) or _ALIGNMENT


def laid_out(memory: Any, layout: Layout, rows: int) -> Any:
    """View an array of bytes as a batch. Every process finds the same places from the layout."""
    buffer, start, views = torch.from_numpy(memory), 0, {}
    for leaf in leaves(layout):
        part = buffer[start : start + leaf.size(rows)]
        views[id(leaf)] = part.view(leaf.dtype).view(rows, *leaf.shape)
        start += _aligned(leaf.size(rows))
    return each_leaf(lambda leaf: views[id(leaf)], layout)


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def file_in_memory(name: str) -> tuple[IO[bytes], str]:
    """An empty file that lasts until it is closed, and the path by which a loader opens it."""
    if sys.platform == "linux":
        descriptor = os.memfd_create(name)
        return os.fdopen(descriptor, "r+b"), f"/proc/{os.getpid()}/fd/{descriptor}"
    file = tempfile.NamedTemporaryFile(prefix=f"{name}-")  # noqa: SIM115
    return file, file.name


class Mappings:
    """The slots that one process has mapped. They stay mapped, which spares it page faults."""

    def __init__(self) -> None:
        self._by_path: dict[str, mmap.mmap] = {}

    def memory(self, path: str, size: int) -> Any:
        """The slot's first bytes, as an array. The slot grows if it has to."""
        if len(self._by_path.get(path, b"")) < size:
            with Path(path).open("r+b", buffering=0) as file:
                if file.seek(0, os.SEEK_END) <= size:
                    # Unlike truncating, this cannot undo what another loader has just done.
                    file.seek(size)
                    file.write(b"\0")
                self._by_path[path] = mmap.mmap(file.fileno(), size, **_ALL_AT_ONCE)
        return np.frombuffer(self._by_path[path], np.uint8, size)


class Slots:
    """The scoring process's slots. One is reused only when no tensor looks at it any more."""

    def __init__(self) -> None:
        self._files: list[IO[bytes]] = []
        self._free: list[str] = []
        self._mappings = Mappings()

    def take(self) -> str:
        """The path of a free slot, by which a loader opens it."""
        if self._free:
            return self._free.pop()
        file, path = file_in_memory("cvgl-batch")
        self._files.append(file)
        return path

    def give_back(self, path: str) -> None:
        self._free.append(path)

    def batch(self, path: str, layout: Layout, rows: int) -> Any:
        """Hand a filled slot to the model, without a copy."""
        memory = self._mappings.memory(path, size_of(layout, rows))
        weakref.finalize(memory, self._free.append, path)
        return laid_out(memory.copy() if len(self._files) > _MOST_SLOTS else memory, layout, rows)

    def close(self) -> None:
        self._mappings = Mappings()
        while self._files:
            self._files.pop().close()
