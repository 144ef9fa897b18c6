"""`Plan`: which queries a run scores, in which order, and in which batches and blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from pytest_cvgl.corruptions.own import OwnCorruption
from pytest_cvgl.datasets.published import PublishedSet
from pytest_cvgl.datasets.records import Dataset, Query, Tile
from pytest_cvgl.options import DEFAULT_BATCH_SIZE, VIEWS
from pytest_cvgl.pipeline.pixels import Picture, Recipe
from pytest_cvgl.pipeline.requests import Request
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import BENCHMARK, CLEAN, MIXED, Subset
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.outcomes import Column

BLOCK = 64
# Ranking reads the gallery once for each block, so a large gallery gets longer blocks.
_TILES_FOR_EACH_BLOCK, _LONGEST_BLOCK = 8_192, 4 * BLOCK


@dataclass(frozen=True)
class Plan:
    """What a run will score, worked out from the options and the dataset's index alone.

    Every process of a run therefore makes the same plan, and gives the model the same batches. A
    query's *position* is its place in the seeded `order`. Whole batches form *blocks*, which are
    ranked, shared between workers and saved together. A plan never changes.
    """

    dataset: Dataset
    subsets: tuple[Subset, ...]
    sample: int | None = None
    seed: int = 0
    batch_size: int = DEFAULT_BATCH_SIZE
    tasks: tuple[str, ...] = ()
    unscored_tasks: tuple[str, ...] = ()  # the model's, for which the dataset has no truth
    own: Mapping[str, OwnCorruption] = field(default_factory=dict)
    view: str = "ground"  # which images are corrupted
    split_size: int | None = None  # in queries, if a small gallery has left some out

    @cached_property
    def indices(self) -> list[int]:
        """For each position, the query's index in the dataset.

        A sample is a prefix. And since a batch's rows are not in the gallery's order, a model
        that answers by row number cannot score.
        """
        queries = self.dataset.queries
        return sorted(range(len(queries)), key=lambda index: digest(self.seed, queries[index].id))

    @cached_property
    def order(self) -> list[Query]:
        return [self.dataset.queries[index] for index in self.indices]

    @cached_property
    def queries(self) -> list[Query]:
        return self.order[: self.sample]

    @property
    def roles(self) -> set[str]:
        """Those of the adapter that the tasks call on."""
        return {role for task in self.tasks for role in TASKS[task].roles}

    @property
    def corrupted_views(self) -> tuple[str, ...]:
        return VIEWS[self.view]

    @property
    def corrupts_tiles(self) -> bool:
        return self.dataset.tile_view in self.corrupted_views

    @property
    def has_a_gallery_for_each_subset(self) -> bool:
        return self.corrupts_tiles and "retrieval" in self.roles

    @property
    def encodes_queries_once(self) -> bool:
        return self.dataset.query_view not in self.corrupted_views and self.tasks == ("retrieval",)

    @property
    def published(self) -> PublishedSet | None:
        """The stored set that corrupted images are read from. Both views' sets are made alike."""
        return self.dataset.published.get(self.corrupted_views[0])

    @cached_property
    def block_size(self) -> int:
        wanted = BLOCK * max(1, len(self.dataset.gallery) // _TILES_FOR_EACH_BLOCK)
        return self.batch_size * -(-min(wanted, _LONGEST_BLOCK) // self.batch_size)

    @cached_property
    def blocks(self) -> list[range]:
        return chunks(range(len(self.queries)), self.block_size)

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe(self.dataset, self.seed, self.own)

    def picture(self, position: int, subset: Subset) -> Picture:
        return self.picture_of(self.dataset.query_view, self.indices[position], subset)

    def picture_of(self, view: str, index: int, subset: Subset) -> Picture:
        """A query by its index in the dataset, or a tile by its index in the gallery."""
        return self.recipe.source(view, index).picture(self.actual_subset(subset, view, index))

    def request(self, view: str, indices: Sequence[int], subsets: Sequence[Subset]) -> Request:
        """Ask for a batch in each subset, or for a single batch if this view is never corrupted."""
        batches = subsets if view in self.corrupted_views else [CLEAN]
        actual = tuple(tuple(self.actual_subset(s, view, n) for n in indices) for s in batches)
        return Request(view, tuple(indices), actual)

    def actual_subset(self, subset: Subset, view: str, index: int) -> Subset:
        """`mixed` deals the 80 out, unless a -C-ALL folder has dealt them already."""
        if view not in self.corrupted_views:
            return CLEAN
        if subset != MIXED or (self.published and self.published.is_mixed):
            return subset
        if view == self.dataset.query_view:
            return self.mixed_order[self._positions[index] % len(BENCHMARK)]
        # A tile goes by its own name, so that it is the same in a gallery of any size.
        turn = int(digest(self.seed, self.dataset.gallery[index].id, "mixed"), 16)
        return self.mixed_order[turn % len(BENCHMARK)]

    def scored(self, view: str) -> Mapping[int, Query | Tile]:
        """The records of this view that the run may load, by their indices."""
        if view == self.dataset.query_view:
            return dict(zip(self.indices, self.queries, strict=False))
        return dict(enumerate(self.dataset.gallery))

    @cached_property
    def mixed_order(self) -> list[Subset]:
        return sorted(BENCHMARK, key=lambda subset: digest(self.seed, subset))

    @cached_property
    def query_files(self) -> Column:
        """For each query of the sample, its file's size and the time when it was written."""
        return self._sizes_and_times([query.path for query in self.queries])

    @cached_property
    def tile_files(self) -> Column:
        return self._sizes_and_times([tile.path for tile in self.dataset.gallery])

    @cached_property
    def _positions(self) -> list[int]:
        return list(np.argsort(self.indices).tolist())

    def _sizes_and_times(self, paths: Sequence[Path]) -> Column:
        if self.dataset.generated_as:  # the recipe identifies these files
            return np.zeros((len(paths), 2), int)
        return np.array([(status.st_size, status.st_mtime_ns) for status in map(Path.stat, paths)])


def chunks(positions: range, size: int) -> list[range]:
    return [positions[start : start + size] for start in range(0, len(positions), size)]
