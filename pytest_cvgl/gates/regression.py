"""Comparing a run with its baseline, query by query."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from scipy.special import bdtrc, ndtr, ndtri

from pytest_cvgl.gates.gate import Gate
from pytest_cvgl.results.intervals import (
    Floats,
    Interval,
    drop_interval,
    paired_contributions,
    query_means,
)
from pytest_cvgl.results.metrics import Metric
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import Subset

_POWER = 0.8  # of a sample that is said to be large enough
_GROSS_DROP = Fraction(1, 5)  # of a share, beyond the tolerance


@dataclass(frozen=True)
class Comparison:
    """A drop is positive when the run is worse: a lower share, or a larger error."""

    gate: Gate
    subsets: Sequence[Subset]
    run: Results

    @property
    def baseline(self) -> Results:
        assert self.gate.baseline is not None
        return self.gate.baseline

    @cached_property
    def before(self) -> Fraction:
        return self.baseline.figure(self.gate.task, self.gate.metric, self.subsets, self.gate.group)

    @cached_property
    def after(self) -> Fraction:
        return self.run.figure(self.gate.task, self.gate.metric, self.subsets, self.gate.group)

    @property
    def drop(self) -> Fraction:
        return self._sign * (self._paired_before - self.after)

    @property
    def tolerance(self) -> Fraction:
        return self.gate.limit * (self.before if self.gate.proportional else 1)

    @property
    def whole_split(self) -> bool:
        return bool(len(self.run.truth.ids) == self.run.provenance["dataset_queries"])

    @property
    def excusable(self) -> bool:
        """May the drop pass as noise? A tiny split has too much noise to show even a collapse."""
        gross = self.before if self.gate.metric.in_metres else _GROSS_DROP
        return self.whole_split and self.drop - self.tolerance < gross

    @cached_property
    def worsening(self) -> Floats:
        """For each query that all the subsets have, its mean change for the worse."""
        gate = self.gate
        before, after = (
            [
                query_means(results.per_query(gate.task, gate.metric, s, gate.group))
                for s in self.subsets
            ]
            for results in (self.baseline, self.run)
        )
        count = min(map(len, after))
        change = sum(old[:count] - new[:count] for old, new in zip(before, after, strict=True))
        return np.asarray(self._sign * change / len(self.subsets))

    @property
    def interval(self) -> Interval:
        return drop_interval(*self._pairing)

    @property
    def supported(self) -> bool:
        """McNemar's exact test for hits, Wilcoxon's for errors, and a sign-flip test for means."""
        changes = self._changes
        if len(changes) and (abs(changes) == abs(changes[0])).all():
            chance = bdtrc(int((changes > 0).sum()) - 1, len(changes), 0.5)
        else:
            chance = ndtr(-self._z)
        return bool(chance <= self.gate.significance)

    @property
    def queries_needed(self) -> int:
        """To support a drop like this one, or else to score the whole split."""
        total: int = self.run.provenance["dataset_queries"]
        growth = (self._z_needed / self._z) ** 2 if self._z > 0 else math.inf
        return math.ceil(min(total, max(growth, 2) * len(self.run.truth.ids)))

    @cached_property
    def smallest_visible_drop(self) -> float:
        noise = self._z_needed * math.sqrt((paired_contributions(*self._pairing) ** 2).sum())
        if self.gate.metric.in_metres:
            return noise
        # A drop adds flips of its own, and so its own noise.
        own = self._z_needed**2 / len(self.run.ids(self.gate.group))
        return min(1, own / 2 + math.sqrt(own**2 / 4 + noise**2))

    def worst_queries(self) -> list[str]:
        names = self.run.ids(self.gate.group)
        order = np.argsort(-self.worsening, stable=True)
        return [names[index] for index in order[: (self.worsening > 0).sum()]]

    def show(self, drop: Fraction | float) -> str:
        in_metres = self.gate.metric.in_metres
        return f"{float(drop):,.3f} m" if in_metres else f"{100 * float(drop):.2f} points"

    @property
    def _sign(self) -> int:
        return 1 if self.gate.metric.is_share else -1

    @cached_property
    def _same_queries(self) -> Results:
        """The baseline, on no more queries than the run has scored."""
        return self.baseline.cut_like(self.run) if self.run.has_estimates else self.baseline

    @cached_property
    def _paired_before(self) -> Fraction:
        gate = self.gate
        return self._same_queries.figure(gate.task, gate.metric, self.subsets, gate.group)

    @property
    def _pairing(self) -> tuple[Results, Results, str, Metric, Sequence[Subset], str | None]:
        gate = self.gate
        return self._same_queries, self.run, gate.task, gate.metric, self.subsets, gate.group

    @cached_property
    def _changes(self) -> Floats:
        changes = self.worsening[abs(self.worsening) > 1e-9]
        if self.gate.metric.quantile is None:
            return changes
        sizes = np.sort(abs(changes))
        ranks = sizes.searchsorted(abs(changes)) + sizes.searchsorted(abs(changes), "right") + 1
        return np.asarray(np.sign(changes) * ranks / 2)

    @property
    def _z(self) -> float:
        changes = self._changes
        return float(changes.sum() / np.sqrt((changes**2).sum())) if len(changes) else 0.0

    @property
    def _z_needed(self) -> float:
        return float(ndtri(_POWER) - ndtri(self.gate.significance))
