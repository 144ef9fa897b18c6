"""Making batches on all cores, ahead of the model that consumes them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import torch

from pytest_cvgl.errors import ModelError
from pytest_cvgl.images import opencv_on_one_thread
from pytest_cvgl.meta import Meta
from pytest_cvgl.scoring.openmp import set_threads_here
from pytest_cvgl.scoring.sources import Picture

Tag = TypeVar("Tag")
Load: TypeAlias = Callable[[], Picture]
Collate: TypeAlias = Callable[[Sequence[Any]], Any]

_IMAGES_AHEAD_PER_THREAD = 4


class Loaded(NamedTuple):
    stacked: Any
    metas: list[Meta]
    contents: list[str]


@contextmanager
def loading(
    requests: Iterable[tuple[Tag, Sequence[Load]]], threads: int, collate: Collate
) -> Iterator[Iterator[tuple[Tag, Future[Loaded]]]]:
    """Each request's batch, in order. Threads suffice, since the heavy calls release the GIL."""

    def batches() -> Iterator[tuple[Tag, Future[Loaded]]]:
        ahead: deque[tuple[Tag, Future[Loaded]]] = deque()
        for tag, loads in requests:
            # The pool works in order, so stacking never waits for an image that has not begun.
            pictures = [pool.submit(load) for load in loads]
            ahead.append((tag, pool.submit(_collect, pictures, collate)))
            if len(ahead) > max(2, _IMAGES_AHEAD_PER_THREAD * threads // len(loads)):
                yield ahead.popleft()
        while ahead:
            yield ahead.popleft()

    torch_threads = torch.get_num_threads()
    with opencv_on_one_thread():
        pool = ThreadPoolExecutor(
            threads, "cvgl-loader", initializer=set_threads_here, initargs=(1,)
        )
        try:
            yield batches()
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(torch_threads)


def _collect(futures: Sequence[Future[Picture]], collate: Collate) -> Loaded:
    prepared, metas, contents = zip(*(future.result() for future in futures), strict=True)
    return Loaded(collate(prepared), list(metas), list(contents))


def stack(items: Sequence[Any], pin: bool) -> Any:
    if isinstance(items[0], Mapping):
        if any(item.keys() != items[0].keys() for item in items):
            raise ModelError("prepare_* returned dicts with different keys for different images.")
        return {key: stack([item[key] for item in items], pin) for key in items[0]}
    tensors = [_as_tensor(item) for item in items]
    if len(shapes := {tuple(tensor.shape) for tensor in tensors}) > 1:
        first, second, *_ = sorted(shapes)
        raise ModelError(
            f"Images of shapes {first} and {second} cannot share a batch. Resize them in "
            "prepare_ground and prepare_aerial, or use --cvgl-batch-size=1."
        )
    out = torch.empty((len(tensors), *tensors[0].shape), dtype=tensors[0].dtype, pin_memory=pin)
    return torch.stack(tensors, out=out)


def _as_tensor(item: Any) -> torch.Tensor:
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
