"""From a run's options to its `Plan`, refusing whatever could not be scored."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pytest_cvgl.corruptions.own import choose
from pytest_cvgl.datasets import open_with_arguments
from pytest_cvgl.datasets.narrowing import with_small_gallery
from pytest_cvgl.datasets.published import CleanFile
from pytest_cvgl.datasets.records import Dataset
from pytest_cvgl.errors import DataError, OptionError, unknown_name
from pytest_cvgl.evaluation.plan import Plan
from pytest_cvgl.options import VIEWS, Options
from pytest_cvgl.results.provenance import has_narrowed_gallery
from pytest_cvgl.subsets import BENCHMARK, CLEAN, MIXED, Subset, in_order, split_list
from pytest_cvgl.tasks import TASKS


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
    published = dataset.published.get(VIEWS[options.view][0])
    default: Sequence[Subset] = (MIXED,) if published and published.is_mixed else BENCHMARK
    stored = published.own_corruptions if published else ()
    chosen, own = (default, {}) if options.subsets is None else choose(options.subsets, stored)
    tasks, unscored = _tasks_of_run(dataset, options.tasks, roles)
    sample = options.queries, options.seed, options.batch_size
    plan = Plan(dataset, in_order([CLEAN, *chosen]), *sample, tasks, unscored, own, options.view)
    if options.gallery and roles and "retrieval" not in plan.roles:
        raise OptionError(
            "--cvgl-gallery narrows retrieval, which this run does not score. Drop it."
        )
    turns_the_truth = "unknown_heading" in own and dataset.has_panoramas and dataset.has_headings
    if turns_the_truth and "localization" in plan.roles:
        raise OptionError(
            "The corruption unknown_heading would make this dataset's true headings wrong. Drop "
            "it, and use the data argument heading=unknown, which turns the truth too."
        )
    plan = with_gallery_of(plan, options.gallery)
    if dataset.published:
        _check_published_files(plan)
    return plan


def with_gallery_of(plan: Plan, size: int | None) -> Plan:
    if size is None or size >= len(plan.dataset.gallery):
        return plan
    small = with_small_gallery(plan.dataset, plan.queries, size, plan.seed)
    return replace(plan, dataset=small, split_size=len(plan.dataset.queries))


def cost_of(plan: Plan) -> str | None:
    """Warn of a gallery that is encoded again for each subset, which can take most of the time."""
    if not plan.has_a_gallery_for_each_subset or plan.subsets == (CLEAN,):
        return None
    count, tiles, queries = len(plan.subsets), len(plan.dataset.gallery), len(plan.queries)
    images = count * tiles + (1 if plan.encodes_queries_once else count) * queries
    smaller = "a smaller " if has_narrowed_gallery(plan.dataset.protocol) else ""
    return (
        f"The gallery is corrupted, so each of the {count} subsets encodes its {tiles:,} images "
        f"again. The run encodes {images:,} images, against {tiles + count * queries:,} with a "
        f"clean gallery. To shorten it, use --cvgl-subsets=mixed or {smaller}--cvgl-gallery."
    )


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
    sets = plan.dataset.published
    for view in plan.corrupted_views:
        if view not in sets:
            (other,) = sets
            raise DataError(
                f"{sets[other].root} holds corrupted {other} images only. Score it with "
                f"--cvgl-view={other}, or add to it with cvgl export --view={view}."
            )
    first, last = (sets[plan.corrupted_views[end]] for end in (0, -1))
    if first.recipe != last.recipe:
        raise DataError(
            f"{first.root} and {last.root} were not corrupted alike. Export both to a new folder, "
            "with --view=both."
        )
    for name, own in plan.own.items():
        if first.own_corruptions.get(name, own.source_hash) != own.source_hash:
            raise OptionError(
                f"{first.root} was exported from another version of {name}. Export it again, "
                f"or write just {name} to score the images as they are."
            )
    for view in plan.corrupted_views:
        wanted: list[tuple[Subset, Sequence[CleanFile]]] = []
        records = plan.scored(view)
        for subset in plan.subsets[1:]:
            dealt: dict[Subset, list[CleanFile]] = defaultdict(list)
            for index, record in records.items():
                dealt[plan.actual_subset(subset, view, index)].append(record)
            wanted += dealt.items()
        sets[view].check(wanted)
