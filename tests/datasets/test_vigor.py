import shutil
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest

from pytest_cvgl import DataError, OptionError, evaluate, open_dataset
from pytest_cvgl.gates.guessing import no_better_than_guessing
from pytest_cvgl.geometry import metres_between
from pytest_cvgl.subsets import CLEAN
from support.adapters import CentreGuess, MarkerFinder, Pixels
from support.layouts import save, save_text, touch, with_blank_images
from support.pictures import scene
from support.poses import ObeysTheImage, haversine, numbered_tile, spelling

# A real line of Chicago's corrected labels, whose camera is at row 343, column 349.
PANORAMA = "L-1poX8YZAmBZVLMqBu-4w,41.877949,-87.689396,.jpg"
TILES = {
    "satellite_41.877971796211014_-87.68943505304125.png": "23.0 -29.0",
    "satellite_41.877971796211014_-87.68899446364951.png": "20.0 300.0",
    "satellite_41.877643723758375_-87.68943505304125.png": "-304.0 -32.0",
    "satellite_41.877643723758375_-87.68899446364951.png": "-307.0 297.0",
}
MARKS = [(349, 343), (20, 340), (352, 16), (23, 13)]
DISTRACTOR = "satellite_41.9_-87.7.png"


@pytest.fixture
def root(tmp_path):
    for number, (name, (x, y)) in enumerate(
        zip([*TILES, DISTRACTOR], [*MARKS, (9, 9)], strict=True)
    ):
        tile = scene(640, 640, number) // 2
        tile[y - 1 : y + 1, x - 1 : x + 1] = (255, 0, 0)
        save(tmp_path / "Chicago/satellite" / name, tile)
    save(tmp_path / "Chicago/panorama" / PANORAMA, scene(64, 128) // 2)
    folder = tmp_path / "splits__corrected/Chicago"
    line = " ".join([PANORAMA, *(f"{name} {offsets}" for name, offsets in TILES.items())])
    for name in ("same_area_balanced_test", "pano_label_balanced"):
        save_text(folder / f"{name}__corrected.txt", line)
    save_text(folder / "satellite_list.txt", "\r\n".join([DISTRACTOR, *TILES]))
    return tmp_path


def clean_score(model, root, name="vigor-same", **args):
    return evaluate(model, open_dataset(name, root, cities="Chicago", **args), "clean")["clean"]


@pytest.mark.parametrize("name", ["vigor-same", "vigor-cross"])
@pytest.mark.parametrize(("pairs", "count"), [("positives", 1), ("pos+semi-pos", 4)])
def test_a_marker_at_the_true_position_is_found_exactly(root, name, pairs, count):
    score = clean_score(MarkerFinder(), root, name, pairs=pairs)
    assert score.results.outcomes["localization", score.subset]["error"].tolist() == [[0] * count]


def test_each_label_set_has_its_own_scale_and_both_need_a_choice(root):
    original = shutil.copytree(root / "splits__corrected", root / "splits") / "Chicago"
    for path in original.glob("*__corrected.txt"):
        path.rename(str(path).replace("__corrected", ""))
    with pytest.raises(OptionError, match="labels=corrected or labels=original"):
        clean_score(CentreGuess(), root)
    for labels, scale in {"original": 0.114, "corrected": 0.111262}.items():
        score = clean_score(CentreGuess(), root, labels=labels)
        assert score["mean_error"] == pytest.approx(np.hypot(23, 29) * scale, abs=5e-4)
        assert score.results.provenance["dataset_protocol"]["labels"] == labels


def test_a_semi_positive_on_top_is_a_hit_but_not_recall(root):
    both = cv2.addWeighted(scene(64, 128, 1), 0.3, scene(64, 128, 0), 0.2, 0)
    save(root / "Chicago/panorama" / PANORAMA, both)
    score = clean_score(Pixels(), root)
    assert (score["recall@1"], score["hit_rate"]) == (0, 1)
    assert score["median_error"] == pytest.approx(np.hypot(20, 300) * 0.111262, abs=0.3)


def test_sample4geos_folders_and_ccvpes_label_names(root):
    for old, new in (("panorama", "ground"), ("satellite", "satellite")):
        (root / new).mkdir()
        (root / "Chicago" / old).rename(root / new / "Chicago")
    folder = (root / "splits__corrected").rename(root / "splits_new") / "Chicago"
    (folder / "same_area_balanced_test__corrected.txt").rename(
        folder / "same_area_balanced_test.txt"
    )
    assert (
        clean_score(CentreGuess(), root).results.provenance["dataset_protocol"]["labels"]
        == "corrected"
    )


def test_resized_tiles_are_refused(root):
    save(root / "Chicago/satellite" / next(iter(TILES)), scene(320, 320))
    with pytest.raises(DataError, match="is 320×320, but its labels and scale are for 640×640"):
        clean_score(CentreGuess(), root)


def test_cities_are_all_required_unless_narrowed(root):
    with pytest.raises(DataError, match=r"NewYork.*cities="):
        open_dataset("vigor-same", root)
    with pytest.raises(OptionError, match="Did you mean 'NewYork'"):
        open_dataset("vigor-same", root, cities="New York")


@pytest.fixture(scope="module")
def real_root(reference_dir, tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("vigor")
    labels = tmp_path / "splits__corrected"
    labels.symlink_to(reference_dir / "data/index/VIGOR/splits__corrected")
    for city in labels.iterdir():
        lines = (city / "same_area_balanced_test__corrected.txt").read_text().splitlines()
        touch(tmp_path / city.name / "panorama" / line.split()[0] for line in lines)
        names = (city / "satellite_list.txt").read_text().split()
        touch(tmp_path / city.name / "satellite" / name for name in names)
    return tmp_path


def test_the_centre_guess_on_the_real_labels(real_root):
    dataset = open_dataset("vigor-same", real_root, cities="Chicago,Seattle")
    assert len(dataset.queries) == dataset.official_queries == 12_739 + 11_875
    assert len(dataset.gallery) == 22_308 + 20_776
    for query in dataset.queries[::97]:
        tile, at = dataset.tile(query.tile), query.positions[0]
        labelled = np.hypot(at.x - 320, at.y - 320) * tile.metres_per_pixel
        assert metres_between(np.array(query.point), np.array(tile.point)) == pytest.approx(
            labelled, abs=0.6
        )

    stand_in = with_blank_images(dataset, real_root, 640)
    results = evaluate(CentreGuess(), stand_in, "clean", batch_size=256)
    for city, expected in {"Chicago": (13.994, 14.542), "Seattle": (14.133, 14.735)}.items():
        ours = [results["clean"].value(f"{name}_error", group=city) for name in ("mean", "median")]
        assert ours == pytest.approx(expected, abs=6e-4)
    assert no_better_than_guessing(results, "localization")


def test_a_city_keeps_its_rotations_from_the_whole_split(real_root):
    draws = 360 * np.random.RandomState(0).uniform(size=52_605)
    assert draws[:3] == pytest.approx([197.57286, 257.46817, 216.99482], abs=1e-5)  # CCVPE's file
    dataset = open_dataset("vigor-same", real_root, cities="Chicago,Seattle", heading="unknown")
    expected = 360 - np.r_[draws[13_884 : 13_884 + 11_875], draws[-12_739:]]
    assert [query.heading for query in dataset.queries] == pytest.approx(expected)


def test_end_to_end_metres_agree_with_degrees_on_the_real_labels(real_root):
    """The model retrieves a tile of the query's own, or any other, and answers a fixed point."""
    whole = open_dataset("vigor-same", real_root, cities="Chicago,Seattle")
    queries, rng = whole.queries[::200], np.random.default_rng(0)
    chosen = [
        rng.choice([query.tile, *query.overlapping, queries[rng.integers(len(queries))].tile])
        for query in queries
    ]
    tiles = sorted({*chosen, *(t for query in queries for t in (query.tile, *query.overlapping))})
    points = rng.random((len(queries), 2))
    for n, query in enumerate(queries):
        if chosen[n] == query.tile:  # a perfect answer, by the labels
            points[n] = np.divide(query.positions[0][1:], 640)
    for n, tile in enumerate(chosen):
        save(real_root / f"{n}.png", spelling(tiles.index(tile), *points[n]))
    dataset = replace(
        whole,
        queries=[query._replace(path=real_root / f"{n}.png") for n, query in enumerate(queries)],
        gallery=[
            whole.tile(name)._replace(cut=partial(numbered_tile, number))
            for number, name in enumerate(tiles)
        ],
    )
    results = evaluate(ObeysTheImage(), dataset, "clean", tasks="end_to_end")
    ours = dict(
        zip(
            results.truth.ids,
            results.outcomes["end_to_end", CLEAN]["error"][:, 0] / 1000,
            strict=True,
        )
    )
    for query, tile, (x, y) in zip(queries, chosen, points, strict=True):
        latitude, longitude = map(float, tile.removesuffix(".png").split("_")[1:])
        degrees = np.degrees(640 * whole.tile(tile).metres_per_pixel / 6_371_004)
        answer = (
            latitude - (y - 0.5) * degrees,
            longitude + (x - 0.5) * degrees / np.cos(np.radians(latitude)),
        )
        camera = map(float, query.id.split(",")[1:3])
        assert ours[query.id] == pytest.approx(haversine(*answer, *camera), abs=0.003)
        assert tile != query.tile or ours[query.id] < 0.6
    assert max(ours.values()) > 2_500_000  # from Chicago to Seattle


@pytest.mark.parametrize("city", ["Chicago", "Seattle"])
def test_corrected_labels_under_the_original_name_are_refused(real_root, tmp_path, city):
    (tmp_path / city).symlink_to(real_root / city)
    folder = shutil.copytree(real_root / "splits__corrected" / city, tmp_path / "splits" / city)
    folder.chmod(0o755)
    for path in folder.glob("*__corrected.txt"):
        path.rename(str(path).replace("__corrected", ""))
    with pytest.raises(
        DataError, match=r"holds the corrected labels\. Move them to splits__corrected"
    ):
        open_dataset("vigor-same", tmp_path, cities=city)
