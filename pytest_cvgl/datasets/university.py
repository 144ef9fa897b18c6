"""University-1652: retrieval between drone views and satellite images of buildings.

Drone images take the place of ground images. The download has no index, so a folder's name is the
label.
"""

import os
from functools import partial
from pathlib import Path
from typing import Literal

from pytest_cvgl.datasets.index_files import for_split, locate
from pytest_cvgl.datasets.records import Dataset, Query, Tile
from pytest_cvgl.errors import DataError
from pytest_cvgl.subsets import abbreviate

NESTINGS = ("", "University-Release/", "University-1652/")
OFFICIAL_QUERIES = {"drone": 37_855, "satellite": 701}  # of the test split
ADVICE = "Point at the folder that holds test/ and train/, as in University-Release."
_IMAGE_ENDINGS = (".jpeg", ".jpg", ".png")


def _read(
    asked: str, sought: str, path: Path, split: str, distractors: Literal["keep", "remove"] = "keep"
) -> Dataset:
    folders = {
        "test": (f"test/query_{asked}", f"test/gallery_{sought}"),
        "train": (f"train/{asked}", f"train/{sought}"),
    }
    query_folder, gallery_folder = (
        locate(path, [nesting + folder for nesting in NESTINGS], ADVICE)
        for folder in for_split(folders, split)
    )
    images, tiles = _by_building(query_folder), _by_building(gallery_folder)
    if absent := [building for building in images if building not in tiles]:
        raise DataError(
            f"{gallery_folder} has no image of the buildings {abbreviate(absent)}, which have "
            "queries. Unpack the download again."
        )
    queries = [
        Query(
            name,
            query_folder / name,
            tiles[building][0],
            other_tiles=tuple(tiles[building][1:]),
            cluster=building,
        )
        for building, names in images.items()
        for name in names
    ]
    gallery = [
        Tile(name, gallery_folder / name, place=building)
        for building, names in tiles.items()
        for name in names
        if distractors == "keep" or building in images
    ]
    return Dataset(
        queries,
        gallery,
        protocol={"distractors": distractors},
        official_queries=OFFICIAL_QUERIES[asked] if split == "test" else None,
        has_panoramas=False,
        query_view="ground" if asked == "drone" else "aerial",
        # This is the rule of the dataset's own program, and removed distractors still count.
        one_percent=round(sum(map(len, tiles.values())) / 100) + 1,
    )


read_drone = partial(_read, "drone", "satellite")
read_satellite = partial(_read, "satellite", "drone")


def _by_building(folder: Path) -> dict[str, list[str]]:
    """Each building's images, named with their folder. Hidden files are a system's leftovers."""
    buildings = {
        building.name: [
            f"{building.name}/{name}"
            for name in sorted(os.listdir(building))  # noqa: PTH208
            if name.lower().endswith(_IMAGE_ENDINGS) and not name.startswith(".")
        ]
        for building in sorted(folder.iterdir())
        if building.is_dir() and not building.name.startswith((".", "__MACOSX"))
    }
    return {building: names for building, names in buildings.items() if names}
