"""The pool of loader processes: starting them, noticing a crash, and leaving none behind."""

import ctypes
import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import Any

import cv2
import torch
from joblib.externals.loky.backend import get_context

from pytest_cvgl.errors import CvglError, ModelError, ResourceError
from pytest_cvgl.images import opencv_on_one_thread
from pytest_cvgl.lookup import blaming
from pytest_cvgl.model.adapter import Model
from pytest_cvgl.pipeline.loader import LESS_MEMORY, Failure, Loader
from pytest_cvgl.pipeline.pixels import Recipe
from pytest_cvgl.pipeline.portable import packed

_PR_SET_PDEATHSIG = 1
_LONGEST_START = 300  # seconds, in which a spawned loader imports torch
_in_this_process: dict[str, Any] = {}  # in a loader process: its `Loader`, and its thread


class LoaderProcesses:
    """Runs methods of `Loader` in other processes, until it is closed.

    On Linux they are forked, so they start at once and share the weights' memory. Elsewhere, or
    if the program has chosen another start method, they are spawned and get a copy of the adapter
    without its weights.
    """

    def __init__(self, recipe: Recipe, model: Model, count: int) -> None:
        method = multiprocessing.get_start_method(allow_none=True)
        context: Any
        if sys.platform == "linux" and method in (None, "fork"):
            context, contents = multiprocessing.get_context("fork"), (recipe, model)
        else:
            # Unlike "spawn", this does not run the user's script again.
            context = get_context("loky")
            with blaming(f"Sending {type(model).__name__} to a loader", ModelError):
                contents = packed(recipe, model)  # type: ignore[assignment]
        self._pool = ProcessPoolExecutor(count, context, _start, (os.getpid(), contents))
        # Python has no public way to reach a pool's processes.
        self._processes, self._answers = self._pool._processes, self._pool._result_queue
        # A forked process must inherit OpenCV with no threads, since it gets none of them.
        with opencv_on_one_thread(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
            try:
                # The pool starts one process for each task.
                self._first_task, *_ = [self._pool.submit(int) for _ in range(count)]
            except OSError as error:
                self.close()
                raise ResourceError(
                    f"Cannot start a loader: {error.strerror}. {LESS_MEMORY}"
                ) from error

    def wait_for_start(self) -> None:
        if not self.finishes(self._first_task, _LONGEST_START):
            raise ModelError("A loader hangs.") from TimeoutError("the loaders did not start")

    def submit(self, method: Callable[..., Any], *arguments: Any) -> Future[Any]:
        try:
            return self._pool.submit(_run, method, *arguments)
        except BrokenProcessPool:
            raise self._crash() from None

    def finishes(self, future: Future[Any], seconds: float) -> bool:
        if future.done() or wait([future], timeout=seconds).done:
            return True
        # The pool misses the death of a process that was halfway through an answer.
        if not all(process.is_alive() for process in self._processes.values()):
            raise self._crash()
        return False

    def result(self, future: Future[Any]) -> Any:
        while not self.finishes(future, 1):
            pass
        if isinstance(future.exception(), BrokenProcessPool):
            raise self._crash()
        if isinstance(result := future.result(), Failure):
            raise result.restored()
        return result

    def close(self) -> None:
        """Kill the processes, since one of them may hang in the user's code."""
        for process in list(self._processes.values()):
            if process.is_alive():
                os.kill(process.pid or 0, getattr(signal, "SIGKILL", signal.SIGTERM))
        self._answers._writer.close()  # type: ignore[attr-defined]  # or half an answer would block
        self._pool.shutdown()

    def _crash(self) -> CvglError:
        deadline, codes = time.monotonic() + 5, set[int]()
        while not codes and time.monotonic() < deadline:
            time.sleep(0.05)
            codes = {p.exitcode for p in self._processes.values() if p.exitcode is not None}
        # The pool ends the other processes with SIGTERM.
        code = min(codes - {-signal.SIGTERM} or codes, default=1)
        how = f"was ended by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
        if how.endswith("SIGKILL"):
            return ResourceError(
                f"A loader process {how}, as when the system runs out of memory. {LESS_MEMORY}"
            )
        return ModelError(
            f"A loader process crashed: it {how}. Loaders run prepare_ground, prepare_aerial and "
            "your own corruptions. Add --cvgl-loaders=0 to debug those in the scoring process."
        )


def _start(parent: int, contents: bytes | tuple[Recipe, Model]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the scoring process answers Ctrl-C
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
    else:
        threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    gc.freeze()  # collecting the inherited objects would copy the pages that hold them
    cv2.setNumThreads(1)
    # A new thread inherits neither the caller's autocast and default device nor OpenMP's team,
    # whose threads do not survive a fork.
    thread = ThreadPoolExecutor(1, initializer=partial(torch.set_num_threads, 1))
    _in_this_process.update(contents=contents, thread=thread)


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _run(method: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return _in_this_process["thread"].submit(lambda: method(_loader(), *arguments)).result()
    except CvglError as error:
        return Failure.of(error)


def _loader() -> Loader:
    if "loader" not in _in_this_process:
        contents = _in_this_process["contents"]
        with blaming("Receiving the adapter in a loader", ModelError):
            recipe, model = pickle.loads(contents) if isinstance(contents, bytes) else contents
        _in_this_process["loader"] = Loader(recipe, model)
    loader: Loader = _in_this_process["loader"]
    return loader
