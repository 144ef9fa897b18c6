"""`accepted`, `silent_failures` and `confidence_auroc`, against plain calculations."""

from dataclasses import replace

import numpy as np
import pytest

from pytest_cvgl import (
    NotMeasuredError,
    OptionError,
    evaluate,
    judge,
    load_results,
    open_dataset,
    save_results,
)
from pytest_cvgl.gates.early_stopping import next_round
from pytest_cvgl.gates.verdicts import verdict_on
from pytest_cvgl.reports.sentences import caveats
from pytest_cvgl.results.intervals import interval
from pytest_cvgl.subsets import CLEAN, subset_named
from pytest_cvgl.tasks.confidence import in_order_of, risk_by_coverage
from pytest_cvgl.tasks.metric import AUROC, CONFIDENCE_SOURCES
from support.outcomes import made_up
from support.poses import ReadsColours, write_poses

FOG = subset_named("fog-1")


def with_confidences(groups=None, **subsets):
    """Each subset has its answers' confidences, and whether each is right."""
    named = {name.replace("_", "-"): value for name, value in subsets.items()}
    ranks = {name: np.where(right, 0, 6) for name, (_, right) in named.items()}
    results = made_up("retrieval", ranks, groups)
    results.sources["retrieval"] += CONFIDENCE_SOURCES
    for name, (confidence, _) in named.items():
        results.outcomes["retrieval", subset_named(name)]["confidence"] = in_order_of(confidence)
    return results


def answers(rng, count, shift=0.0):
    confidence = rng.normal(shift, 1, count)
    return confidence, confidence + rng.normal(1.5, 1, count) > 0


def pairwise_auroc(confidence, right):
    return np.mean(np.sign(np.subtract.outer(confidence[right], confidence[~right])) + 1) / 2


@pytest.mark.parametrize(
    "scale",
    [lambda c: c, lambda c: 1e-90 * np.exp(c), lambda c: 1 + c / 1e12, np.round, np.sign],
    ids=["plain", "tiny", "near one", "tied", "two values"],
)
@pytest.mark.parametrize(("count", "tolerance"), [(100, 1e-12), (3000, 1e-3)])
def test_figures_match_an_oracle_on_any_scale_before_and_after_saving(
    tmp_path, scale, count, tolerance
):
    rng = np.random.default_rng(count)
    (clean, right_when_clean), (fog, right) = answers(rng, count), answers(rng, count, -2)
    clean, fog, in_a = scale(clean), scale(fog), np.arange(count) % 3 == 0
    groups = np.where(in_a, "A", "B").tolist()
    fresh = with_confidences(groups, clean=(clean, right_when_clean), fog_1=(fog, right))
    save_results(fresh, tmp_path)
    threshold = max(c for c in clean if np.mean(clean >= c) >= 0.9)
    for results in (fresh, load_results(tmp_path)):
        for group, rows in ((None, slice(None)), ("A", in_a)):
            accepted = fog[rows] >= threshold
            ours = [
                results[FOG].value(name, group=group)
                for name in ("accepted", "silent_failures", "confidence_auroc")
            ]
            assert ours[:2] == [accepted.mean(), (accepted & ~right[rows]).mean()]
            assert ours[2] == pytest.approx(pairwise_auroc(fog[rows], right[rows]), abs=tolerance)


def test_a_few_flagged_answers_stand_out_from_a_saturated_confidence():
    right = np.arange(1000) >= 3
    assert with_confidences(clean=(1.0 * right, right))["clean"]["confidence_auroc"] == 1


def test_minus_infinity_is_never_accepted():
    right = np.arange(100) >= 30
    score = with_confidences(clean=(np.where(right, -1e300, -np.inf), right))["clean"]
    assert (score["accepted"], score["silent_failures"]) == (0.7, 0)


def test_a_constant_confidence_hides_no_failure():
    same, right = np.ones(100), np.arange(100) < 70
    results = with_confidences(clean=(same, np.arange(100) < 95), fog_1=(same, right))
    assert (results[FOG]["silent_failures"], results[FOG]["confidence_auroc"]) == (0.3, 0.5)
    separation = results.column("retrieval", FOG, AUROC.source)
    assert risk_by_coverage(separation, np.array([0.1, 1])) == pytest.approx([0.3, 0.3])
    assert any("the same for every clean image" in note for note in caveats(results))


def test_the_rce_of_silent_failures_is_the_drop_in_all_the_rest():
    same = np.ones(100)
    results = with_confidences(clean=(same, np.arange(100) < 80), fog_1=(same, np.arange(100) < 60))
    assert results[FOG]["rce(silent_failures)"] == 0.25
    assert not judge(results, "fog-1: rce(silent_failures) < 0.2")


def test_an_undefined_auroc_fails_its_gate_and_is_left_out_of_a_mean():
    rising, perfect = np.arange(100.0), np.full(100, True)
    results = with_confidences(
        clean=(rising, perfect), fog_1=(rising, perfect), fog_2=(rising, rising >= 50)
    )
    with pytest.raises(NotMeasuredError, match="all right or all wrong"):
        results[FOG]["confidence_auroc"]
    assert not judge(results, "fog-1: confidence_auroc >= 0.6")
    assert judge(results, "selected: confidence_auroc >= 0.99")
    backwards = with_confidences(
        clean=(rising, perfect), fog_1=(rising, perfect), fog_2=(-rising, rising >= 50)
    )
    assert "is 0.00%" in judge(backwards, "selected: confidence_auroc >= 0.6").failure_messages[0]
    (message,) = judge(
        backwards, "selected: drop(confidence_auroc) <= 5%", results
    ).failure_messages
    assert "100.00 points worse" in message


@pytest.mark.parametrize("count", [60, 400])
def test_the_interval_of_an_auroc_covers_the_truth(count):
    rng = np.random.default_rng(count)
    truth, covered = pairwise_auroc(*answers(rng, 8000)), []
    for _ in range(300):
        if not (sample := answers(rng, count))[1].all():
            low, high = interval(with_confidences(clean=sample), "retrieval", AUROC, [CLEAN])
            covered.append(low <= truth <= high)
    assert np.mean(covered) >= 0.93


def test_early_stopping_fixes_the_threshold_on_every_clean_query():
    rng = np.random.default_rng(0)
    full = with_confidences(clean=answers(rng, 2000), fog_1=answers(rng, 2000, -1))
    for limit, passes in (("30%", True), ("1%", False)):
        (gate,) = judge(full, f"fog-1: silent_failures <= {limit}").gates
        run = replace(full, outcomes={})
        while targets := next_round([(gate, "fog-1")], run):
            for subset, count in targets.items():
                columns = full.outcomes["retrieval", subset].items()
                run.outcomes["retrieval", subset] = {name: c[:count] for name, c in columns}
        assert run.count(FOG) < run.count(CLEAN) == 2000
        assert verdict_on(gate, "fog-1", run).passed == passes


def test_the_lowest_confidence_may_be_infinite_and_thresholds_need_the_same_queries(tmp_path):
    dataset = open_dataset("csv", write_poses(tmp_path))
    model = ReadsColours(confidence="torch.where(x < 0.27, -torch.inf, c)")
    results = evaluate(model, dataset, "shot_noise-3", loaders=0)
    assert results["clean"]["accepted"] >= 0.9 > results["shot_noise-3"]["accepted"]
    gate = "each: drop(silent_failures) <= 1%"
    assert judge(results, gate, results)
    with pytest.raises(OptionError, match="threshold of confidence on other queries"):
        evaluate(model, dataset, "shot_noise-3", queries=30, baseline=results, gates=gate)
