"""Intervals against SciPy's."""

import numpy as np
import pytest
from scipy import stats

from pytest_cvgl.results.intervals import interval
from pytest_cvgl.tasks import metric_named
from support.outcomes import made_up, ranks


def ours(results, metric, scope):
    (task,) = results.tasks
    return interval(results, task, metric_named(metric, task), results.scope(scope))


@pytest.mark.parametrize("hits", [0, 1, 21, 31])
def test_one_share_has_the_exact_binomial_interval(hits):
    results = made_up("retrieval", {"clean": ranks(hits / 31, 31)})
    assert ours(results, "recall@1", "clean") == pytest.approx(
        stats.binomtest(hits, 31).proportion_ci()
    )


def test_five_copies_of_a_subset_are_no_more_evidence_than_one():
    results = made_up(
        "retrieval", {"clean": ranks(1), **{f"fog-{n}": ranks(0.6) for n in range(1, 6)}}
    )
    assert ours(results, "recall@1", "fog") == pytest.approx(ours(results, "recall@1", "fog-1"))


@pytest.mark.parametrize(
    ("metric", "statistic"),
    [
        ("mean_error", lambda errors: errors[1:].mean()),
        ("median_error", lambda errors: np.median(errors[1:], axis=(1, 2)).mean()),
        ("p95_error", lambda errors: np.quantile(errors[1:], 0.95, axis=(1, 2)).mean()),
        ("within@5m", lambda errors: (errors[1:] < 5).mean()),
        ("rce", lambda errors: 1 - (errors[1:] < 5).mean() / (errors[0] < 5).mean()),
    ],
)
def test_a_mean_has_the_interval_of_a_bootstrap_over_queries(metric, statistic):
    rng = np.random.default_rng(0)
    errors = (
        rng.lognormal(size=(1000, 1))
        * rng.lognormal(0, 0.4, (6, 1000, 4))
        * np.arange(2, 8)[:, None, None]
    )
    results = made_up(
        "localization",
        dict(zip(["clean", *(f"fog-{n}" for n in range(1, 6))], errors, strict=True)),
    )
    low, high = stats.bootstrap(
        (np.arange(1000),),
        lambda rows: statistic(errors[:, rows]),
        n_resamples=1000,
        method="percentile",
        random_state=rng,
    ).confidence_interval
    assert ours(results, metric, "fog") == pytest.approx((low, high), abs=0.12 * (high - low))
