"""Scoring from Python, without pytest."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import closing
from operator import index
from pathlib import Path

import torch

from pytest_cvgl.corruptions.own import Choice
from pytest_cvgl.datasets.records import Dataset
from pytest_cvgl.errors import OptionError
from pytest_cvgl.evaluation.evaluation import Evaluation
from pytest_cvgl.evaluation.planning import cost_of
from pytest_cvgl.evaluation.progress import Progress, no_progress
from pytest_cvgl.gates.baseline import as_baseline
from pytest_cvgl.gates.judgement import judge_by
from pytest_cvgl.model.adapter import Model
from pytest_cvgl.model.choice import ModelChoice
from pytest_cvgl.options import DEFAULT_BATCH_SIZE, Options
from pytest_cvgl.results.table import Results


def evaluate(
    model: Model,
    dataset: Dataset,
    subsets: Choice | None = None,
    *,
    tasks: str | Sequence[str] | None = None,
    view: str = "ground",
    queries: int | None = None,
    gallery: int | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    loaders: int | None = None,
    gates: str | Iterable[str] | None = None,
    baseline: Results | str | Path | None = None,
    early_stop: bool = False,
    resume: bool = False,
    label: str | None = None,
    progress: Progress = no_progress,
) -> Results:
    """Score a model on clean images and on `subsets`, by default the 80.

    The arguments mean what the `--cvgl-*` options do. A model that cannot be scored raises an
    error, but a missed gate does not: `assert judge(results)` fails on that. The model is left on
    the device, with each of its modules in the mode that it came in.
    """
    if isinstance(model, type):
        raise OptionError(f"evaluate takes a model, not its class: pass {model.__name__}().")
    if not isinstance(dataset, Dataset):
        raise OptionError(f"evaluate takes what open_dataset returns, not {dataset!r}.")
    options = Options(
        subsets=subsets,
        tasks=tasks,
        view=view,
        queries=queries,
        gallery=gallery,
        seed=index(seed),  # a NumPy integer could not be saved with the results
        device=None if device is None else str(device),
        batch_size=index(batch_size),
        loaders=loaders,
        gates=(gates,) if isinstance(gates, str) else tuple(gates or ()),
        early_stop=early_stop,
        resume=resume,
        label=None if label is None else str(label),
    )
    choice = ModelChoice(type(model).__name__, type(model), instance=model)
    earlier = None if baseline is None else as_baseline(baseline)
    with closing(Evaluation(choice, dataset, options, earlier, progress)) as evaluation:
        if cost := cost_of(evaluation.plan):
            logging.getLogger("pytest_cvgl").warning(cost)
        for subset in evaluation.subsets:
            evaluation.score([subset])
            if evaluation.error:
                raise evaluation.error
    for note in evaluation.notes:
        logging.getLogger("pytest_cvgl").warning(note)
    results = evaluation.results
    results.record = judge_by(results, evaluation.gates).record()
    return results
