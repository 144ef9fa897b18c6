"""`OutcomeTable`: each query's outcomes, from which every figure is computed on request."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pytest_cvgl.errors import NotMeasuredError, unknown_name
from pytest_cvgl.results.provenance import Provenance
from pytest_cvgl.subsets import CLEAN, Subset, abbreviate
from pytest_cvgl.tasks import TASKS, confidence
from pytest_cvgl.tasks.metric import MEDIAN_HEADING_ERROR, Metric
from pytest_cvgl.tasks.outcomes import MILLIONTHS, Column, Outcomes, Truth, independent_rows
from pytest_cvgl.tasks.task import Guess


@dataclass(eq=False)
class OutcomeTable:
    """The part of `Results` that holds the outcomes, and computes exact figures from them."""

    provenance: Provenance
    truth: Truth = field(repr=False)
    sources: dict[str, tuple[str, ...]]  # for each task, the outcomes that metrics can draw on
    subsets: tuple[Subset, ...] = field(repr=False)  # all that the run set out to score
    outcomes: dict[tuple[str, Subset], Outcomes] = field(default_factory=dict, repr=False)
    failures: dict[Subset, str] = field(default_factory=dict, repr=False)

    @property
    def tasks(self) -> tuple[str, ...]:
        return tuple(self.sources)

    @property
    def groups(self) -> list[str]:
        return sorted(set(self.truth.groups or ()))

    @property
    def one_percent(self) -> int:
        """The K of `recall@1%`."""
        return self.provenance.get("one_percent") or max(1, self.provenance["gallery_size"] // 100)

    def learn(self, facts: Provenance) -> None:
        """Add to the provenance. Until the model has answered, any `Pose` is taken as possible."""
        self.provenance.update(facts)
        if given := facts.get("pose"):
            self.sources = {
                task: tuple(s for s in own if TASKS[task].read_from_pose.get(s) in (None, *given))
                for task, own in self.sources.items()
            }

    def scored(self, task: str) -> list[Subset]:
        return [subset for subset in self.subsets if (task, subset) in self.outcomes]

    def count(self, subset: Subset) -> int:
        """The number of queries that the subset has outcomes for. They are the first ones."""
        outcomes = self.outcomes.get((self.tasks[0], subset))
        return len(outcomes[self.sources[self.tasks[0]][0]]) if outcomes else 0

    def is_settled(self, subset: Subset) -> bool:
        """Does the subset have outcomes, or a reason for having none?"""
        return bool(self.count(subset)) or subset in self.failures

    def fail(self, subset: Subset, reason: str) -> None:
        self.failures[subset] = reason
        for task in self.tasks:
            self.outcomes.pop((task, subset), None)

    def is_estimate(self, subset: Subset) -> bool:
        return 0 < self.count(subset) < len(self.truth.ids)

    @property
    def has_estimates(self) -> bool:
        return any(map(self.is_estimate, self.subsets))

    def with_queries(self, ids: Sequence[str]) -> Self:
        """The outcomes of these queries alone, in this order. Every subset must be whole."""
        rows = self.truth.rows_of(ids)
        outcomes = {
            key: {n: column[rows] for n, column in self.graded(*key).items() if "points" not in n}
            for key in self.outcomes
        }
        return replace(self, truth=self.truth.of_rows(rows), outcomes=outcomes)

    def cut_like(self, other: "OutcomeTable") -> Self:
        """The outcomes of only those queries that the other run scored before it stopped early."""
        if not other.has_estimates:
            return self
        outcomes = {
            key: {name: column[: other.count(key[1])] for name, column in columns.items()}
            for key, columns in self.outcomes.items()
        }
        return replace(self, outcomes=outcomes)

    def ids(self, group: str | None = None) -> Sequence[str]:
        ids = self.truth.ids
        return ids if group is None else list(compress(ids, self.members(group)))

    def metrics(self, task: str) -> list[Metric]:
        return [metric for metric in TASKS[task].metrics if metric.source in self.sources[task]]

    def headlines(self, task: str) -> list[Metric]:
        """The metrics that reports show for every subset."""
        own = (TASKS[task].headline, MEDIAN_HEADING_ERROR)
        return [metric for metric in own if metric.source in self.sources[task]]

    def figure(
        self, task: str, metric: Metric, subsets: Sequence[Subset], group: str | None = None
    ) -> Fraction:
        """The mean over subsets, or its RCE as in equation 1 of the paper."""
        defined = self.where_defined(task, metric, subsets, group)
        values = [self._summarized(task, metric, subset, group) for subset in defined]
        mean = sum(values, Fraction()) / len(values)
        if not metric.is_rce:
            return mean
        clean = self.figure(task, metric.plain(), [CLEAN], group)
        if metric.good_part(clean) == 0:
            raise NotMeasuredError(
                f"RCE is undefined, since {metric.base} is {clean} on clean images."
            )
        return 1 - metric.good_part(mean) / metric.good_part(clean)

    def where_defined(
        self, task: str, metric: Metric, subsets: Sequence[Subset], group: str | None = None
    ) -> Sequence[Subset]:
        """The subsets that count in a mean. An AUROC needs right answers and wrong ones."""
        self.require(task, subsets)
        if metric.statistic != "auroc":
            return subsets
        tallies = {s: confidence.tally(self.column(task, s, metric.source, group)) for s in subsets}
        if defined := [subset for subset, tally in tallies.items() if all(map(np.any, tally))]:
            return defined
        raise NotMeasuredError(
            f"{metric.base} is undefined, since the answers are all right or all wrong. Gate it on "
            "a mean, or gate silent_failures."
        )

    def require_planned(self, subsets: Iterable[Subset]) -> None:
        if left_out := [subset for subset in subsets if subset not in self.subsets]:
            raise NotMeasuredError(
                f"This run leaves out {abbreviate(left_out)}. Widen --cvgl-subsets, or use "
                "'selected' for the mean over the subsets that it has."
            )

    def require(self, task: str, subsets: Iterable[Subset]) -> None:
        absent = [subset for subset in subsets if (task, subset) not in self.outcomes]
        self.require_planned(absent)
        if absent:
            reasons = (self.failures[subset] for subset in absent if subset in self.failures)
            reason = next(reasons, "The run has not scored it; finish the run with --cvgl-resume.")
            raise NotMeasuredError(f"No score for {abbreviate(absent)}. {reason}")

    def per_query(
        self, task: str, metric: Metric, subset: Subset, group: str | None = None
    ) -> NDArray[Any]:
        column = self.column(task, subset, metric.source, group)
        return metric.per_query(column, self.one_percent)

    def column(self, task: str, subset: Subset, source: str, group: str | None = None) -> Column:
        """A column of outcomes, whether it is stored or derived from those that are."""
        column = self.outcomes[task, subset].get(source)
        if column is None:
            key = task, subset, source, self.count(subset), self.count(CLEAN)
            if key not in self._derived:
                outcomes = self.graded(task, subset)
                self._derived[key] = (
                    outcomes[source]
                    if source in outcomes
                    else TASKS[task].derived(source, outcomes, self.truth)
                )
            column = self._derived[key]
        return column if group is None else column.compress(self.members(group)[: len(column)], 0)

    def graded(self, task: str, subset: Subset) -> Outcomes:
        """The outcomes as they are saved, with any confidences graded by the clean ones."""
        outcomes = self.outcomes[task, subset]
        if "confidence" not in outcomes:
            return outcomes
        key = task, subset, self.count(subset), self.count(CLEAN)
        if key not in self._graded:
            clean = self.outcomes.get((task, CLEAN), outcomes)  # a lost worker may have had them
            self._graded[key] = confidence.graded(outcomes, clean["confidence"])
        return self._graded[key]

    def guess(self, task: str) -> Guess:
        """How the clean outcomes compare with guessing."""
        self.require(task, [CLEAN])
        key = task, self.count(CLEAN)
        if key not in self._guesses:
            clean, truth = self.outcomes[task, CLEAN], self.truth
            if truth.clusters is not None:
                rows = independent_rows(truth.clusters[: self.count(CLEAN)])
                clean = {name: column[rows[rows < len(column)]] for name, column in clean.items()}
                truth = truth.of_rows(rows)
            self._guesses[key] = TASKS[task].guess(clean, truth, self.provenance)
        return self._guesses[key]

    def error_quantile(
        self, task: str, metric: Metric, subset: Subset, group: str | None, share: float
    ) -> float:
        """A quantile of the stored errors, as `np.quantile` gives it, but sorting only once."""
        key = task, metric.source, subset, group, self.count(subset)
        if key not in self._sorted_errors:
            errors = self.per_query(task, metric, subset, group)
            self._sorted_errors[key] = np.sort(errors, axis=None)
        errors = self._sorted_errors[key]
        position = share * (len(errors) - 1)
        low, high = errors[int(position)], errors[math.ceil(position)]
        return float(low + (high - low) * (position % 1))

    def by_unit(self, values: NDArray[Any], group: str | None = None) -> NDArray[Any]:
        """Add up the first queries' values in each independent unit: a cluster, or else a query."""
        if (clusters := self.truth.clusters) is None:
            return values
        own = (clusters if group is None else clusters[self.members(group)])[: len(values)]
        return np.asarray(np.bincount(own, values)[np.bincount(own) > 0])

    def members(self, group: str) -> NDArray[np.bool_]:
        if group not in self._members:
            if group not in self.groups:
                raise unknown_name("group", group, self.groups)
            self._members[group] = np.array(self.truth.groups) == group
        return self._members[group]

    def __post_init__(self) -> None:
        self._members: dict[str, NDArray[np.bool_]] = {}
        self._sorted_errors: dict[object, Column] = {}
        self._derived: dict[object, Column] = {}
        self._graded: dict[object, Outcomes] = {}
        self._guesses: dict[object, Guess] = {}

    def _summarized(self, task: str, metric: Metric, subset: Subset, group: str | None) -> Fraction:
        """Exact, so that a score equal to its limit is judged as equal."""
        if metric.statistic == "auroc":
            return confidence.auroc(self.column(task, subset, metric.source, group))
        values = self.per_query(task, metric, subset, group)
        if not len(values):
            raise NotMeasuredError(f"Scoring stopped before any query of {group}.")
        if metric.quantile is not None:
            error = self.error_quantile(task, metric, subset, group, metric.quantile)
            return Fraction(error) / metric.unit.stored
        if metric.is_error:
            return Fraction(int(values.sum()), values.size * metric.unit.stored)
        if metric.statistic == "fraction":
            return Fraction(round(MILLIONTHS * values.sum()), MILLIONTHS * values.size)
        return Fraction(int(np.count_nonzero(values)), values.size)
