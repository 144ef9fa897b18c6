"""Localization: where in this tile is the camera?

The columns of `poses.py` are stored for each query, with a value for each of its tiles. So are
these:

    bearing       the direction from the truth to the answer, clockwise from the tile's right
    true_points   clean only: the truth for `points`
    decoy_error   clean only: the error when the model is given another query's ground image
    centre_error  clean only: the error of answering the tile's centre
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pytest_cvgl.errors import DataError
from pytest_cvgl.model.pose import Pose
from pytest_cvgl.tasks import poses
from pytest_cvgl.tasks.headings import heading_guess
from pytest_cvgl.tasks.metric import (
    CONFIDENCE_METRICS,
    CONFIDENCE_SOURCES,
    MEDIAN_ERROR,
    MEDIAN_HEADING_ERROR,
    POSE_METRICS,
    within,
)
from pytest_cvgl.tasks.outcomes import MILLIMETRES, Column, Floats, Outcomes, Truth, whole
from pytest_cvgl.tasks.slips import likely_slip
from pytest_cvgl.tasks.task import Answers, Guess, Question, Task, chernoff_bound, likeliest

if TYPE_CHECKING:
    from pytest_cvgl.datasets.records import Dataset, Position, Query
    from pytest_cvgl.model.calls import CheckedModel
    from pytest_cvgl.model.meta import Meta

# A collapsed regression head can lean the right way every time, by a centimetre.
_MOST_OF_A_GUESSES_ERROR = 0.95
_GUESSES = {"decoy_error": "with the wrong ground images", "centre_error": "at the tile's centre"}


class Localization(Task):
    name = "localization"
    roles = ("localization",)
    metrics = (*POSE_METRICS, *CONFIDENCE_METRICS)
    headline, rce_base = MEDIAN_ERROR, within(5)
    compared = (MEDIAN_ERROR, within(5), MEDIAN_HEADING_ERROR)
    measured_by = {  # noqa: RUF012
        "error": "localization",
        **poses.MEASURED_BY,
        **dict.fromkeys(CONFIDENCE_SOURCES, "a localize that returns a Pose with a confidence"),
    }
    read_from_pose = {"heading_error": "heading"} | dict.fromkeys(CONFIDENCE_SOURCES, "confidence")
    sample_can_clear_guessing = False  # its mean error counts, which no sample bounds
    answers_in_tiles = has_decoys = True

    def sources(self, dataset: Dataset) -> tuple[str, ...]:
        return *poses.error_sources(dataset), *CONFIDENCE_SOURCES

    def truth(self, dataset: Dataset, queries: Sequence[Query]) -> dict[str, Column]:
        return poses.true_headings(dataset, queries)

    def answer(self, model: CheckedModel, question: Question, answers: Answers) -> Pose:
        return model.localize_in_each(question.ground, question.tiles)

    def outcomes(self, model: CheckedModel, answers: Answers) -> Outcomes:
        pose = poses.joined(model, answers.to_queries[self.name], answers)
        truth = np.array(
            [
                [
                    _placed(answers.dataset, *pair)
                    for pair in zip(query.positions, metas, strict=True)
                ]
                for query, metas in zip(answers.queries, answers.tile_metas, strict=True)
            ]
        )
        true_points, extents = truth[..., :2], truth[..., 2:]

        def error_of(points: Floats | float) -> Column:
            return whole(np.linalg.norm((points - true_points) * extents, axis=-1) * MILLIMETRES)

        misses = (pose.position - true_points) * extents
        outcomes = poses.pose_outcomes(pose, misses, answers)
        turns = np.arctan2(misses[..., 1], misses[..., 0]) / (2 * np.pi)
        outcomes["bearing"] = (
            whole(turns * poses.BEARINGS) % poses.BEARINGS * (outcomes["error"] > 0)
        )
        if answers.is_clean:
            to_decoys = poses.joined(model, answers.to_decoys[self.name], answers)
            outcomes |= {"decoy_error": error_of(to_decoys.position), "centre_error": error_of(0.5)}
        if answers.is_clean and answers.is_first:
            outcomes["true_points"] = poses.first_points(true_points)
        return outcomes

    def guess(self, clean: Outcomes, truth: Truth, provenance: Mapping[str, Any]) -> Guess:
        return pose_guess(clean, truth, np.full(len(clean["error"]), True))


def pose_guess(clean: Outcomes, truth: Truth, counted: NDArray[np.bool_]) -> Guess:
    """Test the positions and any headings of the queries that are `counted`."""
    error = clean["error"][counted]
    guessed = {name: clean[name][counted] for name in _GUESSES if name in clean}
    ignores_the_image = error.sum() > _MOST_OF_A_GUESSES_ERROR * guessed["decoy_error"].sum()
    # Both averages must lose, since a few lost queries can raise a useful model's mean.
    loses_to_the_centre = "centre_error" in guessed and all(
        average(error) >= average(guessed["centre_error"]) for average in (np.mean, np.median)
    )
    is_guess = ignores_the_image or loses_to_the_centre
    comparisons = (
        f"{_GUESSES[name]} it is {MEDIAN_ERROR.show(float(np.median(errors)) / MILLIMETRES)}"
        for name, errors in guessed.items()
    )
    chance = 1 if is_guess else localization_chance(error, guessed["decoy_error"])
    slip = _slip_in(clean, counted)
    parts = [Guess(chance, ", and ".join(comparisons), "x comes before y", slip)]
    if "heading" in clean and truth.headings is not None:
        true_headings = truth.headings[: len(counted)]
        parts.append(heading_guess(clean["heading"][counted, 0], true_headings[counted]))
    return likeliest(parts)


def _slip_in(clean: Outcomes, counted: NDArray[np.bool_]) -> str | None:
    """Look for a slip of coordinates in the stored points of the queries that are `counted`."""
    if "true_points" not in clean:
        return None
    kept = (clean[name][counted[: len(clean[name])]] for name in ("points", "true_points"))
    return likely_slip(*(points.reshape(-1, 2) / poses.THOUSANDTHS for points in kept))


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


def _placed(dataset: Dataset, position: Position, meta: Meta) -> tuple[float, ...]:
    """The camera's x and y as fractions of the tile, and the tile's width and height in metres."""
    tile, size = dataset.tile(position.tile), (meta.width, meta.height)
    extent, x, y = tile.extent(size), position.x / size[0], position.y / size[1]
    if max(abs(x - 0.5), abs(y - 0.5)) > 1:
        raise DataError(
            f"The camera at ({position.x:g}, {position.y:g}) is far outside {tile.path}, "
            f"which is {size[0]}×{size[1]}. Give positions in that image's pixels."
        )
    return x, y, *extent
