"""Starting the loaders, and running the adapter's self-check through them."""

import multiprocessing
from contextlib import ExitStack
from typing import NamedTuple

from pytest_cvgl.errors import ModelError
from pytest_cvgl.evaluation.plan import Plan
from pytest_cvgl.model.answers import Sketch, same_answers
from pytest_cvgl.model.calls import CheckedModel
from pytest_cvgl.model.self_check import ROWS, SelfCheck, Trial
from pytest_cvgl.pipeline.loader import PreparedTrial
from pytest_cvgl.pipeline.loaders import Loaders
from pytest_cvgl.tasks.similarity import TILES_IN_A_SLICE


class Started(NamedTuple):
    """The running loaders, and what the self-check learned about the model."""

    loaders: Loaders
    answers: Sketch
    trial: PreparedTrial  # the first round's images
    draws: bool  # whether the model drew random numbers
    note: str | None = None


def start(plan: Plan, model: CheckedModel, loaders: int) -> Started:
    """Raise `ModelError` if the adapter fails its self-check.

    Some adapters work only in the scoring process: their `prepare_*` uses the GPU or a pool of
    threads, or leaves something for `encode_*`. In a loader they fail, or give other answers. Their
    images are then loaded in the scoring process.
    """
    if not loaders or multiprocessing.current_process().daemon:  # a daemon can have no children
        return _checked(plan, model, 0)
    try:
        apart = _checked(plan, model, loaders)
    except ModelError as error:
        if not isinstance(error.__cause__, Exception):  # a verdict, a crash or pytest's timeout
            raise
        return _in_place(plan, model, f"failed with {error.__cause__!r}")
    with ExitStack() as unless_kept:
        unless_kept.callback(apart.loaders.close)
        own = _as_trial(Loaders(plan.recipe, model.model, 0).trial(_queries(plan, 0), ()))
        theirs = _as_trial(apart.trial)
        trial = theirs._replace(clean=own.clean, tiles=[*own.tiles, *theirs.tiles[ROWS:]])
        if same_answers(_self_check(plan, model).sketch(trial), apart.answers):
            unless_kept.pop_all()
            return apart
    return _in_place(plan, model, "gave other answers")


def _in_place(plan: Plan, model: CheckedModel, trouble: str) -> Started:
    return _checked(plan, model, 0)._replace(
        note=f"Images were loaded on one core, because with loader processes the adapter {trouble}."
        " For speed, let prepare_* use only the CPU and no threads of its own, and let it return "
        "all that encode_* needs."
    )


def _checked(plan: Plan, model: CheckedModel, count: int) -> Started:
    loaders, rounds = Loaders(plan.recipe, model.model, count), []

    def trial(number: int) -> Trial:
        rounds.append(loaders.trial(_queries(plan, 2 * number), _queries(plan, 2 * number + 1)))
        return _as_trial(rounds[-1])

    try:
        answers = _self_check(plan, model).run(trial)
    except BaseException:
        loaders.close()
        raise
    draws = model.caller.has_drawn or any(own.has_drawn for own in rounds)
    return Started(loaders, answers, rounds[0], draws)


def _self_check(plan: Plan, model: CheckedModel) -> SelfCheck:
    tiles = min(len(plan.dataset.gallery), TILES_IN_A_SLICE)
    return SelfCheck(model, plan.roles, plan.batch_size, tiles)


def _queries(plan: Plan, group: int) -> list[int]:
    """The indices of one call's queries. A small dataset starts over."""
    return [plan.indices[(ROWS * group + row) % len(plan.indices)] for row in range(ROWS)]


def _as_trial(prepared: PreparedTrial) -> Trial:
    groups = prepared.images.items()
    return Trial(**{group: [loose.prepared() for loose in own] for group, own in groups})
