"""How much worse one run is than another on the same queries, and how uncertain that drop is.

A drop is positive when the second run is worse. The interval of a drop is also its test: the drop
is confirmed exactly when the interval lies above zero, so the two cannot disagree.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from scipy.special import bdtrik, ndtri

from pytest_cvgl.results.intervals import TAIL, Interval, query_means
from pytest_cvgl.results.outcome_table import OutcomeTable
from pytest_cvgl.subsets import Subset
from pytest_cvgl.tasks.metric import Metric
from pytest_cvgl.tasks.outcomes import Floats

_DIGITS = 9
_ROUNDING = 10**-_DIGITS
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
# A small sample may show no query crossing a quantile by luck, so one is assumed each way.
_UNSEEN_CROSSINGS = 2


@dataclass
class Drop:
    """The drop in one metric, on one subset or in the mean over several.

    Both results hold the same queries in the same order. Every figure is in the metric's unit.
    """

    before: OutcomeTable
    after: OutcomeTable
    task: str
    metric: Metric
    subsets: Sequence[Subset]
    group: str | None = None

    def __post_init__(self) -> None:
        for results in (self.before, self.after):
            self.subsets = results.where_defined(self.task, self.metric, self.subsets, self.group)

    @cached_property
    def size(self) -> Fraction:
        old, new = (
            results.figure(self.task, self.metric, self.subsets, self.group)
            for results in (self.before, self.after)
        )
        return self.metric.worse * (new - old)

    @cached_property
    def changes(self) -> Floats:
        """For each query that all the subsets have, its mean change for the worse."""
        count = min(len(self._values(self.after, subset)) for subset in self.subsets)
        total = np.zeros(count)
        for subset in self.subsets:
            total += query_means(self._values(self.after, subset)[:count])
            total -= query_means(self._values(self.before, subset)[:count])
        return total / (len(self.subsets) * self.metric.worse * self.metric.unit.stored)

    def interval(self, tail: float = TAIL) -> Interval:
        """The true drop lies beyond each end with chance `tail`. An unknown end is infinite."""
        size = float(self.size)
        if self.metric.quantile is not None:
            down, up = self._quantile_reach(self.metric.quantile, tail)
            # With ties an end is often exactly zero, which rounding errors must not move.
            return round(size - down, _DIGITS), round(size + up, _DIGITS)
        (down, up), widest = self._mean_reach(tail), self.metric.unit.largest
        return max(size - down, -widest), min(size + up, widest)

    def standard_error(self, tail: float) -> float:
        """A quantile has no single one, so it is read off the interval with this `tail`."""
        if self.metric.quantile is not None:
            return sum(self._quantile_reach(self.metric.quantile, tail)) / (-2 * float(ndtri(tail)))
        residuals = self._by_unit(self.changes - self.changes.mean())
        return math.sqrt(_square(residuals)) / len(self.changes)

    def _by_unit(self, values: Floats) -> Floats:
        return self.after.by_unit(values, self.group)

    def _values(self, results: OutcomeTable, subset: Subset) -> Floats:
        return results.per_query(self.task, self.metric, subset, self.group)

    def _mean_reach(self, tail: float) -> Interval:
        """How far a share or a mean may be too high, and too low, by inverting the sign-flip test.

        A unit of m queries has the total change c. The test rejects a true drop d when
        sum(c - md) / sqrt(sum((c - md)²)) passes a critical value, which is a quadratic in d.
        """
        totals, sizes = self._by_unit(self.changes), self._by_unit(np.ones(len(self.changes)))
        if not len(moved := totals[abs(totals) > _ROUNDING]):
            unseen = 1 - math.pow(tail, 1 / len(sizes)) if self.metric.is_share else 0
            return unseen, unseen
        square, residuals = _critical_value(moved, tail) ** 2, totals - sizes * self.changes.mean()
        if (leading := len(self.changes) ** 2 - square * _square(sizes)) <= 0:
            return math.inf, math.inf
        lean = square * float(np.einsum("u,u", residuals, sizes))
        root = math.sqrt(lean**2 + leading * square * _square(residuals))
        return (root + lean) / leading, (root - lean) / leading

    def _quantile_reach(self, share: float, tail: float) -> Interval:
        """How far the drop in a quantile may be too high, and too low.

        The subsets' reaches add as far as their queries move together, as in Zou and Donner's
        method of recovering variances.
        """
        reaches, directions = zip(
            *(self._subset_reach(subset, share, tail) for subset in self.subsets), strict=True
        )
        if np.isinf(reaches).any():
            return math.inf, math.inf
        sides, stacked = np.transpose(reaches), np.array(directions)
        # The crossings that are only assumed give each subset some noise of its own.
        own = sides**2 @ [1 - _square(direction) for direction in directions]
        shared = [_square(np.einsum("s,sq->q", side, stacked)) for side in sides]
        down, up = np.sqrt(own + shared) / len(self.subsets)
        return float(down), float(up)

    def _subset_reach(self, subset: Subset, share: float, tail: float) -> tuple[Interval, Floats]:
        """One subset's reach, and each unit's part in its noise.

        In each run, the share of errors under the true quantile is off by chance. Those two
        slips lie within an ellipse, and the interval spans the drops between the sorted errors
        around it. No density is estimated, so ties and gaps between the errors do no harm.
        """
        old, new = (self._above(results, subset, share) for results in (self.before, self.after))
        scale = -float(ndtri(tail)) / (2 * len(old))
        crossed, sizes = self._by_unit(new - old), self._by_unit(np.ones(len(old)))
        crossings = _square(crossed) + _UNSEEN_CROSSINGS * _square(sizes) / len(sizes)
        apart = scale * math.sqrt(crossings) * np.cos(_ANGLES)
        together = share + scale * math.sqrt(_square(self._by_unit(new + old))) * np.sin(_ANGLES)
        direction = crossed / math.sqrt(crossings)
        shares = np.array([together - apart, together + apart])
        if shares.min() < 0 or shares.max() > 1:
            return (math.inf, math.inf), direction

        def drop(in_old: float, in_new: float) -> float:
            after = self.after.error_quantile(self.task, self.metric, subset, self.group, in_new)
            before = self.before.error_quantile(self.task, self.metric, subset, self.group, in_old)
            return after - before

        size, drops = drop(share, share), list(map(drop, *shares.tolist()))
        down, up = max(size - min(drops), 0), max(max(drops) - size, 0)
        return (down / self.metric.unit.stored, up / self.metric.unit.stored), direction

    def _above(self, results: OutcomeTable, subset: Subset, share: float) -> Floats:
        """For each query, the share of its tiles above the quantile, less the mean of all."""
        errors = self._values(results, subset)
        quantile = int(results.error_quantile(self.task, self.metric, subset, self.group, share))
        above = errors.ravel() > quantile
        # Ties go by the order of the queries, which is random and the same in both runs.
        spare = round((1 - share) * errors.size) - np.count_nonzero(above)
        above[np.flatnonzero(errors.ravel() == quantile)[: max(spare, 0)]] = True
        return query_means(above.reshape(errors.shape)) - np.count_nonzero(above) / errors.size


def _critical_value(changes: Floats, tail: float) -> float:
    """The value that sum(c) / sqrt(sum(c²)) passes with chance `tail` if the signs are random.

    For changes of one size, such as hits and misses, it is exact and gives McNemar's test.
    """
    count, normal = len(changes), -float(ndtri(tail))
    if np.ptp(abs(changes)) > _ROUNDING:
        return normal
    if 0.5**count > tail:
        return max(normal, (count + 1) / math.sqrt(count))
    most_improved = int(bdtrik(tail, count, 0.5))
    return (count - 2 * most_improved - 1) / math.sqrt(count)


def _square(vector: Floats) -> float:
    return float(np.einsum("q,q", vector, vector))
