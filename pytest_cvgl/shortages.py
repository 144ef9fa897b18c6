"""Reporting a lack of memory or disk with its true cause, whichever library met it."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_cvgl.errors import CvglError, ResourceError

# torch's allocator for the CPU raises a plain RuntimeError, and OpenCV has one class for all.
_WORDING = re.compile(r"DefaultCPUAllocator|out of memory|Insufficient memory|bad_alloc")


def is_out_of_memory(error: BaseException | None) -> bool:
    return (
        isinstance(error, MemoryError)
        or getattr(error, "errno", None) == errno.ENOMEM
        or bool(_WORDING.search(str(error)))
    )


@contextmanager
def naming_shortages(action: str, advice: str) -> Iterator[None]:
    """Turn a shortage into an error that names the action. `advice` is for a lack of memory."""
    try:
        yield
    except CvglError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise ResourceError(f"{action} ran out of memory. {advice}") from error
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise ResourceError(
                f"{action} ran out of disk space while writing {error.filename or 'to a cache'}. "
                "Free some room, or set CVGL_CACHE_DIR and NUMBA_CACHE_DIR to another disk."
            ) from error
        raise
