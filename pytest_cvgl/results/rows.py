"""Every query's outcomes in plain units, one row for each query and subset."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from numpy.typing import NDArray

from pytest_cvgl.results.outcome_table import OutcomeTable
from pytest_cvgl.subsets import Subset
from pytest_cvgl.tasks.confidence import STEPS
from pytest_cvgl.tasks.metric import ERRORS
from pytest_cvgl.tasks.outcomes import MILLIONTHS

_FLAGS = ("hit", "covered", "accepted")


def rows_of(
    results: OutcomeTable, baseline: OutcomeTable | None, subsets: Iterable[Subset]
) -> Iterator[dict[str, Any]]:
    """`baseline` is aligned with the results. A subset that has no outcomes has no rows."""
    for subset in subsets:
        if count := results.count(subset):
            columns: dict[str, Any] = {
                "query": results.truth.ids[:count],
                "subset": [str(subset)] * count,
                "group": results.truth.groups or [None] * count,
                **plain_columns(results, subset),
            }
            if baseline:
                columns |= {f"baseline_{k}": v for k, v in plain_columns(baseline, subset).items()}
            for row in zip(*columns.values(), strict=False):
                yield dict(zip(columns, row, strict=True))


def plain_columns(results: OutcomeTable, subset: Subset) -> dict[str, list[Any]]:
    """A name that tasks share starts with its task. A query's later tiles add `_2` and so on."""
    tasks = [task for task in results.tasks if (task, subset) in results.outcomes]
    by_task = {task: dict(_columns_of_task(results, task, subset)) for task in tasks}
    uses, columns = Counter(name for own in by_task.values() for name in own), {}
    for task, own in by_task.items():
        for name, values in own.items():
            for tile, column in enumerate(values.reshape(len(values), -1).T, 1):
                prefix = f"{task}_" if uses[name] > 1 else ""
                suffix = f"_{tile}" if tile > 1 else ""
                columns[prefix + name + suffix] = column.tolist()
    return columns


def _columns_of_task(
    results: OutcomeTable, task: str, subset: Subset
) -> Iterator[tuple[str, NDArray[Any]]]:
    stored = results.graded(task, subset)
    yield from ((name, stored[name] + 1) for name in ("rank", "near_rank") if name in stored)
    if "precision" in stored:
        yield "ap", stored["precision"] / MILLIONTHS
    for source, unit in ERRORS.items():
        if source in results.sources[task]:
            yield source, results.column(task, subset, source) / unit.stored
    yield from ((name, stored[name] == 1) for name in _FLAGS if name in stored)
    if "confidence_step" in stored:
        yield "confidence_percentile", 100 * (stored["confidence_step"] + 0.5) / STEPS
