"""The standard figures of a run, as plain numbers."""

import math
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean, pstdev
from typing import Any

from pytest_cvgl.errors import NotMeasuredError
from pytest_cvgl.results.intervals import interval
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import BENCHMARK, CLEAN, Subset
from pytest_cvgl.tasks import TASKS, metric_named
from pytest_cvgl.tasks.metric import Metric


def figures(
    results: Results, task: str, subsets: Sequence[Subset], group: str | None = None
) -> dict[str, float | None]:
    """Every standard metric's mean over these subsets. An undefined RCE or AUROC is `None`."""
    results.require(task, subsets)
    metrics = {metric.base: metric for metric in results.metrics(task)}
    if CLEAN not in subsets:
        metrics["rce"] = TASKS[task].rce_base.rce()
    return {name: figure_or_none(results, task, m, subsets, group) for name, m in metrics.items()}


def figure_or_none(
    results: Results, task: str, metric: Metric, subsets: Sequence[Subset], group: str | None = None
) -> float | None:
    with suppress(NotMeasuredError):
        return float(results.figure(task, metric, subsets, group))
    return None


def figures_with_intervals(
    results: Results, task: str, subsets: Sequence[Subset], group: str | None = None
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


def subset_scores(results: Results, task: str, subset: Subset) -> dict[str, Any]:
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
            metric.base: spread([own[metric.base] for own in groups.values()])
            for metric in results.metrics(task)
            if metric.is_error
        }
    return overall


def spread(values: Sequence[float]) -> dict[str, float]:
    return {"mean": fmean(values), "deviation": pstdev(values)}


def average_scope(results: Results, task: str) -> tuple[str, Sequence[Subset]] | None:
    scored = [subset for subset in results.scored(task) if subset != CLEAN]
    return average_of(scored) if scored else None


def average_of(corrupted: Sequence[Subset]) -> tuple[str, Sequence[Subset]]:
    """The paper's `mean` if these include all 80, or else `selected`."""
    return ("mean", BENCHMARK) if set(BENCHMARK) <= set(corrupted) else ("selected", corrupted)
