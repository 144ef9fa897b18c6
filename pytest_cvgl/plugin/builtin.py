"""The built-in tests, which `--cvgl-model` adds to a session under the name `cvgl`."""

from typing import NamedTuple

import pytest

from pytest_cvgl.evaluation.evaluation import Evaluation
from pytest_cvgl.gates.gate import Gate
from pytest_cvgl.plugin.errors import fail
from pytest_cvgl.plugin.fixtures import RUN
from pytest_cvgl.results.summary import figures
from pytest_cvgl.subsets import Subset
from pytest_cvgl.tasks import TASKS

pytestmark = pytest.mark.cvgl


class Check(NamedTuple):
    """What one built-in test scores and judges: a single subset, or a gate on a mean."""

    task: str
    subsets: tuple[Subset, ...]
    cases: list[tuple[Gate, str]]
    is_mean: bool = False


def checks(evaluation: Evaluation) -> dict[str, dict[str, Check]]:
    """For each test function that the run has, its checks by id."""
    plan, gates = evaluation.plan, evaluation.gates
    by_function = {
        f"test_{task}": {
            f"{plan.dataset.name}-{subset}": Check(
                task,
                (subset,),
                [
                    (g, str(subset))
                    for g in gates
                    if g.each and g.task == task and subset in g.subsets
                ],
            )
            for subset in evaluation.subsets
        }
        for task in plan.tasks
    }
    means = (gate for gate in gates if not (gate.each or evaluation.options.shard))
    by_function["test_gate"] = {
        g.text: Check(g.task, g.subsets, [(g, g.scope)], True) for g in means
    }
    return {name: own for name, own in by_function.items() if own}


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    own = checks(metafunc.config.stash[RUN].evaluation)[metafunc.definition.name]
    metafunc.parametrize("cvgl_check", list(own.values()), ids=list(own))


def test_gate(request: pytest.FixtureRequest, cvgl_check: Check) -> None:
    """The model can be scored on these subsets, and meets every gate on them."""
    run, (task, subsets, cases, is_mean) = request.config.stash[RUN], cvgl_check
    run.score(request.node, subsets, [task])
    failures, results = run.judge([(gate.text, case) for gate, case in cases]), run.results
    if not is_mean and subsets[0] in results.failures:
        fail(f"{subsets[0]}: {results.failures[subsets[0]]}")
    if not is_mean:
        about = {"queries": results.count(subsets[0]), "synthetic": results.provenance["synthetic"]}
        request.node.user_properties += (figures(results, task, subsets) | about).items()
    if failures:
        fail("\n".join(failures))


# The same function is `test_retrieval`, `test_localization` and so on for a single subset.
globals().update(dict.fromkeys((f"test_{task}" for task in TASKS), test_gate))
