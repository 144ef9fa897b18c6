"""The rule for a drop from the baseline: when it passes, and when noise may excuse it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import ndtri

from pytest_cvgl.gates.gate import Gate
from pytest_cvgl.results.drops import Drop
from pytest_cvgl.results.intervals import Interval
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import Subset

Finding: TypeAlias = Literal["tolerated", "excused", "inconclusive", "confirmed"]

_POWER = 0.8  # of a sample that is said to be large enough
# How far past the tolerance noise may excuse a drop.
_EXCUSABLE_POINTS = Fraction(2, 100)
_EXCUSABLE_SHARE_OF_ERROR = Fraction(10, 100)


@dataclass(frozen=True)
class Comparison:
    """One case of a `drop` gate: a run against its baseline, on one subset or a mean of several.

    A drop within the gate's tolerance is tolerated. A larger drop is confirmed if its interval
    lies above zero. Otherwise it could be noise: it is excused if it is within the `margin` of the
    tolerance, and inconclusive if not. Confirmed and inconclusive drops fail.
    """

    gate: Gate
    subsets: Sequence[Subset]
    run: Results

    @property
    def baseline(self) -> Results:
        assert self.gate.baseline is not None
        return self.gate.baseline

    @cached_property
    def before(self) -> Fraction:
        return self._figure(self.baseline)

    @cached_property
    def after(self) -> Fraction:
        return self._figure(self.run)

    @cached_property
    def drop(self) -> Drop:
        """The drop on the queries that the run has scored so far."""
        gate, run = self.gate, self.run
        baseline = self.baseline.cut_like(run)
        return Drop(baseline, run, gate.task, gate.metric, self.subsets, gate.group)

    @cached_property
    def interval(self) -> Interval:
        return self.drop.interval(self.gate.significance)

    @property
    def tolerance(self) -> Fraction:
        return self.gate.limit * (self.before if self.gate.proportional else 1)

    @property
    def whole_split(self) -> bool:
        return bool(len(self.run.truth.ids) == self.run.provenance["dataset_queries"])

    @property
    def margin(self) -> Fraction:
        """How far past the tolerance noise may excuse a drop. A sample gets no such excuse."""
        if not self.whole_split:
            return Fraction()
        is_error = self.gate.metric.is_error
        return _EXCUSABLE_SHARE_OF_ERROR * self.before if is_error else _EXCUSABLE_POINTS

    @property
    def finding(self) -> Finding:
        if self.gate.allows(self.drop.size, self.tolerance):
            return "tolerated"
        if self.interval[0] > 0:
            return "confirmed"
        excusable = self.margin and self.drop.size <= self.tolerance + self.margin
        return "excused" if excusable else "inconclusive"

    @property
    def largest_passing_drop(self) -> float:
        """Any larger drop fails, however the queries' changes are spread."""
        largest = float(self.tolerance + self.margin)
        if self.gate.metric.is_share:
            # By Hoeffding's bound, this drop is confirmed even if every query has flipped.
            confirmed = math.sqrt(-2 * math.log(self.gate.significance) / self.units)
            largest = min(largest, max(float(self.tolerance), confirmed))
        return largest

    @property
    def count(self) -> int:
        """The number of queries that the whole run compares."""
        return len(self.run.ids(self.gate.group))

    @cached_property
    def units(self) -> float:
        """How many independent units of equal size those queries are worth."""
        sizes = self.run.by_unit(np.ones(self.count), self.gate.group)
        return float(self.count**2 / (sizes**2).sum())

    @property
    def queries_needed(self) -> int:
        """The size of a sample that would confirm a drop like this one, or of the whole split."""
        total: int = self.run.provenance["dataset_queries"]
        size = float(self.drop.size)
        noise = math.hypot(self._standard_error, size / math.sqrt(self.units))
        growth = (self._z_needed * noise / size) ** 2 if size > 0 else math.inf
        return math.ceil(min(total, max(growth, 2) * len(self.run.truth.ids)))

    @cached_property
    def smallest_visible_drop(self) -> float:
        """The smallest true drop that the test would usually confirm. It may be infinite."""
        noise = self._z_needed * self._standard_error
        if self.gate.metric.is_error:
            return noise
        # A drop adds flips of its own, and so its own noise.
        own = self._z_needed**2 / self.units
        return min(1, own / 2 + math.sqrt(own**2 / 4 + noise**2))

    def _figure(self, results: Results) -> Fraction:
        return results.figure(self.gate.task, self.gate.metric, self.drop.subsets, self.gate.group)

    @property
    def _standard_error(self) -> float:
        return self.drop.standard_error(self.gate.significance)

    @property
    def _z_needed(self) -> float:
        return float(ndtri(_POWER) - ndtri(self.gate.significance))
