import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from filelock import FileLock

from pytest_cvgl import DataError, OptionError, Query, assert_no_regression, evaluate, open_dataset
from pytest_cvgl.cli import main
from pytest_cvgl.datasets.published import open_published
from pytest_cvgl.evaluation.batches import ground_batches
from pytest_cvgl.gates.baseline import check_same_benchmark
from pytest_cvgl.images import decode_image, read_image
from pytest_cvgl.subsets import Subset
from support.adapters import Pixels
from support.layouts import save, save_text
from support.pictures import scene
from support.plans import make_plan
from support.signals import heed_ctrl_c


@pytest.fixture
def export(pytester, tiny_root):
    def run(*options, data=f"cvusa={tiny_root}", output="out"):
        return main(["export", f"--data={data}", "-o", str(output), *options])

    return run


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def pixels(dataset, subsets, seed=0):
    plan = make_plan(dataset, subsets, seed=seed)
    return [[batch.images for batch in ground_batches(plan, s, 2)] for s in plan.subsets]


def test_the_80_are_in_the_authors_layout_and_score_as_on_the_fly(export, tiny, tiny_root, capsys):
    assert export("--seed=3") == 0
    written, source = contents("out"), tiny.queries[0].path
    printed = capsys.readouterr().out
    assert printed.endswith("--cvgl-data-arg=corrupted=out --cvgl-seed=3\n")
    estimate = float(printed.split("about ")[1].split("MB")[0])
    assert estimate == pytest.approx(sum(map(len, written.values())) / 1e6, rel=0.25)
    assert len(written) == 24 * 81 + 1
    assert written[f"clean/{source.name}"] == source.read_bytes()
    with PIL.Image.open(f"out/severity-4/blur/zoom_blur/{source.name}") as image:
        assert (image.format, image.quantization[0][0]) == ("JPEG", 8)  # quality 75

    stored = open_dataset("cvusa", tiny_root, corrupted="out")
    from_files, on_the_fly = (evaluate(Pixels(), data, seed=3) for data in (stored, tiny))
    np.testing.assert_equal(from_files.outcomes, on_the_fly.outcomes)
    assert_no_regression(from_files, on_the_fly)
    with pytest.raises(DataError, match="exported with seed 3"):
        assert_no_regression(
            *(evaluate(Pixels(), data, "fog-1") for data in (stored, tiny)), subsets="fog-1"
        )


def test_mixed_is_a_flat_all_set_whose_manifest_names_each_subset(export, tiny, tiny_root):
    export("--subsets=mixed")
    assert contents("out").keys() == {"cvgl-export.json", *(q.path.name for q in tiny.queries)}
    stored = open_dataset("cvusa", tiny_root, corrupted="out")
    np.testing.assert_equal(pixels(stored, None), pixels(tiny, "mixed"))
    first = next(iter(json.loads(Path("out/cvgl-export.json").read_text())["images"].values()))
    expected = pixels(tiny, first["subset"])[1][0][0]
    assert np.array_equal(read_image(Path("out", first["file"])), expected)


def test_repeated_names_pngs_and_an_own_corruption(export, pytester):
    own = pytester.makepyfile(mine="def invert(image, severity, rng): return 255 - image")
    names = ["leeds/1.png", "york/1.png", "york/2.JPG"]
    for seed, name in enumerate(names):
        save(pytester.path / "data" / name, scene(40, 64, seed))
    save_text(Path("data/pairs.csv"), "ground,aerial\n" + "".join(f"{n},{n}\n" for n in names))
    export("--subsets=snow-2,mine.py:invert-1", data="csv=data/pairs.csv")
    assert contents("out/severity-1/extra/invert").keys() == set(names)
    assert contents("out")["severity-2/weather/snow/leeds/1.png"].startswith(b"\x89PNG")
    expected = pixels(open_dataset("csv", "data/pairs.csv"), "snow-2,mine.py:invert-1")
    own.write_text("def invert(image, severity, rng): return 250 - image")
    edited = evaluate(Pixels(), open_dataset("csv", "data/pairs.csv"), "mine.py:invert-1")
    stale = open_dataset("csv", "data/pairs.csv", corrupted="out")
    with pytest.raises(OptionError, match="exported from another version of invert"):
        evaluate(Pixels(), stale, "mine.py:invert-1")
    with pytest.raises(DataError, match="another version of your corruption invert"):
        check_same_benchmark(edited, evaluate(Pixels(), stale, "invert-1"))
    own.unlink()
    stored = open_dataset("csv", "data/pairs.csv", corrupted="out")
    np.testing.assert_equal(pixels(stored, "snow-2,invert-1"), expected)


def test_each_source_is_decoded_once_and_a_repeat_writes_only_what_is_missing(export, monkeypatch):
    def counted(data, path, decoding):
        decoded.append(path)
        return decode_image(data, path, decoding)

    decoded = []
    monkeypatch.setattr("pytest_cvgl.datasets.records.decode_image", counted)
    export("--subsets=noise")
    assert len(decoded) == len(set(decoded)) == 24
    whole, (lost, emptied, *kept) = contents("out"), Path("out").rglob("severity-*/**/*.jpg")
    times = [path.stat().st_mtime_ns for path in kept]
    lost.unlink()
    emptied.write_bytes(b"")
    export("--subsets=noise")
    assert (len(decoded), contents("out")) == (24 + len({lost.name, emptied.name}), whole)
    assert export("--subsets=fog-1") == 0
    assert [path.stat().st_mtime_ns for path in kept] == times


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_export_has_only_whole_images_and_resumes(export, tiny_root, how):
    command = [Path(sys.executable).with_name("cvgl"), "export", f"--data=cvusa={tiny_root}"]
    with subprocess.Popen([*command, "-o", "out"], preexec_fn=heed_ctrl_c) as process:
        while process.poll() is None and not Path("out/severity-3").exists():
            time.sleep(0.005)
        process.send_signal(how)
    assert process.returncode in (-signal.SIGKILL, 2)
    export(output="whole")
    visible = {name: data for name, data in contents("out").items() if not name.startswith(".")}
    assert visible.items() < contents("whole").items()
    assert export() == 0
    assert contents("out") == contents("whole")


def test_nothing_else_is_written_over(export, tiny_root, capsys):
    source = shutil.copytree(tiny_root, "source")
    export("--subsets=fog-1")
    before = contents(".")
    for options, where, message in [
        ([], {"data": f"cvusa={source}", "output": source}, "holds other files"),
        ([], {"data": f"cvusa={source}", "output": "source/streetview/panos"}, "holds other files"),
        ([], {"output": "out/clean"}, "holds other files"),
        (["--seed=1"], {}, "differs in its seed"),
        (["--subsets=mixed"], {}, "differs in its layout"),
        (["--data-arg=size=2"], {"data": "demo"}, "differs in its dataset"),
        (["--subsets=mixed,fog"], {"output": "new"}, "Export it alone"),
    ]:
        assert export(*options, **where) == 4
        assert message in capsys.readouterr().err
    with FileLock("out/.lock"):
        assert export() == 4
    assert "Another export is writing" in capsys.readouterr().err
    assert export("--dry-run", output="new") == 0
    assert contents(".") == before


def test_an_export_that_would_not_fit_is_refused(export, monkeypatch, capsys):
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=1000))
    assert (export(), Path("out").exists()) == (4, False)
    assert "would not fit" in capsys.readouterr().err


def test_an_export_of_other_images_with_the_same_names_is_not_scored(export):
    export("--subsets=fog-1", "--data-arg=size=2", "--data-arg=split=train", data="demo")
    with pytest.raises(DataError, match=r"not exported from these.*demo \(train, 2 queries\)"):
        open_dataset("demo", size=2, corrupted="out")


def test_an_export_of_format_1_still_opens(tmp_path):
    """The first release wrote its manifest, from the demo. Never regenerate it."""
    clean, folder = tmp_path / "0000002.jpg", Path(__file__).with_name("export-format-1")
    clean.write_bytes(bytes(37_795))  # only its size is compared
    query = Query("0000002", clean, "0000002")
    exported = open_published(folder, [query], {})
    assert (exported.manifest.seed, list(exported.own_corruptions)) == (7, ["low_light"])
    assert exported.file(query, Subset("fog", 3)) == folder / "severity-3/weather/fog/0000002.jpg"
