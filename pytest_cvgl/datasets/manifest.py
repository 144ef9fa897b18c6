"""A team's own data, from one CSV manifest."""

import re
import unicodedata
from collections import Counter, defaultdict
from difflib import get_close_matches
from pathlib import Path

from pytest_cvgl.datasets.index_files import locate
from pytest_cvgl.datasets.manifest_rows import COLUMNS, Row, read_rows
from pytest_cvgl.datasets.records import Dataset, Position, Query, Tile
from pytest_cvgl.errors import DataError

_HIDDEN = set(COLUMNS) - {"cluster"}  # the model gets every other column as `meta.extra`
_FULL_TURN_IN_RADIANS = 6.3
_FEWEST_HEADINGS = 8  # distinct ones, before their range says anything about their unit


def read(path: Path, split: str) -> Dataset:
    if path.is_dir():
        path = locate(path, ["manifest.csv"], "Name the manifest: --cvgl-data=csv=FILE.")
    rows = _rows_of_split(path, list(read_rows(path)), split.lower())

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


def _rows_of_split(path: Path, rows: list[Row], split: str) -> list[Row]:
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


def _tile(row: Row) -> Tile:
    needs_scale = row.cells.get("metres_per_pixel") or ("x" in row.cells and row.cells["ground"])
    scale = row.number("metres_per_pixel") if needs_scale else None
    if scale is not None and scale <= 0:
        raise row.error(f"metres_per_pixel is {scale}. It must be above zero.")
    return Tile(*row.file("aerial"), row.point("aerial_"), scale, place=row.name("aerial_place"))


def _query(row: Row) -> Query:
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
        intrinsics=row.intrinsics(),
    )
