import os
import pickle

import cv2
import numpy as np
import pytest

from pytest_cvgl import DataError, evaluate, open_dataset
from pytest_cvgl.datasets import robotcar
from pytest_cvgl.results.summary import subset_scores
from pytest_cvgl.subsets import CLEAN
from support.adapters import CentreGuess, MarkerFinder
from support.layouts import save, save_text, touch, with_blank_images
from support.pictures import scene
from support.poses import FixedPose

# A control point near the top-left corner of the map, and two places close to it.
FRAMES = {
    "2015-a": (619_400, 5_736_195),
    "2015-b": (619_470, 5_736_140),
    "2015-c": (619_345, 5_736_110),
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A corner of the map, with a red dot under each camera."""
    monkeypatch.setattr(robotcar, "MAP_SIZE", (2000, 2200))
    city = np.full((2200, 2000, 3), 90, np.uint8)
    for number, (traversal, (east, north)) in enumerate(FRAMES.items(), 1):
        name = f"{traversal}/ground/{east}_{north}.png"
        save(tmp_path / name, scene(40, 60))
        save_text(tmp_path / f"Oxford_split/test{number}_j.txt", f"{name} unused {east} {north}\n")
        east, north = east - 619_400, north - 5_736_195  # from the control point at (900, 900)
        x, y = 901 + 10.8 * east + 0.257 * north, 900 + 0.258 * east - 10.83 * north
        cv2.circle(city, (round(x), round(y)), 4, (255, 0, 0), -1)
    save(tmp_path / "satellite_map_new.png", city)
    np.save(tmp_path / "Oxford_split/test_yaw.npy", np.radians([90 + 90, 90 - 35, 90 + 200]))
    return tmp_path


@pytest.mark.parametrize("up", ["heading", "north"])
def test_the_marker_is_where_the_labels_say(root, up):
    score = evaluate(MarkerFinder(), open_dataset("robotcar", root, up=up), "clean")["clean"]
    assert score["p95_error"] < 3 * 0.0924


def test_heading_east_turns_east_to_the_top(root):
    north_up, heading_up = (
        open_dataset("robotcar", root, up=up).queries[0].positions[0] for up in ("north", "heading")
    )
    assert (heading_up.x, heading_up.y) == pytest.approx((north_up.y, 800 - north_up.x))


def test_the_map_is_decoded_once_for_each_machine(root, monkeypatch):
    decode = robotcar.CityMap._decode

    def counted(self):
        (root / f"decoded-by-{os.getpid()}").touch()
        return decode(self)

    monkeypatch.setattr(robotcar.CityMap, "_decode", counted)
    for _ in range(2):
        evaluate(CentreGuess(), open_dataset("robotcar", root), "fog")
    assert len(list(root.glob("decoded-by-*"))) == 1


def test_a_dataset_in_use_can_be_sent_to_another_process(root):
    dataset = open_dataset("robotcar", root)
    patch = dataset.gallery[1].read()
    sent = pickle.dumps(dataset)
    assert len(sent) < 10_000
    assert np.array_equal(pickle.loads(sent).gallery[1].read(), patch)


def test_the_map_obeys_the_bit_depth(root):
    patch, path = open_dataset("robotcar", root).gallery[1].read(), root / "satellite_map_new.png"
    cv2.imwrite(str(path), cv2.imread(str(path)).astype(np.uint16) * 16)
    assert np.array_equal(open_dataset("robotcar", root, bit_depth=12).gallery[1].read(), patch)
    with pytest.raises(DataError, match="bit_depth=12"):
        open_dataset("robotcar", root).gallery[1].read()


def test_a_scaled_map_and_unmatched_headings_are_refused(root):
    save(root / "satellite_map_new.png", scene(100, 100))
    with pytest.raises(DataError, match="not the whole 2000×2200 map"):
        evaluate(CentreGuess(), open_dataset("robotcar", root), "clean")
    np.save(root / "Oxford_split/test_yaw.npy", np.zeros(2))
    with pytest.raises(DataError, match="2 headings for 3 lines"):
        open_dataset("robotcar", root)


@pytest.fixture(scope="module")
def real_root(reference_dir, tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("robotcar")
    splits = tmp_path / "Oxford_split"
    splits.symlink_to(reference_dir / "data/index/RobotCar/Oxford_split")
    lines = [line for path in splits.glob("*.txt") for line in path.read_text().splitlines()]
    touch([tmp_path / "satellite_map_new.png", *(tmp_path / line.split()[0] for line in lines)])
    return tmp_path


def test_the_centre_guess_on_the_real_splits(real_root):
    dataset = open_dataset("robotcar", real_root)
    example = next(query for query in dataset.queries if "619787.1450088092" in query.id)
    assert example.positions[0][1:] == pytest.approx((408.91, 334.33), abs=0.005)

    stand_in = with_blank_images(dataset, real_root, 800)
    scores = subset_scores(evaluate(CentreGuess(), stand_in, "clean"), "localization", CLEAN)
    published = {
        "2015-08-14-14-54-57": (1673, 14.216, 14.949),
        "2015-08-12-15-04-18": (1708, 14.285, 14.929),
        "2015-02-10-11-58-05": (1708, 14.266, 14.879),
    }
    for traversal, expected in published.items():
        ours = [
            scores["groups"][traversal][key] for key in ("queries", "mean_error", "median_error")
        ]
        assert ours == pytest.approx(expected, abs=6e-4)
    means = [mean for _, mean, _ in published.values()]
    assert scores["across_groups"]["mean_error"] == pytest.approx(
        {"mean": np.mean(means), "deviation": np.std(means)}, abs=6e-4
    )


def test_always_answering_north_on_the_real_splits(real_root):
    """The check values come from CCVPE's heading array, projected along the true heading."""
    dataset = open_dataset("robotcar", real_root, up="north")
    assert dataset.queries[0].heading == pytest.approx(257.081, abs=5e-4)
    stand_in = with_blank_images(dataset, real_root, 800)
    clean = evaluate(FixedPose(heading=0), stand_in, "clean", batch_size=256)["clean"]
    published = {
        "2015-08-14-14-54-57": ((87.274, 88.738, 14.216, 9.073, 9.090), (1.20, 3.89, 7.53)),
        "2015-08-12-15-04-18": ((88.428, 91.130, 14.285, 9.132, 9.148), (1.46, 3.63, 7.73)),
        "2015-02-10-11-58-05": ((88.509, 90.138, 14.266, 9.004, 9.243), (1.58, 3.28, 6.73)),
    }
    names = "mean_heading", "median_heading", "mean", "mean_longitudinal", "mean_lateral"
    for traversal, (errors, recalls) in published.items():
        ours = [clean.value(f"{name}_error", group=traversal) for name in names]
        assert ours == pytest.approx(errors, abs=1e-3)
        ours = [100 * clean.value(f"heading_within@{n}deg", group=traversal) for n in (1, 3, 5)]
        assert ours == pytest.approx(recalls, abs=5e-3)


def test_only_north_up_patches_have_a_heading_and_they_can_do_without(root):
    assert not open_dataset("robotcar", root).has_headings
    headings = [query.heading for query in open_dataset("robotcar", root, up="north").queries]
    assert headings == pytest.approx([90, 325, 200])
    (root / "Oxford_split/test_yaw.npy").unlink()
    assert not open_dataset("robotcar", root, up="north").has_headings
