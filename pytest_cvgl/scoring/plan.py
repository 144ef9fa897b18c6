"""What a run will score: which queries, in which order, in which batches and blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pytest_cvgl.corruptions.own import Choice, OwnCorruption, choose
from pytest_cvgl.datasets.records import Dataset, Query
from pytest_cvgl.errors import OptionError
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import BENCHMARK, CLEAN, MIXED, Subset, in_order

DEFAULT_BATCH_SIZE = 32
BLOCK = 64
_TILES_PER_BLOCK_MULTIPLE = 8_192


@dataclass(frozen=True)
class Plan:
    """Depends on nothing but the options, so every process of a run makes the same one."""

    dataset: Dataset
    subsets: tuple[Subset, ...]
    sample: int | None = None
    seed: int = 0
    batch_size: int = DEFAULT_BATCH_SIZE
    tasks: tuple[str, ...] = ()
    unscored_tasks: tuple[str, ...] = ()  # the model's, for which the dataset has no truth
    own: Mapping[str, OwnCorruption] = field(default_factory=dict)

    @cached_property
    def order(self) -> list[Query]:
        """Every query, shuffled by the seed.

        A sample is a prefix. And since a batch's rows are not in the gallery's order, a model
        that answers by row number cannot score.
        """
        return sorted(self.dataset.queries, key=lambda query: digest(self.seed, query.id))

    @cached_property
    def queries(self) -> list[Query]:
        return self.order[: self.sample]

    @cached_property
    def block_size(self) -> int:
        """Whole batches. Ranking reads the gallery once a block, so large ones get long blocks."""
        wanted = BLOCK * max(1, len(self.dataset.gallery) // _TILES_PER_BLOCK_MULTIPLE)
        return self.batch_size * -(-wanted // self.batch_size)

    @cached_property
    def blocks(self) -> list[range]:
        """Positions in `order`."""
        return chunks(range(len(self.queries)), self.block_size)

    def actual_subset(self, subset: Subset, position: int) -> Subset:
        """`mixed` deals the 80 out in turn, so any sample is balanced too."""
        return self.mixed_order[position % len(BENCHMARK)] if subset == MIXED else subset

    @cached_property
    def mixed_order(self) -> list[Subset]:
        return sorted(BENCHMARK, key=lambda subset: digest(self.seed, subset))


def chunks(positions: range, size: int) -> list[range]:
    return [positions[start : start + size] for start in range(0, len(positions), size)]


def make_plan(
    dataset: Dataset,
    subsets: Choice | None = None,
    queries: int | None = None,
    seed: int = 0,
    batch_size: int = DEFAULT_BATCH_SIZE,
) -> Plan:
    for name, value in (("number of queries", queries), ("batch size", batch_size)):
        if value is not None and value < 1:
            raise OptionError(f"The {name} must be at least 1, not {value}.")
    only_mixed = dataset.published is not None and dataset.published.is_mixed
    default: Sequence[Subset] = (MIXED,) if only_mixed else BENCHMARK
    stored = dataset.published.own_corruptions if dataset.published else ()
    chosen, own = (default, {}) if subsets is None else choose(subsets, stored)
    plan = Plan(dataset, in_order([CLEAN, *chosen]), queries, seed, batch_size, own=own)
    _check_published_files(plan)
    return plan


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
