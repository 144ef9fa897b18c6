"""`Loaders`: turning a stream of requests into batches, ahead of the model that consumes them."""

import time
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple, TypeAlias, TypeVar
from weakref import WeakValueDictionary

from pytest_cvgl.errors import CvglError, ModelError
from pytest_cvgl.model.adapter import Model
from pytest_cvgl.model.batches import Prepared, Stacked, stacked
from pytest_cvgl.pipeline.loader import Loader, Piece, PreparedTrial
from pytest_cvgl.pipeline.pixels import Recipe
from pytest_cvgl.pipeline.processes import LoaderProcesses
from pytest_cvgl.pipeline.requests import Request
from pytest_cvgl.pipeline.shelves import OwnedShelf, Shelf
from pytest_cvgl.pipeline.slots import Slots

Tag = TypeVar("Tag")
Batches: TypeAlias = list[Stacked | CvglError]  # one for each subset of a request

# Each task costs the scoring process a little time, but long ones leave loaders idle at the end.
_FEWEST_IN_A_TASK, _MOST_IN_A_TASK = 8, 40
_IMAGES_AHEAD_FOR_EACH_LOADER, _TASKS_FOR_EACH_LOADER = 64, 2
_PATIENCE = 10  # seconds, for the first images from a loader


class _Begun(NamedTuple):
    request: Request
    slots: list[str] | None
    tasks: list[Future[list[Piece]]]
    hold: OwnedShelf | None  # which keeps the request's shelf open while its tasks run


class Loaders:
    """The loaders of one evaluation, which live until it closes. With none, it loads in place.

    Each request is divided between the loaders by rows, so that the memory in use depends on the
    batch and hardly on their number.
    """

    def __init__(self, recipe: Recipe, model: Model, count: int) -> None:
        self.count = count
        self.waited = 0.0  # seconds that the scoring process has spent on getting batches
        self._here, self._slots = Loader(recipe, model), Slots()
        self._processes = LoaderProcesses(recipe, model, count) if count else None
        self._can_share = True
        self._shelves = WeakValueDictionary[str, OwnedShelf]()
        self._early: list[_Begun] = []  # begun for a call of `load` that is yet to come
        self._unwanted: list[_Begun] = []

    def trial(self, clean: Sequence[int], damaged: Sequence[int]) -> PreparedTrial:
        """Prepare a round of the self-check, and notice a loader that will never answer."""
        processes = self._processes
        if processes is None:
            return self._here.trial(clean, damaged)
        processes.wait_for_start()
        task = processes.submit(Loader.trial, clean, damaged)
        if not processes.finishes(task, _PATIENCE):
            # It may only be slow. A lock or a thread that did not survive the fork is not.
            start = time.perf_counter()
            self._here.trial(clean, damaged)
            if not processes.finishes(task, 1 + 2 * (time.perf_counter() - start)):
                raise ModelError("A loader hangs.") from TimeoutError("prepare_* hung")
        trial: PreparedTrial = processes.result(task)
        return trial

    def load(
        self, requests: Iterable[tuple[Tag, Request]], then: Iterable[Request] = ()
    ) -> Generator[tuple[Tag, Batches]]:
        """Yield each request's batches in order. They last until the next are asked for.

        `then` is what the next call will probably ask for. The loaders go on to it, so that the
        model does not wait between two corruptions.
        """
        early, self._early = {begun.request: begun for begun in self._early}, []

        def begin(request: Request, queue: Sequence[_Begun]) -> _Begun:
            return early.pop(request) if request in early else self._begin(request, queue)

        ahead: deque[tuple[Tag, _Begun]] = deque()
        wanted, likely = iter(requests), iter(then if self._processes else ())
        try:
            while True:
                while self._has_room(queue := [*(begun for _, begun in ahead), *self._early]):
                    if tagged := next(wanted, None):
                        ahead.append((tagged[0], begin(tagged[1], queue)))
                    elif request := next(likely, None):
                        self._early.append(begin(request, queue))
                    else:
                        break
                if not ahead:
                    return
                start, (tag, begun) = time.perf_counter(), ahead.popleft()
                batches = self._batches(begun)
                self.waited += time.perf_counter() - start
                yield tag, batches
                batches.clear()  # which frees their slots for the next request
        finally:
            self._unwanted += [*early.values(), *(begun for _, begun in ahead)]

    def each_prepared(self, request: Request) -> list[Prepared]:
        """Load one batch's images at once, each in memory of its own."""
        start, rows = time.perf_counter(), range(len(request.images))
        if self._processes is None:
            pieces = self._here.load(request, rows, None, None)
        else:
            tasks = self._begin(request, shared=False).tasks
            pieces = [self._processes.result(task)[0] for task in tasks]
        self.waited += time.perf_counter() - start
        for failure in filter(None, (piece.failure for piece in pieces)):
            raise failure.restored()
        return [loose.prepared() for piece in pieces for loose in piece.loose]

    def close(self) -> None:
        if self._processes:
            self._processes.close()
        self._slots.close()
        self._early, self._unwanted = [], []

    def _has_room(self, begun: Sequence[_Begun]) -> bool:
        """The first request is about to be used, so only those behind it count as ahead."""
        ahead = sum(own.request.size for own in begun[1:])
        return not begun or ahead < _IMAGES_AHEAD_FOR_EACH_LOADER * self.count

    def _begin(self, request: Request, queue: Sequence[_Begun] = (), shared: bool = True) -> _Begun:
        """Divide the request into short tasks only while the `queue` before it has too few."""
        hold = self._hold_shelf(request)
        if self._processes is None:
            return _Begun(request, None, [], hold)
        for begun in [own for own in self._unwanted if all(task.done() for task in own.tasks)]:
            self._unwanted.remove(begun)
            self._free(begun.slots)
        slots = self._take_slots(len(request.subsets)) if shared else None
        rows = range(len(request.images))
        lacking = _TASKS_FOR_EACH_LOADER * self.count - sum(len(own.tasks) for own in queue)
        spread = min(self.count, lacking, request.size // _FEWEST_IN_A_TASK)
        count = min(len(rows), max(spread, -(-request.size // _MOST_IN_A_TASK)))
        parts = (rows[len(rows) * n // count : len(rows) * (n + 1) // count] for n in range(count))
        submit, shelf = self._processes.submit, _shelf_of(hold)
        tasks = [submit(Loader.load, request, part, slots, shelf) for part in parts]
        return _Begun(request, slots, tasks, hold)

    def _hold_shelf(self, request: Request) -> OwnedShelf | None:
        if request.shelf is None:
            return None
        hold = self._shelves.get(request.shelf)
        with suppress(OSError):  # too many open files
            hold = self._shelves[request.shelf] = hold or OwnedShelf(len(request.images))
        return hold

    def _take_slots(self, count: int) -> list[str] | None:
        try:
            return [self._slots.take() for _ in range(count)] if self._can_share else None
        except OSError:  # too many open files
            return None

    def _free(self, slots: list[str] | None) -> None:
        for slot in slots or ():
            self._slots.give_back(slot)

    def _batches(self, begun: _Begun) -> Batches:
        """If the rows cannot share a slot, they come again through a pipe, which is slower."""
        request, slots, rows = begun.request, begun.slots, range(len(begun.request.images))
        if self._processes is None:
            pieces = self._here.load(request, rows, None, _shelf_of(begun.hold))
            return [_joined([piece]) for piece in pieces]
        try:
            by_batch = list(zip(*map(self._processes.result, begun.tasks), strict=True))
        except OSError:  # a limit on open files, or on the size of files
            if slots is None:
                raise
            self._can_share = False
            self._unwanted.append(begun)
            return self._batches(self._begin(request))
        if slots is None:
            return list(map(_joined, by_batch))
        if not all(map(_fits_one_slot, by_batch)):
            self._free(slots)
            return self._batches(self._begin(request, shared=False))
        return list(map(self._from_slot, by_batch, slots))

    def _from_slot(self, pieces: Sequence[Piece], slot: str) -> Stacked | CvglError:
        if any(piece.failure for piece in pieces):
            self._slots.give_back(slot)
            return _joined(pieces)
        metas = [meta for piece in pieces for meta in piece.metas]
        contents = [content for piece in pieces for content in piece.contents]
        return Stacked(self._slots.batch(slot, pieces[0].layouts[0], len(metas)), metas, contents)


def _shelf_of(hold: OwnedShelf | None) -> Shelf | None:
    return hold.shelf if hold else None


def _fits_one_slot(pieces: Sequence[Piece]) -> bool:
    layouts = [layout for piece in pieces for layout in piece.layouts]
    return all(layout == layouts[0] for layout in layouts)


def _joined(pieces: Sequence[Piece]) -> Stacked | CvglError:
    for piece in pieces:
        if piece.failure:
            return piece.failure.restored()
    images = [loose.prepared() for piece in pieces for loose in piece.loose]
    try:
        return stacked(images, [content for piece in pieces for content in piece.contents])
    except CvglError as error:
        return error
