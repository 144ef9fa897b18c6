"""`Results` and `Score`: what a run measured, as users read it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from pytest_cvgl.errors import OptionError, unknown_name
from pytest_cvgl.results.notebook import as_html
from pytest_cvgl.results.outcome_table import OutcomeTable
from pytest_cvgl.results.rows import rows_of
from pytest_cvgl.results.summary import flat_summary
from pytest_cvgl.subsets import BENCHMARK, CLEAN, Subset, is_built_in, select
from pytest_cvgl.tasks import TASKS, metric_named
from pytest_cvgl.tasks.metric import Metric, recall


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
class Results(OutcomeTable):
    """What a run measured: each query's outcome in each subset, and a record of how.

    `results.value("rce")` is the paper's RCE, and `results["fog-3"]` is a `Score`. Every figure
    is computed from the outcomes when it is asked for, with no model and no images. An
    `Evaluation` fills blank results subset by subset, and `load_results` reads saved ones.
    """

    record: Record = field(default_factory=Record, repr=False)
    baseline: "Results | None" = field(default=None, repr=False)  # of --cvgl-baseline, aligned
    origin: Origin = field(default=Origin(), repr=False)
    saved_as: Path | None = field(default=None, repr=False)  # where `cvgl show` will find them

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

    def rows(self, subsets: str | None = None) -> list[dict[str, Any]]:
        """A row for each query and subset, in plain units and ready for `pandas.DataFrame`.

        If the run has a baseline, its outcomes stand beside them, as `baseline_rank` and so on.
        """
        chosen = self.subsets if subsets is None else self.scope(subsets)
        self.require_planned(chosen)
        return list(rows_of(self, self.baseline, chosen))

    def summary(self) -> dict[str, float]:
        """The main figures as a flat dict for a logger, with keys such as `clean/recall@1`."""
        return flat_summary(self)

    def _repr_html_(self) -> str:
        return as_html(self)

    @property
    def own_corruptions(self) -> set[str]:
        return {subset.corruption for subset in self.subsets if not is_built_in(subset)}

    @property
    def faults(self) -> list[str]:
        return self.record.get("faults", [])

    def add_fault(self, reason: str) -> None:
        if reason not in self.faults:
            self.record["faults"] = [*self.faults, reason]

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

    def _repr_html_(self) -> str:
        return as_html(self.results, self.subset)
