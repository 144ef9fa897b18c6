"""Does the model do better with the right ground images than with wrong ones?"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pytest_cvgl.results.metrics import HEADLINE, MILLIMETRES, Column
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CLEAN
from pytest_cvgl.tasks import RETRIEVAL

# At most this share of models that ignore the ground image gets through.
SIGNIFICANCE = 0.001
# Too few queries, and a perfect model could not be told from a lucky one.
_FEW_QUERIES = 20


def no_better_than_guessing(results: Results, task: str) -> str | None:
    """Why the clean scores cannot be trusted, if they cannot."""
    results.require(task, [CLEAN])
    clean, metric = results.outcomes[task, CLEAN], HEADLINE[task]
    if task == RETRIEVAL:
        count, total = len(clean["rivals"]), results.provenance["dataset_queries"]
        chance = retrieval_chance(clean["rivals"], total)
        guess = f"guessing gives about {metric.show(1 / results.provenance['gallery_size'])}"
    else:
        count = len(clean["error"])
        chance = localization_chance(clean["error"], clean["decoy_error"])
        wrong = float(np.median(clean["decoy_error"])) / MILLIMETRES
        guess = f"with the wrong ground images it is {metric.show(wrong)}"
    if chance <= SIGNIFICANCE:
        return None
    advice = "Check that the weights load, and that the adapter prepares images as in training."
    if count < _FEW_QUERIES:
        advice = f"So few queries may be unable to show it: score at least {_FEW_QUERIES}."
    return (
        f"The model's {task} is not significantly better than guessing on clean images.\n"
        f"  {metric} is {metric.show(results.exact(task, metric, [CLEAN]))} on {count:,} queries; "
        f"{guess}.\n  {advice}"
    )


def retrieval_chance(rivals: Column, dataset_queries: int) -> float:
    """Given a wrong ground image, the true tile is equally likely to hold any rank among rivals."""
    surprise = -np.log(np.arange(1, dataset_queries + 1))
    return _chernoff(
        float(surprise[rivals].sum()),
        lambda t: len(rivals) * np.log(np.exp(t * surprise).mean()),
        np.geomspace(1e-3, 30, 60),
    )


def localization_chance(error: Column, decoy_error: Column) -> float:
    """Given a wrong ground image, the error is as likely to fall as to rise."""
    gain = (decoy_error - error).reshape(len(error), -1).sum(axis=1)
    gain = gain[gain != 0]
    weight = np.searchsorted(np.sort(abs(gain)), abs(gain), side="right") / max(len(gain), 1)
    return _chernoff(
        float((np.sign(gain) * weight).sum()),
        lambda t: (np.logaddexp(t * weight, -t * weight) - np.log(2)).sum(),
        np.geomspace(1e-3, 300, 80),
    )


def _chernoff(
    observed: float, log_moment: Callable[[float], float], slopes: NDArray[np.floating]
) -> float:
    """A bound on the chance of so high a sum that holds for any number of queries."""
    return float(np.exp(min(0, *(log_moment(t) - t * observed for t in slopes))))
