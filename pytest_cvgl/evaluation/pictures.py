"""The pixels behind saved results: any query's, and those of a report's examples."""

from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from joblib import cpu_count

from pytest_cvgl.corruptions.own import Choice, OwnCorruption, choose
from pytest_cvgl.datasets.records import Dataset, Tile
from pytest_cvgl.errors import DataError, OptionError, unknown_name
from pytest_cvgl.evaluation.plan import Plan
from pytest_cvgl.evaluation.planning import make_plan, with_gallery_of
from pytest_cvgl.evaluation.provenance import blank_results
from pytest_cvgl.evaluation.scenes import Scene
from pytest_cvgl.images import Image, encode_jpeg, opencv_on_one_thread
from pytest_cvgl.lookup import registered
from pytest_cvgl.options import Options
from pytest_cvgl.results.breakage import Breakage
from pytest_cvgl.results.examples import Example
from pytest_cvgl.results.provenance import Match, differences
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import Subset, is_built_in

# In base64 these bytes take 12 MB, which leaves room for the rest of a page of 15 MB.
_MOST_BYTES, _MOST_EXAMPLES = 9_000_000, 200
_QUERIES_IN_A_CELL = 3
_QUERY_PIXELS, _TILE_PIXELS = 150_000, 100_000
_QUALITIES = (72, 50, 30)
_SHRINKINGS = (1, 2, 4, 16, 64)  # of the number of pixels, if no quality is low enough


def scored_image(
    dataset: Dataset, query_id: str | Tile, subset: Choice, seed: int = 0, *, view: str = "ground"
) -> Image:
    """The very pixels that the model was given for this query in this subset.

    For a tile's pixels, give one of `dataset.gallery` in place of the id.
    `seed` and `view` are those of the run. A corruption of your own is `file.py:flare-3`.
    """
    subsets, _ = choose(subset, *[s.own_corruptions for s in dataset.published.values()][:1])
    if len(subsets) > 1:
        raise OptionError(f"{subset} is several subsets. Name one, such as {subsets[0]}.")
    plan = make_plan(dataset, Options(subsets=subset, seed=seed, view=view, queries=1))
    if isinstance(query_id, Tile):
        index = dataset.tile_index[query_id.id]
        return plan.picture_of(dataset.tile_view, index, subsets[0]).pixels
    ids = [query.id for query in dataset.queries]
    if query_id not in ids:
        raise unknown_name("query", str(query_id), ids, "Each of dataset.queries has its id.")
    return plan.picture_of(dataset.query_view, ids.index(query_id), subsets[0]).pixels


def plan_of(results: Results, dataset: Dataset, own: Mapping[str, OwnCorruption]) -> Plan:
    """The plan of a saved run, which must have been scored on this dataset.

    A results file never names code to run, so it has only installed corruptions and those in `own`.
    """
    about = results.provenance
    installed = results.own_corruptions & {*registered("corruption")}
    plan = Plan(
        dataset,
        results.subsets,
        about["queries"],
        about["seed"],
        tasks=results.tasks,
        own={**{name: OwnCorruption(name) for name in installed}, **own},
        view=about.get("view", "ground"),
    )
    is_narrowed = "gallery" in about["dataset_protocol"]
    plan = with_gallery_of(plan, about["gallery_size"] if is_narrowed else None)
    same = blank_results(plan)
    same.provenance["dataset"] = about["dataset"]  # the same files may go by another name
    changes = differences(same.provenance, about, Match.BASELINE | Match.FROST)
    if same.truth.ids != results.truth.ids or changes:
        what = changes[0].name if changes else "queries"
        raise DataError(
            f"That is not the data of these results: it differs in its {what}. Give the run's own "
            "data options."
        )
    return plan


def can_draw(plan: Plan, subset: Subset) -> bool:
    return is_built_in(subset) or subset.corruption in plan.own or bool(plan.published)


def examples(plan: Plan, results: Results, failing: Collection[str] = ()) -> list[Example]:
    """Picture the worst query of every subset, and then the next worst while there is room.

    The subsets that are `failing` come first in each turn, and then those where most broke.
    """
    cells = [
        Breakage(results, results.baseline, task, subset)
        for task in results.tasks
        for subset in results.scored(task)
        if can_draw(plan, subset)
    ]
    cells = [cell for cell in cells if len(cell.worst)]
    cells.sort(key=lambda cell: (str(cell.subset) not in failing, -len(cell.worst)))
    turns = [(cell, n) for n in range(_QUERIES_IN_A_CELL) for cell in cells if n < len(cell.worst)]
    room = _MOST_BYTES // max(len(cells), 1)  # for each example, so that every cell can have one

    def example(turn: tuple[Breakage, int]) -> Example:
        cell, position = turn[0], int(turn[0].worst[turn[1]])
        for files in _ever_smaller(plan, cell, position):
            if sum(map(len, files.values())) <= room:
                break
        return Example(cell.task, str(cell.subset), position, files)

    with opencv_on_one_thread(), ThreadPoolExecutor(cpu_count()) as pool:
        made = pool.map(example, turns[: max(_MOST_EXAMPLES, len(cells))])
        with closing(made):  # type: ignore[type-var]
            return list(_while_there_is_room(made))


def _ever_smaller(plan: Plan, cell: Breakage, position: int) -> Iterator[dict[str, bytes]]:
    for factor in _SHRINKINGS:
        scene = Scene(plan, cell, position, _QUERY_PIXELS // factor, _TILE_PIXELS // factor)
        images = dict([*scene.query_pictures(), *scene.tile_pictures()])
        for quality in _QUALITIES:
            yield {label: encode_jpeg(image, quality) for label, image in images.items()}


def _while_there_is_room(made: Iterator[Example]) -> Iterator[Example]:
    size = 0
    for example in made:
        size += sum(map(len, example.pictures.values()))
        if size > _MOST_BYTES:
            return
        yield example
