"""Making the pixels of an earlier run again, from its dataset and its seed."""

from collections.abc import Mapping

from pytest_cvgl.corruptions.own import Choice, OwnCorruption, choose
from pytest_cvgl.datasets.records import Dataset, Tile
from pytest_cvgl.errors import DataError, OptionError, unknown_name
from pytest_cvgl.evaluation.plan import Plan
from pytest_cvgl.evaluation.planning import make_plan, with_gallery_of
from pytest_cvgl.evaluation.provenance import blank_results
from pytest_cvgl.images import Image
from pytest_cvgl.lookup import registered
from pytest_cvgl.options import Options
from pytest_cvgl.results.provenance import Match, differences, has_narrowed_gallery
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import Subset, is_built_in


def scored_image(
    dataset: Dataset, query_id: str | Tile, subset: Choice, seed: int = 0, *, view: str = "ground"
) -> Image:
    """The very pixels that the model was given for this query in this subset.

    For a tile's pixels, give one of `dataset.gallery` in place of the id.
    `seed` and `view` are those of the run. A corruption of your own is `file.py:flare-3`.
    """
    stored = [name for own in dataset.published.values() for name in own.own_corruptions]
    subsets, _ = choose(subset, stored)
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
    if has_narrowed_gallery(about["dataset_protocol"]):
        plan = with_gallery_of(plan, about["gallery_size"])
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
