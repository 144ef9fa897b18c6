"""CVUSA's CVPR subset."""

import re
from pathlib import Path, PurePosixPath

from pytest_cvgl.datasets.index_files import (
    first_existing,
    for_split,
    locate,
    parse_lines,
)
from pytest_cvgl.datasets.records import Dataset, Query, Tile
from pytest_cvgl.errors import DataError
from pytest_cvgl.geometry import Point, on_earth

SPLITS = {
    "test": ("splits/val-19zl.csv", 8_884),
    "val": ("splits/val-19zl.csv", 8_884),
    "train": ("splits/train-19zl.csv", 35_532),
}
NESTINGS = ("", "dataset/", "CVUSA/", "CVPR_subset/")
COORDINATES = ("all.csv", "split_locations/all.csv", "split_locations/split/all.csv")
ADVICE = (
    "Point at the folder that holds splits/, bingmap/ and streetview/. The benchmark is the "
    "CVPR subset; the full release, with flickr/ and streetview_aerial/, is another dataset."
)


def read(path: Path, split: str) -> Dataset:
    index_name, official = for_split(SPLITS, split)
    index = locate(path, [nesting + index_name for nesting in NESTINGS], ADVICE)
    root = index.parents[1]
    pairs = list(parse_lines(index, _parse_pair, "an aerial and a ground path, comma-separated"))
    folders = {
        listed: _find_folder(root, listed) for listed in {p.parent for pair in pairs for p in pair}
    }
    coordinates = _Coordinates(
        first_existing(root, COORDINATES), [ground.stem for _, ground in pairs]
    )

    queries, gallery = [], {}
    for aerial, ground in pairs:
        tile_point, camera_point = coordinates.of(ground.stem)
        gallery[aerial.stem] = Tile(aerial.stem, folders[aerial.parent] / aerial.name, tile_point)
        queries.append(
            Query(ground.stem, folders[ground.parent] / ground.name, aerial.stem, camera_point)
        )
    return Dataset(
        queries, list(gallery.values()), official_queries=official, north_in_the_middle=True
    )


def _cells(line: str) -> list[str]:
    return [cell.strip(' "') for cell in re.split("[,;\t]", line)]


def _numeric_line(line: str) -> str:
    """Check every line's start, since a header or a stray line would shift all that follow it."""
    if not line.lstrip('" +-')[:1].isdigit():
        raise ValueError(line)
    return line


def _numbers(line: str) -> list[float]:
    line = line.rstrip(' \t,;"')
    has_decimal_commas = "." not in line and (";" in line or "\t" in line)
    return [float(cell) for cell in _cells(line.replace(",", ".") if has_decimal_commas else line)]


def _parse_pair(line: str) -> tuple[PurePosixPath, PurePosixPath]:
    aerial, ground, *_ = map(PurePosixPath, _cells(line))
    if not (aerial.suffix and ground.suffix) or {"panos", "annotations"} & {*aerial.parts}:
        raise ValueError(line)
    return aerial, ground


def _find_folder(root: Path, listed: PurePosixPath) -> Path:
    """Some copies have `bingmap/bingmap/19/`, others `19/` and `panos/` at the top."""
    layouts = [str(listed), str(Path(*listed.parts[:1], listed)), listed.name]
    return locate(root, layouts, ADVICE)


class _Coordinates:
    """`all.csv` has image number n on line n, so other names than numbers have no coordinates."""

    def __init__(self, path: Path | None, ids: list[str]) -> None:
        self._path = path if all(image_id.isdecimal() for image_id in ids) else None
        expected = "five numbers: the tile's and the camera's latitude and longitude, and a heading"
        self._lines = list(parse_lines(self._path, _numeric_line, expected)) if self._path else []

    def of(self, image_id: str) -> tuple[Point | None, Point | None]:
        if self._path is None:
            return None, None
        try:
            tile_north, tile_east, north, east, _ = _numbers(self._lines[int(image_id) - 1])
            return on_earth(tile_north, tile_east), on_earth(north, east)
        except (IndexError, ValueError):
            raise DataError(
                f"{self._path} has no coordinates for image {image_id}: line {int(image_id)} "
                "should hold five numbers. Restore it, or remove it to score without metres."
            ) from None
