"""The folders of the store: one for each attempt at a run, named `FINGERPRINT-RUN`.

An attempt holds `about.json`, its finished units, and its gallery in a folder of its own. Each
process that is using it holds a lock there. Two marks say how it ended.
"""

import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_cvgl.locks import lock_for
from pytest_cvgl.storage import write_whole

ATTEMPTS_KEPT = 200
OUTCOME_BYTES_KEPT = 500_000_000
GALLERY_BYTES_KEPT = {"unfinished": 20_000_000_000, "finished": 1_000_000_000}


@dataclass(frozen=True)
class Attempt:
    folder: Path

    @property
    def run(self) -> str:
        """Runs' names sort by the time at which they started."""
        return self.folder.name.partition("-")[2]

    @property
    def gallery(self) -> Path:
        return self.folder / "gallery"

    @property
    def units(self) -> Path:
        return self.folder / "units"

    def read(self, name: str) -> Any:
        """The content of `about`, or of the marks `finished` and `broke`. It is None if absent."""
        with suppress(OSError, ValueError):  # a power cut can leave an empty file
            return json.loads((self.folder / f"{name}.json").read_bytes())
        return None

    def write(self, name: str, content: Any) -> None:
        write_whole(self.folder / f"{name}.json", json.dumps(content).encode())

    def sizes(self) -> dict[str, int]:
        """The mark of a finished attempt holds these, since measuring takes time."""
        return {
            part.name: sum(file.stat().st_size for file in part.glob("*"))
            for part in (self.units, self.gallery)
        }

    def is_live(self) -> bool:
        try:
            for path in self.folder.glob("*.lock"):
                with lock_for(path).acquire(blocking=False):
                    pass
        except OSError:  # it is locked, or belongs to another user
            return True
        return False


def attempts(root: Path, pattern: str = "*") -> list[Attempt]:
    """The attempts whose names match, newest first."""
    return sorted(map(Attempt, root.glob(pattern)), key=lambda attempt: attempt.run, reverse=True)


def mark_finished(root: Path, run: str) -> None:
    """Mark a run's attempts, and those that they resumed, as the first to be pruned."""
    for own in attempts(root, f"*-{run}"):
        resumed = (own.read("about") or {}).get("resumed", ())
        for attempt in (own, *(Attempt(root / name) for name in resumed)):
            with suppress(OSError):
                if attempt.folder.exists():
                    attempt.write("finished", attempt.sizes())


def prune(root: Path) -> None:
    """Keep the store within its limits. Finished work goes first, and the oldest first of that.

    Galleries are large and quick to encode again, so they have limits of their own.
    """
    marked = [(attempt, attempt.read("finished")) for attempt in attempts(root)]
    marked.sort(key=lambda pair: pair[1] is not None)
    outcome_bytes, gallery_bytes = 0, dict.fromkeys(GALLERY_BYTES_KEPT, 0)
    for count, (attempt, mark) in enumerate(marked, 1):
        with suppress(OSError):  # another run may be pruning too
            sizes, state = mark or attempt.sizes(), "finished" if mark else "unfinished"
            outcome_bytes += sizes["units"]
            gallery_bytes[state] += sizes["gallery"]
            if count > ATTEMPTS_KEPT or outcome_bytes > OUTCOME_BYTES_KEPT:
                _remove(attempt, [attempt.folder])
            elif gallery_bytes[state] > GALLERY_BYTES_KEPT[state]:
                _remove(attempt, filter(Path.exists, [attempt.gallery]))


def _remove(attempt: Attempt, folders: Iterable[Path]) -> None:
    for folder in folders:
        if not attempt.is_live():
            shutil.rmtree(folder)
