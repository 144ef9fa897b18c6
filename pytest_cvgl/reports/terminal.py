"""The closing summary, within 80 columns."""

import textwrap
from collections.abc import Iterator, Sequence

from tabulate import tabulate

from pytest_cvgl.gates.gate import Gate
from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.reports.caveats import caveats
from pytest_cvgl.results.metrics import HEADLINE, METRICS, RCE_BASE, Metric
from pytest_cvgl.results.summary import average_scope, figures, spread
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CLEAN, MIXED, SELECTORS, SEVERITIES, Subset, abbreviate

WIDTH = 80
_GROUPS_SHOWN = 12


def heading(results: Results) -> str:
    about = results.provenance
    details = ["synthetic"] * about["synthetic"] + [
        f"{key}={value}"
        for key, value in about["dataset_protocol"].items()
        if key != "demo_version"
    ]
    dataset = about["dataset"] + (f" ({', '.join(details)})" if details else "")
    sampled = about["queries"] < about["dataset_queries"]
    queries = f"{about['queries']:,}" + f" of {about['dataset_queries']:,}" * sampled
    return f"{about['model']} on {dataset}: {queries} queries, {about['gallery_size']:,} tiles"


def summary(results: Results, judgement: Judgement) -> Iterator[str]:
    yield from _wrapped(heading(results))
    for task in results.tasks:
        if results.scored(task):
            for table in (
                _grid(results, task, judgement),
                _overview(results, task),
                _by_group(results, task),
            ):
                if table:
                    yield from ["", *table.splitlines()]
    yield ""
    for line in (*caveats(results), *_verdict_lines(judgement)):
        yield from _wrapped(line)


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, WIDTH, subsequent_indent="    ")


def _table(rows: Sequence[Sequence[str]], headers: Sequence[str]) -> str:
    alignment = ["left", *["right"] * (len(headers) - 1)]
    return tabulate(rows, headers, colalign=alignment, disable_numparse=True)


def _cell(metric: Metric, value: float | None) -> str:
    if value is None:
        return "n/a"
    if metric.in_metres:
        return f"{value:.2f}" if value < 1000 else f"{value / 1000:.0f}k"
    return f"{100 * value:.1f}"


def _title(metric: Metric) -> str:
    return f"{metric} {'m' if metric.in_metres else '%'}"


def _grid(results: Results, task: str, judgement: Judgement) -> str:
    """Corruptions by severities. An exclamation mark stands before a score that fails a gate."""
    metric, scored = HEADLINE[task], results.scored(task)
    failing = {
        case
        for gate in judgement.gates
        if gate.task == task
        for case in judgement.cases(gate, "failed")
    }

    def cell(subset: Subset) -> str:
        if subset not in scored:
            return "error" if subset in results.failures else "-"
        return "!" * (str(subset) in failing) + _cell(
            metric, float(results.exact(task, metric, [subset]))
        )

    rows = []
    attempted = (
        s for s in results.subsets if s.severity and (s in scored or s in results.failures)
    )
    for name in dict.fromkeys(subset.corruption for subset in attempted):
        subsets = SELECTORS[name]
        means = figures(results, task, subsets) if set(subsets) <= set(scored) else None
        ends = (
            [_cell(metric, means[metric.base]), _cell(RCE_BASE[task], means["rce"])]
            if means
            else ["-"] * 2
        )
        rows.append([name, *map(cell, subsets), *ends])
    return _table(rows, [_title(metric), *map(str, SEVERITIES), "mean", "RCE %"]) if rows else ""


def _columns(results: Results, task: str) -> dict[str, Sequence[Subset]]:
    columns: dict[str, Sequence[Subset]] = {
        str(subset): [subset] for subset in (CLEAN, MIXED) if subset in results.scored(task)
    }
    if (scope := average_scope(results, task)) and list(scope[1]) != [MIXED]:
        name, subsets = scope
        columns["mean of 80" if name == "mean" else f"{len(subsets)} selected"] = subsets
    return columns


def _overview(results: Results, task: str) -> str:
    columns = {name: figures(results, task, over) for name, over in _columns(results, task).items()}
    rows = [
        [_title(metric), *(_cell(metric, values[metric.base]) for values in columns.values())]
        for metric in results.metrics(task)
    ]
    base = RCE_BASE[task]
    if len(columns) > 1:
        cells = (
            _cell(base, values["rce"]) if "rce" in values else "" for values in columns.values()
        )
        rows.append([f"RCE of {base} %", *cells])
    return _table(rows, [task, *columns])


def _by_group(results: Results, task: str) -> str:
    if not 1 < len(results.groups) <= _GROUPS_SHOWN:
        return ""
    in_metres = HEADLINE[task].in_metres
    metrics = [METRICS["mean_error"], HEADLINE[task]] if in_metres else [HEADLINE[task]]
    scopes = _columns(results, task)
    names = dict.fromkeys([next(iter(scopes)), next(reversed(scopes))])
    columns = [(name, metric) for name in names for metric in metrics]
    values = {
        group: [float(results.exact(task, metric, scopes[name], group)) for name, metric in columns]
        for group in results.groups
    }
    rows = [
        [
            group[:20],
            *(_cell(metric, value) for (_, metric), value in zip(columns, row, strict=True)),
        ]
        for group, row in values.items()
    ]
    if in_metres:
        across = map(spread, zip(*values.values(), strict=True))
        rows.append(["across groups", *("{mean:.2f}±{deviation:.2f}".format(**s) for s in across)])
    titles = [f"{name}\n{_title(metric).replace('_error', '')}" for name, metric in columns]
    return _table(rows, ["\ngroup", *titles])


def _verdict_lines(judgement: Judgement) -> Iterator[str]:
    for fault in judgement.faults:
        yield f"BROKEN  {fault.splitlines()[0].rstrip(':')}"
    if not judgement.gates:
        yield "No gates are set, so this run only measured. Add one with --cvgl-gate."
    for gate in judgement.gates:
        yield f"{judgement.status(gate).upper()}  {gate.text}{_detail(judgement, gate)}"
    if not judgement.complete:
        yield "Incomplete: not every subset was scored and every gate evaluated."


def _detail(judgement: Judgement, gate: Gate) -> str:
    status, cases = judgement.status(gate), gate.cases()
    if len(cases) > 1:
        concerned = judgement.cases(gate, status)
        named = "" if len(concerned) == len(cases) else f": {abbreviate(concerned, 3)}"
        return f"  ({len(concerned)} of {len(cases)} subsets{named})"
    verdict = judgement.verdicts.get((gate.text, next(iter(cases))))
    return f"  (measured {verdict.measured})" if verdict and verdict.measured else ""
