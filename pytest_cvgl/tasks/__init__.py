"""The tasks that a model can be scored on, and their metrics by name."""

import re

from pytest_cvgl.errors import unknown_name
from pytest_cvgl.tasks.localization import Localization
from pytest_cvgl.tasks.metric import Metric, within
from pytest_cvgl.tasks.retrieval import Retrieval
from pytest_cvgl.tasks.task import Task

TASKS: dict[str, Task] = {task.name: task for task in (Retrieval(), Localization())}
METRICS = {metric.base: metric for task in TASKS.values() for metric in task.metrics}


def metric_named(name: str, task: str) -> Metric:
    """Find a metric of any task. `task` decides which share a bare `rce` is about."""
    name = name.strip().lower()
    if name == "rce":
        return TASKS[task].rce_base.rce()
    if inner := re.fullmatch(r"rce\((.+)\)", name):
        return metric_named(inner[1], task).rce()
    if distance := re.fullmatch(r"within@(\d+(?:\.\d+)?)m", name):
        return within(distance[1])
    if name not in METRICS:
        raise unknown_name("metric", name, [*METRICS, "rce"])
    return METRICS[name]
