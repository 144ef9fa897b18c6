"""A manifest's header and cells, however people type or save them."""

import csv
import io
import math
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from pytest_cvgl.datasets.index_files import read_text
from pytest_cvgl.errors import DataError
from pytest_cvgl.geometry import Point, on_earth
from pytest_cvgl.model.meta import Intrinsics

COLUMNS = (
    *("ground", "aerial", "x", "y", "metres_per_pixel", "heading", "group", "split"),
    *("cluster", "aerial_place", "other_aerials"),
    *("latitude", "longitude", "aerial_latitude", "aerial_longitude"),
)
SPELLINGS = {
    "meters_per_pixel": "metres_per_pixel",
    **{
        prefix + short: prefix + full
        for prefix in ("", "aerial_")
        for short, full in (("lat", "latitude"), ("lon", "longitude"), ("lng", "longitude"))
    },
}
TOGETHER = {
    "x": ("y", "metres_per_pixel"),
    "y": ("x",),
    "latitude": ("longitude",),
    "longitude": ("latitude",),
    "aerial_latitude": ("aerial_longitude", "latitude"),
    "aerial_longitude": ("aerial_latitude",),
}


@dataclass(frozen=True)
class Row:
    manifest: Path
    line: int
    cells: dict[str, str]

    def error(self, problem: str) -> DataError:
        return DataError(f"{self.manifest}, line {self.line}: {problem}")

    @property
    def is_distractor(self) -> bool:
        return not any(self.cells.get(column) for column in ("ground", "x", "y"))

    def text(self, column: str) -> str:
        if not self.cells[column]:
            raise self.error(f"{column} is empty. Fill it in, or remove the row.")
        return self.cells[column]

    def name(self, column: str) -> str | None:
        """A label that rows share, whatever its case, spacing and form of letters."""
        text = unicodedata.normalize("NFKC", self.cells.get(column, ""))
        return " ".join(text.casefold().split()).rstrip(".") or None

    def intrinsics(self) -> Intrinsics | None:
        row = replace(self, cells={name.lower(): text for name, text in self.cells.items()})
        is_given = all(map(row.cells.get, Intrinsics._fields))
        return Intrinsics(*map(row.number, Intrinsics._fields)) if is_given else None

    def file(self, column: str, text: str = "") -> tuple[str, Path]:
        name = (text or self.text(column)).replace("\\", "/")
        return posixpath.normpath(name), self.manifest.parent / name

    def number(self, column: str) -> float:
        text = self.text(column)
        decimal_commas = "," in self.cells.get("metres_per_pixel", "")
        grouped = re.fullmatch(r"[1-9]\d?([,.])\d{3}", text)
        if (
            column in ("x", "y", *Intrinsics._fields)
            and grouped
            and (grouped[1] == ".") == decimal_commas
        ):
            raise self.error(
                f"{column} is {text}, which could mean thousands. Write it with no separator for "
                "thousands, or with another number of decimals."
            )
        try:
            value = float(text.replace(",", ".").replace("−", "-").removesuffix("°"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{column} is {text!r}. Write a plain number, such as 12.5.")
        return value

    def point(self, prefix: str) -> Point | None:
        if f"{prefix}latitude" not in self.cells:
            return None
        try:
            return on_earth(self.number(f"{prefix}latitude"), self.number(f"{prefix}longitude"))
        except ValueError as error:
            raise self.error(f"{error}. Write degrees, latitude first.") from None


def read_rows(path: Path) -> Iterator[Row]:
    lines = io.StringIO(read_text(path)).readlines()
    start, delimiter, header = _find_header(path, lines)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    row = Row(path, start, {})
    try:
        for listed in reader:
            cells = [cell.strip() for cell in listed]
            row = Row(path, start + reader.line_num, dict.fromkeys(header, ""))
            if any(cells[len(header) :]):
                raise row.error(
                    f"{len(cells)} cells under {len(header)} columns. Put quotes around a value "
                    f"that contains {delimiter!r}."
                )
            if any(cells):
                row.cells.update(zip(header, cells, strict=False))
                yield row
    except csv.Error as error:
        raise DataError(
            f"{path}, line {row.line + 1}: {error}. Check quotes, since one may be unclosed."
        ) from None


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's line number, delimiter and column names. Titles above it are passed over."""
    for number, line in enumerate(lines[:20], 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [_column_name(cell) for cell in cells]
            if {"ground", "aerial"} <= set(header):
                _check_header(path, header)
                return number, delimiter, header
    raise DataError(
        f"{path} has no header with the columns ground and aerial. Optional ones: "
        f"{', '.join(COLUMNS[2:])}."
    )


def _column_name(cell: str) -> str:
    """A known column's own name, however it is spelled. Other columns keep theirs."""
    plain = re.sub(r"[\s_-]+", "_", cell.strip().lower())
    plain = SPELLINGS.get(plain, plain)
    return plain if plain in COLUMNS else cell.strip()


def _check_header(path: Path, header: list[str]) -> None:
    for name in filter(None, header):
        if header.count(name) > 1:
            raise DataError(f"{path} has the column {name} twice. Remove one.")
        # A mistyped column would reach the model as an extra, and could hand it the truth.
        absent = [column for column in COLUMNS if column not in header]
        if name not in COLUMNS and (near := get_close_matches(name.lower(), absent, 1, 0.88)):
            raise DataError(f"{path} has a column {name!r}. Did you mean {near[0]}? Rename it.")
        for partner in TOGETHER.get(name, ()):
            if partner not in header:
                raise DataError(f"{path} has the column {name}, so it needs {partner} too.")
