"""Scoring without pytest."""

from contextlib import closing
from operator import index

import torch

from pytest_cvgl.adapter import Model
from pytest_cvgl.corruptions.own import Choice
from pytest_cvgl.datasets.records import Dataset
from pytest_cvgl.errors import OptionError
from pytest_cvgl.results.table import Results
from pytest_cvgl.scoring.identity import model_provenance, probe_output
from pytest_cvgl.scoring.matching import choose_device, with_tasks
from pytest_cvgl.scoring.openmp import idle_threads_asleep
from pytest_cvgl.scoring.plan import DEFAULT_BATCH_SIZE, make_plan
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
    if not isinstance(dataset, Dataset):
        raise OptionError(f"evaluate takes what open_dataset returns, not {dataset!r}.")
    # `index`, since a NumPy integer could not be saved with the results.
    plan = make_plan(dataset, subsets, queries, index(seed), index(batch_size))
    plan = with_tasks(plan, type(model))
    results = blank_results(plan, type(model).__name__, {})
    runner = Runner(model, choose_device(device))
    try:
        results.provenance.update(model_provenance(runner, plan, {}))
        with idle_threads_asleep(runner.device):
            _score_all(Workshop(plan, runner, progress=progress), results)
    finally:
        runner.modes.restore()
    return results


def _score_all(workshop: Workshop, results: Results) -> None:
    probe_output(workshop)
    scorer, plan = Scorer(workshop, results), workshop.plan
    with closing(scorer.score(dict.fromkeys(plan.subsets, len(plan.queries)))) as scored:
        for subset in scored:
            if subset in scorer.errors:
                raise scorer.errors[subset]
