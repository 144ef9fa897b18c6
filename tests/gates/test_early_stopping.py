"""Deciding from the first queries."""

from dataclasses import replace

import numpy as np
import pytest

from pytest_cvgl import assert_recall_above
from pytest_cvgl.gates.assembly import assemble_gates
from pytest_cvgl.gates.early_stopping import decide, next_round
from pytest_cvgl.gates.verdicts import verdict_on
from support.outcomes import made_up

COUNT = 3000
NAMES = ["clean", "fog-1", "fog-2"]


def first(results, counts):
    outcomes = {
        key: {name: column[: counts[key[1]]] for name, column in columns.items()}
        for key, columns in results.outcomes.items()
        if key[1] in counts
    }
    return replace(results, outcomes=outcomes)


def stopped(full, gates):
    cases, counts = [(gate, case) for gate in gates for case in gate.cases()], {}
    while targets := next_round(cases, first(full, counts), full.subsets):
        counts |= targets
    return first(full, counts)


def shuffled(task, rng, shift=0.0, count=COUNT):
    """One population: recalls of 90, 70 and 50%, or median errors of 2, 4 and 6 m."""
    spread = rng.permutation((np.arange(count) + 0.5) / count)
    if task == "retrieval":
        columns = [spread > recall - shift for recall in (0.9, 0.7, 0.5)]
    else:
        columns = [2 * median * spread * (1 + shift) for median in (2, 4, 6)]
    return made_up(
        task,
        dict(zip(NAMES, columns, strict=True)),
        groups=np.where(spread * count % 2 < 1, "a", "b").tolist(),
    )


@pytest.mark.parametrize(
    ("task", "text", "shift", "passes"),
    [
        ("retrieval", "fog-1: recall@1 >= 55%", 0, True),
        ("retrieval", "fog-1 in a: recall@1 >= 85%", 0, False),
        ("retrieval", "selected: rce < 0.5", 0, True),
        ("retrieval", "selected: rce < 0.2", 0, False),
        ("retrieval", "fog-1: drop(recall@1) <= 2%", 0, True),
        ("retrieval", "fog-1: drop(recall@1) <= 2%", 0.2, False),
        ("localization", "selected: median_error < 7", 0, True),
        ("localization", "fog-2: median_error < 4", 0, False),
        ("localization", "fog-1: within@5m > 0.5", 0, True),
        ("localization", "fog-1: drop(median_error) <= 40%", 0, True),
        ("localization", "fog-1: drop(median_error) <= 5%", 1, False),
        ("localization", "fog-1: drop(p95_error) <= 5%", 1, False),
    ],
)
def test_clear_cases_stop_early_with_the_full_runs_verdict(task, text, shift, passes):
    baseline, full = (shuffled(task, np.random.default_rng(0), s) for s in (0, shift))
    gate = assemble_gates([text], full, baseline)[0]
    run = stopped(full, [gate])
    assert max(map(run.count, run.subsets)) < COUNT / 3
    (case,) = gate.cases()
    assert verdict_on(gate, case, run).passed == verdict_on(gate, case, full).passed == passes
    assert verdict_on(gate, case, run).measured.startswith("about")


@pytest.mark.parametrize(
    ("task", "text"),
    [("retrieval", "fog-1: recall@1 > 70%"), ("localization", "fog-1: mean_error < 50")],
)
def test_a_close_call_or_an_unbounded_mean_runs_to_the_end(task, text):
    full = shuffled(task, np.random.default_rng(0))
    run = stopped(full, assemble_gates([text], full, None))
    assert [run.count(subset) for subset in run.subsets] == [64, COUNT, 64]


@pytest.mark.parametrize(
    ("task", "text", "passes"),
    [
        ("retrieval", "fog-1: recall@1 > 70%", False),
        ("retrieval", "fog-1: recall@1 >= 70%", True),
        ("retrieval", "selected: rce < 0.3333", False),
        ("localization", "fog-1: median_error <= 4.001", True),
    ],
)
def test_at_the_very_limit_errors_stay_under_the_risk_however_often_it_looks(task, text, passes):
    rng, wrong = np.random.default_rng(0), 0
    for _ in range(400):
        full = shuffled(task, rng, count=400)
        gate = replace(assemble_gates([text], full, None)[0], risk=0.1)
        almost_all = first(full, dict.fromkeys(full.subsets, 399))
        wrong += decide(gate, gate.scope, almost_all) == (not passes)
    assert wrong <= 0.1 * 400


@pytest.mark.parametrize(
    ("task", "metric", "shift", "passes"),
    [
        ("retrieval", "recall@1", 0.03, True),
        ("retrieval", "recall@1", 0.04, False),
        ("localization", "median_error", 0.14, True),
        ("localization", "median_error", 0.17, False),
    ],
)
def test_a_drop_that_could_be_noise_gets_the_full_runs_verdict(task, metric, shift, passes):
    rng, limit = np.random.default_rng(0), "1%" if task == "retrieval" else "5%"
    for _ in range(20):
        baseline, full = (shuffled(task, rng, s, count=300) for s in (0, shift))
        gate = assemble_gates([f"fog-1: drop({metric}) <= {limit}"], full, baseline)[0]
        assert verdict_on(gate, "fog-1", full).passed == passes
        assert verdict_on(gate, "fog-1", stopped(full, [gate])).passed == passes
        almost_all = first(full, dict.fromkeys(full.subsets, 299))
        assert decide(gate, "fog-1", almost_all) in (None, passes)


def test_a_helper_never_judges_an_estimate():
    full = shuffled("retrieval", np.random.default_rng(0))
    with pytest.raises(AssertionError, match="stopped early"):
        assert_recall_above(first(full, dict.fromkeys(full.subsets, 500))["fog-1"], 0.1)
