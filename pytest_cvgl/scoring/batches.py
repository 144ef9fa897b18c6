"""Corrupted batches for tests of your own, with no model involved."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial

from pytest_cvgl.datasets.records import Position, Tile
from pytest_cvgl.images import Image
from pytest_cvgl.scoring.loader import loading
from pytest_cvgl.scoring.plan import Plan, chunks
from pytest_cvgl.scoring.sources import GroundImage
from pytest_cvgl.subsets import Subset


@dataclass(frozen=True)
class Batch:
    """The very pixels that a model is scored on, and the truth about each image."""

    images: list[Image]  # H×W×3 `uint8` RGB, at native size
    ids: list[str]
    references: list[Tile]
    positions: list[tuple[Position, ...]]


def ground_batches(plan: Plan, subset: Subset, threads: int) -> Generator[Batch]:
    requests = (
        (batch, [partial(GroundImage(plan, position).picture, subset) for position in batch])
        for batch in chunks(range(len(plan.queries)), plan.batch_size)
    )
    with loading(requests, threads, collate=list) as batches:
        for batch, future in batches:
            queries = [plan.order[position] for position in batch]
            yield Batch(
                future.result().stacked,
                [query.id for query in queries],
                [plan.dataset.tile(query.tile) for query in queries],
                [query.positions for query in queries],
            )
