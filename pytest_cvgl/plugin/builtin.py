"""The built-in tests, which `--cvgl-model` adds to a session under the name `cvgl`."""

from typing import NamedTuple

import pytest

from pytest_cvgl.gates.gate import Gate
from pytest_cvgl.plugin.fixtures import RUN
from pytest_cvgl.plugin.outcomes import fail
from pytest_cvgl.plugin.run import Run
from pytest_cvgl.results.summary import figures
from pytest_cvgl.subsets import Subset

pytestmark = pytest.mark.cvgl


class SubsetCase(NamedTuple):
    task: str
    subset: Subset


def cases(run: Run) -> dict[str, dict[str, SubsetCase | Gate]]:
    """For each test function that the run has, its cases by id."""
    job, plan = run.job, run.job.plan
    by_function: dict[str, dict[str, SubsetCase | Gate]] = {
        f"test_{task}": {f"{plan.dataset.name}-{s}": SubsetCase(task, s) for s in job.subsets}
        for task in plan.tasks
    }
    by_function["test_gate"] = {
        gate.text: gate for gate in job.gates if not (gate.each or job.shard)
    }
    return {name: own for name, own in by_function.items() if own}


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    own = cases(metafunc.config.stash[RUN])[metafunc.function.__name__]
    metafunc.parametrize("cvgl_case", list(own.values()), ids=list(own))


def test_retrieval(request: pytest.FixtureRequest, cvgl_case: SubsetCase) -> None:
    """The model ranks this subset's queries, and meets every gate on the subset."""
    _score_and_judge(request, *cvgl_case)


def test_localization(request: pytest.FixtureRequest, cvgl_case: SubsetCase) -> None:
    """The model places this subset's queries in their tiles, and meets every gate on it."""
    _score_and_judge(request, *cvgl_case)


def test_gate(request: pytest.FixtureRequest, cvgl_case: Gate) -> None:
    """The mean over several subsets meets its limit."""
    run = request.config.stash[RUN]
    run.measure(request.node, cvgl_case.subsets, [cvgl_case.task])
    run.judge(gate_cases(run, cvgl_case))


def _score_and_judge(request: pytest.FixtureRequest, task: str, subset: Subset) -> None:
    run = request.config.stash[RUN]
    run.measure(request.node, [subset], [task])
    if subset in run.results.failures:
        fail(f"{subset}: {run.results.failures[subset]}")
    scores = figures(run.results, task, [subset]) | {"queries": run.results.count(subset)}
    request.node.user_properties += [*scores.items(), ("synthetic", run.job.plan.dataset.synthetic)]
    run.judge(gate_cases(run, SubsetCase(task, subset)))


def gate_cases(run: Run, case: SubsetCase | Gate) -> list[tuple[Gate, str]]:
    """What a built-in test judges."""
    if isinstance(case, Gate):
        return [(case, case.scope)]
    gates = (gate for gate in run.job.gates if gate.each and gate.task == case.task)
    return [(gate, str(case.subset)) for gate in gates if case.subset in gate.subsets]
