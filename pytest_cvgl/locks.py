"""Locks between processes, which also work on file systems without `flock`."""

import tempfile
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock


def lock_for(path: Path) -> BaseFileLock:
    """A lock that is free again once its holder has ended, even by being killed."""
    return (FileLock if _has_flock(path.parent) else SoftFileLock)(path)


@cache
def _has_flock(folder: Path) -> bool:
    """Lustre and NFS can be mounted without it, and each refuses with an error of its own."""
    try:
        import fcntl
    except ImportError:  # on Windows, `FileLock` uses locks that every file system has
        return True
    with tempfile.TemporaryFile(dir=folder) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True
