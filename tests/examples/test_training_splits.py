"""`cvgl-train` learns from each dataset's training split, and never from what it is scored on."""

import shutil

import numpy as np
import pytest
import torch
from pytest_cvgl_examples.training import loop, pairs
from pytest_cvgl_examples.training.command import main

from pytest_cvgl import open_dataset
from pytest_cvgl.datasets import robotcar
from support.layouts import save, save_pair, save_text, write_cvact, write_cvusa
from support.pictures import scene
from support.small_models import SMALL, adapter

# Each of these writes four pairs to train on and a few to test on, and returns its arguments.


def cvusa(root):
    lines = (write_cvusa(root, 6) / "splits/val-19zl.csv").read_text().splitlines(keepends=True)
    save_text(root / "splits/train-19zl.csv", "".join(lines[:4]))
    save_text(root / "splits/val-19zl.csv", "".join(lines[4:]))
    return {}


def cvact(root):
    write_cvact(root, [(20.0 * n, 0) for n in range(6)], val=[4, 5], test=[4, 5], train=range(4))
    return {}


def vigor(root):
    tiles = [f"satellite_41.{n}_-87.7.png" for n in range(6)]
    lines = []
    for number, tile in enumerate(tiles):
        panorama = f"{number},41.{number},-87.7,.jpg"
        save(root / "Chicago/panorama" / panorama, scene(64, 128, number))
        save(root / "Chicago/satellite" / tile, scene(640, 640, number))
        lines.append(panorama + f" {tile} 23 -29" * 4 + "\n")
    folder = root / "splits/Chicago"
    save_text(folder / "satellite_list.txt", "\n".join(tiles))
    save_text(folder / "same_area_balanced_train.txt", "".join(lines[:4]))
    save_text(folder / "same_area_balanced_test.txt", "".join(lines[4:]))
    return {"cities": "Chicago"}


def oxford(root):
    lines = [f"2015-a/ground/{n}.png unused {619_400 + n} 5736195\n" for n in range(6)]
    for number, line in enumerate(lines):
        save(root / line.split()[0], scene(40, 60, number))
    save(root / "satellite_map_new.png", scene(2200, 2000))
    save_text(root / "Oxford_split/training.txt", "".join(lines[:4]))
    for number, line in enumerate([*lines[4:], lines[5].replace("2015-a", "2015-b")], 1):
        save_text(root / f"Oxford_split/test{number}_j.txt", line)
    shutil.copytree(root / "2015-a", root / "2015-b")
    np.save(root / "Oxford_split/train_yaw.npy", np.zeros(4))
    np.save(root / "Oxford_split/test_yaw.npy", np.zeros(3))
    return {}


def kitti(root):
    frames = [f"day/drive/{number}" for number in range(6)]
    for number in range(6):
        save(root / f"satmap/day/drive/{number}.jpg", scene(512, 512, number))
        save(root / f"raw_data/day/drive/image_02/data/{number}.jpg", scene(38, 124, number))
        save_text(root / f"raw_data/day/drive/oxts/data/{number}.txt", "49 8.4 112 0 0 0.4")
    save_text(root / "raw_data/day/calib_cam_to_cam.txt", "P_rect_02: 707 0 601 47 0 707 183")
    save_text(root / "train_files.txt", "".join(f"{frame}.jpg\n" for frame in frames[:4]))
    save_text(root / "test1_files.txt", "".join(f"{frame}.jpg 0 0 0\n" for frame in frames[4:]))
    return {}


def university(root):
    """Each building has two drone views."""
    folders = ("train/drone", "train/satellite"), ("test/query_drone", "test/gallery_satellite")
    for number in range(6):
        (drone, satellite), building = folders[number // 4], number // 2
        save(root / drone / f"{building}/{number}.jpg", scene(40, 40, number))
        save(root / satellite / f"{building}/tile.jpg", scene(40, 40, building))
    return {}


def manifest(root):
    for number in range(6):
        save_pair(root / f"g{number}.jpg", root / f"a{number}.jpg", number)
    rows = (f"g{n}.jpg,a{n}.jpg,{'train' if n < 4 else 'test'}\n" for n in range(6))
    save_text(root / "manifest.csv", "ground,aerial,split\n" + "".join(rows))
    return {}


def train(model, folder, *options):
    sizes = (f"--set={key}={value}" for key, value in SMALL[model].items())
    recipe = "--from-scratch", "--batch-size=4", "--epochs=1", "--device=cpu"
    return main([model, *sizes, *recipe, f"-o{folder}/w.pth", *options])


@pytest.mark.parametrize(
    ("name", "write", "model", "family"),
    [
        ("cvusa", cvusa, "safa", "cvusa"),
        ("cvact-val", cvact, "safa", "cvact"),
        ("cvact-test", cvact, "dsm", "cvact"),
        ("vigor-same", vigor, "cvlocationtrans", "vigor"),
        ("robotcar", oxford, "cvlocationtrans", "robotcar"),
        ("kitti-same", kitti, "cvlocationtrans", "kitti"),
        ("university-drone", university, "sample4geo", "university"),
        ("csv", manifest, "safa", "cvusa"),
    ],
)
def test_it_trains_on_the_training_split_alone(
    tmp_path, monkeypatch, capsys, name, write, model, family
):
    monkeypatch.setattr(robotcar, "MAP_SIZE", (2000, 2200))
    arguments, seen, load = write(tmp_path), set(), pairs.Batches._pair
    path = tmp_path / "manifest.csv" if name == "csv" else tmp_path

    def recording(self, dataset, step, number):
        seen.add(dataset.queries[number].id)
        return load(self, dataset, step, number)

    monkeypatch.setattr(pairs.Batches, "_pair", recording)
    data = f"--data={name}={path}", *(f"--data-arg={k}={v}" for k, v in arguments.items())
    assert train(model, tmp_path, *data, "--batch-size=2") == 0
    assert " ".join(f"--cvgl-{word[2:]}" for word in data) in capsys.readouterr().out
    assert len(seen) == 4
    assert seen.isdisjoint(query.id for query in open_dataset(name, path, **arguments).queries)
    assert adapter(model)(tmp_path / "w.pth").family == family


@pytest.fixture
def batches(monkeypatch):
    """What the training loop is given, in order."""
    given = []
    monkeypatch.setattr(loop.Training, "_learn_from", lambda _, batch: given.append(batch) or 0)
    return given


def test_kittis_tiles_are_drawn_anew_in_each_epoch(tmp_path, batches):
    kitti(tmp_path)
    assert train("mcc", tmp_path, f"--data=kitti-same={tmp_path}", "--epochs=2") == 0
    for draw, batch in enumerate(batches):
        queries = open_dataset("kitti-same", tmp_path, "train", draw=draw).queries
        cameras = sorted([x / 512, y / 512] for query in queries for _, x, y in query.positions)
        np.testing.assert_allclose(sorted(batch.points.tolist()), cameras, atol=1e-6)
    assert len(batches) == 2


def test_two_views_of_one_building_are_not_each_others_negatives(tmp_path, batches):
    university(tmp_path)
    assert train("sample4geo", tmp_path, f"--data=university-drone={tmp_path}") == 0
    (batch,) = batches
    assert batch.matches.sum() == 8
    assert batch.matches.tolist() == [[a.equal(b) for a in batch.aerial] for b in batch.aerial]


def test_every_true_tile_is_trained_on_and_none_is_a_negative(tmp_path, batches):
    """An image's grey level is its number. Only image 0 has a further true tile, which is 1."""
    for number in range(4):
        save(tmp_path / f"{number}.png", np.full((32, 32, 3), number, np.uint8))
    rows = (f"{n}.png,{n}.png,train,{'' if n else '1.png'}\n" for n in range(4))
    save_text(tmp_path / "m.csv", "ground,aerial,split,other_aerials\n" + "".join(rows))
    assert train("cvft", tmp_path, f"--data=csv={tmp_path}/m.csv", "--epochs=8") == 0
    true, drawn = {(0, 1), *((n, n) for n in range(4))}, set()
    for batch in batches:
        ground, aerial = (images[:, 0, 0, 0].tolist() for images in batch[:2])
        assert batch.matches.tolist() == [[(g, a) in true for a in aerial] for g in ground]
        drawn.update(zip(ground, aerial, strict=True))
    assert drawn == true


def test_the_vigor_baseline_gets_a_positive_and_a_semi_positive(tmp_path, batches):
    data = "--data=demo-vigor", "--data-arg=size=8", "--data-arg=shrink=8"
    assert train("vigor-baseline", tmp_path, *data, "--batch-size=8", "--turns") == 0
    (batch,) = batches
    # Neighbouring tiles are 36.48 m apart, and New York's are 640 × 0.113248 m wide.
    steps = (batch.semi_positive_points - batch.points).abs() * 640 * 0.113248 / 36.48
    torch.testing.assert_close(steps, steps.round(), atol=0.01, rtol=0)
    assert steps.amax(dim=1).round().tolist() == [1] * 8
    assert (batch.points - 0.5).abs().max() < 0.26


def test_dsm_trains_on_a_narrow_view_at_the_width_that_it_is_scored_at(tmp_path, batches):
    cvusa(tmp_path)
    assert train("dsm", tmp_path, f"--data=cvusa={tmp_path}", "--data-arg=fov=270") == 0
    assert batches[0].ground.shape == (4, 32, 48, 3)


@pytest.mark.parametrize(
    ("model", "name", "write", "options", "message"),
    [
        ("safa", "university-drone", university, "", "not panoramas, and safa has no sizes"),
        ("sample4geo", "university-satellite", university, "", "Train on university-drone"),
        ("sample4geo", "university-drone", university, "--turns", "Only whole panoramas"),
        ("safa", "cvusa", cvusa, "--turns --data-arg=fov=270", "Only whole panoramas"),
        ("vigor-baseline", "cvusa", cvusa, "", "learns localization, and cvusa has no truth"),
        (
            "vigor-baseline",
            "kitti-same",
            kitti,
            "",
            "learns retrieval, and kitti-same has no truth",
        ),
    ],
)
def test_a_dataset_that_cannot_train_the_model_is_refused(
    tmp_path, capsys, model, name, write, options, message
):
    write(tmp_path)
    assert train(model, tmp_path, f"--data={name}={tmp_path}", *options.split()) == 1
    assert message in capsys.readouterr().err
