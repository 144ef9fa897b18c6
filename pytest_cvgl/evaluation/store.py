"""`Store`: finished units of work, saved for the other workers of a run and for resuming it."""

import errno
import json
import os
import shutil
import tempfile
import time
import uuid
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeVar

from filelock import BaseFileLock, Timeout

from pytest_cvgl.evaluation.attempts import Attempt, attempts
from pytest_cvgl.evaluation.fingerprint import Fingerprint
from pytest_cvgl.locks import lock_for
from pytest_cvgl.results.parts import Part
from pytest_cvgl.storage import cache_folder, check_writable, write_whole

_PATIENCE = 120  # seconds to wait for another worker's unit, before computing it here as well
_ROOM_LEFT = 1_000_000_000  # bytes that a gallery must leave free, for the results and for others


Unit = TypeVar("Unit")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Team:
    """The processes of one run on one machine. They share its cores, and perhaps a store."""

    run: str = field(default_factory=lambda: f"{time.time_ns():020}.{uuid.uuid4().hex[:8]}")
    root: str = field(default_factory=lambda: str(cache_folder() / "runs"))
    size: int = 1
    shares_work: bool = False
    is_remote: bool = False  # workers on other machines share no store with it


def shared_root(team: Team) -> tuple[str, Callable[[], None]]:
    """A store that workers can write to, even if the cache is read-only, and its clean-up."""
    try:
        check_writable(Path(team.root))
    except OSError:
        folder = tempfile.TemporaryDirectory(prefix="pytest-cvgl-", ignore_cleanup_errors=True)
        return folder.name, folder.cleanup
    return team.root, lambda: None


class Store:
    """One process's view of its run's attempt, and of the earlier attempts that it resumes.

    Every unit is saved as soon as it is finished. If that fails, the run goes on and `problem`
    says why.
    """

    def __init__(self, team: Team, fingerprint: Fingerprint, job: str, resume: bool) -> None:
        """`job` tells which earlier run to compare with, if none has this fingerprint."""
        self.team, self._root = team, Path(team.root)
        self.own = Attempt(self._root / f"{fingerprint.key}-{team.run}")
        self.earlier = self._matching(fingerprint) if resume else []
        self.changes = self._changes(fingerprint, job) if resume and not self.earlier else []
        self.problem: str | None = None
        self.idle = 0.0  # seconds spent waiting for other workers' units
        self._claims: dict[Path, BaseFileLock] = {}
        with self._writing():
            self.own.folder.mkdir(parents=True, exist_ok=True)
            self._claim(self.own.folder / f"process-{os.getpid()}")
            resumed = [attempt.folder.name for attempt in self.earlier]
            if not self.own.read("about"):
                self.own.write("about", {"job": job, "resumed": resumed, **asdict(fingerprint)})

    def earlier_parts(self) -> Iterator[Part]:
        """The units that the earlier attempts finished, the newest attempt's first."""
        for attempt in self.earlier:
            for file in attempt.units.glob("[!.]*.json"):
                with suppress(OSError, ValueError, LookupError, zlib.error):
                    yield Part.from_json(json.loads(file.read_bytes()))

    def share(
        self,
        files: Mapping[Unit, Path],
        compute: Callable[[Iterator[Unit]], Generator[tuple[Unit, Value]]],
        write: Callable[[Value], bytes],
        read: Callable[[bytes], Value],
    ) -> Iterator[tuple[Unit, Value]]:
        """Yield every unit, in any order: computed here, or by the worker that claimed it first.

        `compute` takes units as it has room for them. The system frees a killed worker's claims,
        and its units then fall to the others.
        """
        pending, is_patient = dict(files), self.team.shares_work
        try:
            while pending:
                mine = (u for u in list(pending) if not is_patient or self._is_mine(files[u]))
                with closing(compute(mine)) as computed:
                    for unit, value in computed:
                        self._save(pending.pop(unit), write(value))
                        yield unit, value
                for unit, file in list(pending.items()):
                    start = time.perf_counter()
                    is_patient = self._claim(file, _PATIENCE)
                    self.idle += time.perf_counter() - start
                    if not is_patient:
                        break
                    self._release(file)
                    if not file.exists():
                        break
                    del pending[unit]
                    yield unit, read(file.read_bytes())
        finally:
            for file in files.values():
                self._release(file)

    def is_finished(self, file: Path) -> bool:
        """Can this unit be read, with no need to compute it?"""
        return self.team.shares_work and file.exists()

    def is_taken(self, file: Path) -> bool:
        """Has another worker finished this unit, or begun it?"""
        return self.team.shares_work and (file.exists() or _lock_of(file).exists())

    def discard_gallery(self, subset: object) -> None:
        with self._writing():
            for file in self.own.gallery.glob(f"{subset}.*.pt"):
                file.unlink(missing_ok=True)

    def mark_broken(self) -> None:
        """Nothing older than this attempt will be resumed: it may have failed on that work."""
        with self._writing():
            self.own.write("broke", True)

    def close(self) -> None:
        for file in list(self._claims):
            self._release(file)

    def _matching(self, fingerprint: Fingerprint) -> list[Attempt]:
        found = []
        for attempt in attempts(self._root, f"{fingerprint.key}-*"):
            earlier = _fingerprint_of(attempt)
            if attempt != self.own and earlier and not fingerprint.changes_since(earlier):
                found.append(attempt)
                if attempt.read("broke"):
                    break
        return found

    def _changes(self, fingerprint: Fingerprint, job: str) -> list[str]:
        for attempt in attempts(self._root):
            is_same_job = (attempt.read("about") or {}).get("job") == job
            if attempt.run != self.team.run and is_same_job and (old := _fingerprint_of(attempt)):
                return fingerprint.changes_since(old)
        return []

    def _is_mine(self, file: Path) -> bool:
        if not file.exists() and self._claim(file) and not file.exists():
            return True
        self._release(file)
        return False

    def _claim(self, file: Path, timeout: float = 0) -> bool:
        """Where no lock can be made, every worker computes the unit for itself."""
        with self._writing():
            file.parent.mkdir(parents=True, exist_ok=True)
            lock = lock_for(_lock_of(file))
            try:
                lock.acquire(timeout, poll_interval=0.01)
            except Timeout:
                return False
            self._claims[file] = lock
        return True

    def _release(self, file: Path) -> None:
        if lock := self._claims.pop(file, None):
            lock.release()

    def _save(self, file: Path, data: bytes) -> None:
        with self._writing():
            if file.parent == self.own.gallery and shutil.disk_usage(self._root).free < _ROOM_LEFT:
                raise OSError(errno.ENOSPC, "Under 1 GB of the disk is free")
            write_whole(file, data)
        self._release(file)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.problem = (
                f"Some work could not be saved for --cvgl-resume in {self._root}: "
                f"{error.strerror}. Free some room there, or set CVGL_CACHE_DIR to another folder."
            )


def _lock_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.lock")


def _fingerprint_of(attempt: Attempt) -> Fingerprint | None:
    about = attempt.read("about")
    return about and Fingerprint(
        about["exact"], about["other_files"], about["answers"], about["probes"]
    )
