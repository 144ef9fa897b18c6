"""The standard figures of a run, as plain numbers."""

import math
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean, pstdev
from typing import Any

from pytest_cvgl.errors import NotMeasuredError
from pytest_cvgl.results.intervals import interval
from pytest_cvgl.results.outcome_table import OutcomeTable
from pytest_cvgl.subsets import BENCHMARK, CATEGORIES, CLEAN, MIXED, SELECTORS, Subset, subsets_of
from pytest_cvgl.tasks import TASKS, metric_named
from pytest_cvgl.tasks.metric import Metric


def figures(
    results: OutcomeTable, task: str, subsets: Sequence[Subset], group: str | None = None
) -> dict[str, float | None]:
    """Every standard metric's mean over these subsets. An undefined RCE or AUROC is `None`."""
    results.require(task, subsets)
    metrics = {metric.base: metric for metric in results.metrics(task)}
    if CLEAN not in subsets:
        metrics["rce"] = TASKS[task].rce_base.rce()
    return {name: figure_or_none(results, task, m, subsets, group) for name, m in metrics.items()}


def figure_or_none(
    results: OutcomeTable,
    task: str,
    metric: Metric,
    subsets: Sequence[Subset],
    group: str | None = None,
) -> float | None:
    with suppress(NotMeasuredError):
        return float(results.figure(task, metric, subsets, group))
    return None


def figures_with_intervals(
    results: OutcomeTable, task: str, subsets: Sequence[Subset], group: str | None = None
) -> dict[str, Any]:
    values = figures(results, task, subsets, group)
    intervals = {
        name: [
            round(end, 6) if math.isfinite(end) else None
            for end in interval(results, task, metric_named(name, task), subsets, group)
        ]
        for name, value in values.items()
        if value is not None
    }
    estimate = {"estimate": True} if any(map(results.is_estimate, subsets)) else {}
    return {**values, **estimate, "intervals": intervals}


def subset_scores(results: OutcomeTable, task: str, subset: Subset) -> dict[str, Any]:
    def scores(group: str | None) -> dict[str, Any]:
        count = len(results.per_query(task, TASKS[task].headline, subset, group))
        return {
            "queries": count,
            **(figures_with_intervals(results, task, [subset], group) if count else {}),
        }

    overall = scores(None)
    if groups := {group: own for group in results.groups if (own := scores(group))["queries"]}:
        overall["groups"] = groups
        overall["across_groups"] = {
            metric.base: mean_and_deviation([own[metric.base] for own in groups.values()])
            for metric in results.metrics(task)
            if metric.is_error
        }
    return overall


def mean_and_deviation(values: Sequence[float]) -> dict[str, float]:
    return {"mean": fmean(values), "deviation": pstdev(values)}


def average_scope(results: OutcomeTable, task: str) -> tuple[str, Sequence[Subset]] | None:
    scored = [subset for subset in results.scored(task) if subset != CLEAN]
    return average_of(scored) if scored else None


def average_of(corrupted: Sequence[Subset]) -> tuple[str, Sequence[Subset]]:
    """The paper's `mean` if these include all 80, or else `selected`."""
    return ("mean", BENCHMARK) if set(BENCHMARK) <= set(corrupted) else ("selected", corrupted)


def main_scopes(results: OutcomeTable, task: str) -> dict[str, Sequence[Subset]]:
    """Clean, `mixed` and the mean over the corrupted subsets, as far as they were scored."""
    scopes: dict[str, Sequence[Subset]] = {str(s): [s] for s in (CLEAN, MIXED) if results.count(s)}
    if average := average_scope(results, task):
        _, subsets = average
        scopes[f"mean of {len(subsets)}" if len(subsets) > 1 else str(subsets[0])] = subsets
    return scopes


def flat_summary(results: OutcomeTable) -> dict[str, float]:
    """Every metric for clean, `mixed` and the mean. Other scopes get the headline and RCE."""
    summary: dict[str, float] = {}
    for task in results.tasks:
        scored, headline = results.scored(task), TASKS[task].headline.base
        whole: dict[str, Sequence[Subset]] = {str(s): [s] for s in (CLEAN, MIXED) if s in scored}
        whole |= filter(None, [average_scope(results, task)])
        narrow = {name: SELECTORS[name] for name in CATEGORIES}
        narrow |= {s.corruption: subsets_of(s.corruption) for s in scored if s.severity}
        narrow |= {str(s): (s,) for s in scored if s.severity}
        metrics = {headline: TASKS[task].headline, "rce": TASKS[task].rce_base.rce()}
        by_scope = {name: figures(results, task, subsets) for name, subsets in whole.items()} | {
            name: {key: figure_or_none(results, task, m, subsets) for key, m in metrics.items()}
            for name, subsets in narrow.items()
        }
        prefix = f"{task}/" if len(results.tasks) > 1 else ""
        for scope, values in by_scope.items():
            summary |= {f"{prefix}{scope}/{k}": v for k, v in values.items() if v is not None}
    return summary
