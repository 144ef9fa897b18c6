"""Corrupted batches for tests of your own, with no model involved."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

from pytest_cvgl.datasets.records import Position, Tile
from pytest_cvgl.evaluation.plan import Plan, chunks
from pytest_cvgl.images import Image, opencv_on_one_thread
from pytest_cvgl.subsets import Subset


@dataclass(frozen=True)
class Batch:
    """The very pixels that a model is scored on, and the truth about each image."""

    images: list[Image]  # H×W×3 `uint8` RGB, at native size
    ids: list[str]
    references: list[Tile]
    positions: list[tuple[Position, ...]]


def ground_batches(plan: Plan, subset: Subset, threads: int) -> Generator[Batch]:
    """Threads suffice here, since no transform is called and our own steps release the GIL."""
    batches = [*chunks(range(len(plan.queries)), plan.batch_size), range(0)]
    with opencv_on_one_thread(), ThreadPoolExecutor(threads) as pool:
        begun = ([pool.submit(plan.picture, at, subset) for at in batch] for batch in batches)
        # Taking them in pairs begins each batch while the one before it is in use.
        for batch, (pictures, _) in zip(batches, pairwise(begun), strict=False):
            queries = plan.order[batch.start : batch.stop]
            yield Batch(
                [picture.result().pixels for picture in pictures],
                [query.id for query in queries],
                [plan.dataset.tile(query.tile) for query in queries],
                [query.positions for query in queries],
            )
