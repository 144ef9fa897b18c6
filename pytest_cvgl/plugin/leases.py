"""Folders that belong to a live run, and that a later run may clear once it is over or killed."""

import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

_LOCK = "owner.lock"


class Lease:
    def __init__(self, parent: Path, prefix: str) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
        self._lock = FileLock(self.folder / _LOCK)
        self._lock.acquire()

    def release(self) -> None:
        self._lock.release()

    def remove(self) -> None:
        self.release()
        shutil.rmtree(self.folder, ignore_errors=True)


def remove_unless_live(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):  # it is locked, is another user's, or has just gone
            if any(folder.iterdir()):  # an empty one is about to be locked
                with FileLock(folder / _LOCK, timeout=0):
                    pass
                shutil.rmtree(folder)
