"""Choosing the queries that show best what broke."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CLEAN, Subset
from pytest_cvgl.tasks import TASKS

_SUBSETS, _QUERIES_EACH = 3, 2


class Example(NamedTuple):
    task: str
    caption: str
    ground: dict[str, bytes]  # JPEG files, by their labels
    tiles: dict[str, bytes]


def broken_queries(results: Results) -> Iterator[tuple[str, Subset, int]]:
    """Queries that are right when clean, and wrong in the worst corruptions' worst subsets."""
    for task in results.tasks:
        metric = TASKS[task].rce_base
        scored = [subset for subset in results.scored(task) if subset != CLEAN]
        worst: dict[str, Subset] = {}
        for subset in sorted(scored, key=lambda subset: results.figure(task, metric, [subset])):
            worst.setdefault(subset.corruption, subset)
        for subset in list(worst.values())[:_SUBSETS]:
            before, after = (results.per_query(task, metric, s)[:, 0] for s in (CLEAN, subset))
            count = min(len(before), len(results.outcomes[task, subset].get("points", after)))
            for position in np.flatnonzero(before[:count] & ~after[:count])[:_QUERIES_EACH]:
                yield task, subset, int(position)
