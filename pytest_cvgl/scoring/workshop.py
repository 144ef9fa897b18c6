"""What one process scores with."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeAlias

from joblib import cpu_count

from pytest_cvgl.scoring.loader import Load, Loaded, Tag, loading, stack
from pytest_cvgl.scoring.plan import Plan
from pytest_cvgl.scoring.runner import Runner

# What is being scored, how much of it is done, and how much there is.
Progress: TypeAlias = Callable[[str, int, int], None]


def no_progress(label: str, done: int, total: int) -> None:
    pass


class Meter:
    """Counts images as this process scores them, and whole units as any process finishes them."""

    def __init__(self, progress: Progress, label: str, total: int) -> None:
        self._progress, self._label, self._total = progress, label, total
        self._done: dict[int, int] = {}
        progress(label, 0, total)

    def advance(self, unit: int, images: int) -> None:
        self.finish(unit, self._done.get(unit, 0) + images)

    def finish(self, unit: int, images: int) -> None:
        self._done[unit] = images
        self._progress(self._label, sum(self._done.values()), self._total)


@dataclass
class Pace:
    images: int = 0
    seconds: float = 0
    waited: float = 0  # of those seconds, for a batch to be loaded

    def add(self, images: int, seconds: float) -> None:
        self.images += images
        self.seconds += seconds

    def wait_for(self, future: Future[Loaded]) -> Loaded:
        start = time.perf_counter()
        loaded = future.result()
        self.waited += time.perf_counter() - start
        return loaded


@dataclass(frozen=True)
class Workshop:
    plan: Plan
    runner: Runner
    threads: int = field(default_factory=cpu_count)
    shared: Path | None = None  # a folder through which processes divide the work
    progress: Progress = no_progress
    pace: Pace = field(default_factory=Pace)

    def loading(
        self, requests: Iterable[tuple[Tag, Sequence[Load]]]
    ) -> AbstractContextManager[Iterator[tuple[Tag, Future[Loaded]]]]:
        return loading(
            requests, self.threads, partial(stack, pin=self.runner.device.type == "cuda")
        )
