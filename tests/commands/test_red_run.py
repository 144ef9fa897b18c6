"""From a failed gate to its cause: rows, pictures and `cvgl show`."""

import re
import shlex
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import PIL.Image
import pytest

from pytest_cvgl import (
    OptionError,
    Subset,
    cli,
    evaluate,
    judge,
    load_results,
    open_dataset,
    save_results,
    scored_image,
)
from pytest_cvgl.pictures import examples
from pytest_cvgl.pictures.marks import PREDICTED, TRUE
from pytest_cvgl.pictures.replay import plan_of
from pytest_cvgl.pictures.scenes import Scene
from pytest_cvgl.results.breakage import Breakage
from support import adapters
from support.adapters import BothRoles, Pixels
from support.layouts import write_marked_manifest
from support.outcomes import made_up
from support.poses import ReadsColours, write_poses


@pytest.fixture
def red(pytester, tiny_root):
    def run(*options, data=f"cvusa={tiny_root}", subsets="fog"):
        chosen = f"--cvgl-model={adapters.__file__}:Pixels", f"--cvgl-data={data}"
        gate = "--cvgl-gate=each: recall@1 >= 99%"
        return pytester.runpytest(*chosen, f"--cvgl-subsets={subsets}", gate, *options)

    return run


def test_rows_give_every_outcome_beside_the_baselines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dataset = open_dataset("csv", write_marked_manifest(tmp_path))
    save_results(evaluate(BothRoles(), dataset, "fog-3", loaders=0), "base")
    results = evaluate(BothRoles(), dataset, "fog-3", queries=20, baseline="base", loaders=0)
    table = pd.DataFrame(results.rows())
    fog = table[table.subset == "fog-3"]
    assert (len(table), set(table.group)) == (40, {"Leeds", "São Paulo"})
    assert (fog["rank"] == 1).mean() == results["fog-3"]["recall@1"]
    assert fog.error.mean() == pytest.approx(results["fog-3"]["mean_error"])
    assert table.error.equals(table.baseline_error)
    save_results(results, "out")
    assert load_results("out").rows() == results.rows()
    assert cli.main(["queries", "out", "-o", "rows.csv"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("rows.csv"), table)
    assert cli.main(["queries", "out", "-o", "rows.csv", "--subsets=clean"]) == 0
    assert cli.main(["queries", "out", "-o", "manifest.csv"]) == 4


def test_a_name_that_looks_like_a_formula_stays_text(tmp_path, capsys):
    save_results(made_up("localization", {"clean": [[1, 2.5], [3, 4]]}, ["=1+1", "b"]), tmp_path)
    assert cli.main(["queries", str(tmp_path)]) == 0
    header, first, _ = capsys.readouterr().out.splitlines()
    assert (header, first) == ("query,subset,group,error,error_2", "q0,clean,'=1+1,1.0,2.5")


def test_scored_image_is_what_the_model_was_given(tiny_root):
    seen, dataset = [], open_dataset("cvusa", tiny_root, fov=270)

    class Records(Pixels):
        def prepare_ground(self, image):
            seen.append(image.tobytes())
            return super().prepare_ground(image)

        def prepare_aerial(self, image):
            seen.append(image.tobytes())
            return super().prepare_aerial(image)

    evaluate(Records(), dataset, "fog-4", view="aerial", loaders=0)
    tile = dataset.gallery[3]
    foggy = scored_image(dataset, tile, "fog-4", view="aerial").tobytes()
    assert foggy in seen
    assert foggy != tile.read().tobytes()
    evaluate(Records(), dataset, "snow-2,mixed,low_light-1", seed=7, loaders=0)
    for subset in ("clean", "snow-2", "mixed", "low_light-1"):
        assert scored_image(dataset, "0000005", subset, seed=7).tobytes() in seen
    assert scored_image(dataset, "0000005", "snow-2").tobytes() not in seen
    with pytest.raises(OptionError, match="several subsets"):
        scored_image(dataset, "0000005", "snow")
    with pytest.raises(OptionError, match="Unknown query '000005'"):
        scored_image(dataset, "000005", "snow-2")


@pytest.mark.parametrize("report", [[], ["--cvgl-report=my out"]])
def test_a_failure_ends_with_a_command_that_shows_its_worst_query(red, pytester, capsys, report):
    pytester.makepyfile(mine="def upturned(image, severity, rng):\n    return image[::-1]")
    result = red(*report, "--cvgl-data-arg=damaged=read", subsets="mine.py:upturned-1")
    command = shlex.split(re.search(r"(?m)^  cvgl (show .*)$", result.stdout.str())[1])
    worst = max(load_results(command[1]).rows("upturned-1"), key=lambda row: row["rank"])
    capsys.readouterr()
    assert cli.main(command) == 0
    assert f"Query {command[3]} in upturned-1" in (printed := capsys.readouterr().out)
    assert int(re.search(r"ranks (\d+);", printed)[1]) == worst["rank"]
    with PIL.Image.open(f"upturned-1-{command[3]}.jpg") as sheet:
        assert sheet.width > 1000
    assert cli.main([*command[:2], "upturned-1", *command[3:]]) == 4
    assert cli.main(command[:-1]) == 4
    assert "differs in its dataset protocol" in capsys.readouterr().err


def test_against_a_baseline_only_what_got_worse_has_broken():
    def run(*fog):
        return made_up("retrieval", {"clean": [0] * 30, "fog-3": [*fog, *[0] * 25]})

    judgement = judge(run(9, 0, 3, 20, 0), "fog-3: drop(recall@1) <= 1%", run(8, 7, 0, 0, 0))
    results = judgement.results
    assert Breakage(results, results.baseline, "retrieval", Subset("fog", 3)).worst.tolist() == [
        3,
        2,
    ]
    assert Breakage(results, None, "retrieval", Subset("fog", 3)).worst.tolist() == [3, 0, 2]
    assert judgement.failure_messages[0].endswith("cvgl show out fog-3 q3 --data=cvusa=PATH")


def test_an_id_that_starts_with_a_dash_can_be_pasted():
    results = made_up("retrieval", {"clean": [5, *[0] * 29]})
    results.truth = type(results.truth)(("-x y", *results.truth.ids[1:]), results.truth.labels)
    message = judge(results, "clean: recall@1 > 99%").failure_messages[0]
    options = cli._parser().parse_args(shlex.split(message.splitlines()[-1])[1:])
    assert options.query == "-x y"


def test_both_poses_are_drawn_where_they_are(tmp_path):
    dataset, subset = open_dataset("csv", write_poses(tmp_path)), Subset("gaussian_noise", 5)
    results = evaluate(ReadsColours(), dataset, str(subset), loaders=0)
    breakage, plan = (
        Breakage(results, None, "localization", subset),
        plan_of(results, dataset, {}),
    )
    position = int(breakage.worst[len(breakage.worst) // 2])
    query = plan.queries[position]
    ((_, tile),) = Scene(plan, breakage, position, 1, 512**2).tile_pictures()
    x, y, turn = scored_image(dataset, query.id, str(subset))[7, 7].astype(float)
    for colour, radius, place, heading in (
        (PREDICTED, 7, 2 * complex(x, y), turn * 360 / 256),
        (TRUE, 11, 16 * complex(*query.positions[0][1:]), query.heading),
    ):
        inked = cv2.dilate((tile == colour).all(axis=2).astype(np.uint8), np.ones((11, 11)))
        way = np.exp(1j * np.radians(heading - 90))
        for point in (place - way * radius, place + way * (20 + 2 * radius)):
            assert inked[round(point.imag), round(point.real)]


def test_every_cell_has_pictures_and_writing_again_keeps_them(red, tiny_root, capsys):
    def pictured(folder):
        return re.findall(
            r'data-example="retrieval (\S+) (\d+)" alt="([^"]*)"',
            Path(folder, "report.html").read_text(),
        )

    red("--cvgl-report=with", subsets="fog,snow")
    broke = pd.DataFrame(load_results("with").rows()).query("rank > 1").subset
    first = pictured("with")
    assert {subset for subset, *_ in first} == set(broke)
    assert len(set(broke)) > 3
    assert cli.main(["report", "with"]) == 0
    assert pictured("with") == first
    capsys.readouterr()
    assert cli.main(["report", "with", "--baseline=with"]) == 0
    assert (pictured("with"), "they were left out" in capsys.readouterr().out) == ([], True)
    assert cli.main(["report", "with", f"--data=cvusa={tiny_root}"]) == 0
    assert pictured("with") == first
    assert cli.main(["report", "with", "--no-pictures"]) == 0
    red("--cvgl-report=without", "--cvgl-no-pictures", subsets="fog-5")
    assert pictured("with") == pictured("without") == []
    assert cli.main(["report", "without", "-o", "with"]) == 4


def test_pictures_stay_within_their_room_and_every_cell_keeps_one(tiny, monkeypatch):
    results = evaluate(Pixels(), tiny, "fog", loaders=0)
    plan = plan_of(results, tiny, {})
    cells = {example.subset for example in examples.examples(plan, results)}
    monkeypatch.setattr(examples, "_MOST_BYTES", 10_000 * len(cells))
    tight = examples.examples(plan, results)
    assert {example.subset for example in tight} == cells
    assert sum(len(file) for e in tight for file in e.pictures.values()) <= 10_000 * len(cells)


def test_results_record_their_occasion_and_suit_a_logger_and_a_notebook(
    tiny, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    identity = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], [*identity, "commit", "--allow-empty", "-m", "Start"]):
        subprocess.run(["git", *arguments], check=True, capture_output=True)
    results = evaluate(Pixels(), tiny, "fog", label="<v2>", loaders=0)
    about = results.provenance
    assert about["commit"] == subprocess.getoutput("git log --format=%H")
    assert (about["label"], about["descriptor_size"]) == ("<v2>", 192)
    assert abs(pd.Timestamp(about["date"]) - pd.Timestamp.now("UTC")).total_seconds() < 600
    summary = results.summary()
    assert summary["fog-3/recall@1"] == results["fog-3"]["recall@1"]
    assert summary["selected/rce"] == summary["fog/rce"] == results.value("rce", "fog")
    assert {type(value) for value in summary.values()} == {float}
    assert results._repr_html_().count("<table>") == 2
    assert f"{100 * summary['fog-3/recall@1']:.1f}" in results["fog-3"]._repr_html_()
