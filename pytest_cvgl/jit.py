"""Numba, configured once."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and run without the GIL.

    There is no `fastmath`, so every processor gives the same pixels. Inner loops vectorize only
    if they count up from zero over slices or use unsigned indices: Numba must otherwise allow
    for negative ones.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
