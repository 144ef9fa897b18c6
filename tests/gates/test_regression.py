"""Comparing with a baseline."""

import numpy as np
import pytest
from scipy import stats

from pytest_cvgl import DataError, OptionError, assert_no_regression
from pytest_cvgl.gates.assembly import SIGNIFICANCE
from pytest_cvgl.gates.baseline import aligned_baseline
from pytest_cvgl.gates.judgement import judge
from pytest_cvgl.reports.sentences import caveats, verdict_lines
from pytest_cvgl.subsets import BENCHMARK, MIXED, Subset
from support.outcomes import full_run, made_up, ranks

BASELINE = full_run(0.9, 0.7, count=2000)


def failed(results, *gates, baseline=BASELINE):
    verdicts = judge(results, gates, baseline).verdicts.values()
    return {verdict.case: verdict.message for verdict in verdicts if not verdict.passed}


def test_a_drop_within_the_tolerance_passes_and_one_past_it_fails():
    assert failed(full_run(0.9, 0.7, count=2000, fog=0.69, snow=0.8)) == {}
    failures = failed(full_run(0.9, 0.7, count=2000, fog=0.68))
    assert list(failures) == [f"fog-{n}" for n in range(1, 6)]
    assert failures["fog-3"].splitlines() == [
        "fog-3: recall@1 is 2.00 points worse than the baseline, past the tolerance of 1.00 points",
        "  70.00% in the baseline, 68.00% now",
        "  99.99% interval of the drop: 0.76 points to 3.24 points (2,000 queries)",
        "  queries: 0 better, 40 worse",
        "  gate: each: drop(recall@1) <= 1%",
        "  worst query: q1360 in fog-3, where the true tile ranks 7; in the baseline, the true "
        "tile ranks 1",
        "  To see it, call save_results(results, 'out') and run:",
        "  cvgl show out fog-3 q1360 --data=cvusa=PATH",
    ]


def test_clean_and_the_mean_are_compared_too():
    assert "clean" in failed(full_run(0.85, 0.7, count=2000))
    assert "mean" in failed(full_run(0.9, 0.68, count=2000))


@pytest.mark.parametrize(
    ("gate", "cases"),
    [
        ("each fog: drop(recall@1) <= 30%", []),
        ("fog: drop(recall@1) <= 30%", []),
        ("fog-1,fog-2,fog-3,fog-4: drop(recall@1) <= 30%", ["fog-5"]),
        ("fog: drop(recall@1) <= 10%", ["fog", *(f"fog-{n}" for n in range(1, 6))]),
    ],
)
def test_a_drop_gate_sets_the_tolerance_of_its_scope(gate, cases):
    assert list(failed(full_run(0.9, 0.7, count=2000, fog=0.5), gate)) == cases


def flipped(worse, better):
    column = ranks(0.5, 400)
    column[:worse], column[400 - better :] = 6, 0
    return made_up("retrieval", {"clean": ranks(0.9, 400), "fog-1": column})


@pytest.mark.parametrize(
    ("worse", "better"), [(8, 0), (9, 0), (30, 11), (31, 11), (32, 11), (60, 40)]
)
def test_support_is_mcnemars_exact_test_corrected_for_the_comparisons(worse, better):
    supported = (
        stats.binomtest(worse, worse + better, alternative="greater").pvalue <= SIGNIFICANCE / 2
    )
    message = failed(flipped(worse, better), baseline=flipped(0, 0)).get("fog-1", "")
    assert message.startswith("fog-1: recall@1 is") == supported
    assert bool(message) == (supported or worse - better > 0.03 * 400)


def test_an_unsupported_drop_fails_a_sample_and_names_the_sample_needed():
    sample = flipped(30, 20)
    sample.provenance["dataset_queries"] = 8884
    (message,) = failed(sample, baseline=flipped(0, 0)).values()
    assert "inconclusive" in message
    needed = 400 * ((stats.norm.isf(SIGNIFICANCE / 2) + stats.norm.ppf(0.8)) / (10 / 50**0.5)) ** 2
    assert f"--cvgl-queries={np.ceil(needed):.0f}." in message


def test_a_small_sample_says_how_large_a_drop_it_could_have_seen():
    def lines(count):
        run = full_run(0.9, 0.7, count=count)
        return " ".join(text for _, text in verdict_lines(judge(run, [], run)))

    flips = (stats.norm.isf(SIGNIFICANCE / 82) + stats.norm.ppf(0.8)) ** 2
    assert f"needs a drop of {flips:.2f} points to confirm it" in lines(100)
    assert "fails if it measures a drop above 3.00 points" in lines(100)
    assert "unseen" not in lines(8884)


@pytest.mark.parametrize(
    ("factor", "gates", "fails"),
    [(1.04, [], False), (1.06, [], True), (1.06, ["fog-1: drop(median_error) <= 0.2m"], False)],
)
def test_errors_have_a_tolerance_of_five_percent(factor, gates, fails):
    errors = np.linspace(0.5, 3, 200)
    before, after = (
        made_up("localization", {"clean": errors, "fog-1": errors * f}) for f in (1, factor)
    )
    assert bool(failed(after, *gates, baseline=before)) == fails


def test_equally_good_models_pass_and_a_three_point_drop_is_caught():
    rng = np.random.default_rng(0)

    def model(fog):
        recalls = {"clean": 0.95, **{str(subset): 0.75 for subset in BENCHMARK}, "fog-3": fog}
        flips = {name: rng.random(8884) < 0.1 for name in recalls}
        shared = np.random.default_rng(1).random(8884)
        draws = {name: np.where(flips[name], rng.random(8884), shared) for name in recalls}
        return made_up("retrieval", {name: draws[name] > recalls[name] for name in recalls})

    for _ in range(10):
        assert failed(model(0.75), baseline=model(0.75)) == {}
        assert list(failed(model(0.72), baseline=model(0.75))) == ["fog-3"]


def test_a_full_baseline_serves_mixed_and_a_sample_in_any_order():
    columns = {str(s): np.arange(200) + 1000 * n for n, s in enumerate(BENCHMARK)}
    baseline = made_up("retrieval", {"clean": np.zeros(200), **columns})
    run = made_up(
        "retrieval", {"clean": np.zeros(100), "fog-1": np.zeros(100), "mixed": np.zeros(100)}
    )
    rows = np.arange(199, 99, -1)
    run.truth, run.provenance = baseline.truth.of_rows(rows), baseline.provenance
    outcomes = aligned_baseline(baseline, run).outcomes
    assert np.array_equal(outcomes["retrieval", MIXED]["rank"], rows + 1000 * (np.arange(100) % 80))
    assert np.array_equal(outcomes["retrieval", Subset("fog", 1)]["rank"], rows + 10_000)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda b: b.provenance.update(seed=1), "seed: 1 there, 0 here"),
        (lambda b: b.provenance.update(dataset="cvact-val"), "dataset: cvact-val there"),
        (lambda b: b.provenance.update(dataset_protocol={"labels": "original"}), "labels=original"),
        (lambda b: b.provenance.update(frost="photographs"), "source of frost"),
        (lambda b: b.provenance.update(gallery_size=5), "gallery size"),
        (lambda b: b.truth.labels.put(3, 1), "other labels or image files for 1 queries: q3"),
        (lambda b: b.outcomes.pop(("retrieval", BENCHMARK[4])), "no retrieval outcomes for snow-5"),
        (
            lambda b: b.outcomes["retrieval", BENCHMARK[0]].update(rank=ranks(1, 50)),
            "stopped early",
        ),
        (
            lambda b: b.outcomes["retrieval", Subset("clean")].update(rivals=np.arange(100)),
            "guessing",
        ),
    ],
)
def test_a_baseline_that_cannot_serve_is_refused_by_name(change, message):
    baseline = full_run(0.9, 0.7)
    change(baseline)
    with pytest.raises(DataError, match=message):
        aligned_baseline(baseline, full_run(0.9, 0.7))


def test_drifted_pixels_are_pointed_out():
    baseline, run = full_run(0.9, 0.7), full_run(0.9, 0.7)
    baseline.provenance["probe_pixels"] = {"fog": "a", "snow": "b"}
    run.provenance["probe_pixels"] = {"fog": "a", "snow": "c"}
    assert "The pixels of snow differ" in caveats(judge(run, [], baseline).results)[-1]


def test_the_helper():
    worse = full_run(0.9, 0.7, count=2000, fog=0.65)
    assert_no_regression(worse, BASELINE, subsets="each noise")
    assert_no_regression(worse, BASELINE, tolerance=0.06)
    assert_no_regression(worse, BASELINE, metric="recall@10")
    for scored in (worse, worse["fog-2"]):
        with pytest.raises(AssertionError, match=r"fog-2: recall@1 is 5\.00 points worse"):
            assert_no_regression(scored, BASELINE)
    with pytest.raises(OptionError, match="no baseline"):
        assert_no_regression(worse)


def test_a_helper_judges_a_mean_over_the_subsets_of_a_shard():
    shard = full_run(0.9, 0.7, count=2000, fog=0.5)
    shard.provenance["shard"] = [1, 2]
    with pytest.raises(AssertionError, match=r"fog: recall@1 is 20\.00 points worse"):
        assert_no_regression(shard, BASELINE, subsets="fog")
