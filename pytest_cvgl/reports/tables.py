"""The tables of one run's summary, as text cells that any format can lay out."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.reports.changes import STATES, changes_of, compared_metrics
from pytest_cvgl.results.intervals import interval
from pytest_cvgl.results.summary import (
    figure_or_none,
    figures_with_intervals,
    main_scopes,
    mean_and_deviation,
)
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CLEAN, MIXED, SEVERITIES, Subset, subsets_of
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.metric import MEAN_ERROR, Metric

_GROUPS_SHOWN, _CHANGES_SHOWN = 12, 12


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    note: str = ""


def tables(judgement: Judgement) -> Iterator[Table]:
    results = judgement.results
    for task in filter(results.scored, results.tasks):
        made = (
            *(grid(judgement, task, metric) for metric in results.headlines(task)),
            sample_sizes(results),
            overview(results, task),
            by_group(results, task, _GROUPS_SHOWN),
        )
        yield from (table for table in made if table.rows)


def failures(judgement: Judgement, most: int | None = None) -> Table:
    """The gates' failed cases, worst first."""
    failed = judgement.failed
    rows = [
        [v.case, v.gate, v.measured or "cannot be evaluated", v.shortfall] for v in failed[:most]
    ]
    note = (
        f"These are the worst {len(rows)} of {len(failed)} failures."
        if len(rows) < len(failed)
        else ""
    )
    return Table(["failed in", "gate", "measured", "misses by"], rows, note)


def change_tables(judgement: Judgement) -> Iterator[Table]:
    """For each compared metric: the main scopes, and the subsets that changed, worst first."""
    results = judgement.results
    for task in filter(results.scored, results.tasks):
        main = main_scopes(results, task)
        scopes = main | {str(subset): [subset] for subset in results.scored(task)}
        for metric in compared_metrics(judgement, task):
            found = changes_of(judgement, task, metric, list(scopes.values()))
            changes = {name: change for name, change in zip(scopes, found, strict=True) if change}
            moved = [
                name for name, c in changes.items() if name not in main and c.state != "steady"
            ]
            moved.sort(key=lambda n: -metric.worse * (changes[n].after - changes[n].before))
            rows = [
                [
                    name,
                    metric.cell(c.before),
                    metric.cell(c.after),
                    c.text,
                    c.interval_text,
                    c.state,
                ]
                for name in [*main, *moved[:_CHANGES_SHOWN]]
                if (c := changes.get(name))
            ]
            counts = Counter(
                changes[str(s)].state for s in results.scored(task) if str(s) in changes
            )
            note = "Subsets: " + "; ".join(
                f"{counts[s]} {STATES[s][1]}" for s in STATES if counts[s]
            )
            headers = [
                f"{task}: {metric.title}",
                "baseline",
                "now",
                "change",
                "95% interval",
                "verdict",
            ]
            yield Table(headers, rows, f"{note}.")


def corruptions(results: Results) -> list[str]:
    tried = (s for s in results.subsets if s.severity and results.is_settled(s))
    return list(dict.fromkeys(subset.corruption for subset in tried))


def _rows(results: Results, cell: Callable[[Subset], str]) -> list[list[str]]:
    def shown(subset: Subset) -> str:
        if results.count(subset):
            return cell(subset)
        return "error" if subset in results.failures else "-"

    return [[name, *map(shown, subsets_of(name))] for name in corruptions(results)]


def grid(judgement: Judgement, task: str, metric: Metric) -> Table:
    results, share, reaches = judgement.results, TASKS[task].share_behind(metric), [0.0]
    gates = (gate for gate in judgement.gates if gate.task == task)
    failing = {case for gate in gates for case in judgement.cases(gate, "failed")}

    def cell(subset: Subset) -> str:
        value = float(results.figure(task, metric, [subset]))
        reaches.extend(abs(end - value) for end in interval(results, task, metric, [subset]))
        marks = ("!" if str(subset) in failing else "") + (
            "~" if results.is_estimate(subset) else ""
        )
        return marks + metric.cell(value)

    rows = _rows(results, cell)
    for row in rows:
        for own in (metric, share.rce()):
            mean = figure_or_none(results, task, own, subsets_of(row[0]))
            row.append("-" if mean is None else own.cell(mean))
    notes = [
        "The columns 1 to 5 are severities.",
        "The mean is that of their five medians." if metric.is_error else "",
        f"RCE is the relative drop in {share} from clean.",
        f"The widest 95% interval reaches {metric.cell(max(reaches))} from its figure.",
        "! marks a subset that fails a gate."
        if any("!" in text for row in rows for text in row)
        else "",
        "~ marks an estimate." if results.has_estimates else "",
    ]
    headers = [metric.title, *map(str, SEVERITIES), "mean", "RCE %"]
    return Table(headers, rows, " ".join(filter(None, notes)))


def grid_of_group(results: Results, task: str, group: str) -> Table:
    metric = TASKS[task].headline

    def cell(subset: Subset) -> str:
        return metric.cell(figure_or_none(results, task, metric, [subset], group))

    lone = ", ".join(
        f"{subset} {cell(subset)}" for subset in (CLEAN, MIXED) if results.count(subset)
    )
    return Table([metric.title, *map(str, SEVERITIES)], _rows(results, cell), f"Also: {lone}.")


def sample_sizes(results: Results) -> Table:
    rows = (
        _rows(results, lambda subset: f"{results.count(subset):,}") if results.has_estimates else []
    )
    return Table(["queries scored", *map(str, SEVERITIES)], rows)


def overview(results: Results, task: str) -> Table:
    scopes, share = main_scopes(results, task), TASKS[task].rce_base
    columns = {name: figures_with_intervals(results, task, over) for name, over in scopes.items()}

    def row(label: str, key: str, metric: Metric) -> list[str]:
        return [label, *(_with_interval(metric, key, values) for values in columns.values())]

    rows = [row(metric.title, metric.base, metric) for metric in results.metrics(task)]
    note = "The brackets hold 95% intervals."
    note += " ~ marks an estimate." if results.has_estimates else ""
    if len(columns) > 1:
        rows.append(row("RCE %", "rce", share))
        note += f" RCE is the relative drop in {share} from clean."
    return Table([task, *columns], rows, f"{note} {_mean_note(results, task)}".strip())


def _mean_note(results: Results, task: str) -> str:
    count = max(map(len, main_scopes(results, task).values()), default=0)
    if count < 2 or "error" not in results.sources[task]:
        return ""
    return f"Under 'mean of {count}', a median or p95 is the mean of {count} subsets' own."


def _with_interval(metric: Metric, key: str, values: dict[str, Any]) -> str:
    if values.get(key) is None:
        return "n/a" if key in values else ""
    low, high = map(metric.cell, values["intervals"][key])
    return f"{'~' if 'estimate' in values else ''}{metric.cell(values[key])} ({low}, {high})"


def groups_of(results: Results) -> list[str]:
    return results.groups if len(results.groups) > 1 else []


def by_group(results: Results, task: str, most: int | None = None) -> Table:
    """With more than `most` groups, only the worst are listed."""
    scopes, headline = main_scopes(results, task), TASKS[task].headline
    if not (scopes and groups_of(results)):
        return Table([], [])
    names = dict.fromkeys([next(iter(scopes)), next(reversed(scopes))])
    columns = [
        (n, m) for n in names for m in ([MEAN_ERROR, headline] if headline.is_error else [headline])
    ]
    values = {
        group: [figure_or_none(results, task, m, scopes[name], group) for name, m in columns]
        for group in results.groups
    }
    shown, sizes, note = list(values), Counter(results.truth.groups), _mean_note(results, task)
    if most and len(shown) > most:
        shown = sorted(shown, key=lambda group: -headline.worse * (values[group][-1] or 0))[:most]
        note = f"These are the worst {most} of {len(values):,} groups; report.html has all. {note}"
    mark = "~" if results.has_estimates else ""
    rows = [
        [
            group,
            f"{sizes[group]:,}",
            *(mark + m.cell(v) for (_, m), v in zip(columns, values[group], strict=True)),
        ]
        for group in shown
    ]
    if headline.is_error and not results.has_estimates:
        across = (
            mean_and_deviation([value or 0 for value in own])
            for own in zip(*values.values(), strict=True)
        )
        rows.append(
            ["groups' mean", "", *("{mean:.2f}±{deviation:.2f}".format(**s) for s in across)]
        )
        note += " The last row counts every group equally, and ± is their standard deviation."
    headers = [f"{name}\n{metric.title.replace('_error', '')}" for name, metric in columns]
    return Table(["\ngroup", "\nqueries", *headers], rows, note.strip())
