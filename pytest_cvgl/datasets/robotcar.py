"""Oxford RobotCar with Xia et al.'s splits: localization in patches cut from one large map."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from pytest_cvgl.datasets.index_files import first_existing, for_split, locate, parse_lines
from pytest_cvgl.datasets.records import Dataset, Position, Query, Tile
from pytest_cvgl.errors import DataError
from pytest_cvgl.images import Decoding, Image, read_bytes
from pytest_cvgl.images.reading import decode_with_opencv
from pytest_cvgl.images.samples import to_eight_bits
from pytest_cvgl.lfs import refuse_lfs_pointer
from pytest_cvgl.locks import lock_for
from pytest_cvgl.storage import cache_folder, digest, replacing

METRES_PER_PIXEL = 0.0924
PATCH_SIDE = 800
GRID = 400
TURNING_MARGIN = 200
MAP_SIZE = (17_000, 20_000)
# index files, their joined headings, official size
SPLITS = {
    "test": (("test1_j.txt", "test2_j.txt", "test3_j.txt"), "test_yaw.npy", 5_089),
    "val": (("validation.txt",), "val_yaw.npy", 1_698),
    "train": (("training.txt",), "train_yaw.npy", 17_067),
}
ADVICE = "Point at the folder that holds the traversals, Oxford_split/ and satellite_map_new.png."


def read(
    path: Path, split: str, decoding: Decoding, up: Literal["heading", "north"] = "heading"
) -> Dataset:
    index_names, yaw_name, official = for_split(SPLITS, split)

    def split_file(name: str) -> Path:
        return locate(path, [f"Oxford_split/{name}", name], ADVICE)

    expected = "a ground path, an aerial path, an easting and a northing"
    frames = [
        frame for name in index_names for frame in parse_lines(split_file(name), _parse, expected)
    ]
    # Positions in north-up patches can be scored without the headings.
    has_yaws = up == "heading" or first_existing(path, [f"Oxford_split/{yaw_name}", yaw_name])
    headings = _headings(split_file(yaw_name), len(frames)) if has_yaws else [None] * len(frames)
    city_map = CityMap(locate(path, ["satellite_map_new.png"], ADVICE), decoding)

    queries, patches = [], []
    for (name, column, row), heading in zip(frames, headings, strict=True):
        # A patch that is turned heading-up gives the heading away, so none is scored.
        turn, asked = (heading or 0, None) if up == "heading" else (0, heading)
        left, top = (GRID * ((at - GRID // 2) // GRID) for at in (column, row))
        x, y = _turned(column - left, row - top, turn)
        cut = partial(city_map.patch, left, top, turn)
        patches.append(Tile(name, city_map.path, metres_per_pixel=METRES_PER_PIXEL, cut=cut))
        traversal, positions = name.partition("/")[0], (Position(name, x, y),)
        queries.append(
            Query(name, path / name, name, group=traversal, positions=positions, heading=asked)
        )
    return Dataset(queries, patches, ("localization",), {"up": up}, official, has_panoramas=False)


def _parse(line: str) -> tuple[str, int, int]:
    """The ground image, and the map pixel under the camera by the fit to five control points."""
    ground, _, easting, northing = line.split()
    east, north = float(easting) - 620_000, float(northing) - 5_735_000
    column = 7072.543813 + 10.798207486 * east + 0.257366465 * north
    row = 13992.389754 + 0.258064948 * east - 10.826331958 * north
    if not (0 <= column < MAP_SIZE[0] and 0 <= row < MAP_SIZE[1]):
        raise ValueError("off the map")
    return ground, round(column), round(row)


def _headings(path: Path, count: int) -> Sequence[float]:
    """Degrees clockwise from north."""
    refuse_lfs_pointer(path, DataError)
    try:
        yaw = np.load(path).ravel()
    except (OSError, ValueError, EOFError) as error:
        raise DataError(f"{path} is not a NumPy array. Restore it from the download.") from error
    if len(yaw) != count:
        raise DataError(
            f"{path} has {len(yaw):,} headings for {count:,} lines, and matches them by order. "
            "Restore the split files; missing=skip leaves out absent images."
        )
    return [(math.degrees(angle) - 90) % 360 for angle in yaw.tolist()]


def _turned(x: float, y: float, degrees: float) -> tuple[float, float]:
    """Where a point of a patch goes when the patch is turned anticlockwise about its centre."""
    centre = PATCH_SIDE / 2
    offset = complex(x - centre, y - centre) * np.exp(-1j * math.radians(degrees))
    return centre + float(offset.real), centre + float(offset.imag)


@dataclass(frozen=True)
class CityMap:
    """A gigabyte of pixels: decoded once for each machine, then mapped from the cache."""

    path: Path
    decoding: Decoding

    def patch(self, left: int, top: int, degrees: float) -> Image:
        pixels = np.load(self._decoded(), mmap_mode="r")
        first_column, first_row = max(left - TURNING_MARGIN, 0), max(top - TURNING_MARGIN, 0)
        reach = PATCH_SIDE + TURNING_MARGIN
        around = np.ascontiguousarray(pixels[first_row : top + reach, first_column : left + reach])
        shift = np.array([left - first_column, top - first_row])
        turn = cv2.getRotationMatrix2D((shift + PATCH_SIDE / 2).tolist(), degrees, 1)
        turn[:, 2] -= shift
        return cv2.warpAffine(around, turn, (PATCH_SIDE, PATCH_SIDE))

    def _decoded(self) -> Path:
        status = self.path.stat()
        folder = cache_folder() / "robotcar" / digest(self.path.resolve())
        version = f"{status.st_size}-{status.st_mtime_ns}"
        decoded = folder / f"{version}-{self.decoding.bit_depth or 'own'}-bits.npy"
        if decoded.exists():
            return decoded
        folder.mkdir(parents=True, exist_ok=True)
        with lock_for(folder / "lock"):
            if not decoded.exists():
                for outdated in {*folder.glob("*.npy")} - {*folder.glob(f"{version}-*")}:
                    outdated.unlink()
                with replacing(decoded) as temporary:
                    np.save(temporary, self._decode())
        return decoded

    def _decode(self) -> Image:
        samples = decode_with_opencv(read_bytes(self.path), self.path)
        if samples.values.shape[1::-1] != MAP_SIZE:
            raise DataError(
                f"{self.path} is not the whole {MAP_SIZE[0]}×{MAP_SIZE[1]} map that the "
                "positions refer to. Restore it from the download."
            )
        return to_eight_bits(samples, self.decoding, self.path)
