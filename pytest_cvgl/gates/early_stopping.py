"""Deciding a gate from the first queries, as the full run would.

The queries come in random order, so those scored so far are a sample, without replacement, of all
that the run would score. Each case of a gate may be decided wrongly with chance `gate.risk`,
however often it is looked at. That holds for clustered queries too: the order mixes the clusters,
and the rule that is being foreseen, such as a paired test, takes the cluster as its unit.
"""

import math
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from pytest_cvgl.gates.gate import Gate
from pytest_cvgl.gates.regression import Comparison
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CLEAN, Subset
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.outcomes import Floats

FIRST_ROUND = 64
GROWTH = 1.2
# Clean stops only when guessing is so far ruled out that the full run cannot disagree.
_SURELY_NOT_GUESSING = 1e-9
# Shares of the largest safe bet. Averaging over them spares knowing the best one in advance.
# The large ones, which decide clear cases soonest, weigh most.
_STAKES = 0.9 * 0.6 ** np.arange(8)[:, None]
_WEIGHTS = 0.6 ** np.arange(8) / (0.6 ** np.arange(8)).sum()


def next_round(
    cases: Iterable[tuple[Gate, str]],
    results: Results,
    wanted: Collection[Subset] = (),
    in_full: Collection[Subset] = (),
) -> dict[Subset, int]:
    """How many queries each subset should reach next. It is empty when all is decided.

    `wanted` subsets get a first round even if no gate needs them, and `in_full` ones never stop.
    """
    total = len(results.truth.ids)

    def more(count: int) -> int:
        return min(total, max(FIRST_ROUND, math.ceil(GROWTH * count)))

    targets = dict.fromkeys(wanted, more(0)) | dict.fromkeys(in_full, total)
    for gate, case in cases:
        needed = gate.needs(case)
        if gate.metric.has_threshold:
            targets[CLEAN] = total
        count = min(map(results.count, needed))
        if (
            count < total
            and not results.failures.keys() & needed
            and decide(gate, case, results) is None
        ):
            targets |= {subset: max(more(count), targets.get(subset, 0)) for subset in needed}
    return {
        subset: target
        for subset, target in targets.items()
        if target > results.count(subset) and subset not in results.failures
    }


def next_clean_round(results: Results) -> dict[Subset, int]:
    """Ask for more clean queries until it is clear whether the model is guessing."""
    count, total = results.count(CLEAN), len(results.truth.ids)
    if count == total or CLEAN in results.failures:
        return {}
    if not all(TASKS[task].sample_can_clear_guessing for task in results.tasks):
        return {CLEAN: total}
    if count and all(results.guess(task).chance <= _SURELY_NOT_GUESSING for task in results.tasks):
        return {}
    return {CLEAN: min(total, max(FIRST_ROUND, 2 * count))}


def decide(gate: Gate, case: str, results: Results) -> bool | None:
    """Whether the full run would pass, or None if it is too early to say."""
    needed, subsets, metric = gate.needs(case), gate.cases()[case], gate.metric
    if not all(map(results.count, needed)) or (metric.has_threshold and results.is_estimate(CLEAN)):
        return None
    if metric.statistic in ("mean", "auroc"):  # a few unseen queries could outweigh all the rest
        return None
    columns = {s: results.per_query(gate.task, metric, s, gate.group) for s in needed}
    count, total = min(map(len, columns.values())), len(results.ids(gate.group))
    if not count:
        return None
    if metric.quantile is not None:
        return _decide_quantile(gate, subsets, results, list(columns.values()), total)
    if gate.baseline:
        return _decide_drop(Comparison(gate, subsets, results), total)

    limit = float(gate.limit)
    hits = np.mean([columns[subset][:count].mean(axis=1) for subset in subsets], axis=0)
    if not metric.is_rce:
        is_above = _side_of(limit, hits, (0, 1), total, gate.risk)
        return None if is_above is None else is_above == metric.higher_is_better
    hits, clean = metric.good_part(hits), metric.good_part(columns[CLEAN][:count].mean(axis=1))
    if not clean.any():
        return None
    # RCE is under the limit just if the corrupted score exceeds (1 - limit) times the clean one.
    return _side_of(0, hits - (1 - limit) * clean, (limit - 1, 1), total, gate.risk)


def _decide_drop(comparison: Comparison, total: int) -> bool | None:
    """A drop between the tolerance and the largest that can pass is left to the full run."""
    changes, risk = comparison.drop.changes, comparison.gate.risk
    if _exceeds(-float(comparison.tolerance), -changes, -1, total, risk):
        return True
    return False if _exceeds(comparison.largest_passing_drop, changes, -1, total, risk) else None


def _side_of(
    limit: float, values: Floats, bounds: tuple[float, float], total: int, risk: float
) -> bool | None:
    if _exceeds(limit, values, bounds[0], total, risk):
        return True
    return False if _exceeds(-limit, -values, -bounds[1], total, risk) else None


def _exceeds(limit: float, values: Floats, lowest: float, total: int, risk: float) -> bool:
    """Is the mean of all `total` values above the limit? Waudby-Smith and Ramdas's betting test.

    If it is not, betting that each next value beats the mean left for the rest is a fair game at
    best, and by Ville's inequality wealth ever reaches 1 / risk with chance at most `risk`.
    """
    seen = np.cumsum(values - lowest)
    owed = total * (limit - lowest)
    if seen[-1] > owed + 1e-6:
        return True
    left = (owed - seen + (values - lowest)) / (total - np.arange(len(values)))
    gain = np.where(left > 1e-9, (values - lowest) / np.maximum(left, 1e-9) - 1, 0)
    log_wealth = np.cumsum(np.log1p(_STAKES * gain), axis=1)
    return bool((_WEIGHTS @ np.exp(np.minimum(log_wealth, 100))).max() * risk >= 1)


def _decide_quantile(
    gate: Gate, subsets: Sequence[Subset], results: Results, columns: Sequence[Floats], total: int
) -> bool | None:
    """Bound each subset's quantile by Serfling's inequality, at sample sizes fixed in advance."""
    assert gate.metric.quantile is not None
    passes_below = fails_above = float(gate.limit)
    if gate.baseline:
        comparison = Comparison(gate, subsets, results)
        passes_below = float(comparison.before + comparison.tolerance)
        fails_above = float(comparison.before) + comparison.largest_passing_drop
    looks = [round(32 * 2 ** (n / 2)) for n in range(math.ceil(2 * math.log2(max(total, 33) / 32)))]
    surprise = math.log(len(looks) * len(columns) / gate.risk)
    for look in (look for look in looks if look <= min(map(len, columns))):
        reach = math.sqrt(surprise * (1 - (look - 1) / total) / (2 * look)) + 1 / total
        shares = gate.metric.quantile - reach, gate.metric.quantile + reach

        def bound(share: float, method: str, look: int = look) -> float:
            ends = [np.quantile(column[:look], share, method=method) for column in columns]  # type: ignore[call-overload]
            return float(np.mean(ends)) / gate.metric.unit.stored

        if shares[1] < 1 and bound(shares[1], "higher") < passes_below:
            return True
        if shares[0] > 0 and bound(shares[0], "lower") > fails_above:
            return False
    return None
