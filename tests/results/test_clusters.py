"""Intervals and tests keep their stated rates when queries fail together, as a building's do."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr

from pytest_cvgl import judge, load_results, save_results
from pytest_cvgl.gates.early_stopping import decide
from pytest_cvgl.gates.guessing import no_better_than_guessing
from pytest_cvgl.results.drops import Drop
from pytest_cvgl.results.intervals import interval
from pytest_cvgl.subsets import CLEAN
from pytest_cvgl.tasks import metric_named
from support.outcomes import made_up

RUNS = 300


def clusters_of(rng, count):
    return rng.permutation(np.repeat(np.arange(count), rng.integers(5, 30, count)))


def localizer(rng, clusters, told=True):
    """Its errors are log-normal with a median of 5 m. Most of their variance is the cluster's."""
    difficulty = 0.9 * rng.normal(size=clusters.max() + 1)[clusters]
    difficulty += 0.19**0.5 * rng.normal(size=len(clusters))
    results = made_up("localization", {"clean": 5 * np.exp(difficulty / 2)})
    results.truth = replace(results.truth, clusters=clusters if told else None)
    return results


TRUTH = {"within@3m": ndtr(2 * np.log(0.6)), "median_error": 5, "mean_error": 5 * np.exp(1 / 8)}


@pytest.mark.parametrize("name", TRUTH)
def test_intervals_cover_and_paired_tests_stay_quiet(name):
    rng, metric = np.random.default_rng(0), metric_named(name, "localization")
    covered, alarms = {True: 0, False: 0}, {True: 0, False: 0}
    for _ in range(RUNS):
        clusters = clusters_of(rng, 60)
        for told in (True, False):
            before, after = (localizer(rng, clusters, told) for _ in range(2))
            low, high = interval(after, "localization", metric, [CLEAN])
            covered[told] += low <= TRUTH[name] <= high
            alarms[told] += Drop(before, after, "localization", metric, [CLEAN]).interval()[0] > 0
    assert covered[True] / RUNS >= 0.92 > 0.6 > covered[False] / RUNS
    assert alarms[True] / RUNS <= 0.045 < 0.15 < alarms[False] / RUNS


def test_early_verdicts_are_those_of_the_full_run():
    rng, early = np.random.default_rng(1), 0
    for _ in range(60):
        clusters = clusters_of(rng, 100)
        baseline, full = (localizer(rng, clusters) for _ in range(2))
        judgement = judge(
            full, ["clean: within@5m >= 45%", "clean: drop(within@5m) <= 3%"], baseline
        )
        columns = full.outcomes["localization", CLEAN].items()
        part = replace(full, outcomes={("localization", CLEAN): {k: c[:700] for k, c in columns}})
        for gate in judgement.gates:
            decision = decide(gate, "clean", part)
            assert decision in (None, judgement.verdicts[gate.text, "clean"].passed)
            early += decision is not None
    assert early > 30


def test_a_model_that_guesses_once_for_each_building_fails():
    rng, clusters = np.random.default_rng(2), np.tile(np.arange(100), 54)
    passed = {True: 0, False: 0}
    for _ in range(30):
        for told in passed:
            results = made_up("retrieval", {"clean": rng.integers(5400, size=100)[clusters]})
            results.truth = replace(results.truth, clusters=clusters if told else None)
            passed[told] += no_better_than_guessing(results, "retrieval") is None
    assert passed[True] == 0 < passed[False]


def test_one_cluster_gives_an_error_no_interval_and_survives_saving(tmp_path):
    save_results(localizer(np.random.default_rng(3), np.zeros(40, int)), tmp_path)
    metric = metric_named("median_error", "localization")
    assert interval(load_results(tmp_path), "localization", metric, [CLEAN]) == (0, np.inf)
