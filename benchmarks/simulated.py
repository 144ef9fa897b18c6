"""Simulated models, for the benchmarks of gates.

Each query has a difficulty in each subset, drawn from a standard normal distribution. All subsets
share part of it, and so does a retrained model. A model's outcomes follow from the difficulties.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from pytest_cvgl import Results
from pytest_cvgl.evaluation.plan import BLOCK
from pytest_cvgl.gates.early_stopping import next_clean_round, next_round
from pytest_cvgl.gates.gate import Gate
from pytest_cvgl.reports.paper.published import PUBLISHED_RECALL
from pytest_cvgl.subsets import BENCHMARK, CLEAN
from pytest_cvgl.tasks.outcomes import Truth, to_hundredths

SIZES = {"RobotCar": 5_089, "CVUSA": 8_884, "VIGOR": 52_605}
SUBSETS = (CLEAN, *BENCHMARK)
SEVERITY_STEPS = 0.35 * np.array([2, 1, 0, -1, -2])  # in deviations of the difficulty
MEDIANS = np.array([3, *np.linspace(3, 8, len(BENCHMARK))], np.float32)[:, None]  # in metres


def thresholds() -> np.ndarray:
    """The paper gives only each corruption's mean, so the severities are spread around it."""
    clean, *means = np.array(PUBLISHED_RECALL["cvusa"]["GeoDTR"]) / 100
    centres = [brentq(lambda c, m=m: ndtr(c + SEVERITY_STEPS).mean() - m, -5, 5) for m in means]
    return np.array([ndtri(clean), *np.add.outer(centres, SEVERITY_STEPS).ravel()])[:, None]


THRESHOLDS = thresholds()


def difficulties(rng: np.random.Generator, queries: int, subsets: int = len(SUBSETS)) -> np.ndarray:
    shared = rng.standard_normal(queries, np.float32)
    return 0.7 * shared + 0.51**0.5 * rng.standard_normal((subsets, queries), np.float32)


def retrained(difficulty: np.ndarray, likeness: float, rng: np.random.Generator) -> np.ndarray:
    """An equally good model, whose difficulties have the correlation `likeness` with these."""
    subsets, queries = difficulty.shape
    return likeness * difficulty + (1 - likeness**2) ** 0.5 * difficulties(rng, queries, subsets)


def retriever(difficulty: np.ndarray) -> Results:
    """A model with the recalls of the paper's GeoDTR."""
    return results_of_hits(difficulty < THRESHOLDS)


def localizer(difficulty: np.ndarray) -> Results:
    return results_of_errors(smooth_errors(difficulty))


def grid_localizer(difficulty: np.ndarray) -> Results:
    """Its errors are whole multiples of half a metre, so most of them are tied."""
    return results_of_errors(np.rint(2 * smooth_errors(difficulty)) / 2)


def sometimes_lost_localizer(difficulty: np.ndarray) -> Results:
    """It is 20 m further off on its hardest queries: 2% when clean, and up to 40% when not."""
    lost = difficulty > ndtri(np.linspace(0.98, 0.6, len(difficulty)))[:, None]
    return results_of_errors(smooth_errors(difficulty) + 20 * lost)


def smooth_errors(difficulty: np.ndarray) -> np.ndarray:
    """Log-normal errors in metres, whose 95th percentile is 5.2 times their median."""
    return MEDIANS[: len(difficulty)] * np.exp(difficulty)


def results_of_hits(hits: np.ndarray) -> Results:
    return _results("retrieval", "rank", 1 - hits, {"rivals": 1 - hits[0]})


def results_of_errors(metres: np.ndarray) -> Results:
    errors = to_hundredths((1000 * metres).astype(np.int32)).astype(np.int64)[..., None]
    return _results("localization", "error", errors, {"decoy_error": errors[0] + 9000})


def stopped_early(full: Results, gates: Sequence[Gate]) -> Results:
    """The outcomes that the plugin's rounds would score before every gate is decided."""
    cases = [(gate, case) for gate in gates for case in gate.cases()]
    run, (task,) = replace(full, outcomes={}), full.tasks
    while targets := next_clean_round(run) or next_round(cases, run, full.subsets):
        for subset, target in targets.items():
            count, columns = -(-target // BLOCK) * BLOCK, full.outcomes[task, subset]
            run.outcomes[task, subset] = {name: column[:count] for name, column in columns.items()}
    return run


def _results(task: str, source: str, rows: np.ndarray, guessing: dict[str, np.ndarray]) -> Results:
    subsets, queries = SUBSETS[: len(rows)], rows.shape[1]
    provenance = {"model": "simulated", "dataset": "cvusa", "dataset_protocol": {}, "seed": 0}
    provenance |= dict.fromkeys(("queries", "dataset_queries", "gallery_size"), queries)
    provenance |= {"synthetic": True, "corruptions": "generated", "frost": "procedural"}
    provenance |= {"partial": False, "official_queries": None, "split": "test"}
    outcomes = {(task, subset): {source: row} for subset, row in zip(subsets, rows, strict=True)}
    outcomes[task, CLEAN] |= guessing
    return Results(provenance, _truth(queries), {task: (source,)}, subsets, outcomes)


@cache
def _truth(queries: int) -> Truth:
    numbers = np.random.default_rng(0).permutation(max(queries, 45_516))[:queries]
    return Truth(tuple(f"{number:07}" for number in numbers), np.zeros(queries, int))
