"""Headings, and errors across and along the true heading."""

import cmath
import json
import math

import numpy as np
import pytest

from pytest_cvgl import (
    DataError,
    ModelError,
    OptionError,
    Subset,
    assert_meets,
    assert_no_regression,
    cli,
    evaluate,
    judge,
    load_results,
    open_dataset,
    save_results,
)
from pytest_cvgl.tasks.headings import heading_guess
from pytest_cvgl.tasks.task import SIGNIFICANCE
from support import poses
from support.layouts import write_coloured_positions
from support.plans import make_plan
from support.poses import ReadsColours, write_poses


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_poses(tmp_path_factory.mktemp("poses"))


@pytest.fixture(scope="module")
def dataset(manifest):
    return open_dataset("csv", manifest)


def score(dataset, subsets="clean", heading="h", confidence="c", **options):
    return evaluate(ReadsColours(heading, confidence), dataset, subsets, loaders=0, **options)


def test_every_error_matches_a_plain_calculation(dataset):
    results, plan = score(dataset, "gaussian_noise-2"), make_plan(dataset)
    errors = {"": [], "lateral_": [], "longitudinal_": [], "heading_": []}
    for position, query in enumerate(plan.queries):
        x, y, turn = plan.picture(position, Subset("gaussian_noise", 2)).pixels[7, 7] / 256
        _, true_x, true_y = query.positions[0]
        north_east = complex(2 * true_y - 64 * y, 64 * x - 2 * true_x)
        ahead_right = north_east / cmath.rect(1, math.radians(query.heading))
        errors[""].append(abs(north_east))
        errors["longitudinal_"].append(abs(ahead_right.real))
        errors["lateral_"].append(abs(ahead_right.imag))
        errors["heading_"].append(min(abs(360 * (turn + n) - query.heading) for n in (-1, 0, 1)))
    noisy = results["gaussian_noise-2"]
    for kind, values in errors.items():
        unit = "deg" if kind == "heading_" else "m"
        assert noisy[f"mean_{kind}error"] == pytest.approx(np.mean(values), abs=0.01)
        assert noisy[f"p99.5_{kind}error"] == pytest.approx(np.quantile(values, 0.995), abs=0.01)
        assert 0 < noisy[f"{kind}within@2.9{unit}"] == np.mean(np.less(values, 2.9)) < 1


def test_a_position_alone_gets_lateral_and_longitudinal_errors(dataset):
    results = score(dataset, heading="None", confidence="None")
    assert (
        results["clean"]["mean_lateral_error"] == results["clean"]["mean_longitudinal_error"] == 0
    )
    with pytest.raises(OptionError, match="a Pose with a heading"):
        results["clean"]["mean_heading_error"]


@pytest.mark.parametrize(
    ("heading", "slip", "mended"),
    [
        ("torch.deg2rad(h)", "they are in radians", "degrees(heading)"),
        ("-h", "the other direction", "0 - heading"),
        ("h + 90", "a quarter turn", "270 + heading"),
        ("h - 180", "a half turn", "180 + heading"),
        ("torch.deg2rad(90 - h)", "radians; they turn in the other", "90 - degrees(heading)"),
        ("0 * h", "leave it out of its Pose", ""),
        ("1e5 * x", "leave it out of its Pose", ""),
    ],
)
@pytest.mark.parametrize("headings", [(0, 256), (57, 72)], ids=["any", "within 10 of east"])
def test_guessed_headings_fail_and_the_slip_is_named(tmp_path, headings, heading, slip, mended):
    dataset = open_dataset("csv", write_poses(tmp_path, headings=headings))
    (message,) = judge(score(dataset, heading=heading)).failure_messages
    assert "heading is not significantly better than guessing" in message
    assert slip in message
    assert mended in message


@pytest.mark.parametrize("heading", ["h - 720", "h + 180 * (x > 0.5)", "h + 40 * (99 * x).sin()"])
def test_weak_but_real_headings_pass(dataset, heading):
    assert judge(score(dataset, heading=heading))


def test_headings_on_one_straight_road_can_pass_and_can_fail(tmp_path):
    dataset = open_dataset("csv", write_poses(tmp_path, headings=(64, 65)))
    assert judge(score(dataset))
    assert "a quarter turn" in judge(score(dataset, heading="h + 90")).failure_messages[0]


def test_good_headings_pass_where_most_cameras_face_one_way():
    truth = np.where(np.arange(100) % 5, 90_000, 270_000)
    noise = np.random.default_rng(0).integers(-5000, 5000, 100)
    assert heading_guess(truth + noise, truth).chance <= SIGNIFICANCE
    assert heading_guess(90_000 + noise, truth).chance > SIGNIFICANCE
    assert "good as heading - 45" in heading_guess(truth + noise + 45_000, truth).slip


@pytest.mark.parametrize("spread", [10, 180])
def test_guessers_of_headings_get_through_no_more_often_than_stated(spread):
    rng = np.random.default_rng(spread)
    draws = rng.integers(-1000 * spread, 1000 * spread, (200, 2, 30))
    chances = np.array([heading_guess(*pair).chance for pair in draws])
    assert (chances <= 0.05).mean() <= 0.05
    assert chances.min() > SIGNIFICANCE


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"heading": "h / 0 * 0"}, "NaN.*centre in a Pose with the model's lowest confidence"),
        ({"confidence": "c * torch.nan"}, "NaN.*lowest confidence"),
        ({"heading": "torch.stack([h, h], 1)"}, r"heading .* has the shape \(4, 2\)"),
        ({"confidence": "1.0"}, "confidence .* is not an array"),
        ({"confidence": "c if len(c) == 4 else None"}, "same fields every time"),
        ({"confidence": "c - c.mean()"}, "localize's confidence .* the rest of the batch"),
    ],
)
def test_a_faulty_pose_is_refused(dataset, options, message):
    with pytest.raises(ModelError, match=message):
        score(dataset, **options)


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ("clean: median_heading_error < 3m", "is in degrees"),
        ("clean: median_lateral_error < 3deg", "is in metres"),
        ("clean: mean_heading_error <= 180", "could never fail"),
        ("clean: heading_within@180deg > 0.5", "between 0 and 180"),
        ("clean: heading_within@5m > 0.5", "heading_within@5deg"),
        ("clean: p100_error < 5", "not name a percentile"),
        ("each: rce(mean_heading_error) < 0.5", "is in degrees"),
        ("each: silent_failures >= 5%", "lower silent_failures is better"),
    ],
)
def test_a_senseless_gate_is_refused(dataset, gate, message):
    with pytest.raises(OptionError, match=message):
        score(dataset, "fog-1", gates=gate)


def test_a_gate_on_what_is_lacking_is_refused_before_any_query_is_scored(dataset, tmp_path):
    seen, gate = [], "clean: median_heading_error < 3°"
    with pytest.raises(OptionError, match="a Pose with a heading"):
        score(dataset, heading="None", gates=gate, progress=lambda *step: seen.append(step))
    assert seen == []
    without_headings = open_dataset("csv", write_coloured_positions(tmp_path))
    with pytest.raises(OptionError, match="a dataset with true headings"):
        score(without_headings, gates=gate)


def test_a_baseline_gates_the_heading_by_default(dataset, tmp_path):
    save_results(score(dataset, heading="h + 2"), tmp_path)
    assert judge(score(dataset, heading="h - 2", baseline=tmp_path))
    worse = score(dataset, heading="h + 3", baseline=tmp_path)
    assert "median_heading_error is 1.000 deg worse" in judge(worse).failure_messages[0]
    with pytest.raises(AssertionError, match="median_heading_error"):
        assert_no_regression(worse)
    assert judge(worse, "clean: drop(median_heading_error) <= 1.5deg", tmp_path)
    with pytest.raises(DataError, match="baseline has median_heading_error, but this run does not"):
        score(dataset, heading="None", baseline=tmp_path)


def test_a_baseline_without_headings_or_confidences_gates_what_it_has(dataset):
    baseline = score(dataset, heading="None", confidence="None")
    assert len(judge(score(dataset, baseline=baseline)).gates) == 2
    with pytest.raises(OptionError, match="baseline does not measure accepted"):
        score(dataset, baseline=baseline, gates="clean: drop(accepted) <= 1%")


def test_a_baseline_with_other_true_headings_is_refused(dataset, tmp_path):
    manifest = write_poses(tmp_path)
    manifest.write_text(manifest.read_text().replace(",2,", ",2,-", 1))
    with pytest.raises(DataError, match="other labels or image files for 1 queries"):
        score(open_dataset("csv", manifest), baseline=score(dataset))


def test_a_helper_takes_any_metric(dataset):
    results = score(dataset, "fog-1", heading="h + 2")
    assert_meets(results["clean"], "p99_heading_error <= 2deg", group="A")
    with pytest.raises(AssertionError, match=r"heading_within@1deg is 0.00%"):
        assert_meets(results, "heading_within@1deg >= 50%", subsets="clean")


def test_workers_shards_and_reports_agree_with_one_process(pytester, manifest, dataset):
    run = f"--cvgl-model={poses.__file__}:ReadsColours", f"--cvgl-data=csv={manifest}"
    run += "--cvgl-subsets=shot_noise", "--cvgl-gate=shot_noise: mean_heading_error < 90deg"
    for number in (1, 2):
        pytester.runpytest(*run, f"--cvgl-shard={number}/2", f"--cvgl-report={number}")
    assert cli.main(["merge", "1", "2", "-o", "merged"]) == cli.main(["check", "merged"]) == 0
    pytester.runpytest(*run, "--cvgl-report=out", "-n", "2").assert_outcomes(passed=7)
    save_results(score(dataset, "shot_noise"), "alone")
    alone, *others = (
        json.loads((pytester.path / name / "results.json").read_text())["scores"]
        for name in ("alone", "merged", "out")
    )
    assert others == [alone, alone]
    assert alone["localization"]["shot_noise-1"]["groups"]["A"]["confidence_auroc"] > 0.5
    assert load_results("out").value("rce(heading_within@5deg)", "shot_noise") > 0
    for name in ("summary.md", "report.html", "table.csv", "table.tex"):
        text = (pytester.path / "out" / name).read_text().replace("\\", "")
        assert "median_heading_error" in text
    assert "Error against coverage" in (pytester.path / "out/report.html").read_text()


def test_a_corruption_that_would_turn_the_truth_is_refused(dataset):
    with pytest.raises(OptionError, match="true headings wrong"):
        score(dataset, "unknown_heading-1")
