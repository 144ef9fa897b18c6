"""Localization: where in this tile is the camera?

These columns are stored for each query, with a value for each of its tiles:

    error         millimetres from the truth; whole centimetres in corrupted subsets
    points        first queries only: the predicted x and y, in thousandths of the tile
    true_points   clean only: the truth for `points`
    decoy_error   clean only: the error when the model is given another query's ground image
    centre_error  clean only: the error of answering the tile's centre
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pytest_cvgl.errors import DataError, ModelError
from pytest_cvgl.tasks.metric import MEDIAN_ERROR, POSITION_METRICS, within
from pytest_cvgl.tasks.outcomes import MILLIMETRES, Column, Outcomes, to_centimetres, whole
from pytest_cvgl.tasks.slips import likely_slip
from pytest_cvgl.tasks.task import Answers, Guess, Task, chernoff_bound

if TYPE_CHECKING:
    from torch import Tensor

    from pytest_cvgl.datasets.records import Dataset, Position
    from pytest_cvgl.model.calls import CheckedModel, Encoded
    from pytest_cvgl.model.meta import Meta

THOUSANDTHS = 1000
_POINTS_KEPT = 64
# A camera may lie a little outside its tile, but an answer this far out is in other units.
_FARTHEST_FRACTION = 10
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
    answers_in_tiles = True

    def sources(self, dataset: Dataset) -> tuple[str, ...]:
        return ("error",)

    def answer(self, model: CheckedModel, ground: Encoded, tiles: Sequence[Encoded]) -> Tensor:
        return model.localize_in_each(ground, tiles)

    def outcomes(self, model: CheckedModel, answers: Answers) -> Outcomes:
        points = _fractions(model, answers.to_queries[self.name], answers)
        truth = np.array(
            [
                [
                    _placed(answers.dataset, *pair)
                    for pair in zip(query.positions, metas, strict=True)
                ]
                for query, metas in zip(answers.queries, answers.tile_metas, strict=True)
            ]
        )
        position, size, scale = truth[..., :2], truth[..., 2:4], truth[..., 4]

        def error_of(fractions: NDArray[np.floating] | float) -> Column:
            return whole(np.linalg.norm(fractions * size - position, axis=-1) * scale * MILLIMETRES)

        error = error_of(points)
        outcomes = {"error": error if answers.is_clean else to_centimetres(error)}
        if answers.is_first:
            outcomes["points"] = whole(THOUSANDTHS * points[:_POINTS_KEPT])
        if answers.is_clean:
            outcomes["decoy_error"] = error_of(
                _fractions(model, answers.to_decoys[self.name], answers)
            )
            outcomes["centre_error"] = error_of(0.5)
        if answers.is_clean and answers.is_first:
            outcomes["true_points"] = whole(THOUSANDTHS * (position / size)[:_POINTS_KEPT])
        return outcomes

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


def _fractions(
    model: CheckedModel, batches: Sequence[Tensor], answers: Answers
) -> NDArray[np.floating]:
    points = model.joined("localize", batches, answers.paths).cpu().numpy().astype(float)
    if (farthest := abs(points).max()) > _FARTHEST_FRACTION:
        raise ModelError(
            f"{model.name}.localize returned {farthest:g}, far outside the tile. "
            "Return (x, y) as fractions of its width and height, not as pixels or metres."
        )
    return points


def _placed(dataset: Dataset, position: Position, meta: Meta) -> tuple[float, ...]:
    """The camera's x and y, and the tile's width, height and metres per pixel."""
    tile, size = dataset.tile(position.tile), (meta.width, meta.height)
    if tile.size not in (None, size):
        raise DataError(
            f"{tile.path} is {size[0]}×{size[1]}, but its labels and scale are for "
            f"{'×'.join(map(str, tile.size or ()))}. Use the tiles as they were downloaded."
        )
    if max(abs(position.x / size[0] - 0.5), abs(position.y / size[1] - 0.5)) > 1:
        raise DataError(
            f"The camera at ({position.x:g}, {position.y:g}) is far outside {tile.path}, "
            f"which is {size[0]}×{size[1]}. Give positions in that image's pixels."
        )
    if tile.metres_per_pixel is None:
        raise DataError(f"{tile.path} has no metres per pixel, which localization needs.")
    return position.x, position.y, *size, tile.metres_per_pixel
