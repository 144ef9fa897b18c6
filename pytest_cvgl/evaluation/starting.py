"""Starting the loaders, and running the adapter's self-check through them."""

import multiprocessing
from contextlib import ExitStack
from typing import NamedTuple

from pytest_cvgl.errors import ModelError
from pytest_cvgl.evaluation.plan import Plan
from pytest_cvgl.model.answers import Sketch, same_answers
from pytest_cvgl.model.calls import CheckedModel
from pytest_cvgl.model.self_check import ROWS, SelfCheck, Trial
from pytest_cvgl.pipeline.loader import Loose, PreparedTrial
from pytest_cvgl.pipeline.loaders import Loaders
from pytest_cvgl.tasks.similarity import TILES_IN_A_SLICE


class Started(NamedTuple):
    loaders: Loaders
    answers: Sketch
    sample: Loose  # a prepared ground image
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
        return _in_place(_checked(plan, model, 0), f"failed with {error.__cause__!r}")
    with ExitStack() as unless_kept:
        unless_kept.callback(apart.loaders.close)
        here = _self_check(plan, model, Loaders(plan.recipe, model.model, 0), []).sketch()
        if same_answers(here, apart.answers):
            unless_kept.pop_all()
            return apart
    return _in_place(_checked(plan, model, 0), "gave other answers")


def _in_place(started: Started, trouble: str) -> Started:
    return started._replace(
        note=f"Images were loaded on one core, because with loader processes the adapter {trouble}."
        " For speed, let prepare_* use only the CPU and no threads of its own, and let it return "
        "all that encode_* needs."
    )


def _checked(plan: Plan, model: CheckedModel, count: int) -> Started:
    loaders, trials = Loaders(plan.recipe, model.model, count), list[PreparedTrial]()
    try:
        answers = _self_check(plan, model, loaders, trials).run()
    except BaseException:
        loaders.close()
        raise
    draws = model.caller.has_drawn or any(trial.has_drawn for trial in trials)
    return Started(loaders, answers, trials[0].images["clean"][0], draws)


def _self_check(
    plan: Plan, model: CheckedModel, loaders: Loaders, trials: list[PreparedTrial]
) -> SelfCheck:
    """The check adds each round's images to `trials`."""

    def trial(number: int) -> Trial:
        positions = range(2 * ROWS * number, 2 * ROWS * (number + 1))
        trials.append(loaders.trial([plan.indices[at % len(plan.indices)] for at in positions]))
        images = trials[-1].images.items()
        return Trial(**{group: [loose.prepared() for loose in own] for group, own in images})

    tiles = min(len(plan.dataset.gallery), TILES_IN_A_SLICE)
    return SelfCheck(model, trial, plan.tasks, plan.batch_size, tiles)
