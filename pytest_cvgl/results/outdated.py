"""A mark beside saved results whose successor has begun.

A run that is refused or killed leaves the earlier `results.json` whole, and the next step of a
script would pass that in its place.
"""

from pathlib import Path

from pytest_cvgl.errors import DataError


def mark_outdated(file: Path) -> None:
    _mark_of(file).touch()


def mark_current(file: Path) -> None:
    _mark_of(file).unlink(missing_ok=True)


def refuse_outdated(file: Path) -> None:
    if file.is_file() and _mark_of(file).exists():
        raise DataError(
            f"{file} is outdated: a later run or merge that was to replace it has not finished. "
            f"Repeat that one, or delete {_mark_of(file)} to use the earlier results."
        )


def _mark_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.outdated")
