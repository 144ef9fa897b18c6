"""Does the model do better with the right ground images than with wrong ones?"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pytest_cvgl.gates.slips import likely_slip
from pytest_cvgl.results.metrics import HEADLINE, MILLIMETRES, Column, Outcomes
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CLEAN
from pytest_cvgl.tasks import RETRIEVAL

# At most this share of models that ignore the ground image gets through.
SIGNIFICANCE = 0.001
# Too few queries, and a perfect model could not be told from a lucky one.
_FEW_QUERIES = 20
# A collapsed regression head can lean the right way every time, by a centimetre.
_MOST_OF_THE_DECOYS_ERROR = 0.95


def no_better_than_guessing(results: Results, task: str) -> str | None:
    """Why the clean scores cannot be trusted, if they cannot."""
    chance = chance_of_guessing(results, task)
    clean, count, metric = results.outcomes[task, CLEAN], results.count(CLEAN), HEADLINE[task]
    if chance <= SIGNIFICANCE and not _loses_to_the_centre(clean):
        return None
    if task == RETRIEVAL:
        guess = f"guessing gives about {metric.show(1 / results.provenance['gallery_size'])}"
    else:
        guesses = {
            "with the wrong ground images": "decoy_error",
            "at the tile's centre": "centre_error",
        }
        guess = ", and ".join(
            f"{how} it is {metric.show(float(np.median(clean[name])) / MILLIMETRES)}"
            for how, name in guesses.items()
            if name in clean
        )
    output = "a higher similarity is better" if task == RETRIEVAL else "x comes before y"
    advice = (
        f"Check that the weights load, that images are prepared as in training, and that {output}."
    )
    if count < _FEW_QUERIES:
        advice = f"So few queries may be unable to show it: score at least {_FEW_QUERIES}."
    if "true_points" in clean:
        points = (clean[name].reshape(-1, 2) / 1000 for name in ("points", "true_points"))
        advice = likely_slip(*points) or advice
    return (
        f"The model's {task} is not significantly better than guessing on clean images.\n"
        f"  {metric} is {metric.show(results.figure(task, metric, [CLEAN]))} on {count:,} queries; "
        f"{guess}.\n  {advice}"
    )


def _loses_to_the_centre(clean: Outcomes) -> bool:
    """By both measures, since a useful model's few lost queries can raise its mean alone."""
    return "centre_error" in clean and all(
        average(clean["error"]) >= average(clean["centre_error"])
        for average in (np.mean, np.median)
    )


def chance_of_guessing(results: Results, task: str) -> float:
    results.require(task, [CLEAN])
    clean = results.outcomes[task, CLEAN]
    if task == RETRIEVAL:
        chance = retrieval_chance(clean["rivals"], results.provenance["dataset_queries"])
        if "lone_rank" not in clean or not clean["lone_rank"].any():
            return chance
        # Placeholders would hide a sound model, so it has a second try without identical tiles.
        rivals = clean["lone_rank"][clean["lone_rank"] > 0] - 1
        return 2 * min(chance, retrieval_chance(rivals, results.provenance["lone_queries"]))
    if clean["error"].sum() > _MOST_OF_THE_DECOYS_ERROR * clean["decoy_error"].sum():
        return 1
    return localization_chance(clean["error"], clean["decoy_error"])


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
        np.geomspace(1e-2, 300, 32),
    )


def _chernoff(
    observed: float, log_moment: Callable[[float], float], slopes: NDArray[np.floating]
) -> float:
    """A bound on the chance of so high a sum that holds for any number of queries."""
    return float(np.exp(min(0, *(log_moment(t) - t * observed for t in slopes))))
