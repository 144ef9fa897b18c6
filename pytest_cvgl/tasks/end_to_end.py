"""End to end: retrieve a tile, and then find the camera in it.

The columns of `poses.py` are stored for each query, with distances on the earth, and so are these:

    rank, top          as for retrieval
    spot               the answer's x and y in thousandths of that tile, to the nearest five
    covered            1 if the camera lies within the retrieved tile
    decoy_error        clean only: the error in that tile, given another query's ground image
    centre_error       clean only: the error of answering the retrieved tile's centre
    true_points        clean only: the truth for `points`

The confidence is the pose's, or else the retrieval's margin.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pytest_cvgl.errors import DataError
from pytest_cvgl.geometry import displacement, is_on_earth, moved
from pytest_cvgl.model.pose import Pose
from pytest_cvgl.tasks import poses
from pytest_cvgl.tasks.localization import pose_guess
from pytest_cvgl.tasks.metric import (
    CONFIDENCE_METRICS,
    CONFIDENCE_SOURCES,
    MEDIAN_ERROR,
    MEDIAN_HEADING_ERROR,
    POSE_METRICS,
    Metric,
    within,
)
from pytest_cvgl.tasks.outcomes import MILLIMETRES, Column, Floats, Outcomes, Truth, whole
from pytest_cvgl.tasks.retrieval import (
    Retrieval,
    has_coordinates,
    retrieval_chance,
    retrieved_centres,
)
from pytest_cvgl.tasks.task import SIGNIFICANCE, Answers, Guess, Question, Task

if TYPE_CHECKING:
    from collections.abc import Sequence

    from pytest_cvgl.datasets.records import Dataset, Query
    from pytest_cvgl.model.calls import CheckedModel

_FAILURES = ("wrong_tile", "wrong_place")
_OF_RETRIEVAL = ("rank", "top", "confidence")
_MOST_QUERIES = 2048  # in the guessing test
_TILES_CHECKED = 16
_GPS_METRES = 5  # how far a camera's coordinates may lie from its labelled place, unremarked


class _Answer(NamedTuple):
    retrieval: Outcomes
    pose: Pose
    tiles: list[int]  # the retrieved ones, by their gallery indices
    sizes: list[tuple[int, int]]


class EndToEnd(Task):
    name = "end_to_end"
    roles = ("retrieval", "localization")
    metrics = (
        *POSE_METRICS,
        *(Metric(name, name, counts_failures=True) for name in _FAILURES),
        *CONFIDENCE_METRICS,
    )
    headline, rce_base = MEDIAN_ERROR, within(5)
    compared = (MEDIAN_ERROR, within(5), MEDIAN_HEADING_ERROR)
    measured_by = dict.fromkeys(_FAILURES, "--cvgl-tasks=end_to_end")
    read_from_pose = {"heading_error": "heading"}  # noqa: RUF012
    sample_can_clear_guessing = False
    has_decoys = True

    def lack_of_truth(self, dataset: Dataset) -> str | None:
        points = [*(query.point for query in dataset.queries), *(t.point for t in dataset.gallery)]
        if not (has_coordinates(dataset) and is_on_earth(np.array(points))):
            return "it needs the latitude and longitude of every camera and of every tile's centre"
        if not all(tile.metres_per_pixel for tile in dataset.gallery):
            return "it needs the metres per pixel of every tile, distractors included"
        _check_north_is_up(dataset)
        return None

    def sources(self, dataset: Dataset) -> tuple[str, ...]:
        return *poses.error_sources(dataset), *_FAILURES, *CONFIDENCE_SOURCES

    def truth(self, dataset: Dataset, queries: Sequence[Query]) -> dict[str, Column]:
        return Retrieval().truth(dataset, queries) | poses.true_headings(dataset, queries)

    def answer(self, model: CheckedModel, question: Question, answers: Answers) -> _Answer:
        ground, dataset, start = question.ground, answers.dataset, len(answers.metas)
        queries = answers.queries[start : start + len(ground.metas)]
        rows = model.finite("encode_ground", model.descriptors(ground), [q.path for q in queries])
        assert answers.gallery is not None
        retrieval = answers.gallery.outcomes(rows, ground.metas, queries, with_rivals=False)
        true_tiles = np.array([dataset.tile_index[query.tile] for query in queries])
        retrieved = ((true_tiles + retrieval["top"]) % len(dataset.gallery)).tolist()
        aerial = question.encode_tiles(retrieved)
        return _Answer(
            retrieval,
            model.localize_in_each(ground, [aerial]),
            retrieved,
            [(meta.width, meta.height) for meta in aerial.metas],
        )

    def answer_decoys(self, model: CheckedModel, question: Question, answers: Answers) -> Pose:
        retrieved = answers.to_queries[self.name][-1].tiles
        return model.localize_in_each(question.ground, [question.encode_tiles(retrieved)])

    def outcomes(self, model: CheckedModel, answers: Answers) -> Outcomes:
        batches: list[_Answer] = answers.to_queries[self.name]
        pose = poses.joined(model, [batch.pose for batch in batches], answers)
        tiles = [answers.dataset.gallery[index] for batch in batches for index in batch.tiles]
        sizes = [size for batch in batches for size in batch.sizes]
        extents = np.array([[tile.extent(size)] for tile, size in zip(tiles, sizes, strict=True)])
        centres, cameras = (np.array([[r.point] for r in own]) for own in (tiles, answers.queries))
        to_camera = displacement(centres, cameras)

        def misses(pose: Pose) -> Floats:
            return displacement(cameras, moved(centres, (pose.position - 0.5) * extents))

        outcomes = {
            name: np.concatenate([batch.retrieval[name] for batch in batches])
            for name in _OF_RETRIEVAL
        }
        outcomes["confidence"] = outcomes["confidence"][:, None]
        outcomes |= poses.pose_outcomes(pose, misses(pose), answers)
        outcomes["spot"] = 5 * whole(pose.position * poses.THOUSANDTHS / 5)
        outcomes["covered"] = (abs(to_camera) <= extents / 2).all(axis=-1).astype(np.int64)
        if answers.is_clean:
            to_decoys = poses.joined(model, answers.to_decoys[self.name], answers)
            for name, off in {"decoy_error": misses(to_decoys), "centre_error": to_camera}.items():
                outcomes[name] = whole(np.linalg.norm(off, axis=-1) * MILLIMETRES)
        if answers.is_clean and answers.is_first:
            outcomes["true_points"] = poses.first_points(0.5 + to_camera / extents)
        return outcomes

    def derived(self, source: str, outcomes: Outcomes, truth: Truth) -> Column:
        if source not in _FAILURES:
            return super().derived(source, outcomes, truth)
        in_a_good_tile = source == "wrong_place"
        return np.where(self.is_right(outcomes), 0, outcomes["covered"] == in_a_good_tile)

    def guess(self, clean: Outcomes, truth: Truth, provenance: Mapping[str, Any]) -> Guess:
        """Each half must work. The second is judged where the first found a good tile."""
        cameras, centres = truth.query_points, retrieved_centres(clean, truth)[:_MOST_QUERIES]
        assert cameras is not None
        # Given a wrong ground image, any camera is as likely to be the nearest to the tile.
        apart = np.array([np.linalg.norm(cameras[: len(centres)] - at, axis=1) for at in centres])
        chance = retrieval_chance((apart <= apart.diagonal()[:, None]).sum(axis=1) - 1, len(apart))
        good = clean["covered"][:, 0] == 1
        if chance > SIGNIFICANCE or not good.any():
            comparison = "the tiles that it retrieves are guesses"
            return Guess(chance if good.any() else 1, comparison, "a higher similarity is better")
        guess = pose_guess(clean, truth, good)
        if guess.subject is None:
            error = self.headline.show(np.median(clean["error"][good]) / MILLIMETRES)
            guess = guess._replace(comparison=f"in good tiles it is {error}, {guess.comparison}")
        return guess._replace(chance=max(chance, guess.chance))


def _check_north_is_up(dataset: Dataset) -> None:
    """Where the cameras' places in their tiles are labelled too, the coordinates must agree."""
    offsets: list[tuple[Floats, Floats]] = []
    for query in dataset.queries[:: -(-len(dataset.queries) // _TILES_CHECKED)]:
        for tile_id, x, y in query.positions[:1]:
            tile = dataset.tile(tile_id)
            size = tile.size or tile.read().shape[1::-1]
            labelled = (np.divide((x, y), size) - 0.5) * tile.extent(size)
            offsets.append((labelled, displacement(np.array(tile.point), np.array(query.point))))
    if not offsets:
        return
    labelled, by_coordinates = np.transpose(offsets, (1, 0, 2))
    apart, off_centre = np.median(np.linalg.norm([labelled - by_coordinates, labelled], axis=2), 1)
    if apart > max(_GPS_METRES, off_centre / 2):
        raise DataError(
            f"The cameras' coordinates typically lie {apart:,.1f} m from their x and y in the "
            "tiles. End to end needs tiles with north at the top, and the latitude and longitude "
            "of each tile's centre. Check those, and the metres per pixel."
        )
