"""`Plan`: which queries a run scores, in which order, and in which batches and blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from pytest_cvgl.corruptions.own import OwnCorruption, choose
from pytest_cvgl.datasets import open_with_arguments
from pytest_cvgl.datasets.records import Dataset, Query
from pytest_cvgl.errors import OptionError, unknown_name
from pytest_cvgl.options import DEFAULT_BATCH_SIZE, Options
from pytest_cvgl.pipeline.pixels import Picture, Recipe, Source
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import BENCHMARK, CLEAN, MIXED, Subset, in_order, split_list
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

    def source(self, position: int) -> Source:
        return self.recipe.source("ground", self.indices[position])

    def picture(self, position: int, subset: Subset) -> Picture:
        return self.source(position).picture(self.actual_subset(subset, position))

    def actual_subset(self, subset: Subset, position: int) -> Subset:
        """`mixed` deals the 80 out in turn, unless a -C-ALL folder has dealt them already."""
        published = self.dataset.published
        is_dealt = subset == MIXED and not (published and published.is_mixed)
        return self.mixed_order[position % len(BENCHMARK)] if is_dealt else subset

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

    def _sizes_and_times(self, paths: Sequence[Path]) -> Column:
        if self.dataset.generated_as:  # the recipe identifies these files
            return np.zeros((len(paths), 2), int)
        return np.array([(status.st_size, status.st_mtime_ns) for status in map(Path.stat, paths)])


def chunks(positions: range, size: int) -> list[range]:
    return [positions[start : start + size] for start in range(0, len(positions), size)]


def dataset_of(options: Options, split: str = "test") -> Dataset:
    """Open the dataset that the options name."""
    if not options.data:
        raise OptionError(
            "Say what to score on: --cvgl-data=cvusa=PATH, or --cvgl-data=demo to try the "
            "adapter on synthetic scenes."
        )
    arguments = dict(options.data_arguments)
    split = arguments.pop("split").text if "split" in arguments else split
    return open_with_arguments(options.data, options.data_path, split, arguments)


def make_plan(dataset: Dataset, options: Options, roles: Sequence[str] = ()) -> Plan:
    """Plan a run of a model with these roles, or plan only the pixels if there are none."""
    published = dataset.published
    default: Sequence[Subset] = (MIXED,) if published and published.is_mixed else BENCHMARK
    stored = published.own_corruptions if published else ()
    chosen, own = (default, {}) if options.subsets is None else choose(options.subsets, stored)
    tasks, unscored = _tasks_of_run(dataset, options.tasks, roles)
    sample = options.queries, options.seed, options.batch_size
    plan = Plan(dataset, in_order([CLEAN, *chosen]), *sample, tasks, unscored, own)
    _check_published_files(plan)
    return plan


def _tasks_of_run(
    dataset: Dataset, named: str | Sequence[str] | None, roles: Sequence[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The tasks to score, and the model's roles that the dataset leaves unscored."""
    if not roles:
        return (), ()
    if named is None:
        tasks = tuple(role for role in roles if role in dataset.tasks)
        if not tasks:
            raise OptionError(
                f"The model does {roles[0]}, but {dataset.name} has the truth for "
                f"{dataset.tasks[0]} only. Choose a model and a dataset with a task in common."
            )
        return tasks, tuple(role for role in roles if role not in tasks)
    names = split_list(named) if isinstance(named, str) else named
    for name in names or [""]:
        if name not in TASKS:
            raise unknown_name("task", name, TASKS)
        if absent := [role for role in TASKS[name].roles if role not in roles]:
            raise OptionError(
                f"The task {name} needs a model that does {absent[0]}. Derive the adapter from "
                f"pytest_cvgl.{absent[0].capitalize()}Model too, or choose another task."
            )
        if lack := TASKS[name].lack_of_truth(dataset):
            raise OptionError(f"{dataset.name} cannot score {name}: {lack}.")
    return tuple(task for task in TASKS if task in names), ()


def _check_published_files(plan: Plan) -> None:
    published = plan.dataset.published
    if published is None:
        return
    for name, own in plan.own.items():
        if published.own_corruptions.get(name, own.source_hash) != own.source_hash:
            raise OptionError(
                f"{published.root} was exported from another version of {name}. Export it again, "
                f"or write just {name} to score the images as they are."
            )
    wanted: list[tuple[Subset, Sequence[Query]]] = []
    for subset in plan.subsets[1:]:
        if subset == MIXED and not published.is_mixed:
            turns = range(len(BENCHMARK))
            wanted += [(plan.actual_subset(MIXED, n), plan.queries[n :: len(turns)]) for n in turns]
        else:
            wanted.append((subset, plan.queries))
    published.check(wanted)
