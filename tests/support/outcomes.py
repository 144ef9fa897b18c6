"""Results with chosen outcomes, made with no model."""

import numpy as np

from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import BENCHMARK, CLEAN, subset_named
from pytest_cvgl.tasks.outcomes import Truth


def provenance(count):
    return {
        "model": "made-up",
        "dataset": "cvusa",
        "dataset_protocol": {},
        "dataset_queries": count,
        "official_queries": None,
        "queries": count,
        "seed": 0,
        "split": "test",
        "mixed_order": [str(subset) for subset in BENCHMARK],
        "gallery_size": count,
        "synthetic": False,
        "partial": False,
        "corruptions": "generated",
        "frost": "procedural",
    }


def made_up(task, columns, groups=None):
    """`columns` has, for each subset, its queries' ranks or their errors in metres."""
    count = len(next(iter(columns.values())))
    source = "rank" if task == "retrieval" else "error"
    truth = Truth(
        tuple(f"q{n}" for n in range(count)), np.zeros(count, int), groups and tuple(groups)
    )
    subsets = tuple(map(subset_named, columns))
    results = Results(provenance(count), truth, {task: (source,)}, subsets)
    for subset, values in zip(subsets, columns.values(), strict=True):
        column = np.rint(np.multiply(values, 1 if source == "rank" else 1000)).astype(np.int64)
        results.outcomes[task, subset] = {source: column}
    clean = results.outcomes[task, CLEAN]
    clean |= (
        {"rivals": clean["rank"]} if source == "rank" else {"decoy_error": clean["error"] + 9000}
    )
    return results


def ranks(recall, count=100):
    """That share of hits; the misses rank seventh."""
    return np.where(np.arange(count) < round(recall * count), 0, 6)


def full_run(clean, corrupted, count=100, **exceptions):
    recalls = {str(subset): exceptions.get(subset.corruption, corrupted) for subset in BENCHMARK}
    columns = {name: ranks(recall, count) for name, recall in {"clean": clean, **recalls}.items()}
    return made_up("retrieval", columns)


def stored(results):
    """The outcomes as they are saved, so that fresh results compare with loaded ones."""
    return {key: results.graded(*key) for key in results.outcomes}


def placements(results):
    """The outcomes without confidences, whose last digits depend on the order of the arithmetic."""
    of_confidence = ("confidence", "accepted", "confidence_step")
    return {
        key: {name: column for name, column in columns.items() if name not in of_confidence}
        for key, columns in results.outcomes.items()
    }
