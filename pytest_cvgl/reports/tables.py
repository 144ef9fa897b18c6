"""The tables of a summary, as text cells that any format can lay out."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.results.intervals import interval
from pytest_cvgl.results.summary import (
    average_scope,
    figure_or_none,
    figures_with_intervals,
    spread,
)
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CLEAN, MIXED, SEVERITIES, Subset, subsets_of
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.metric import MEAN_ERROR, METRES, Metric, within

_GROUPS_SHOWN = 12


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    note: str = ""


def number(metric: Metric, value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return "n/a"
    if metric.unit is METRES and abs(value) >= 1000:
        return f"{value / 1000:.{1 if abs(value) < 1e5 else 0}f}km"
    return f"{metric.unit.in_tables * value:.{2 if metric.is_error else 1}f}"


def title(metric: Metric) -> str:
    return f"{metric} {metric.unit.symbol}"


def tables(judgement: Judgement) -> Iterator[Table]:
    results = judgement.results
    for task in filter(results.scored, results.tasks):
        made = (
            *(grid(judgement, task, metric) for metric in results.headlines(task)),
            sample_sizes(results),
            overview(results, task),
            by_group(results, task),
        )
        yield from (table for table in made if table.rows)


def corruptions(results: Results) -> list[str]:
    tried = (s for s in results.subsets if s.severity and results.is_settled(s))
    return list(dict.fromkeys(subset.corruption for subset in tried))


def failing_subsets(judgement: Judgement, task: str) -> set[str]:
    gates = (gate for gate in judgement.gates if gate.task == task)
    return {case for gate in gates for case in judgement.cases(gate, "failed")}


def _rows(results: Results, cell: Callable[[Subset], str]) -> list[list[str]]:
    def shown(subset: Subset) -> str:
        return (
            cell(subset)
            if results.count(subset)
            else "error"
            if subset in results.failures
            else "-"
        )

    return [[name, *map(shown, subsets_of(name))] for name in corruptions(results)]


def grid(judgement: Judgement, task: str, metric: Metric) -> Table:
    results, failing = judgement.results, failing_subsets(judgement, task)
    rce_base = TASKS[task].rce_base if metric == TASKS[task].headline else within(5, metric.source)
    reaches = [0.0]

    def cell(subset: Subset) -> str:
        value = float(results.figure(task, metric, [subset]))
        reaches.extend(abs(end - value) for end in interval(results, task, metric, [subset]))
        return (
            "!" * (str(subset) in failing)
            + "~" * results.is_estimate(subset)
            + number(metric, value)
        )

    rows = _rows(results, cell)
    for row in rows:
        subsets = subsets_of(row[0])
        row += [
            number(own, figure_or_none(results, task, own, subsets))
            if all(map(results.count, subsets))
            else "-"
            for own in (metric, rce_base.rce())
        ]
    notes = [f"95% intervals reach up to ±{number(metric, max(reaches))}."]
    notes += ["! fails a gate."] * any("!" in text for row in rows for text in row)
    notes += ["~ is an estimate."] * results.has_estimates
    notes += [f"RCE is on {rce_base}."] * (rce_base != metric and metric != TASKS[task].headline)
    return Table([title(metric), *map(str, SEVERITIES), "mean", "RCE %"], rows, " ".join(notes))


def sample_sizes(results: Results) -> Table:
    rows = (
        _rows(results, lambda subset: f"{results.count(subset):,}") if results.has_estimates else []
    )
    return Table(["queries scored", *map(str, SEVERITIES)], rows)


def main_scopes(results: Results, task: str) -> dict[str, Sequence[Subset]]:
    scopes: dict[str, Sequence[Subset]] = {str(s): [s] for s in (CLEAN, MIXED) if results.count(s)}
    if (average := average_scope(results, task)) and list(average[1]) != [MIXED]:
        name, subsets = average
        scopes["mean of 80" if name == "mean" else f"{len(subsets)} selected"] = subsets
    return scopes


def overview(results: Results, task: str) -> Table:
    columns = {
        name: figures_with_intervals(results, task, over)
        for name, over in main_scopes(results, task).items()
    }

    def row(label: str, key: str, metric: Metric) -> list[str]:
        return [label, *(_with_interval(metric, key, values) for values in columns.values())]

    rows = [row(title(metric), metric.base, metric) for metric in results.metrics(task)]
    rows += [row("RCE %", "rce", TASKS[task].rce_base)] * (len(columns) > 1)
    return Table(
        [task, *columns], rows, f"In brackets: 95% intervals. RCE is on {TASKS[task].rce_base}."
    )


def _with_interval(metric: Metric, key: str, values: dict[str, Any]) -> str:
    if values.get(key) is None:
        return "n/a" if key in values else ""
    low, high = (number(metric, end) for end in values["intervals"][key])
    return f"{'~' * ('estimate' in values)}{number(metric, values[key])} ({low}, {high})"


def by_group(results: Results, task: str) -> Table:
    scopes, is_error = main_scopes(results, task), TASKS[task].headline.is_error
    groups = [] if results.has_estimates or len(results.groups) > _GROUPS_SHOWN else results.groups
    metrics = [MEAN_ERROR, TASKS[task].headline] if is_error else [TASKS[task].headline]
    names = dict.fromkeys([next(iter(scopes)), next(reversed(scopes))])
    columns = [(name, metric) for name in names for metric in metrics]
    values = [
        [float(results.figure(task, m, scopes[name], group)) for name, m in columns]
        for group in groups
    ]
    rows = [
        [
            group[:20],
            *(number(metric, value) for (_, metric), value in zip(columns, row, strict=True)),
        ]
        for group, row in zip(groups, values, strict=True)
    ]
    if is_error:
        across = map(spread, zip(*values, strict=True))
        rows.append(["across groups", *("{mean:.2f}±{deviation:.2f}".format(**s) for s in across)])
    headers = [f"{name}\n{title(metric).replace('_error', '')}" for name, metric in columns]
    return Table(["\ngroup", *headers], rows if len(groups) > 1 else [])
