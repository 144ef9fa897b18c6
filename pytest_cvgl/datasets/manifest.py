"""A team's own data, from one CSV manifest."""

import csv
import io
import math
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from pytest_cvgl.datasets.index_files import locate, read_text
from pytest_cvgl.datasets.records import Dataset, Position, Query, Tile
from pytest_cvgl.errors import DataError
from pytest_cvgl.geometry import Point, on_earth
from pytest_cvgl.model.meta import Intrinsics

COLUMNS = (
    *("ground", "aerial", "x", "y", "metres_per_pixel", "heading", "group", "split"),
    *("cluster", "aerial_place", "other_aerials"),
    *("latitude", "longitude", "aerial_latitude", "aerial_longitude"),
)
_HIDDEN = set(COLUMNS) - {"cluster"}  # the model gets every other column as `meta.extra`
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
_FULL_TURN_IN_RADIANS = 6.3
_FEWEST_HEADINGS = 8  # distinct ones, before their range says anything about their unit


@dataclass(frozen=True)
class _Row:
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
        """A label that rows share, whatever its case and accents' form."""
        return unicodedata.normalize("NFC", self.cells.get(column, "")).casefold() or None

    def file(self, column: str, text: str = "") -> tuple[str, Path]:
        name = (text or self.text(column)).replace("\\", "/")
        return posixpath.normpath(name), self.manifest.parent / name

    def number(self, column: str) -> float:
        text = self.text(column)
        decimal_commas = "," in self.cells.get("metres_per_pixel", "")
        grouped = re.fullmatch(r"[1-9]\d?([,.])\d{3}", text)
        if column in ("x", "y") and grouped and (grouped[1] == ".") == decimal_commas:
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


def read(path: Path, split: str) -> Dataset:
    if path.is_dir():
        path = locate(path, ["manifest.csv"], "Name the manifest: --cvgl-data=csv=FILE.")
    rows = _rows_of_split(path, list(_rows(path)), split.lower())

    gallery: dict[str, Tile] = {}
    for row in rows:
        tile = _tile(row)
        first = gallery.setdefault(tile.id, tile)
        if first._replace(path=tile.path) != tile:
            raise row.error(
                f"{tile.id} has another scale, centre or place on an earlier line. Give a tile the "
                "same values on every line."
            )
    queries = _told_apart([_query(row) for row in rows if not row.is_distractor])
    queries = _with_their_places(queries, gallery)
    _check_groups(path, queries)
    _check_headings(path, queries)
    positions = [position for query in queries for position in query.positions]
    if positions and all(max(abs(at.x), abs(at.y)) <= 1 for at in positions):
        raise DataError(f"{path}: x and y look like fractions. Give pixels from the top left.")
    tasks = ("retrieval", "localization") if positions else ("retrieval",)
    return Dataset(queries, list(gallery.values()), tasks)


def _rows_of_split(path: Path, rows: list[_Row], split: str) -> list[_Row]:
    """A distractor with no split belongs to every one."""
    has_column = bool(rows) and "split" in rows[0].cells
    named = [row for row in rows if has_column and (row.cells["split"] or not row.is_distractor)]
    splits = {row.text("split").lower(): row for row in named}
    if not splits and split != "test":  # or a model could be scored on what it trained on
        raise DataError(
            f"{path} has no split column, so all of it is test data. Add the column, or use every "
            "row with --cvgl-data-arg split=test."
        )
    if splits and split not in splits:
        known = ", ".join(sorted(splits))
        raise DataError(
            f"{path} has no row whose split is {split}, only {known}. "
            "Choose one with --cvgl-data-arg split=NAME."
        )
    for name, row in splits.items():
        if name != split and name.isalpha() and get_close_matches(name, [split], 1, 0.75):
            raise row.error(f"the split is {name!r}. Did you mean {split}? Correct or rename it.")
    return [row for row in rows if row.cells.get("split", "").lower() in ("", split)]


def _told_apart(queries: list[Query]) -> list[Query]:
    """A photograph that is asked about in several tiles has a query for each."""
    uses = Counter(query.id for query in queries)
    return [q._replace(id=f"{q.id} in {q.tile}") if uses[q.id] > 1 else q for q in queries]


def _with_their_places(queries: list[Query], gallery: dict[str, Tile]) -> list[Query]:
    """Every tile of a query's place is a true one."""
    by_place: dict[str | None, list[str]] = defaultdict(list)
    for tile in gallery.values():
        by_place[tile.place] += [tile.id] if tile.place else []

    def others(query: Query) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*query.true_tiles, *by_place[gallery[query.tile].place]]))[1:]

    return [query._replace(other_tiles=others(query)) for query in queries]


def _check_headings(path: Path, queries: list[Query]) -> None:
    headings = [query.heading for query in queries if query.heading is not None]
    if len(set(headings)) >= _FEWEST_HEADINGS and max(map(abs, headings)) <= _FULL_TURN_IN_RADIANS:
        raise DataError(
            f"{path}: the headings look like radians. Give degrees clockwise from the tile's up; "
            "if they are degrees already, add 360 to one of them."
        )


def _check_groups(path: Path, queries: list[Query]) -> None:
    """A gate on Leeds would silently leave out the rows of leeds."""
    spellings: dict[str, str] = {}
    for group in filter(None, (query.group for query in queries)):
        plain = re.sub(r"\W", "", unicodedata.normalize("NFKC", group).casefold())
        if (first := spellings.setdefault(plain, group)) != group and not re.search(r"\d", plain):
            raise DataError(f"{path} has the groups {first!r} and {group!r}. Spell them alike.")


def _tile(row: _Row) -> Tile:
    needs_scale = row.cells.get("metres_per_pixel") or ("x" in row.cells and row.cells["ground"])
    scale = row.number("metres_per_pixel") if needs_scale else None
    if scale is not None and scale <= 0:
        raise row.error(f"metres_per_pixel is {scale}. It must be above zero.")
    return Tile(*row.file("aerial"), row.point("aerial_"), scale, place=row.name("aerial_place"))


def _query(row: _Row) -> Query:
    tile, _ = row.file("aerial")
    others = filter(None, map(str.strip, row.cells.get("other_aerials", "").split("|")))
    return Query(
        *row.file("ground"),
        tile,
        row.point(""),
        unicodedata.normalize("NFC", row.text("group")) if "group" in row.cells else None,
        (Position(tile, row.number("x"), row.number("y")),) if "x" in row.cells else (),
        extra={name: value for name, value in row.cells.items() if name and name not in _HIDDEN},
        other_tiles=tuple(row.file("other_aerials", name)[0] for name in others),
        cluster=row.name("cluster"),
        heading=row.number("heading") if "heading" in row.cells else None,
        intrinsics=Intrinsics(*map(row.number, Intrinsics._fields))
        if all(map(row.cells.get, Intrinsics._fields))
        else None,
    )


def _rows(path: Path) -> Iterator[_Row]:
    lines = io.StringIO(read_text(path)).readlines()
    start, delimiter, header = _find_header(path, lines)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    row = _Row(path, start, {})
    try:
        for listed in reader:
            cells = [cell.strip() for cell in listed]
            row = _Row(path, start + reader.line_num, dict.fromkeys(header, ""))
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
