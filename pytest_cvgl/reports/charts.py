"""The numbers behind the HTML report's heat maps and charts."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.reports.paper import Row
from pytest_cvgl.reports.tables import corruptions, failing_subsets, number, title
from pytest_cvgl.results.drops import Drop
from pytest_cvgl.results.intervals import interval
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import (
    BENCHMARK_CORRUPTIONS,
    CATEGORIES,
    CLEAN,
    SELECTORS,
    SEVERITIES,
    Subset,
    subsets_of,
)
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.confidence import risk_by_coverage
from pytest_cvgl.tasks.metric import AUROC, Metric
from pytest_cvgl.tasks.outcomes import MILLIMETRES


class Cell(NamedTuple):
    text: str
    detail: str = ""
    harm: float = 0  # from -1, much better, to 1, much worse
    fails: bool = False


class Series(NamedTuple):
    name: str
    points: Sequence[tuple[float, float]]


class Chart(NamedTuple):
    x_label: str
    y_label: str
    x_ticks: Sequence[float]
    y_ticks: Sequence[float]
    series: Sequence[Series]


def heat_map(judgement: Judgement, task: str, metric: Metric) -> dict[str, list[Cell]]:
    results, failing = judgement.results, failing_subsets(judgement, task)

    def cell(subset: Subset) -> Cell:
        if not results.count(subset):
            return Cell("error" if subset in results.failures else "–")
        value, clean = (float(results.figure(task, metric, [s])) for s in (subset, CLEAN))
        low, high = (number(metric, end) for end in interval(results, task, metric, [subset]))
        text, detail = number(metric, value), f"{low} to {high}"
        if results.is_estimate(subset):
            text, detail = f"~{text}", f"{detail}, n={results.count(subset):,}"
        return Cell(text, detail, _harm(clean, value, metric), str(subset) in failing)

    return {name: list(map(cell, subsets_of(name))) for name in corruptions(results)}


def change_map(results: Results, task: str) -> dict[str, list[Cell]]:
    """The run minus its baseline."""
    metric = TASKS[task].headline
    baseline = results.baseline.cut_like(results) if results.baseline else None

    def cell(subset: Subset) -> Cell:
        if not (baseline and results.count(subset)):
            return Cell("–")
        before, after = (float(run.figure(task, metric, [subset])) for run in (baseline, results))
        ends = Drop(baseline, results, task, metric, [subset]).interval()
        low, high = (number(metric, end) for end in sorted(metric.worse * end for end in ends))
        harm = np.clip(5 * _harm(before, after, metric), -1, 1)
        return Cell(
            "+" * (after > before) + number(metric, after - before), f"{low} to {high}", float(harm)
        )

    return {name: list(map(cell, subsets_of(name))) for name in corruptions(results) if baseline}


def _harm(before: float, after: float, metric: Metric) -> float:
    return metric.worse * (after - before) / (max(before, after) or 1)


def severity_curves(runs: Mapping[str, Results], task: str) -> Chart | None:
    """As in the paper's figure 6. One run has a line for each category too."""
    metric = TASKS[task].headline
    lines = {"all 16": BENCHMARK_CORRUPTIONS} | (CATEGORIES if len(runs) == 1 else {})
    series = []
    for name, results in runs.items():
        for label, names in lines.items():
            steps = [[CLEAN], *([Subset(n, severity) for n in names] for severity in SEVERITIES)]
            if all(results.count(subset) for step in steps for subset in step):
                scale = metric.unit.in_tables
                values = [float(scale * results.figure(task, metric, step)) for step in steps]
                series.append(Series(label if len(runs) == 1 else name, list(enumerate(values))))
    if not series:
        return None
    values = [value for line in series for _, value in line.points]
    return Chart(
        "severity (0 is clean)", title(metric), range(6), ticks(min(values), max(values)), series
    )


def error_curves(results: Results, task: str) -> Chart | None:
    """The share within each distance: clean, and in the mean over severities 1, 3 and 5."""
    metric = TASKS[task].rce_base
    if metric.source != "error":
        return None
    errors = {
        label: [results.per_query(task, TASKS[task].headline, s) / MILLIMETRES for s in subsets]
        for label, subsets in _by_severity(results).items()
    }
    farthest = max(np.quantile(np.concatenate(columns), 0.95) for columns in errors.values())
    x_ticks = ticks(0, max(float(farthest), 5))
    metres = np.linspace(0, x_ticks[-1], 101).tolist()
    series = []
    for name, columns in errors.items():
        shares = [np.searchsorted(np.sort(c, axis=None), metres) / c.size for c in columns]
        series.append(
            Series(name, list(zip(metres, (100 * np.mean(shares, axis=0)).tolist(), strict=True)))
        )
    return Chart("error in metres", "share within, %", x_ticks, ticks(0, 100), series)


def coverage_curves(results: Results, task: str) -> Chart | None:
    """The share that is wrong among the answers kept, as less confident ones are kept too."""
    if AUROC not in results.metrics(task):
        return None
    kept, series = np.linspace(0.05, 1, 20), []
    for label, subsets in _by_severity(results).items():
        risks = [risk_by_coverage(results.column(task, s, AUROC.source), kept) for s in subsets]
        series.append(Series(label, list(zip(100 * kept, 100 * np.mean(risks, 0), strict=True))))
    worst = max(risk for line in series for _, risk in line.points)
    wrong = f"wrong by {TASKS[task].rce_base}, %"
    return Chart("most confident answers kept, %", wrong, ticks(0, 100), ticks(0, worst), series)


def _by_severity(results: Results) -> dict[str, list[Subset]]:
    """The scored subsets that each line of a chart averages."""
    lines = {}
    for name in ("clean", "severity-1", "severity-3", "severity-5", "mixed"):
        if subsets := [subset for subset in SELECTORS[name] if results.count(subset)]:
            is_whole = len(subsets) == len(SELECTORS[name])
            lines[name if is_whole else f"{name} ({len(subsets)} of 16)"] = subsets
    return lines


def rce_by_category(
    runs: Mapping[str, Results], published: Sequence[Row], task: str
) -> dict[str, dict[str, Cell]]:
    """As in the paper's figure 5: for each category and for all, each model's RCE."""
    metric, table = TASKS[task].rce_base.rce(), {}
    for category, names in (CATEGORIES | {"all": BENCHMARK_CORRUPTIONS}).items():
        bars, subsets = {}, SELECTORS[category]
        for name, results in runs.items():
            if all(map(results.count, subsets)) and results.figure(task, metric.plain(), [CLEAN]):
                value = float(results.figure(task, metric, subsets))
                low, high = (
                    number(metric, end) for end in interval(results, task, metric, subsets)
                )
                bars[name] = Cell(number(metric, value), f"{low} to {high}", value)
        for row in published if bars else ():
            value = 1 - fmean(row.values[name] or 0 for name in names) / (row.values["clean"] or 1)
            bars[f"{row.model} (paper)"] = Cell(number(metric, value), harm=value)
        if bars:
            table[category] = bars
    return table


def ticks(low: float, high: float) -> list[float]:
    """Round values that span the range in five steps or so."""
    rough = (high - low or abs(high) / 10 or 1) / 5
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    last = math.ceil(high / step - 1e-9)
    return [round(n * step, 9) for n in range(min(math.floor(low / step), last - 1), last + 1)]
