"""Sorting runs into those that can be compared, and naming them so that they can be told apart."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from statistics import fmean, stdev
from typing import Any, NamedTuple

from pytest_cvgl.reports.sentences import benchmark, name_of
from pytest_cvgl.results.provenance import Match, differences
from pytest_cvgl.results.summary import figure_or_none
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import Subset, in_order
from pytest_cvgl.tasks.metric import Metric

NOT_THE_PAPERS = {"heading", "fov", "view", "gallery"}  # parts of a protocol that the papers lack


class Figure(NamedTuple):
    """A figure in the unit of a table, with its deviation if it is the mean of several."""

    value: float
    deviation: float | None = None


@dataclass(frozen=True)
class Entry:
    """One row of a comparison: a run, or the runs that share a label."""

    name: str
    runs: Sequence[Results]

    def figure(self, task: str, metric: Metric, subsets: Sequence[Subset]) -> Figure | None:
        if any(metric.source not in run.sources.get(task, ()) for run in self.runs):
            return None
        values = [figure_or_none(run, task, metric, subsets) for run in self.runs]
        scaled = [metric.unit.in_tables * value for value in values if value is not None]
        return averaged(scaled) if len(scaled) == len(values) else None

    def marked_name(self, with_protocol: bool = True) -> str:
        """Its name, with whatever a reader must know before quoting its figures."""
        about = self.runs[0].provenance
        protocol = (f"{k}={v}" for k, v in about["dataset_protocol"].items() if k in NOT_THE_PAPERS)
        marks = {
            **dict.fromkeys(protocol, with_protocol),
            "synthetic": about["synthetic"] and with_protocol,
            "partial": any(run.provenance["partial"] for run in self.runs),
            "estimate": any(run.has_estimates for run in self.runs),
            "broken": any(run.faults for run in self.runs),
        }
        shown = ", ".join(mark for mark, applies in marks.items() if applies)
        return f"{self.name} ({shown})" if shown else self.name


@dataclass(frozen=True)
class Field:
    """Entries whose figures compare, since they have one dataset, protocol and set of queries."""

    title: str
    entries: Sequence[Entry]
    note: str = ""

    @property
    def runs(self) -> list[Results]:
        return [run for entry in self.entries for run in entry.runs]

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(t for run in self.runs for t in run.tasks if run.scored(t)))

    def headlines(self, task: str) -> list[Metric]:
        runs = (run for run in self.runs if task in run.tasks)
        return list(dict.fromkeys(metric for run in runs for metric in run.headlines(task)))

    def shared_subsets(self, task: str) -> tuple[Subset, ...]:
        scored = (set(run.scored(task)) for run in self.runs if run.scored(task))
        return in_order(set.intersection(*scored))

    @property
    def is_a_whole_real_split(self) -> bool:
        """Only then can published figures stand beside these."""
        return all(
            len(run.truth.ids) == run.provenance["official_queries"]
            and run.provenance["split"] != "train"
            and not (run.provenance["synthetic"] or run.provenance["partial"])
            for run in self.runs
        )


def averaged(values: Sequence[float]) -> Figure:
    return Figure(fmean(values), stdev(values) if len(values) > 1 else None)


def run_names(runs: Sequence[Results], paths: Sequence[str]) -> list[str]:
    """Each run's label or model. Runs that share it add their differences, or their paths."""

    def facts(run: Results) -> dict[str, Any]:
        about = run.provenance
        settings = {key: about.get(key) for key in ("dataset", "queries", "seed")}
        return about.get("model_arguments", {}) | about["dataset_protocol"] | settings

    names = [
        _with_differences(run, [other for other in runs if name_of(other) == name_of(run)], facts)
        for run in runs
    ]
    uses = Counter(names)
    return [f"{n} ({path})" if uses[n] > 1 else n for n, path in zip(names, paths, strict=True)]


def fields_of(runs: Mapping[str, Results]) -> list[Field]:
    groups: list[dict[str, Results]] = []
    for name, run in runs.items():
        fitting = next((group for group in groups if _are_comparable([*group.values(), run])), None)
        if fitting is None:
            groups.append(fitting := {})
        fitting[name] = run
    firsts = dict(next(iter(group.items())) for group in groups)
    return [_field(_title(next(iter(group)), firsts), group, runs) for group in groups]


def _title(name: str, firsts: Mapping[str, Results]) -> str:
    """A field is named for its benchmark, and if need be for its files or its first run."""
    title = benchmark(firsts[name])
    paths = {
        other: "".join(run.provenance.get("data_options", [])[:1]).split("=", 2)[2:]
        for other, run in firsts.items()
        if benchmark(run) == title
    }
    if len(paths) == 1:
        return title
    is_clear = paths[name] and list(paths.values()).count(paths[name]) == 1
    return f"{title}, {paths[name][0]}" if is_clear else f"{title}, as in {name}"


def _model_name(run: Results, runs: Mapping[str, Results]) -> str:
    """A run's label, or else its model with the arguments that vary. It is the same on any data."""
    if "label" in run.provenance:
        return name_of(run)
    alike = [other for other in runs.values() if name_of(other) == name_of(run)]
    return _with_differences(run, alike, lambda own: own.provenance.get("model_arguments", {}))


def _with_differences(
    run: Results, alike: Sequence[Results], facts: Callable[[Results], Mapping[str, Any]]
) -> str:
    own = facts(run).items()
    detail = ", ".join(f"{k}={v}" for k, v in own if any(facts(o).get(k) != v for o in alike))
    return f"{name_of(run)} ({detail})" if detail else name_of(run)


def _are_comparable(runs: Sequence[Results]) -> bool:
    """Seeds may differ, as in repeated runs. Samples must share half of the smallest's queries."""
    *earlier, last = runs
    if any(run.has_estimates for run in runs):
        return False
    for other in earlier:
        found = differences(other.provenance, last.provenance, Match.BASELINE | Match.FROST)
        if any(difference.name != "seed" for difference in found):
            return False
    return 2 * len(_common_queries(runs)) >= min(len(run.truth.ids) for run in runs)


def _common_queries(runs: Sequence[Results]) -> list[str]:
    """A query whose truth or file differs between two runs is not the same query."""
    shared = set(runs[0].truth.ids).intersection(*(run.truth.ids for run in runs))
    ids = [query for query in runs[0].truth.ids if query in shared]
    first, *others = (run.truth.of_rows(run.truth.rows_of(ids)) for run in runs)
    if any(run.provenance["synthetic"] for run in runs):  # labels include file sizes, which vary
        others = [replace(truth, labels=first.labels) for truth in others]
    if any(map(first.has_other_tiles_than, others)):
        return []
    changed = {query for truth in others for query in compress(ids, first.differs_from(truth))}
    return [query for query in ids if query not in changed]


def _field(title: str, runs: Mapping[str, Results], everyone: Mapping[str, Results]) -> Field:
    common = tuple(_common_queries(list(runs.values())))
    by_entry: dict[str, list[Results]] = {}
    models = {name: _model_name(run, everyone) for name, run in runs.items()}
    uses = Counter(models.values())
    for name, run in runs.items():
        is_clear = "label" in run.provenance or uses[models[name]] == 1
        by_entry.setdefault(models[name] if is_clear else name, []).append(_on(common, run))
    note = ""
    if any(len(run.truth.ids) > len(common) for run in runs.values()):
        note = (
            f"These runs scored different samples, so they are compared on the {len(common):,} "
            "queries that all of them have."
        )
    return Field(title, [Entry(*pair) for pair in by_entry.items()], note)


def _on(queries: tuple[str, ...], run: Results) -> Results:
    return run if run.truth.ids == queries else run.with_queries(queries)
