"""KITTI, on files written to the benchmark's description. No real image has been tried."""

import math

import cv2
import numpy as np
import PIL.Image
import pytest

import pytest_cvgl
from pytest_cvgl import DataError, OptionError, Pose, cli, evaluate, open_dataset
from support.layouts import save, save_text
from support.pictures import scene

SCALE = 0.1958285
DRIVE = "2011_09_30/2011_09_30_drive_0018_sync"
# The second line is test1's second, and the first frame serves two queries.
LINES = [
    (0, "-0.9 0.95 6.6920664e-05"),
    (1, "0.37390798 0.36219868 -0.75242347"),
    (0, "1 -1 0.25"),
    (2, "0.1 -0.6 1.0"),
]
YAWS = [0.4, -2.5, 3.0]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Each map has a red dot under the camera, and a green one 20 m ahead of it."""
    root = tmp_path_factory.mktemp("kitti")
    for frame, yaw in enumerate(YAWS):
        ahead, right = np.array([[math.cos(yaw), -math.sin(yaw)], [math.sin(yaw), math.cos(yaw)]])
        satmap = cv2.resize(scene(64, 64, frame), (1280, 1280)) // 3
        for metres, colour in ((1.08, (255, 0, 0)), (21.08, (0, 255, 0))):
            x, y = 16 * (639.5 + (metres * ahead + 0.26 * right) / SCALE)
            cv2.circle(satmap, (round(x), round(y)), 16 * 5, colour, -1, shift=4)
        save(root / f"satmap/{DRIVE}/{frame:010}.png", satmap)
        save(root / f"raw_data/{DRIVE}/image_02/data/{frame:010}.png", scene(38, 124, frame))
        save_text(root / f"raw_data/{DRIVE}/oxts/data/{frame:010}.txt", f"49 8.4 112 0 0 {yaw} 1\n")
    save_text(
        root / "raw_data/2011_09_30/calib_cam_to_cam.txt",
        "P_rect_01: 1 0 2 0 0 3 4 0\nP_rect_02: 7.07e+02 0 6.01e+02 46.8 0 7.08e+02 183.1 0.1\n",
    )
    test = "".join(f"{DRIVE}/{frame:010}.png {numbers}\n" for frame, numbers in LINES)
    save_text(root / "test1_files.txt", test)
    save_text(root / "code/test2_files.txt", test)
    save_text(root / "train_files.txt", "".join(f"{DRIVE}/{n:010}.png\n" for n in range(3)))
    return root


class FindsTheDots(pytest_cvgl.LocalizationModel):
    def prepare_ground(self, image, meta):
        return np.array([*meta.intrinsics, meta.heading_range])

    def prepare_aerial(self, image):
        dots = [np.argwhere(image[..., channel] > 170).mean(axis=0) for channel in (0, 1)]
        return np.array(dots)[:, ::-1] + 0.5

    def localize(self, ground, aerial):
        self.ground = ground
        right, down = (aerial[:, 1] - aerial[:, 0]).T
        return Pose(aerial[:, 0] / 512, right.atan2(-down).rad2deg())


@pytest.mark.parametrize(("split", "heading_range"), [("test", 10), ("test", 180), ("train", 180)])
def test_a_marker_at_the_true_pose_is_found(root, split, heading_range):
    dataset, model = (
        open_dataset("kitti-same", root, split, heading_range=heading_range),
        FindsTheDots(),
    )
    score = evaluate(model, dataset, "clean", loaders=0)["clean"]
    assert score["p99_error"] < 0.5 * SCALE
    assert score["p99_heading_error"] < 0.3
    assert model.ground[0].tolist() == [707, 708, 601, 183.1, heading_range]


@pytest.mark.parametrize(
    ("heading_range", "pose"), [(10, (298.70, 224.33, 97.524)), (180, (254.75, 309.15, 225.436))]
)
def test_the_truth_of_a_real_line(root, heading_range, pose):
    dataset = open_dataset("kitti-cross", root, heading_range=heading_range, index=root / "code")
    query = dataset.queries[1]
    assert (*query.positions[0][1:], query.heading) == pytest.approx(pose, abs=0.005)
    assert dataset.protocol == {"heading_range": str(heading_range)}


def test_tiles_equal_the_five_steps_on_the_whole_map(root):
    dataset = open_dataset("kitti-same", root, heading_range=180)
    for tile, (frame, numbers) in zip(dataset.gallery, LINES, strict=True):
        a, b, t = map(float, numbers.split())
        image = PIL.Image.open(tile.path).rotate(-math.degrees(YAWS[frame]))
        for right, down in ((-1.08, -0.26), (20 * a, -20 * b)):
            matrix = (1, 0, -right / SCALE, 0, 1, -down / SCALE)
            image = image.transform(image.size, PIL.Image.AFFINE, matrix, PIL.Image.BILINEAR)
        expected = np.array(image.rotate(180 * t))[384:896, 384:896]
        assert abs(tile.read().astype(int) - expected).mean() < 0.02


def test_training_offsets_are_seeded(root):
    first, again, other = (
        [q.positions for q in open_dataset("kitti-cross", root, "train", draw=draw).queries]
        for draw in (0, 0, 1)
    )
    assert first == again != other


def test_an_export_keeps_the_queries_of_one_photograph_apart(root, tmp_path):
    export = ["export", f"--data=kitti-same={root}", "--subsets=snow-1", "-o", str(tmp_path / "C")]
    assert cli.main(export) == 0
    files = list((tmp_path / "C/severity-1").rglob("*.png"))
    assert len({path.read_bytes() for path in files}) == len(LINES)
    stored = open_dataset("kitti-same", root, corrupted=tmp_path / "C")
    assert evaluate(FindsTheDots(), stored, "snow-1", loaders=0)["snow-1"]["within@1m"] == 1


def test_what_is_absent_or_wrong_is_named(root, tmp_path):
    with pytest.raises(DataError, match=r"test2_files.txt.*index=DIR"):
        open_dataset("kitti-cross", root)
    with pytest.raises(OptionError, match="ordinary photographs"):
        open_dataset("kitti-same", root, heading="unknown")
    save_text(tmp_path / "test1_files.txt", f"{DRIVE}/0000000000.png\n")  # as in the older lists
    with pytest.raises(DataError, match="line 1: expected a frame's path and three numbers"):
        open_dataset("kitti-same", root, index=tmp_path)
    save_text(tmp_path / "test1_files.txt", f"{DRIVE}/0000000009.png 0 0 0\n")
    with pytest.raises(DataError, match=r"oxts/data/0000000009.txt"):
        open_dataset("kitti-same", root, index=tmp_path)
