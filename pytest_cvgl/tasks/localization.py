"""Localization: where in this tile is the camera?

These columns are stored for each query, with a value for each of its tiles:

    error         millimetres from the truth; whole centimetres in corrupted subsets
    points        first queries only: the predicted x and y, in thousandths of the tile
    true_points   clean only: the truth for `points`
    decoy_error   clean only: the error when the model is given another query's ground image
    centre_error  clean only: the error of answering the tile's centre
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_cvgl.tasks.metric import MEDIAN_ERROR, POSITION_METRICS, within
from pytest_cvgl.tasks.outcomes import MILLIMETRES, Column, Outcomes
from pytest_cvgl.tasks.slips import likely_slip
from pytest_cvgl.tasks.task import Guess, Task, chernoff_bound

if TYPE_CHECKING:
    from pytest_cvgl.datasets.records import Dataset

THOUSANDTHS = 1000
# A collapsed regression head can lean the right way every time, by a centimetre.
_MOST_OF_THE_DECOYS_ERROR = 0.95
_GUESSES = {"decoy_error": "with the wrong ground images", "centre_error": "at the tile's centre"}


class Localization(Task):
    name = "localization"
    metrics = POSITION_METRICS
    headline, rce_base = MEDIAN_ERROR, within(5)
    compared = (MEDIAN_ERROR, within(5))
    measured_by = {"error": "localization"}  # noqa: RUF012
    sample_can_clear_guessing = False  # its mean error counts, which no sample bounds

    def sources(self, dataset: Dataset) -> tuple[str, ...]:
        return ("error",)

    def guess(self, clean: Outcomes, provenance: Mapping[str, Any]) -> Guess:
        error, decoy_error = clean["error"], clean["decoy_error"]
        ignores_the_image = error.sum() > _MOST_OF_THE_DECOYS_ERROR * decoy_error.sum()
        # Both averages must lose, since a few lost queries can raise a useful model's mean.
        loses_to_the_centre = "centre_error" in clean and all(
            average(error) >= average(clean["centre_error"]) for average in (np.mean, np.median)
        )
        is_guess = ignores_the_image or loses_to_the_centre
        comparisons = (
            f"{how} it is {self.headline.show(float(np.median(clean[name])) / MILLIMETRES)}"
            for name, how in _GUESSES.items()
            if name in clean
        )
        slip = None
        if "true_points" in clean:
            points = (clean[name].reshape(-1, 2) for name in ("points", "true_points"))
            slip = likely_slip(*(own / THOUSANDTHS for own in points))
        chance = 1 if is_guess else localization_chance(error, decoy_error)
        return Guess(chance, ", and ".join(comparisons), "x comes before y", slip)


def localization_chance(error: Column, decoy_error: Column) -> float:
    """Given a wrong ground image, the error is as likely to fall as to rise."""
    gain = (decoy_error - error).reshape(len(error), -1).sum(axis=1)
    gain = gain[gain != 0]
    weight = np.searchsorted(np.sort(abs(gain)), abs(gain), side="right") / max(len(gain), 1)
    return chernoff_bound(
        float((np.sign(gain) * weight).sum()),
        lambda t: (np.logaddexp(t * weight, -t * weight) - np.log(2)).sum(),
        np.geomspace(1e-2, 300, 32),
    )
