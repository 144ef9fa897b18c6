"""Finding and reading index files, as people unpack and save them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from pytest_cvgl.errors import DataError, unknown_name
from pytest_cvgl.lfs import refuse_lfs_pointer
from pytest_cvgl.subsets import abbreviate

Record = TypeVar("Record")

# A file that keeps the demo labelled as such when it is opened by path, as a real dataset.
SYNTHETIC_MARK = "SYNTHETIC"


def first_existing(root: Path, layouts: Iterable[str]) -> Path | None:
    return next((root / layout for layout in layouts if (root / layout).exists()), None)


def locate(root: Path, layouts: Sequence[str], advice: str) -> Path:
    """The first of `layouts` that exists, or an error that shows what is there instead."""
    if found := first_existing(root, layouts):
        return found
    raise not_found(root, layouts, advice)


def not_found(root: Path, layouts: Sequence[str], advice: str) -> DataError:
    nearest = next((folder for folder in (root / layouts[0]).parents if folder.is_dir()), root)
    within = nearest if nearest.is_relative_to(root) else root
    contents = sorted(entry.relative_to(root).as_posix() for entry in within.glob("*"))
    return DataError(
        f"Under {root}, looked for {' or '.join(layouts)}, "
        f"but found {abbreviate(contents, 8) or 'nothing'}. {advice}"
    )


def for_split(choices: dict[str, Record], split: str) -> Record:
    if split not in choices:
        raise unknown_name("split", split, choices)
    return choices[split]


def read_text(path: Path) -> str:
    refuse_lfs_pointer(path, DataError)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise DataError(f"{path} is not UTF-8 text. Save it again as UTF-8.")
    return text


def parse_lines(path: Path, parse: Callable[[str], Record], expected: str) -> Iterator[Record]:
    """Parse each line that is not blank. `parse` rejects one by raising `ValueError`."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip(" \t,;"):
            try:
                yield parse(line.strip().replace("\\", "/"))
            except ValueError as error:
                raise DataError(
                    f"{path}, line {number}: expected {expected}, found {line[:120]!r}. "
                    "Correct the line, or restore the file from the download."
                ) from error
