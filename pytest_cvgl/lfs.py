"""Recognizing the small text file that a Git clone holds in place of a file not yet fetched."""

import os
from contextlib import suppress
from pathlib import Path

from pytest_cvgl.errors import CvglError

# https://github.com/git-lfs/git-lfs/blob/main/docs/spec.md
_START = b"version https://git-lfs.github.com/spec/"


def refuse_lfs_pointer(path: str | Path, error_type: type[CvglError]) -> None:
    """Raise if `path` is a pointer. Any other fault is left to the code that reads the file."""
    start = b""
    # Path.is_file would raise for a long text, such as a prompt.
    if os.path.isfile(path):  # noqa: PTH113
        with suppress(OSError), Path(path).open("rb") as file:
            start = file.read(len(_START))
    if start == _START:
        raise error_type(
            f"{path} is a Git LFS pointer, not the file itself. Fetch the file with `git lfs "
            "pull`, or with `lfs: true` in GitHub's checkout action."
        )
