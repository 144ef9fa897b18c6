"""Finding the files that an index names, among very many."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from random import Random
from typing import TypeVar

from pytest_cvgl.errors import DataError

Item = TypeVar("Item")


class FileFinder:
    """Lists each folder once: on a network disk that is far quicker than asking for each file."""

    def __init__(self) -> None:
        self._listings: dict[str, tuple[set[str], dict[str, str]]] = {}

    def find(self, path: Path) -> Path | None:
        """The file as the disk spells it, which may differ in its extension's case or accents."""
        folder, _, name = str(path).rpartition(os.sep)
        if folder not in self._listings:
            self._listings[folder] = _list_files(path.parent), {}
        names, by_plain_name = self._listings[folder]
        if name in names:
            return path
        if not by_plain_name:
            by_plain_name.update((_plain(other), other) for other in sorted(names))
        if spelled := by_plain_name.get(_plain(name)):
            return path.with_name(spelled)
        return path if path.is_file() else None  # some disks ignore case altogether


def _list_files(folder: Path) -> set[str]:
    try:
        with os.scandir(folder) as entries:
            return {entry.name for entry in entries if entry.is_file()}
    except (FileNotFoundError, NotADirectoryError):
        return set()
    except OSError as error:
        raise DataError(f"Cannot list {folder}: {error.strerror}.") from error


def _plain(name: str) -> str:
    stem, _, extension = unicodedata.normalize("NFC", name).rpartition(".")
    return f"{stem}.{extension.lower()}"


def missing_files(missing: Iterable[Path], total: int, advice: str) -> DataError:
    paths = list(missing)
    examples = "".join(f"\n  {path}" for path in paths[:3])
    return DataError(f"{len(paths):,} of {total:,} files are missing, such as:{examples}\n{advice}")


def fixed_sample(items: Sequence[Item], count: int) -> list[Item]:
    """Draw a fixed sample. Even steps could fall in step with a pattern in the index."""
    return Random(0).sample(items, min(count, len(items)))
