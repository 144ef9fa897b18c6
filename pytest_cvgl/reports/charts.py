"""The numbers behind a report's figures. `drawing.py` draws them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_cvgl.reports.comparison import Entry, Field, Figure
from pytest_cvgl.reports.paper.benchmark import by_category, corrupted_scope, whole_corruptions
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CATEGORIES, CLEAN, MIXED, SEVERITIES, Subset
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.confidence import risk_by_coverage
from pytest_cvgl.tasks.metric import AUROC
from pytest_cvgl.tasks.outcomes import MILLIMETRES


class Series(NamedTuple):
    name: str
    figures: Sequence[Figure | None]


class Chart(NamedTuple):
    name: str  # of its files
    title: str
    note: str
    kind: Literal["points", "curves", "bars", "ranking"]
    x_label: str
    y_label: str
    xs: Sequence[Any]  # numbers for curves, and otherwise names
    series: Sequence[Series]


def charts_of(field: Field, task: str) -> list[Chart]:
    makers = (_harm, _severity, _categories, _errors, _coverage, _trend)
    return [chart for make in makers for chart in make(field, task) if chart.series]


def _harm(field: Field, task: str) -> Iterator[Chart]:
    share, scored = TASKS[task].rce_base, field.shared_subsets(task)
    names = dict.fromkeys(subset.corruption for subset in scored if subset.severity)
    entry, *others = field.entries
    harms = {
        name: figure
        for name in (() if others else names)
        if (figure := entry.figure(task, share.rce(), [s for s in scored if s.corruption == name]))
    }
    if len(harms) > 1:
        ranked = sorted(harms, key=lambda name: -harms[name].value)
        note = (
            f"RCE is the share of clean {share} that is lost, over the severities that were scored."
        )
        series = [Series("", [harms[name] for name in ranked])]
        yield Chart(
            f"{task}-harm", "Corruptions by harm", note, "ranking", "RCE %", "", ranked, series
        )


def _severity(field: Field, task: str) -> Iterator[Chart]:
    """As in the paper's figure 6. A lone entry has a line for each category, or each corruption."""
    metric, names = TASKS[task].headline, whole_corruptions(field, task)

    def line(label: str, entry: Entry, own: Sequence[str]) -> Series:
        steps = [[CLEAN], *([Subset(name, level) for name in own] for level in SEVERITIES)]
        return Series(label, [entry.figure(task, metric, step) for step in steps])

    if not names:
        return
    scored = [entry for entry in field.entries if entry.figure(task, metric, [CLEAN])]
    first, *others = entries = scored or field.entries
    if others:
        series = [line(entry.marked_name(), entry, names) for entry in entries]
    elif len(names) <= len(SEVERITIES):
        series = [line(name, first, [name]) for name in names]
    else:
        whole = {name: own for name, own in CATEGORIES.items() if set(names).issuperset(own)}
        series = [
            line(label, first, own) for label, own in ({f"all {len(names)}": names} | whole).items()
        ]
    is_mean = len(names) > (1 if others else len(SEVERITIES))
    y_label = f"mean of {metric.title}" if is_mean and metric.is_error else metric.title
    note = "Each point is a mean over corruptions." if is_mean else ""
    xs = ["clean", *map(str, SEVERITIES)]
    yield Chart(f"{task}-severity", "By severity", note, "points", "severity", y_label, xs, series)


def _categories(field: Field, task: str) -> Iterator[Chart]:
    """As in the paper's figure 5, with the share beside its RCE."""
    if (table := by_category(field, task)) is None:
        return
    share = TASKS[task].rce_base
    kinds = {
        share.title: ("share", f"{share} by category", "Higher is better."),
        "RCE %": (
            "rce",
            "RCE by category",
            "Lower is better, but a model that is poor on clean images has little to lose. "
            f"Read it with {share}.",
        ),
    }
    for heading, (name, title, note) in kinds.items():
        own = [n for n, column in enumerate(table.columns) if column.headings[0] == heading]
        xs = [table.columns[n].headings[1] for n in own]
        series = [Series(row.name, [row.figures[n] for n in own]) for row in table.rows]
        yield Chart(f"{task}-{name}-by-category", title, note, "bars", "", heading, xs, series)


def _errors(field: Field, task: str) -> Iterator[Chart]:
    runs = [run for run in field.runs if run.scored(task)]
    if TASKS[task].rce_base.source != "error":
        return
    reach = max(
        run.error_quantile(task, TASKS[task].headline, run.scored(task)[-1], None, 0.9)
        for run in runs
    )
    metres = np.linspace(0, np.clip(reach / MILLIMETRES, 5, 100), 81)

    def within(run: Results, subset: Subset) -> NDArray[Any]:
        errors = np.sort(run.column(task, subset, "error"), axis=None)
        return np.searchsorted(errors, metres * MILLIMETRES) / errors.size

    note, series = _curves(field, task, "error", within)
    labels = "error in metres", "share within, %"
    yield Chart(f"{task}-errors", "Errors", note, "curves", *labels, metres.tolist(), series)


def _coverage(field: Field, task: str) -> Iterator[Chart]:
    kept = np.linspace(0.05, 1, 20)

    def risks(run: Results, subset: Subset) -> NDArray[Any]:
        return risk_by_coverage(run.column(task, subset, AUROC.source), kept)

    note, series = _curves(field, task, AUROC.source, risks)
    note = (
        "The most confident answers are kept first. A flat line means that confidence says nothing "
        f"about being right by {TASKS[task].rce_base}. {note}"
    )
    labels, title = ("answers kept, %", "wrong among those kept, %"), "Error against coverage"
    yield Chart(f"{task}-coverage", title, note, "curves", *labels, (100 * kept).tolist(), series)


def _curves(
    field: Field, task: str, source: str, curve: Callable[[Results, Subset], NDArray[Any]]
) -> tuple[str, list[Series]]:
    """A line for each entry, or for a lone entry a line for each of several severities."""
    entries = [e for e in field.entries if all(source in r.sources.get(task, ()) for r in e.runs)]
    shared = field.shared_subsets(task)

    def line(label: str, entry: Entry, subsets: Sequence[Subset]) -> list[Series]:
        shares = [curve(run, s) for run in entry.runs for s in subsets if run.count(s)]
        return [Series(label, [*map(Figure, 100 * np.mean(shares, axis=0))])] if shares else []

    if len(field.entries) > 1:
        subsets = [subset for subset in shared if subset != CLEAN] or [CLEAN]
        over = f"the mean of {len(subsets)} corrupted subsets" if len(subsets) > 1 else subsets[0]
        return f"Each line is for {over}.", [
            s for e in entries for s in line(e.marked_name(), e, subsets)
        ]
    levels = sorted({subset.severity for subset in shared} - {0})
    scopes = {str(subset): [subset] for subset in (CLEAN, MIXED) if subset in shared}
    for level in levels[:: 2 if len(levels) == len(SEVERITIES) else 1]:
        scopes[f"severity {level}"] = [subset for subset in shared if subset.severity == level]
    series = [
        s for entry in entries for pair in scopes.items() for s in line(pair[0], entry, pair[1])
    ]
    return "A severity's line is a mean over corruptions." if levels else "", series


def _trend(field: Field, task: str) -> Iterator[Chart]:
    """Entries of one adapter are taken for its releases, in the order of their dates."""
    if len(field.entries) < 2 or len({run.provenance["model"] for run in field.runs}) > 1:
        return
    entries = sorted(field.entries, key=lambda entry: entry.runs[0].provenance.get("date", ""))
    metric, scopes = TASKS[task].headline, {"clean": [CLEAN]}
    if subsets := list(corrupted_scope(field, task)[1]):
        scopes[f"mean of {len(subsets)} subsets" if len(subsets) > 1 else str(subsets[0])] = subsets
    series = [
        Series(n, [e.figure(task, metric, own) for e in entries]) for n, own in scopes.items()
    ]
    xs = [f"{e.name} {e.runs[0].provenance.get('date', '')[:10]}".strip() for e in entries]
    note = "These runs are of one adapter, with the earliest first."
    yield Chart(f"{task}-trend", "Trend", note, "points", "", metric.title, xs, series)
