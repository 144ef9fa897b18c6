"""Reporting a lack of memory with its true cause, whichever library met it."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_cvgl.errors import ResourceError

# torch's allocator for the CPU raises a plain RuntimeError, and OpenCV has one class for all.
_WORDING = re.compile(r"DefaultCPUAllocator|out of memory|Insufficient memory|bad_alloc")


def is_out_of_memory(error: BaseException | None) -> bool:
    return (
        isinstance(error, MemoryError)
        or getattr(error, "errno", None) == errno.ENOMEM
        or bool(_WORDING.search(str(error)))
    )


@contextmanager
def needing_memory(action: str, advice: str) -> Iterator[None]:
    """Turn a failed allocation into an error that names the action and what to change."""
    try:
        yield
    except Exception as error:
        if isinstance(error, ResourceError) or not is_out_of_memory(error):
            raise
        raise ResourceError(f"{action} ran out of memory. {advice}") from error
