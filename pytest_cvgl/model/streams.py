"""Keeping a GPU busy while batches go up to it and outcomes come back.

CUDA runs the work of one stream in order, and a copy to or from the host waits for all that is
queued before it. Both kinds of copy therefore use streams of their own.
"""

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import torch

Value = TypeVar("Value")


def side_stream(device: torch.device) -> Any:
    """A stream beside the model's, or None on a device that has no streams."""
    return torch.cuda.Stream(device) if device.type == "cuda" else None  # type: ignore[no-untyped-call]


class Uploader:
    """Moves tensors to the device while the model is still working on earlier batches."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, side_stream(device)

    def __call__(self, tensor: torch.Tensor) -> torch.Tensor:
        if self._device.type == "mps" and tensor.dtype == torch.float64:
            tensor = tensor.float()  # which is the most that MPS has
        if self._stream is None or tensor.device.type != "cpu":
            return tensor.to(self._device)
        # The copy is complete on return, so the model can use it and a loader can reuse its slot.
        with torch.cuda.stream(self._stream):
            uploaded = tensor.to(self._device)
        # Otherwise the next upload could take its memory before the model has read it.
        uploaded.record_stream(torch.cuda.current_stream(self._device))
        return uploaded


class Backlog(Generic[Value]):
    """Postpones reading a block's outcomes until the model has a batch of the next block to do.

    Without a stream, nothing is postponed.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._waiting: list[tuple[Any, Callable[[], Value]]] = []

    def put(self, read: Callable[[], Value]) -> Iterator[Value]:
        """`read` must end with a copy to the host, so that its stream is idle afterwards."""
        if self._stream is None:
            yield read()
        else:
            self._waiting.append((torch.cuda.current_stream().record_event(), read))

    def due(self) -> Iterator[Value]:
        while self._waiting:
            block_is_done, read = self._waiting.pop(0)
            self._stream.wait_event(block_is_done)
            with torch.cuda.stream(self._stream):
                value = read()
            yield value
