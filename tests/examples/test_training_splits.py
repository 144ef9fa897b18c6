"""`cvgl-train` learns from each dataset's training split, and never from what it is scored on."""

import shutil

import numpy as np
import pytest
from pytest_cvgl_examples.training import pairs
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


def manifest(root):
    for number in range(6):
        save_pair(root / f"g{number}.jpg", root / f"a{number}.jpg", number)
    rows = (f"g{n}.jpg,a{n}.jpg,{'train' if n < 4 else 'test'}\n" for n in range(6))
    save_text(root / "manifest.csv", "ground,aerial,split\n" + "".join(rows))
    return {}


@pytest.mark.parametrize(
    ("name", "write", "model", "family"),
    [
        ("cvusa", cvusa, "safa", "cvusa"),
        ("cvact-val", cvact, "safa", "cvact"),
        ("cvact-test", cvact, "dsm", "cvact"),
        ("vigor-same", vigor, "cvlocationtrans", "vigor"),
        ("robotcar", oxford, "cvlocationtrans", "robotcar"),
        ("csv", manifest, "safa", "cvusa"),
    ],
)
def test_it_trains_on_the_training_split_alone(
    tmp_path, monkeypatch, capsys, name, write, model, family
):
    monkeypatch.setattr(robotcar, "MAP_SIZE", (2000, 2200))
    arguments, seen, load = write(tmp_path), set(), pairs.Batches._pair
    path = tmp_path / "manifest.csv" if name == "csv" else tmp_path

    def recording(self, step, number):
        seen.add(self.dataset.queries[number].id)
        return load(self, step, number)

    monkeypatch.setattr(pairs.Batches, "_pair", recording)
    data = f"--data={name}={path}", *(f"--data-arg={k}={v}" for k, v in arguments.items())
    sizes = (f"--set={key}={value}" for key, value in SMALL[model].items())
    recipe = "--from-scratch", "--batch-size=2", "--epochs=1", "--device=cpu"
    assert main([model, *data, *sizes, *recipe, f"-o{tmp_path}/w.pth"]) == 0
    assert " ".join(f"--cvgl-{word[2:]}" for word in data) in capsys.readouterr().out
    assert len(seen) == 4
    assert seen.isdisjoint(query.id for query in open_dataset(name, path, **arguments).queries)
    assert adapter(model)(tmp_path / "w.pth").family == family
