"""From a localizer's poses to columns of errors, for every task that localizes.

    error               millimetres from the truth
    lateral_error       with a true heading: the part of `error` across that heading
    longitudinal_error  with a true heading: the part of `error` along that heading
    heading_error       if the model gives a heading too: thousandths of a degree
    clockwise           with `heading_error`: 1 if the model's heading is clockwise of the truth
    heading             clean only: the heading that the model gave
    confidence          if the model gives one; see `confidence.py`
    points              the first clean queries only: the answer, in thousandths of the tile

Corrupted subsets keep their errors to a hundredth of a metre or of a degree.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pytest_cvgl.errors import ModelError
from pytest_cvgl.model.pose import Pose
from pytest_cvgl.tasks.confidence import in_order_of
from pytest_cvgl.tasks.headings import turn_between
from pytest_cvgl.tasks.metric import ERRORS
from pytest_cvgl.tasks.outcomes import MILLIDEGREES, Column, Floats, Outcomes, to_hundredths, whole

if TYPE_CHECKING:
    from pytest_cvgl.datasets.records import Dataset, Query
    from pytest_cvgl.model.calls import CheckedModel
    from pytest_cvgl.tasks.task import Answers

THOUSANDTHS = 1000
BEARINGS = 128  # in a full turn, which places an answer to within 2.5% of its error
NEEDS_A_TRUE_HEADING = (
    "a dataset with true headings: KITTI, VIGOR with heading=unknown, RobotCar with up=north, "
    "or a manifest with a heading column"
)
MEASURED_BY = {
    "lateral_error": f"localization on {NEEDS_A_TRUE_HEADING}",
    "longitudinal_error": f"localization on {NEEDS_A_TRUE_HEADING}",
    "heading_error": f"a localize that returns a Pose with a heading, and {NEEDS_A_TRUE_HEADING}",
}
_POINTS_KEPT = 64
# A camera may lie a little outside its tile, but an answer this far out is in other units.
_FARTHEST_FRACTION = 10


def error_sources(dataset: Dataset) -> tuple[str, ...]:
    return tuple(ERRORS) if dataset.has_headings else ("error",)


def true_headings(dataset: Dataset, queries: Sequence[Query]) -> dict[str, Column]:
    if not dataset.has_headings:
        return {}
    return {"headings": whole(np.array([query.heading for query in queries]) * MILLIDEGREES)}


def joined(model: CheckedModel, batches: Sequence[Pose], answers: Answers) -> Pose:
    """A block's poses as arrays, with a row for each query and a column for each of its tiles."""
    pose = model.joined_poses(batches, answers.paths)
    if (farthest := abs(pose.position).max()) > _FARTHEST_FRACTION:
        raise ModelError(
            f"{model.name}.localize returned {farthest:g}, far outside the tile. "
            "Return (x, y) as fractions of its width and height, not as pixels or metres."
        )
    return pose


def pose_outcomes(pose: Pose, misses: Floats, answers: Answers) -> Outcomes:
    """`misses` lead from the truth to the answers, in metres to the right and downwards."""
    errors, outcomes = {"error": np.linalg.norm(misses, axis=-1)}, {}
    if answers.dataset.has_headings:
        truth = np.array([[query.heading] for query in answers.queries])
        sine, cosine = np.sin(np.radians(truth)), np.cos(np.radians(truth))
        errors["lateral_error"] = abs(misses[..., 0] * cosine + misses[..., 1] * sine)
        errors["longitudinal_error"] = abs(misses[..., 0] * sine - misses[..., 1] * cosine)
        if pose.heading is not None:
            errors["heading_error"] = turn_between(pose.heading, truth)
    for source, error in errors.items():
        exact = whole(error * ERRORS[source].stored)
        outcomes[source] = exact if answers.is_clean else to_hundredths(exact)
    if "heading_error" in errors:
        outcomes["clockwise"] = ((pose.heading - truth) % 360 < 180).astype(np.int64)
    if "heading_error" in errors and answers.is_clean:
        outcomes["heading"] = whole(np.fmod(pose.heading, 360) * MILLIDEGREES)
    if pose.confidence is not None:
        outcomes["confidence"] = in_order_of(pose.confidence)
    if answers.is_first and answers.is_clean:
        outcomes["points"] = first_points(pose.position)
    return outcomes


def first_points(fractions: Floats) -> Column:
    return whole(THOUSANDTHS * fractions[:_POINTS_KEPT])
