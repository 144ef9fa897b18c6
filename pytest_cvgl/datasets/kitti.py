"""KITTI with Shi and Li's tiles and splits: the position and heading of a forward camera."""

import math
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import PIL.Image

from pytest_cvgl.datasets.index_files import for_split, locate, parse_lines, read_text
from pytest_cvgl.datasets.records import Dataset, Position, Query, Tile
from pytest_cvgl.errors import DataError
from pytest_cvgl.images import Decoding, Image, read_image
from pytest_cvgl.model.meta import Intrinsics
from pytest_cvgl.storage import digest

METRES_PER_PIXEL = 156543.03392 * math.cos(math.radians(49.015)) / 2**19
TILE_SIDE = 512
LARGEST_SHIFT = 20  # metres along each axis
CAMERA_AHEAD, CAMERA_RIGHT = 1.08, 0.26  # metres from the GPS unit
TRAINING = ("train_files.txt", 19_655)
# The index file and its official length.
SAME_AREA = {"test": ("test1_files.txt", 3_773), "train": TRAINING}
CROSS_AREA = {"test": ("test2_files.txt", 7_542), "train": TRAINING}
INDEX_FOLDERS = ("", "dataLoader/", "KITTI_splits/")
ADVICE = "Point at the folder that holds raw_data/ and satmap/."
INDEX_ADVICE = (
    "The index files are in neither download. They are in dataLoader/ of "
    "github.com/YujiaoShi/HighlyAccurate; name their folder with --cvgl-data-arg index=DIR."
)

# Each step of making a tile computes only the middle, which the later steps can reach.
_SIDE_BEFORE_TURN = 2 * math.ceil(TILE_SIDE / math.sqrt(2)) + 2
_SIDE_BEFORE_SHIFT = _SIDE_BEFORE_TURN + 2 * math.ceil(LARGEST_SHIFT / METRES_PER_PIXEL) + 2


class _Offsets(NamedTuple):
    """The three numbers of an index line, each from -1 to 1."""

    ahead: float
    left: float
    turn: float


def _read(
    splits: dict[str, tuple[str, int]],
    path: Path,
    split: str,
    decoding: Decoding,
    heading_range: Literal[10, 180] = 10,
    index: Path | None = None,
    draw: int = 0,
) -> Dataset:
    """The training split has no offsets of its own, and `draw` seeds those that it gets."""
    name, official = for_split(splits, split)
    listed = [folder + name for folder in INDEX_FOLDERS]
    index_file = locate(index or path, listed, INDEX_ADVICE)
    raw, maps = (locate(path, [folder], ADVICE) for folder in ("raw_data", "satmap"))
    if split == "train":
        lines = parse_lines(index_file, partial(_parse_training, draw), "a frame's path")
    else:
        lines = parse_lines(
            index_file, _parse_test, "a frame's path and three numbers from -1 to 1"
        )
    intrinsics_of = cache(partial(_intrinsics, raw))

    queries, tiles = [], []
    for number, (frame, offsets) in enumerate(lines, 1):
        day, drive, file = frame.split("/")
        query_id, turn = f"{frame}#{number}", offsets.turn * heading_range
        shift = complex(offsets.ahead, -offsets.left) * LARGEST_SHIFT / METRES_PER_PIXEL
        camera = shift * complex(np.exp(-1j * math.radians(turn))) + TILE_SIDE / 2 * (1 + 1j)
        oxts = raw / day / drive / "oxts/data" / f"{Path(file).stem}.txt"
        cut: Callable[[], Image] = partial(make_tile, maps / frame, decoding, oxts, shift, turn)
        tiles.append(Tile(query_id, maps / frame, None, METRES_PER_PIXEL, cut=cut, needs=(oxts,)))
        queries.append(
            Query(
                query_id,
                raw / day / drive / "image_02/data" / file,
                query_id,
                positions=(Position(query_id, camera.real, camera.imag),),
                heading=(90 - turn) % 360,
                intrinsics=intrinsics_of(day),
            )
        )
    protocol = {"heading_range": str(heading_range)}
    protocol |= {"draw": str(draw)} if split == "train" else {}
    return Dataset(
        queries,
        tiles,
        ("localization",),
        protocol,
        official,
        has_panoramas=False,
        heading_range=heading_range,
    )


read_same_area = partial(_read, SAME_AREA)
read_cross_area = partial(_read, CROSS_AREA)


def _parse_test(line: str) -> tuple[str, _Offsets]:
    frame, ahead, left, turn = line.split()
    offsets = _Offsets(float(ahead), float(left), float(turn))
    if not all(abs(offset) <= 1 for offset in offsets):
        raise ValueError(line)
    return _checked_frame(frame), offsets


def _parse_training(draw: int, line: str) -> tuple[str, _Offsets]:
    rng = np.random.default_rng(int(digest(draw, line), 16))
    return _checked_frame(line), _Offsets(*rng.uniform(-1, 1, 3).tolist())


def _checked_frame(frame: str) -> str:
    if frame.count("/") != 2 or len(frame.split()) > 1:
        raise ValueError(frame)
    return frame


def _intrinsics(raw: Path, day: str) -> Intrinsics:
    advice = "Each day's calibration is a download of its own, beside KITTI's raw drives."
    file = locate(raw, [f"{day}/calib_cam_to_cam.txt"], advice)
    try:
        _, after = read_text(file).split("P_rect_02:")
        fx, _, cx, _, _, fy, cy = map(float, after.split()[:7])
    except ValueError as error:
        raise DataError(f"{file} has no sound line P_rect_02. Restore the file.") from error
    return Intrinsics(fx, fy, cx, cy)


def make_tile(map_file: Path, decoding: Decoding, oxts: Path, shift: complex, turn: float) -> Image:
    """Take the benchmark's steps one by one, since a single warp would give other pixels.

    The map is turned until the car faces right, centred on the camera, shifted by `shift` pixels
    to the right and downwards, turned by `turn` degrees counter-clockwise, and cropped.
    """
    image = PIL.Image.fromarray(read_image(map_file, decoding))
    if min(image.size) < TILE_SIDE:
        raise DataError(f"{map_file} is smaller than a tile. Use the maps as they were downloaded.")
    image = image.rotate(-math.degrees(_yaw(oxts)))
    to_camera = complex(CAMERA_AHEAD, CAMERA_RIGHT) / METRES_PER_PIXEL
    image = _middle_moved(
        _middle_moved(image, -to_camera, _SIDE_BEFORE_SHIFT), shift, _SIDE_BEFORE_TURN
    )
    left, top = ((side - TILE_SIDE) // 2 for side in image.size)
    return np.array(image.rotate(turn).crop((left, top, left + TILE_SIDE, top + TILE_SIDE)))


def _middle_moved(image: PIL.Image.Image, by: complex, side: int) -> PIL.Image.Image:
    left, top = (max(0, (length - side) // 2) for length in image.size)
    size = (image.width - 2 * left, image.height - 2 * top)
    matrix = (1, 0, left - by.real, 0, 1, top - by.imag)
    return image.transform(size, PIL.Image.Transform.AFFINE, matrix, PIL.Image.Resampling.BILINEAR)


def _yaw(oxts: Path) -> float:
    """Radians counter-clockwise from east."""
    try:
        yaw = float(read_text(oxts).split()[5])
    except (ValueError, IndexError):
        yaw = math.nan
    if not math.isfinite(yaw):
        raise DataError(f"{oxts} has no yaw as its sixth value. Restore it from the download.")
    return yaw
