"""Numba, configured once."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from pytest_cvgl.storage import digest

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and run without the GIL.

    A kernel that is annotated `-> None` cannot allocate, and its caller passes the arrays to write
    to. It then needs no reference counts, and compiles much sooner.

    There is no `fastmath`, so every processor gives the same pixels. Inner loops vectorize only
    if they count up from zero over slices or use unsigned indices: Numba must otherwise allow
    for negative ones.
    """
    # Numba names the cached file after the function, and checks only the function's own source
    # file. But the machine code also holds the helpers and constants of the files beside it.
    function.__qualname__ += f"_{_version_of(Path(function.__code__.co_filename).parent)}"
    allocates = function.__annotations__["return"] is not None
    compiled = partial(numba.njit, function, nogil=True, _nrt=allocates, **_OPTIONS)
    try:
        return cast(Function, compiled(cache=True))
    except RuntimeError:
        # Numba found no folder that it can write to, so each process compiles for itself. A
        # shared temporary folder would let another user plant machine code.
        return cast(Function, compiled(cache=False))


def helper(function: Function) -> Function:
    """Make a function that only kernels call. With no wrapper for Python, it compiles sooner."""
    return register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function)


@cache
def _version_of(folder: Path) -> str:
    return digest(*(path.read_bytes() for path in sorted(folder.glob("[!.]*.py"))))[:8]
