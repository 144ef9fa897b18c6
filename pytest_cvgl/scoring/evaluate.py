"""Scoring without pytest."""

from contextlib import closing

import torch

from pytest_cvgl.adapter import Model
from pytest_cvgl.corruptions.own import Choice
from pytest_cvgl.datasets.records import Dataset
from pytest_cvgl.errors import OptionError
from pytest_cvgl.results.table import Results
from pytest_cvgl.scoring.identity import model_provenance
from pytest_cvgl.scoring.openmp import idle_threads_asleep
from pytest_cvgl.scoring.plan import DEFAULT_BATCH_SIZE, choose_device, make_plan
from pytest_cvgl.scoring.provenance import blank_results
from pytest_cvgl.scoring.runner import Runner
from pytest_cvgl.scoring.scorer import Scorer
from pytest_cvgl.scoring.workshop import Progress, Workshop, no_progress


def evaluate(
    model: Model,
    dataset: Dataset,
    subsets: Choice | None = None,
    *,
    queries: int | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    progress: Progress = no_progress,
) -> Results:
    """Score a model on clean images and on `subsets`, by default the 80.

    The arguments mean what the `--cvgl-*` options do. The model is left on the device, each of
    its modules in the mode that it came in. This only measures: the `assert_*` helpers judge.
    """
    if isinstance(model, type):
        raise OptionError(f"evaluate takes a model, not its class: pass {model.__name__}().")
    plan = make_plan(dataset, type(model), subsets, queries, seed, batch_size)
    results = blank_results(plan, type(model).__name__, {})
    modes = (
        {module: module.training for module in model.modules()}
        if hasattr(model, "training")
        else {}
    )
    try:
        runner = Runner(model, choose_device(device))
        results.provenance.update(model_provenance(runner, plan, {}))
        with idle_threads_asleep(runner.device):
            _score_all(Workshop(plan, runner, progress=progress), results)
    finally:
        for module, training in modes.items():
            module.training = training
    return results


def _score_all(workshop: Workshop, results: Results) -> None:
    scorer, plan = Scorer(workshop, results), workshop.plan
    with closing(scorer.score(dict.fromkeys(plan.subsets, len(plan.queries)))) as scored:
        for subset in scored:
            if subset in scorer.errors:
                raise scorer.errors[subset]
