"""Where generated files go, and how they get there whole."""

import hashlib
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_cvgl.errors import OptionError


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "pytest-cvgl")
    return Path(os.environ.get("CVGL_CACHE_DIR") or usual).expanduser().absolute()


@contextmanager
def replacing(path: Path, staging: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` on success, so no reader sees half a file."""
    temporary = (staging or path.parent) / f".{uuid.uuid4().hex}{path.suffix}"
    for folder in {path.parent, temporary.parent}:
        folder.mkdir(parents=True, exist_ok=True)
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes, staging: Path | None = None) -> None:
    with replacing(path, staging) as temporary:
        temporary.write_bytes(data)


def has_mark(path: Path, mark: bytes) -> bool:
    """Whether we wrote this file, going by something that its first lines would hold."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return mark in file.read(512)


def refuse_to_replace(*paths: Path) -> None:
    for path in filter(Path.exists, paths):
        raise OptionError(
            f"{path} exists, and is not ours to replace, because pytest-cvgl did not write it. "
            "Name another output."
        )


def digest(*parts: object) -> str:
    """A 128-bit hash that is the same in every process. Parts other than bytes count as text."""
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part if isinstance(part, bytes | memoryview) else str(part).encode())
        hasher.update(b"\0")
    return hasher.hexdigest()[:32]


def check_writable(folder: Path) -> None:
    """Make the folder, and raise `OSError` unless a file can be written in it."""
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


def from_here(path: Path) -> Path:
    """The path as seen from the current folder, if it lies within that."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
