"""The intervals of drops, against SciPy's tests and a bootstrap over queries."""

import numpy as np
import pytest
from scipy import stats

from pytest_cvgl.results.drops import Drop
from pytest_cvgl.tasks import metric_named
from support.outcomes import made_up

NAMES = ["clean", "fog-1", "fog-2", "fog-3"]
STATISTICS = {
    "mean_error": lambda errors: errors.mean(),
    "median_error": lambda errors: np.median(errors, axis=(1, 2)).mean(),
    "p95_error": lambda errors: np.quantile(errors, 0.95, axis=(1, 2)).mean(),
    "within@5m": lambda errors: (errors >= 5).mean(),
}


def drop(metric, old, new, groups=None, group=None):
    """`old` and `new` have a row of errors for each subset."""
    before, after = (
        made_up("localization", dict(zip(NAMES, rows, strict=False)), groups) for rows in (old, new)
    )
    task = "localization"
    return Drop(before, after, task, metric_named(metric, task), after.subsets, group)


@pytest.mark.parametrize("tail", [0.025, 3e-5])
def test_a_shares_interval_is_above_zero_just_when_mcnemars_exact_test_says_so(tail):
    for worse in range(1, 45):
        for better in (0, 1, 2, 7, 15):
            for unchanged in (0, 500):
                old = np.repeat([1, 9, 1], [worse, better, unchanged])
                new = np.repeat([9, 1, 1], [worse, better, unchanged])
                low, _ = drop("within@5m", [old], [new]).interval(tail)
                assert (low > 0) == (stats.binom.sf(worse - 1, worse + better, 0.5) <= tail)


@pytest.mark.parametrize("metric", STATISTICS)
@pytest.mark.parametrize(("subsets", "tiles"), [(1, 1), (1, 4), (4, 1), (4, 4)])
def test_a_drop_has_about_the_interval_of_a_paired_bootstrap(metric, subsets, tiles):
    rng, count, statistic = np.random.default_rng(0), 3000, STATISTICS[metric]
    shared = rng.lognormal(1, 0.6, (count, 1))
    old = shared * rng.lognormal(0, 0.4, (subsets, count, tiles))
    new = shared * rng.lognormal(0.1, 0.4, (count, 1)) * rng.lognormal(0, 0.3, old.shape)
    resamples = (rng.integers(count, size=count) for _ in range(500))
    drops = [statistic(new[:, rows]) - statistic(old[:, rows]) for rows in resamples]
    low, high = np.quantile(drops, [0.025, 0.975])
    assert drop(metric, old, new).interval() == pytest.approx((low, high), abs=0.25 * (high - low))


@pytest.mark.parametrize("metric", STATISTICS)
def test_a_group_has_the_interval_of_its_own_queries(metric):
    old, new = np.random.default_rng(0).lognormal(1, 1, (2, 2, 1000))
    in_group = drop(metric, old, new, ["a", "b"] * 500, "b")
    assert in_group.interval() == pytest.approx(drop(metric, old[:, 1::2], new[:, 1::2]).interval())


@pytest.mark.parametrize("metric", STATISTICS)
@pytest.mark.parametrize(
    "errors",
    [
        lambda z: 3 * np.exp(z),
        lambda z: np.floor(3 * np.exp(z)),
        lambda z: np.exp(z / 3) + 20 * (z > 0) + 50 * (z > 1.645),
        lambda z: np.where(z < 1.645, 0, 1e6 * z),
    ],
    ids=["smooth", "on a grid", "gaps at both quantiles", "a retrieved tile's"],
)
def test_equally_good_models_are_told_apart_no_more_often_than_the_tail_allows(metric, errors):
    rng, runs, tail, alarms = np.random.default_rng(0), 300, 0.025, 0
    for _ in range(runs):
        old, new = errors(0.6 * rng.normal(size=400) + 0.8 * rng.normal(size=(2, 1, 400)))
        low, high = drop(metric, old, new).interval(tail)
        alarms += low > 0 or high < 0
    assert alarms <= stats.binom.isf(0.001, runs, 2 * tail)


def test_one_query_that_tips_a_tied_median_confirms_nothing():
    old, new = (np.repeat([2, 3], [near, 1001 - near]) for near in (501, 500))
    tipped = drop("median_error", [old], [new])
    assert tipped.size == 1
    assert tipped.interval()[0] <= 0


def test_a_few_queries_cannot_bound_a_far_quantile():
    errors = np.arange(1.0, 21)
    assert drop("p95_error", [errors], [10 * errors]).interval() == (-np.inf, np.inf)
