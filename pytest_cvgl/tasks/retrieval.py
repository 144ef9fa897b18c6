"""Retrieval: which tile of the gallery shows this place?

These columns are stored for each query:

    rank       other places that score at least as high as the best true tile
    precision  only if a query may have several true tiles: its average precision, in millionths
    near_rank  the same for the best tile within 5 m, not counting tiles within 5 m
    hit        1 if only tiles that cover the query score as high as the true one
    top        the best tile's index minus the true tile's, modulo the gallery's size
    confidence the margin between the scores of the best two places; see `confidence.py`
    rivals     clean only: other queries whose true tile scores at least as high
    lone_rank  clean only, if some tiles are identical: 1 + the rivals whose tile has no copy, or
               0 if the query's own tile has a copy
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_cvgl.geometry import metres_between
from pytest_cvgl.tasks.metric import (
    CONFIDENCE_METRICS,
    CONFIDENCE_SOURCES,
    POSITION_METRICS,
    Metric,
    recall,
)
from pytest_cvgl.tasks.outcomes import MILLIMETRES, MILLIONTHS, Column, Outcomes, Truth, whole
from pytest_cvgl.tasks.task import Answers, Guess, Question, Task, chernoff_bound

if TYPE_CHECKING:
    from torch import Tensor

    from pytest_cvgl.datasets.records import Dataset, Query
    from pytest_cvgl.model.calls import CheckedModel

_KS: tuple[int | str, ...] = (1, 5, 10, "1%")


class Retrieval(Task):
    name = "retrieval"
    roles = ("retrieval",)
    metrics = (
        *(recall(k) for k in _KS),
        *(recall(k, "near_") for k in _KS),
        Metric("ap", "precision", statistic="fraction"),
        Metric("hit_rate", "hit"),
        *POSITION_METRICS,
        *CONFIDENCE_METRICS,
    )
    headline = rce_base = recall(1)
    compared = (recall(1),)
    measured_by = {  # noqa: RUF012
        "rank": "a RetrievalModel on a dataset with a gallery",
        "precision": "retrieval in a release that records it",
        "near_rank": "retrieval on CVACT",
        "hit": "retrieval on VIGOR",
        "error": "retrieval on a dataset with coordinates",
        **dict.fromkeys(CONFIDENCE_SOURCES, "retrieval in a release that records confidences"),
    }
    sample_can_clear_guessing = True

    def sources(self, dataset: Dataset) -> tuple[str, ...]:
        available = {
            "rank": True,
            "precision": True,
            "near_rank": any(query.nearby for query in dataset.queries),
            "hit": any(query.overlapping for query in dataset.queries),
            "error": has_coordinates(dataset),
            **dict.fromkeys(CONFIDENCE_SOURCES, True),
        }
        return tuple(source for source, present in available.items() if present)

    def answer(self, model: CheckedModel, question: Question, answers: Answers) -> Tensor:
        return model.descriptors(question.ground)

    def outcomes(self, model: CheckedModel, answers: Answers) -> Outcomes:
        assert answers.gallery is not None
        ground = model.joined(
            f"encode_{model.query_view}", answers.to_queries[self.name], answers.paths
        )
        if answers.is_first and len(ground) > 1 and all(map(ground[0].equal, ground[1:])):
            raise model.constant_descriptors(model.query_view, corrupted=not answers.is_clean)
        return answers.gallery.outcomes(ground, answers.metas, answers.queries, answers.is_clean)

    def truth(self, dataset: Dataset, queries: Sequence[Query]) -> dict[str, Column]:
        if not has_coordinates(dataset):
            return {}
        return {
            "tiles": np.array([dataset.tile_index[query.tile] for query in queries]),
            "query_points": whole(np.array([query.point for query in queries]) * MILLIMETRES),
            "tile_points": whole(np.array([tile.point for tile in dataset.gallery]) * MILLIMETRES),
        }

    def derived(self, source: str, outcomes: Outcomes, truth: Truth) -> Column:
        """The error is the distance from the camera to the centre of the best tile."""
        if source == "precision":  # by trapezoids, for a lone true tile
            return whole(MILLIONTHS * np.where(outcomes["rank"], 0.5 / (outcomes["rank"] + 1), 1))
        if source != "error":
            return super().derived(source, outcomes, truth)
        assert truth.query_points is not None
        best = retrieved_centres(outcomes, truth)
        metres = metres_between(truth.query_points[: len(best)] / MILLIMETRES, best / MILLIMETRES)
        return whole(metres * MILLIMETRES)

    def guess(self, clean: Outcomes, truth: Truth, provenance: Mapping[str, Any]) -> Guess:
        chance = retrieval_chance(
            clean["rivals"], provenance.get("rival_queries", provenance["dataset_queries"])
        )
        if "lone_rank" in clean and clean["lone_rank"].any():
            # Placeholders would hide a sound model, so it has a second try without them.
            rivals = clean["lone_rank"][clean["lone_rank"] > 0] - 1
            chance = 2 * min(chance, retrieval_chance(rivals, provenance["lone_queries"]))
        score = self.headline.show(1 / provenance["gallery_size"])
        return Guess(chance, f"guessing gives about {score}", "a higher similarity is better")


def retrieval_chance(rivals: Column, dataset_queries: int) -> float:
    """Given a wrong ground image, the true tile is equally likely to hold any rank among rivals."""
    surprise = -np.log(np.arange(1, dataset_queries + 1))
    return chernoff_bound(
        float(surprise[rivals].sum()),
        lambda t: len(rivals) * np.log(np.exp(t * surprise).mean()),
        np.geomspace(1e-3, 30, 60),
    )


def retrieved_centres(outcomes: Outcomes, truth: Truth) -> Column:
    """The centre of each query's best tile, in millimetres."""
    tiles, centres, top = truth.tiles, truth.tile_points, outcomes["top"]
    assert tiles is not None and centres is not None  # noqa: PT018
    return centres[(tiles[: len(top)] + top) % len(centres)]


def has_coordinates(dataset: Dataset) -> bool:
    return all(record.point for records in (dataset.queries, dataset.gallery) for record in records)
