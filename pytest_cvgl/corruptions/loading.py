"""Loading the kernels and tables that a run needs, before its loaders are forked.

The first run after installing has to compile the kernels, and Numba compiles on one core. A second
process then works through the same list from its other end, and the two share Numba's cache.
"""

import gc
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress

import numpy as np
from numba.core import event

from pytest_cvgl.corruptions import CORRUPTIONS, SMALLEST_SIDE, corrupt
from pytest_cvgl.corruptions.frost_textures import Textures
from pytest_cvgl.subsets import Subset

# These call the blur with two types of array. Numba's cache can mix up two types of one kernel
# if two processes save them at the same moment, so the second process leaves these alone.
NEVER_SHARED = ("spatter", "glass_blur", "glass_blur_full")

_loaded: set[Subset] = set()


def load_kernels(subsets: Iterable[Subset], cores: int, frost: Textures | None = None) -> None:
    """Make a tiny image in each of these subsets that is built in."""
    wanted = {subset for subset in subsets if subset.corruption in CORRUPTIONS}
    # Both processes may compile the kernel at which they meet. JPEG's takes longest, so it goes
    # last, where the second process starts.
    ordered = sorted(wanted - _loaded, key=lambda own: (own.corruption == "jpeg_compression", own))
    kept = [subset for subset in ordered if subset.corruption in NEVER_SHARED]
    shared = [subset for subset in ordered if subset.corruption not in NEVER_SHARED]
    with ExitStack() as stack:
        if cores > 1:
            second = _SecondProcess(shared[::-1], stack)
            stack.enter_context(event.install_listener("numba:compile", second))
        _make([*kept, *shared], frost)


def _make(subsets: Iterable[Subset], frost: Textures | None = None) -> None:
    with ExitStack() as stack:
        if gc.isenabled():  # Collecting the compiler's garbage would take a tenth of the time.
            gc.disable()
            stack.callback(gc.enable)
        for subset in subsets:
            corrupt(np.zeros((SMALLEST_SIDE, SMALLEST_SIDE, 3), np.uint8), *subset, frost=frost)
            _loaded.add(subset)


class _SecondProcess(event.Listener):
    """Starts when Numba first misses its cache, and is killed when the stack closes."""

    def __init__(self, subsets: Sequence[Subset], stack: ExitStack) -> None:
        self._words, self._stack = [str(word) for subset in subsets for word in subset], stack

    def on_start(self, _: event.Event) -> None:
        words, self._words = self._words, []
        if not words:
            return
        with suppress(OSError):  # Whatever it fails to compile, this process compiles.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *words],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            self._stack.enter_context(process)
            self._stack.callback(process.kill)

    def on_end(self, _: event.Event) -> None:
        pass


if __name__ == "__main__":
    _make(map(Subset, sys.argv[1::2], map(int, sys.argv[2::2])))
