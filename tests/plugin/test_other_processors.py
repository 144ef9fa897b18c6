"""Work from a processor that rounds differently serves here, unless something really changed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pytest_cvgl_examples.polar import Polar

from pytest_cvgl import DataError, corrupt, evaluate, load_results, open_dataset
from pytest_cvgl.cli import main
from pytest_cvgl.corruptions.frost_textures import procedural_textures
from support.pictures import scene
from support.processors import OLDEST

MINE = """
import os

import cv2
import numpy as np

def smudge(image, severity, rng):
    length = 2 * severity + 1
    weights = np.full((1, length), float(os.getenv("STRENGTH", 1)) / length, np.float32)
    smudged = (254 * cv2.filter2D(image / np.float32(255), -1, weights)).astype(np.uint8)
    smudged[100, 100 : 100 + int(os.getenv("MASKED", 0))] = 0
    if os.getenv("OPENCV_IPP"):  # so that the pixels differ even where OpenCV has one code path
        smudged[::9, ::11] ^= 1
    return smudged
"""
SUBSETS = "mine.py:smudge-1,lens_occlusion-5,frost-1"
RUN = ["--cvgl-model=polar", "--cvgl-data=demo", "--cvgl-data-arg=size=6", "--cvgl-loaders=0"]
RUN += [f"--cvgl-subsets={SUBSETS}"]
EXPORT = ["export", "--data=demo", "--data-arg=size=6", "-o", "exported"]
ELSEWHERE = f"""
import numpy as np, pytest, pytest_cvgl
from pytest_cvgl.cli import main
from pytest_cvgl.corruptions.frost_textures import procedural_textures

assert pytest.main([*{RUN}, "--cvgl-report=base"]) == 0
assert pytest.main([*{RUN}, "--cvgl-shard=1/2", "--cvgl-report=first"]) == 0
assert main([*{EXPORT}, "--subsets={SUBSETS}"]) == 0
frosted = pytest_cvgl.corrupt(np.load("scene.npy"), "frost", 5)
np.savez("frost.npz", *procedural_textures(), frosted)
"""


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    (folder / "mine.py").write_text(MINE)
    np.save(folder / "scene.npy", scene(1024, 2048))
    variables = os.environ | OLDEST | {"CVGL_CACHE_DIR": str(folder / "cache")}
    subprocess.run([sys.executable, "-c", ELSEWHERE], cwd=folder, env=variables, check=True)
    return folder


@pytest.fixture
def here(pytester, elsewhere):
    """Run pytest beside what the other processor wrote, but on a demo that is generated here."""
    skipped = shutil.ignore_patterns("cache", "*.np?")
    shutil.copytree(elsewhere, pytester.path, ignore=skipped, dirs_exist_ok=True)
    return lambda *options: pytester.runpytest_inprocess(*RUN, *options)


def test_a_baseline_and_an_export_travel(here, report):
    result = here("--cvgl-baseline=base", "--cvgl-report=out")
    assert result.ret == 0
    result.stdout.no_fnmatch_line("*differ from the baseline's*")
    theirs, ours = (report(name)["provenance"]["probe_pixels"] for name in ("base", "out"))
    assert theirs["smudge"] != ours["smudge"]
    assert here("--cvgl-data-arg=corrupted=exported", "--cvgl-baseline=out").ret == 0
    assert main([*EXPORT, "--subsets=mine.py:smudge-2,lens_occlusion-1"]) == 0


def test_shards_merge(here):
    assert here("--cvgl-shard=2/2", "--cvgl-report=second").ret == 0
    assert main(["merge", "first", "second"]) == 0


def test_saved_work_is_resumed(here, elsewhere, pytester, monkeypatch):
    shutil.copytree(elsewhere / "cache/runs", pytester.path / "cache/runs")
    monkeypatch.setenv("CVGL_CACHE_DIR", str(pytester.path / "cache"))
    here("--cvgl-resume").stdout.fnmatch_lines(["Resumed*"])


@pytest.mark.parametrize("edit", [("MASKED", "3"), ("STRENGTH", "0.98")], ids=str)
def test_a_small_edit_is_still_refused(here, monkeypatch, capsys, edit):
    monkeypatch.setenv(*edit)
    here("--cvgl-baseline=base").stdout.fnmatch_lines(["*another version of your corruption smu*"])
    assert main([*EXPORT, "--subsets=mine.py:smudge-2"]) == 4
    assert "differs in its corruptions' pixels" in capsys.readouterr().err


def test_an_export_of_another_demo_is_still_refused(here):
    result = here("--cvgl-data-arg=split=train", "--cvgl-data-arg=corrupted=exported")
    result.stderr.fnmatch_lines(["*was not exported from these images*"])


def test_frost_is_the_same_in_every_pixel(elsewhere):
    ours = [*procedural_textures(), corrupt(np.load(elsewhere / "scene.npy"), "frost", 5)]
    with np.load(elsewhere / "frost.npz") as theirs:
        for here, there in zip(ours, theirs.values(), strict=True):
            np.testing.assert_array_equal(here, there)


def test_a_released_baseline_of_the_demo_travels_too(here):
    """It has no recipe, and its labels' hashes include the sizes of the other processor's files."""
    baseline = load_results("base")
    del baseline.provenance["generated_as"], baseline.provenance["probe_sketches"]
    baseline.provenance["gallery_files"] = "of other sizes"
    baseline.truth.labels[:] += 1
    baseline.provenance["probe_pixels"]["lens_occlusion"] = "rounded otherwise"
    demo = open_dataset("demo", size=6)
    evaluate(Polar(), demo, "frost-1,lens_occlusion-5", baseline=baseline, loaders=0)
    refusal = "another version of your corruption smudge, or on a processor that rounds"
    with pytest.raises(DataError, match=refusal):
        evaluate(Polar(), demo, "mine.py:smudge-1", baseline=baseline, loaders=0)
    baseline.provenance["dataset_queries"] += 1
    with pytest.raises(DataError, match="size of the split: 7 there, 6 here"):
        evaluate(Polar(), demo, "frost-1", baseline=baseline, loaders=0)


@pytest.mark.parametrize(("name", "status"), [("lens_occlusion", 0), ("mine.py:smudge", 4)])
def test_a_released_export_goes_on_with_our_extras_but_not_with_a_users(here, name, status):
    path = Path("exported/cvgl-export.json")
    manifest = json.loads(path.read_text())
    del manifest["probe_sketches"]
    manifest["probe_pixels"]["lens_occlusion"] = "rounded otherwise"
    path.write_text(json.dumps(manifest))
    assert main([*EXPORT, f"--subsets={name}-2"]) == status


def test_a_released_baseline_of_a_namesake_of_our_extra_is_refused(here):
    baseline = load_results("base")
    del baseline.provenance["probe_sketches"]
    baseline.provenance["own_corruptions"]["lens_occlusion"] = "of a user's file"
    baseline.provenance["probe_pixels"]["lens_occlusion"] = "other pixels"
    with pytest.raises(DataError, match="another version of your corruption lens_occlusion"):
        evaluate(Polar(), open_dataset("demo", size=6), "lens_occlusion-5", baseline=baseline)
