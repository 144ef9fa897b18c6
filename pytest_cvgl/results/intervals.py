"""95% intervals, with the query as the unit that is sampled, or its cluster if it has one.

Subsets share their queries, and a query's tiles share its panorama. So every variance here sums
over units what each one contributes: the limit of a bootstrap over units, without its cost.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtri, stdtrit

from pytest_cvgl.results.outcome_table import OutcomeTable
from pytest_cvgl.subsets import CLEAN, Subset
from pytest_cvgl.tasks.confidence import tally
from pytest_cvgl.tasks.metric import Metric
from pytest_cvgl.tasks.outcomes import Floats

Interval: TypeAlias = tuple[float, float]

TAIL = 0.025


def interval(
    results: OutcomeTable,
    task: str,
    metric: Metric,
    subsets: Sequence[Subset],
    group: str | None = None,
) -> Interval:
    value = float(results.figure(task, metric, subsets, group))
    own = contributions(results, task, metric.plain(), subsets, group)
    by_unit, is_clustered = results.by_unit(own, group), results.truth.clusters is not None
    if metric.is_share:
        most_trials = _most_trials(results, task, metric, subsets, group)
        return _share_interval(value, by_unit, most_trials, is_clustered)
    if is_clustered and len(by_unit) == 1:  # one cluster shows nothing of how others differ
        return (0, metric.unit.largest) if metric.is_error else (-np.inf, 1)
    if metric.is_error:
        low, high = around(value, by_unit)
        return max(low, 0), min(high, metric.unit.largest)
    clean = float(metric.good_part(results.figure(task, metric.plain(), [CLEAN], group)))
    of_clean = contributions(results, task, metric.plain(), [CLEAN], group)
    contributed = results.by_unit(added([(1 - value) * of_clean, -own]) / clean, group)
    low, high = around(value, contributed, unseen=1 / clean)
    return low, min(high, 1)


def contributions(
    results: OutcomeTable, task: str, metric: Metric, subsets: Sequence[Subset], group: str | None
) -> Floats:
    """How far each query moves the mean over these subsets."""
    subsets = results.where_defined(task, metric, subsets, group)
    return added([_influence(results, task, metric, s, group) for s in subsets]) / len(subsets)


def added(parts: Sequence[Floats]) -> Floats:
    """Subsets that stopped early have fewer queries, but the same first ones."""
    total = np.zeros(max(map(len, parts)))
    for part in parts:
        total[: len(part)] += part
    return total


def around(value: float, contributed: Floats, unseen: float = 0) -> Interval:
    """Student's interval. If all queries agree, `unseen` is how far others could differ."""
    count = len(contributed)
    degrees = max(count - 1, 1)
    half = -stdtrit(degrees, TAIL) * np.sqrt((contributed**2).sum() * count / degrees)
    half = float(half if half > 1e-12 else unseen * (1 - TAIL ** (1 / count)))
    return value - half, value + half


def _influence(
    results: OutcomeTable, task: str, metric: Metric, subset: Subset, group: str | None
) -> Floats:
    values = results.per_query(task, metric, subset, group)
    scale = 1 / len(values) / metric.unit.stored
    if (share := metric.quantile) is not None:
        # Woodruff's method: the share above the quantile, times the error that a share spans.
        reach = 2 * np.sqrt(share * (1 - share) / len(values))
        shares = max(share - reach, 0), share, min(share + reach, 1)
        low, middle, high = (
            results.error_quantile(task, metric, subset, group, at) for at in shares
        )
        values, scale = values > int(middle), scale * (high - low) / (shares[2] - shares[0])
    per_query = query_means(values)
    return np.asarray((per_query - per_query.mean()) * scale)


def query_means(values: NDArray[Any]) -> Floats:
    """Over each query's tiles. Most have one, where `mean` is many times slower than a copy."""
    return values[:, 0].astype(float) if values.shape[1] == 1 else values.mean(axis=1)


def _most_trials(
    results: OutcomeTable, task: str, metric: Metric, subsets: Sequence[Subset], group: str | None
) -> float:
    """A few wrong answers show little of their own variance, so their number limits an AUROC's."""
    if metric.statistic != "auroc":
        return np.inf
    tallies = (tally(results.column(task, subset, metric.source, group)) for subset in subsets)
    return float(2 * sum(min(map(np.sum, counts)) for counts in tallies))


def _share_interval(
    share: float, contributed: Floats, most_trials: float, is_clustered: bool
) -> Interval:
    """Clopper and Pearson's, on as many independent trials as would have this variance."""
    variance = (contributed**2).sum()
    trials = share * (1 - share) / variance if variance > 1e-20 else len(contributed)
    if is_clustered and variance > 1e-20:
        # Korn and Graubard's correction, since a few clusters show their variance poorly.
        degrees = len(contributed) - 1
        trials *= degrees / (degrees + 1) * (ndtri(TAIL) / stdtrit(degrees, TAIL)) ** 2
    trials = min(trials, most_trials)
    hits, misses = share * trials, (1 - share) * trials
    return (
        float(betaincinv(hits, misses + 1, TAIL)) if hits else 0.0,
        float(betaincinv(hits + 1, misses, 1 - TAIL)) if misses else 1.0,
    )
