"""Which queries broke in a subset, and what happened to each.

A query is compared with its *reference*: its outcome in the baseline if the run has one, and
otherwise its outcome on the clean image.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_cvgl.results.outcome_table import OutcomeTable
from pytest_cvgl.subsets import CLEAN, Subset
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.metric import ERRORS, Metric
from pytest_cvgl.tasks.outcomes import Column


@dataclass(frozen=True)
class Breakage:
    """One subset's queries against their references. Clean images with no baseline have none."""

    results: OutcomeTable
    baseline: OutcomeTable | None
    task: str
    subset: Subset

    @property
    def reference(self) -> tuple[OutcomeTable, Subset] | None:
        if self.baseline:
            return self.baseline, self.subset
        return None if self.subset == CLEAN else (self.results, CLEAN)

    @cached_property
    def changes(self) -> NDArray[Any]:
        """For each query: above zero if it broke, and below zero if it was mended."""
        return self._worsening(TASKS[self.task].rce_base)

    @cached_property
    def worst(self) -> Column:
        """The positions of the queries that broke, worst first.

        Errors can grow a great deal and stay within the limit. If none broke, the queries that lost
        the most ground against a baseline therefore stand in for them.
        """
        metric = TASKS[self.task].rce_base
        order, broke = self.in_order(metric), np.count_nonzero(self.changes > 0)
        if broke or not (self.baseline and metric.source in ERRORS):
            return order[:broke]
        return order[self._growth(metric.source)[order] > 0]

    def in_order(self, metric: Metric, group: str | None = None) -> Column:
        """Every query's position, starting with the one that harms this metric the most."""
        is_graded = metric.source in ERRORS or metric.source.endswith("rank")
        growth = self._growth(metric.source if is_graded else TASKS[self.task].rce_base.source)
        plain = metric.plain() if metric.statistic != "auroc" else TASKS[self.task].rce_base
        order = np.lexsort((-growth, -self._worsening(plain)))
        return order if group is None else order[self.results.members(group)[order]]

    def story(self, position: int) -> str:
        """What happened to one query, beside what happened to its reference."""
        now = _outcome(self.results, self.task, self.subset, position)
        if self.reference is None or position >= self.reference[0].count(self.reference[1]):
            return now
        table, subset = self.reference
        where = "in the baseline" if self.baseline else "on the clean image"
        return f"{now}; {where}, {_outcome(table, self.task, subset, position)}"

    def _worsening(self, metric: Metric) -> NDArray[Any]:
        def loss(table: OutcomeTable, subset: Subset) -> NDArray[Any]:
            values = table.per_query(self.task, metric, subset).mean(axis=1)
            return np.asarray(1 - values if metric.higher_is_better else values)

        return self._against_reference(loss)

    def _growth(self, source: str) -> NDArray[Any]:
        def largest(table: OutcomeTable, subset: Subset) -> NDArray[Any]:
            column = table.column(self.task, subset, source)
            return np.asarray(column.reshape(len(column), -1).max(axis=1))

        return self._against_reference(largest)

    def _against_reference(self, measure: Any) -> NDArray[Any]:
        now = measure(self.results, self.subset)
        before = measure(*self.reference) if self.reference else np.zeros_like(now)
        return np.asarray(now[: len(before)] - before[: len(now)])


def _outcome(table: OutcomeTable, task: str, subset: Subset, position: int) -> str:
    stored, parts = table.outcomes[task, subset], []
    if "rank" in stored:
        parts.append(f"the true tile ranks {stored['rank'][position] + 1:,}")
    for source, name in {"error": "error", "heading_error": "heading error"}.items():
        if source in stored:
            unit = ERRORS[source]
            parts.append(
                f"the {name} is {stored[source][position].max() / unit.stored:,.1f} {unit.symbol}"
            )
    return " and ".join(parts)
