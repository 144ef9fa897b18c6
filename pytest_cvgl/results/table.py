"""The outcomes of one model on one dataset. Every figure is computed from them on request."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from pytest_cvgl.errors import NotMeasuredError, OptionError, unknown_name
from pytest_cvgl.results.provenance import Provenance
from pytest_cvgl.subsets import BENCHMARK, CLEAN, Subset, abbreviate, is_built_in, select
from pytest_cvgl.tasks import TASKS, confidence, metric_named
from pytest_cvgl.tasks.metric import MEDIAN_HEADING_ERROR, Metric, recall
from pytest_cvgl.tasks.outcomes import MILLIONTHS, Column, Outcomes, Truth, independent_rows
from pytest_cvgl.tasks.task import Guess


class Record(TypedDict, total=False):
    """What a run was judged by, and how that came out. These are the first keys of its file."""

    passed: bool
    complete: bool
    shard_failed: bool
    faults: list[str]  # what is wrong with the model or the run, whatever the gates say
    failed_tests: list[str]  # the user's own
    gates: list[dict[str, Any]]  # each one's verdict, for readers of the file
    left_out: dict[str, list[str]]  # for each gate, the cases whose tests pytest did not run
    given_gates: list[str]
    baseline: str | None  # its path
    baseline_hash: str | None


class Origin(NamedTuple):
    """The file that results were read from, so that a run can record its baseline."""

    file: Path | None = None
    hash: str = "unsaved"


@dataclass(eq=False)
class Results:
    """What a run measured: each query's outcome in each subset, and a record of how.

    `results.value("rce")` is the paper's RCE, and `results["fog-3"]` is a `Score`. Every figure
    is computed from the outcomes when it is asked for, with no model and no images. An
    `Evaluation` fills blank results subset by subset, and `load_results` reads saved ones.
    """

    provenance: Provenance
    truth: Truth = field(repr=False)
    sources: dict[str, tuple[str, ...]]  # for each task, the outcomes that metrics can draw on
    subsets: tuple[Subset, ...] = field(repr=False)  # all that the run set out to score
    outcomes: dict[tuple[str, Subset], Outcomes] = field(default_factory=dict, repr=False)
    failures: dict[Subset, str] = field(default_factory=dict, repr=False)
    record: Record = field(default_factory=Record, repr=False)
    baseline: "Results | None" = field(default=None, repr=False)  # of --cvgl-baseline, aligned
    origin: Origin = field(default=Origin(), repr=False)

    def __getitem__(self, subset: str | Subset) -> "Score":
        chosen, *others = select([subset], self.own_corruptions)
        if others:
            raise OptionError(f"{subset} is several subsets. Name one, or use results.value.")
        return Score(self, chosen)

    def value(
        self,
        metric: str,
        subsets: str = "mean",
        *,
        task: str | None = None,
        group: str | None = None,
    ) -> float:
        """A metric on one subset, or its mean over several. Shares are fractions."""
        return float(self.figure(*self.resolve(metric, task), self.scope(subsets), group))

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

    @property
    def own_corruptions(self) -> set[str]:
        return {subset.corruption for subset in self.subsets if not is_built_in(subset)}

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

    @property
    def faults(self) -> list[str]:
        return self.record.get("faults", [])

    def add_fault(self, reason: str) -> None:
        if reason not in self.faults:
            self.record["faults"] = [*self.faults, reason]

    def is_estimate(self, subset: Subset) -> bool:
        return 0 < self.count(subset) < len(self.truth.ids)

    @property
    def has_estimates(self) -> bool:
        return any(map(self.is_estimate, self.subsets))

    def cut_like(self, other: "Results") -> "Results":
        outcomes = {
            key: {name: column[: other.count(key[1])] for name, column in columns.items()}
            for key, columns in self.outcomes.items()
        }
        return replace(self, outcomes=outcomes)

    def ids(self, group: str | None = None) -> Sequence[str]:
        return (
            self.truth.ids if group is None else list(compress(self.truth.ids, self.members(group)))
        )

    def metrics(self, task: str) -> list[Metric]:
        return [metric for metric in TASKS[task].metrics if metric.source in self.sources[task]]

    def headlines(self, task: str) -> list[Metric]:
        """The metrics that reports show for every subset."""
        own = (TASKS[task].headline, MEDIAN_HEADING_ERROR)
        return [metric for metric in own if metric.source in self.sources[task]]

    def scope(self, words: str) -> tuple[Subset, ...]:
        """The subsets that `mean`, `selected` or a list of selectors stands for."""
        if words == "mean":
            return BENCHMARK
        if words != "selected":
            return select(words, self.own_corruptions)
        if self.subsets == (CLEAN,):
            raise OptionError("This run has no corrupted subset. Widen --cvgl-subsets.")
        return tuple(subset for subset in self.subsets if subset != CLEAN)

    def tasks_meant(self, task: str | None) -> tuple[str, ...]:
        if task is not None and task not in TASKS:
            raise unknown_name("task", task, TASKS)
        if task is not None and task not in self.tasks:
            raise OptionError(f"This run scores {' and '.join(self.tasks)}, not {task}.")
        return (task,) if task else self.tasks

    def resolve(self, metric: str | Metric, task: str | None) -> tuple[str, Metric]:
        """The task that a metric is about. It must be named only where two would fit."""
        meanings = {
            candidate: metric_named(metric, candidate) if isinstance(metric, str) else metric
            for candidate in self.tasks_meant(task)
        }
        fitting = [(t, meant) for t, meant in meanings.items() if meant.source in self.sources[t]]
        if not fitting:
            source = next(iter(meanings.values())).source
            needs = (
                own.measured_by[source]
                for own in reversed(TASKS.values())
                if source in own.measured_by
            )
            raise OptionError(
                f"This run does not measure {metric}: it needs {', or '.join(needs)}."
            )
        if len(fitting) > 1:
            raise OptionError(
                f"This run has {metric} for several tasks. Say which: "
                f"{' or '.join(own for own, _ in fitting)}."
            )
        for unscored in () if task else self.provenance.get("unscored_tasks", ()):
            if fitting[0][1].source == TASKS[unscored].headline.source:
                raise OptionError(
                    f"This dataset has no positions to score the model's {unscored} on. For "
                    f"{metric} of the other task, name that task: {fitting[0][0]}."
                )
        return fitting[0]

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
            raise NotMeasuredError(
                f"No score for {abbreviate(absent)}. {next(reasons, '')}".strip()
            )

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
            return (
                Fraction(self.error_quantile(task, metric, subset, group, metric.quantile))
                / metric.unit.stored
            )
        if metric.is_error:
            return Fraction(int(values.sum()), values.size * metric.unit.stored)
        if metric.statistic == "fraction":
            return Fraction(round(MILLIONTHS * values.sum()), MILLIONTHS * values.size)
        return Fraction(int(np.count_nonzero(values)), values.size)


@dataclass(frozen=True)
class Score:
    """One subset's scores: `score["recall@1"]`, `score["rce"]`, `score.clean["recall@1"]`."""

    results: Results = field(repr=False)
    subset: Subset

    def __getitem__(self, metric: str) -> float:
        return self.value(metric)

    def value(self, metric: str, *, task: str | None = None, group: str | None = None) -> float:
        return self.results.value(metric, str(self.subset), task=task, group=group)

    def recall(self, k: int | str = 1) -> float:
        return float(self.results.figure(*self.results.resolve(recall(k), None), [self.subset]))

    @property
    def rce(self) -> float:
        return self["rce"]

    @property
    def clean(self) -> "Score":
        return self.results[CLEAN]
