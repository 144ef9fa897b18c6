"""Starting the loaders, and running the adapter's self-check through them."""

import multiprocessing
from typing import NamedTuple

from pytest_cvgl.errors import ModelError
from pytest_cvgl.evaluation.plan import Plan
from pytest_cvgl.model.calls import CheckedModel
from pytest_cvgl.model.self_check import ROWS, SelfCheck, Sketch, Trial, same_answers
from pytest_cvgl.pipeline.loader import Loose
from pytest_cvgl.pipeline.loaders import Loaders
from pytest_cvgl.tasks.similarity import TILES_IN_A_SLICE


class Started(NamedTuple):
    loaders: Loaders
    answers: Sketch
    sample: Loose  # a prepared ground image
    draws: bool  # whether the model drew random numbers
    changed_the_adapter: bool  # whether `prepare_*` did, in its loader's copy
    note: str | None = None


def start(plan: Plan, model: CheckedModel, loaders: int) -> Started:
    """Raise `ModelError` if the adapter fails its self-check.

    Some adapters work only in the scoring process: their `prepare_*` uses the GPU, or leaves
    something on the adapter for `encode_*`. Their images are loaded in that process.
    """
    if not loaders or multiprocessing.current_process().daemon:  # a daemon can have no children
        return _checked(plan, model, 0)
    try:
        apart = _checked(plan, model, loaders)
    except ModelError as error:
        if not isinstance(error.__cause__, Exception):  # a verdict, a crash or a timeout
            raise
        return _in_place(_checked(plan, model, 0), f"failed with {error.__cause__!r}")
    if not apart.changed_the_adapter or model.batch_dependent:
        return apart
    try:
        here = _checked(plan, model, 0)
    except BaseException:
        apart.loaders.close()
        raise
    if same_answers(here.answers, apart.answers):
        return apart
    apart.loaders.close()
    return _in_place(here, "gave other answers, since prepare_* changes the adapter")


def _in_place(started: Started, trouble: str) -> Started:
    return started._replace(
        note=f"Images were loaded on one core, because with loader processes the adapter {trouble}."
        " For speed, let prepare_* use only the CPU, and return all that encode_* needs."
    )


def _checked(plan: Plan, model: CheckedModel, count: int) -> Started:
    loaders, seen = Loaders(plan.recipe, model.model, count), []

    def trial(number: int) -> Trial:
        positions = range(2 * ROWS * number, 2 * ROWS * (number + 1))
        seen.append(loaders.trial([plan.indices[at % len(plan.indices)] for at in positions]))
        images = seen[-1].images.items()
        return Trial(**{group: [loose.prepared() for loose in own] for group, own in images})

    tiles = min(len(plan.dataset.gallery), TILES_IN_A_SLICE)
    try:
        answers = SelfCheck(model, trial, plan.tasks, plan.batch_size, tiles).run()
    except BaseException:
        loaders.close()
        raise
    draws = model.caller.has_drawn or any(own.has_drawn for own in seen)
    changed_the_adapter = any(own.changed_the_adapter for own in seen)
    return Started(loaders, answers, seen[0].images["clean"][0], draws, changed_the_adapter)
