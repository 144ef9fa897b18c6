"""VIGOR, same-area and cross-area, with the original or SliceMatch's corrected labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from pytest_cvgl.datasets.index_files import (
    first_existing,
    for_split,
    locate,
    not_found,
    parse_lines,
)
from pytest_cvgl.datasets.records import Dataset, Position, Query, Tile
from pytest_cvgl.errors import DataError, OptionError, unknown_name
from pytest_cvgl.geometry import Point, displacement, on_earth

Labels: TypeAlias = Literal["original", "corrected"]
Pairs: TypeAlias = Literal["positives", "pos+semi-pos"]

TILE_SIDE = 640
ORIGINAL_METRES_PER_PIXEL = 0.114
CORRECTED_METRES_PER_PIXEL = {
    "NewYork": 0.113248,
    "Seattle": 0.100817,
    "SanFrancisco": 0.118141,
    "Chicago": 0.111262,
}
# The label file, and its official length in each city of the split.
SAME_AREA = {
    "test": (
        "same_area_balanced_test",
        {"NewYork": 13_884, "Seattle": 11_875, "SanFrancisco": 14_107, "Chicago": 12_739},
    ),
    "train": (
        "same_area_balanced_train",
        {"NewYork": 13_885, "Seattle": 11_876, "SanFrancisco": 14_108, "Chicago": 12_740},
    ),
}
CROSS_AREA = {
    "test": ("pano_label_balanced", {"SanFrancisco": 28_215, "Chicago": 25_479}),
    "train": ("pano_label_balanced", {"NewYork": 27_769, "Seattle": 23_751}),
}
LABEL_FOLDERS: dict[str, Labels] = {
    "splits": "original",
    "splits__corrected": "corrected",
    "splits_new": "corrected",
}
ADVICE = "Point at the folder that holds the cities and splits/; cities= narrows to those you have."
_FEWEST_CHECKED, _MOST_CHECKED = 100, 1000  # queries, for the scale of a city's labels


def _read(
    splits: dict[str, tuple[str, dict[str, int]]],
    path: Path,
    split: str,
    cities: Sequence[str] = (),
    labels: Labels | None = None,
    pairs: Pairs = "positives",
) -> Dataset:
    label_file, official = for_split(splits, split)
    for name in cities:
        if name not in official:
            raise unknown_name("city of this split", name, official)
    chosen = [city for city in official if city in cities or not cities]
    folder, labels = _choose_labels(path, labels)

    label_files = {
        name: [f"{folder}/{name}/{label_file}{end}.txt" for end in ("__corrected", "")]
        for name in official
    }

    queries: list[Query] = []
    gallery: list[Tile] = []
    for name in chosen:
        city = _City(path, name, labels, positions=1 if pairs == "positives" else 4)
        tile_lists = [f"{place}/{name}/satellite_list.txt" for place in (folder, "splits")]
        labelled = locate(path, label_files[name], ADVICE)
        if labelled.stem.endswith("__corrected") and labels == "original":
            raise DataError(f"{labelled} holds corrected labels. Move it to splits__corrected/.")
        tiles, own = city.tiles(locate(path, tile_lists, ADVICE)), city.queries(labelled)
        city.check_scale(labelled, tiles, own)
        gallery += tiles
        queries += own
    protocol = {"labels": labels, "cities": ",".join(chosen), "pairs": pairs}
    present = {name: first_existing(path, files) for name, files in label_files.items()}
    return Dataset(
        queries,
        gallery,
        ("retrieval", "localization"),
        protocol,
        sum(official[city] for city in chosen),
        north_in_the_middle=True,
        test_turns=partial(_ccvpes_turns, present, official, chosen),
    )


read_same_area = partial(_read, SAME_AREA)
read_cross_area = partial(_read, CROSS_AREA)


def _ccvpes_turns(
    label_files: dict[str, Path | None], official: dict[str, int], chosen: Sequence[str]
) -> list[float]:
    """CCVPE's fixed rotations, which go by a panorama's line in the whole split."""
    counts = [
        len(list(parse_lines(file, str, "labels"))) if file else official[city]
        for city, file in label_files.items()
    ]
    turns = 360 * np.random.RandomState(0).uniform(size=sum(counts))
    return list(turns[np.repeat([city in chosen for city in label_files], counts)].tolist())


def _choose_labels(root: Path, wanted: Labels | None) -> tuple[str, Labels]:
    present = {
        kind: folder
        for folder, kind in reversed(LABEL_FOLDERS.items())
        if any((root / folder).glob("*/*balanced*.txt"))
    }
    if wanted is None and len(present) > 1:
        raise OptionError(
            f"{root} has both of VIGOR's label sets, whose errors do not compare. Choose with "
            "--cvgl-data-arg labels=corrected or labels=original."
        )
    wanted = wanted or next(iter(present), None)
    if wanted is None or wanted not in present:
        folders = [name for name, kind in LABEL_FOLDERS.items() if wanted in (None, kind)]
        raise not_found(root, [f"{name}/<City>/*balanced*.txt" for name in folders], ADVICE)
    return present[wanted], wanted


@dataclass(frozen=True)
class _City:
    root: Path
    name: str
    labels: Labels
    positions: int

    def tiles(self, index: Path) -> list[Tile]:
        folder = locate(self.root, [f"{self.name}/satellite", f"satellite/{self.name}"], ADVICE)
        scale = self._scales[self.labels]

        def parse(name: str) -> Tile:
            centre = _point(name.rpartition(".")[0].split("_")[1:])
            return Tile(name, folder / name, centre, scale, (TILE_SIDE, TILE_SIDE))

        return list(parse_lines(index, parse, "satellite_<latitude>_<longitude>.png"))

    def check_scale(self, index: Path, tiles: Sequence[Tile], queries: Sequence[Query]) -> None:
        """Refuse labels whose offsets, against the coordinates, have the other set's scale."""
        centres = {tile.id: tile.point for tile in tiles}
        sample = [query for query in queries[:_MOST_CHECKED] if query.tile in centres]
        if len(sample) < _FEWEST_CHECKED:
            return
        metres = displacement(
            *np.array([(centres[q.tile], q.point) for q in sample]).swapaxes(0, 1)
        )
        pixels = np.array([query.positions[0][1:] for query in sample]) - TILE_SIDE / 2
        found = (metres * pixels).sum() / ((pixels**2).sum() or 1)
        for kind, scale in self._scales.items():
            # New York's two scales are too close to tell apart, and hardly matter.
            if abs(found - scale) < 0.005 * scale < abs(found - self._scales[self.labels]) / 3:
                folder = next(name for name, own in LABEL_FOLDERS.items() if own == kind)
                raise DataError(f"{index} holds the {kind} labels. Move them to {folder}/.")

    @property
    def _scales(self) -> dict[Labels, float]:
        corrected = CORRECTED_METRES_PER_PIXEL[self.name]
        return {"original": ORIGINAL_METRES_PER_PIXEL, "corrected": corrected}

    def queries(self, index: Path) -> list[Query]:
        folder = locate(self.root, [f"{self.name}/panorama", f"ground/{self.name}"], ADVICE)

        def parse(line: str) -> Query:
            name, *fields = line.split()
            if len(fields) != 12:
                raise ValueError(line)
            tiles = fields[::3]
            positions = [_position(*fields[3 * n : 3 * n + 3]) for n in range(self.positions)]
            camera = _point(name.split(",")[1:3])
            return Query(
                name, folder / name, tiles[0], camera, self.name, tuple(positions), tuple(tiles[1:])
            )

        return list(parse_lines(index, parse, "a panorama, then four tiles with two offsets each"))


def _position(tile: str, south: str, west: str) -> Position:
    x, y = TILE_SIDE / 2 - float(west), TILE_SIDE / 2 + float(south)
    if not math.isfinite(x + y):
        raise ValueError(tile)
    return Position(tile, x, y)


def _point(coordinates: Sequence[str]) -> Point:
    latitude, longitude = coordinates
    return on_earth(float(latitude), float(longitude))
