"""Pictures of queries that a corruption broke, for the report."""

from collections.abc import Iterator

import cv2
import numpy as np

from pytest_cvgl.corruptions.own import OwnCorruption
from pytest_cvgl.datasets.records import Dataset, Query
from pytest_cvgl.errors import DataError
from pytest_cvgl.evaluation.plan import Plan
from pytest_cvgl.evaluation.planning import with_gallery_of
from pytest_cvgl.evaluation.provenance import blank_results
from pytest_cvgl.images import Image, encode_jpeg
from pytest_cvgl.lookup import registered
from pytest_cvgl.results.examples import Example, broken_queries
from pytest_cvgl.results.provenance import Match, differences
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CLEAN, is_built_in

_GROUND_WIDTH, _TILE_WIDTH = 640, 260
_TRUE, _PREDICTED = (0, 220, 120), (255, 40, 90)


def examples(plan: Plan, results: Results) -> Iterator[Example]:
    for task, subset, position in broken_queries(results):
        if not (is_built_in(subset) or subset.corruption in plan.own or plan.dataset.published):
            continue
        query = plan.order[position]
        outcomes = results.outcomes[task, subset]
        tile_id = query.positions[0].tile if task == "localization" else query.tile
        tile = plan.dataset.tile(tile_id).read()
        if task == "retrieval":
            outcome = f"the true tile fell to rank {outcomes['rank'][position] + 1:,}"
            tiles = {
                "True tile": tile,
                "Retrieved": _retrieved(plan, query, outcomes["top"][position]),
            }
        else:
            outcome = f"the error grew to {outcomes['error'][position, 0] / 1000:,.1f} m"
            used = _retrieved(plan, query, outcomes["top"][position]) if "top" in outcomes else tile
            predicted = outcomes["points"][position, 0] / 1000 * used.shape[1::-1]
            for _, *camera in query.positions[:1]:
                tile = _marked(tile, np.array(camera), _TRUE)
            tiles = {"True position": tile, "Predicted": _marked(used, predicted, _PREDICTED)}
        views = {
            "Clean": plan.picture(position, CLEAN).pixels,
            str(subset): plan.picture(position, subset).pixels,
        }
        yield Example(
            task,
            f"{subset}, query {query.id}: {outcome}",
            {name: _thumbnail(image, _GROUND_WIDTH) for name, image in views.items()},
            {name: _thumbnail(image, _TILE_WIDTH) for name, image in tiles.items()},
        )


def examples_from_dataset(results: Results, dataset: Dataset) -> list[Example]:
    """Make the pictures for saved results, which must have been scored on this dataset."""
    about = results.provenance
    # A results file never names code to run, so only installed corruptions get pictures.
    own = {
        name: OwnCorruption(name) for name in results.own_corruptions & {*registered("corruption")}
    }
    sample = about["queries"], about["seed"]
    view, tiles = about.get("view", "ground"), about["gallery_size"]
    plan = Plan(dataset, results.subsets, *sample, tasks=results.tasks, own=own, view=view)
    plan = with_gallery_of(plan, tiles if "gallery" in about["dataset_protocol"] else None)
    same = blank_results(plan)
    same.provenance["dataset"] = about["dataset"]  # the same files may go by another name
    changes = differences(same.provenance, about, Match.BASELINE | Match.FROST)
    if same.truth.ids != results.truth.ids or changes:
        raise DataError("That is not the data of these results. Give the run's own data options.")
    return list(examples(plan, results))


def _retrieved(plan: Plan, query: Query, offset: int) -> Image:
    gallery = plan.dataset.gallery
    return gallery[(plan.dataset.tile_index[query.tile] + offset) % len(gallery)].read()


def _marked(tile: Image, point: Image, colour: tuple[int, int, int]) -> Image:
    marked, radius = tile.copy(), max(3, tile.shape[1] // 30)
    centre = np.clip(point, 0, tile.shape[1::-1]).astype(int).tolist()
    cv2.circle(marked, centre, radius + radius // 3, (255, 255, 255), -1, cv2.LINE_AA)
    return cv2.circle(marked, centre, radius, colour, -1, cv2.LINE_AA)


def _thumbnail(image: Image, width: int) -> bytes:
    height = max(1, round(width * image.shape[0] / image.shape[1]))
    return encode_jpeg(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA), 80)
