"""The tasks that a model can be scored on, and their metrics by name."""

import re

from pytest_cvgl.errors import unknown_name
from pytest_cvgl.tasks.end_to_end import EndToEnd
from pytest_cvgl.tasks.localization import Localization
from pytest_cvgl.tasks.metric import ERRORS, Metric, error_statistic, recall, within
from pytest_cvgl.tasks.retrieval import Retrieval
from pytest_cvgl.tasks.task import Task

TASKS: dict[str, Task] = {task.name: task for task in (Retrieval(), Localization(), EndToEnd())}
METRICS = {metric.base: metric for task in TASKS.values() for metric in task.metrics}

_NUMBER = r"\d+(?:\.\d+)?"


def metric_named(name: str, task: str) -> Metric:
    """Find a metric of any task. `task` decides which share a bare `rce` is about."""
    name = name.strip().lower().replace("°", "deg")
    if name in METRICS:
        return METRICS[name]
    if name == "rce":
        return TASKS[task].rce_base.rce()
    if inner := re.fullmatch(r"rce\((.+)\)", name):
        return metric_named(inner[1], task).rce()
    if k := re.fullmatch(r"(near_|)recall@(\d+)", name):
        return recall(int(k[2]), k[1])
    for source, unit in ERRORS.items():
        prefix = source.removesuffix("error")
        if limit := re.fullmatch(rf"{prefix}within@({_NUMBER}){unit.symbol}", name):
            return within(limit[1], source)
        if percentile := re.fullmatch(rf"(p{_NUMBER})_{source}", name):
            return error_statistic(percentile[1], source)
    raise unknown_name("metric", name, [*METRICS, "rce"])
