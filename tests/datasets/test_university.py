"""University-1652, on its real listings and on a small copy of its layout."""

import gzip
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from pytest_cvgl_examples.parts.trainable import Untrained
from pytest_cvgl_examples.sample4geo import Sample4Geo

import pytest_cvgl
from pytest_cvgl import DataError, Subset, evaluate, judge, open_dataset
from pytest_cvgl.evaluation.planning import make_plan
from pytest_cvgl.evaluation.provenance import blank_results
from pytest_cvgl.options import Options
from pytest_cvgl.tasks.ranking import Ranker
from support.adapters import thumbnail
from support.layouts import save, touch
from support.pictures import scene


@pytest.fixture(scope="module")
def listed(reference_dir, tmp_path_factory):
    root = tmp_path_factory.mktemp("university")
    for listing in (reference_dir / "data/index/University-1652").glob("*.txt.gz"):
        touch(root / name for name in gzip.decompress(listing.read_bytes()).decode().split())
    return root


@pytest.mark.parametrize(
    ("name", "sizes", "kept", "removed"),
    [
        (
            "university-drone",
            (37_855, 951, 11),
            (0.1453, 0.5732, 1.1438, 1.2865, 0.5232),
            (0.1453, 0.7159, 1.4291, 1.5718, 0.5825),
        ),
        (
            "university-satellite",
            (701, 51_355, 515),
            (0.1427, 0.1427, 0.1427, 1.1412, 0.5345),
            (0.1427, 0.1427, 0.1427, 1.4265, 0.5974),
        ),
    ],
)
def test_ranking_the_real_gallery_in_name_order(listed, name, sizes, kept, removed):
    for distractors, expected in {"keep": kept, "remove": removed}.items():
        dataset = open_dataset(name, listed, distractors=distractors)
        if distractors == "keep":
            assert (len(dataset.queries), len(dataset.gallery), dataset.one_percent) == sizes
        # The files are all empty, so their sizes need not be read.
        plan = make_plan(replace(dataset, generated_as="empty"), Options(), ["retrieval"])
        names = [tile.id for tile in dataset.gallery]
        scores = -torch.arange(len(names)).float().repeat(len(plan.queries), 1)
        ranker = Ranker(dataset, names, names, torch.device("cpu"))
        columns, results = ranker.outcomes(scores, plan.queries, False), blank_results(plan)
        results.outcomes["retrieval", Subset("clean")] = {
            key: column.numpy() for key, column in columns.items()
        }
        metrics = "recall@1", "recall@5", "recall@10", "recall@1%", "ap"
        assert [100 * results["clean"][m] for m in metrics] == pytest.approx(expected, abs=6e-5)
        assert results.provenance["dataset_protocol"] == {"distractors": distractors}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Twelve buildings and two distractors. Drone views are 48 pixels wide, and satellites' 40."""
    root = tmp_path_factory.mktemp("small") / "University-Release"
    for building in range(14):
        satellite = scene(40, 40, building)
        for folder in ("test/gallery_", *("test/query_", "train/") * (building < 12)):
            save(root / f"{folder}satellite/{building:04}/{building:04}.jpg", satellite)
            for view in (1, 2, 3):
                drone = cv2.addWeighted(satellite, 0.8, scene(40, 40, 99 * view + building), 0.2, 0)
                path = root / f"{folder}drone/{building:04}/image-0{view}.jpeg"
                save(path, cv2.resize(drone, (48, 48)))
    touch([root / "test/query_drone/0000/._image-01.jpeg", root / "test/query_drone/.DS_Store"])
    return root.parent


class KnowsItsViews(pytest_cvgl.RetrievalModel):
    """Fails if a method gets the other view, and notes the images that each view has had."""

    def __init__(self):
        super().__init__()
        self.seen = {48: set(), 40: set()}

    def noted(self, image, side):
        assert len(image) == side
        self.seen[side].add(image.tobytes())
        return thumbnail(image)

    def prepare_ground(self, image):
        return self.noted(image, 48)

    def prepare_aerial(self, image):
        return self.noted(image, 40)

    def encode_ground(self, batch):
        return torch.nn.functional.pad(batch.flatten(1), (0, 1))  # longer than a tile's

    def encode_aerial(self, batch):
        return batch.flatten(1)

    def similarity(self, ground, aerial, meta):
        assert {own.width for own in meta.ground} == {48}
        return -torch.cdist(ground[:, :-1], aerial)


@pytest.mark.parametrize(
    ("name", "drones"), [("university-drone", 36), ("university-satellite", 42)]
)
def test_drone_images_go_to_the_ground_methods_and_are_corrupted(root, name, drones):
    model, dataset = KnowsItsViews(), open_dataset(name, root)
    results = evaluate(model, dataset, "shot_noise-1", loaders=0)
    assert judge(results)
    assert results["clean"]["ap"] == results["clean"]["recall@1"] == 1
    assert len(model.seen[48]) >= 2 * drones
    assert len(model.seen[40]) <= 14 + 4  # the self-check damages four queries
    assert (results.truth.clusters is None) == (name == "university-satellite")


def test_the_training_split_and_a_building_without_its_tile(root, tmp_path):
    assert len(open_dataset("university-drone", root, "train").queries) == 36
    touch(
        tmp_path / f"test/{name}/a.jpg" for name in ("query_drone/0007", "gallery_satellite/0001")
    )
    with pytest.raises(DataError, match="no image of the buildings 0007"):
        open_dataset("university-drone", tmp_path)


def test_sample4geo_prepares_both_views_as_squares():
    model = Sample4Geo(Untrained({"backbone": "test_convnext"}), "university-satellite")
    image = np.zeros((512, 512, 3), np.uint8)
    assert model.prepare_ground(image).shape == model.prepare_aerial(image).shape == (384, 384, 3)
