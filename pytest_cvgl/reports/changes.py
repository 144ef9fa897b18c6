"""How each subset has changed from the baseline, and what the gates made of that."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from pytest_cvgl.errors import NotMeasuredError
from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.results.drops import Drop
from pytest_cvgl.subsets import Subset
from pytest_cvgl.tasks.metric import Metric

State = Literal["regression", "excused", "improved", "steady"]
STATES: dict[State, tuple[str, str]] = {  # each one's sign and meaning
    "regression": ("▼", "failed a gate"),
    "excused": ("?", "past the tolerance, but excused as noise"),
    "improved": ("▲", "improved, with a 95% interval clear of zero"),
    "steady": ("", "within the tolerance, or not gated"),
}


class Change(NamedTuple):
    before: float
    after: float
    interval: tuple[float, float]  # of `after - before`
    state: State
    metric: Metric

    @property
    def text(self) -> str:
        sign = "+" if self.after > self.before else ""
        return sign + self.metric.cell(self.after - self.before)

    @property
    def interval_text(self) -> str:
        return " to ".join(map(self.metric.cell, self.interval))


def compared_metrics(judgement: Judgement, task: str) -> list[Metric]:
    gates = (gate for gate in judgement.gates if gate.baseline and gate.task == task)
    return list(dict.fromkeys(gate.metric for gate in gates))


def changes_of(
    judgement: Judgement, task: str, metric: Metric, scopes: Sequence[Sequence[Subset]]
) -> list[Change | None]:
    """The change in the mean over each of these scopes, where both runs have it."""
    results = judgement.results
    assert results.baseline is not None
    baseline = results.baseline.cut_like(results)
    states: dict[tuple[Subset, ...], State] = {}
    for gate in judgement.gates:
        if gate.baseline and (gate.task, gate.metric, gate.group) == (task, metric, None):
            for case, subsets in gate.cases().items():
                verdict = judgement.verdicts.get((gate.text, case))
                if verdict and not verdict.passed:
                    states[subsets] = "regression"
                elif verdict and verdict.excused is not None:
                    states.setdefault(subsets, "excused")

    def change(subsets: Sequence[Subset]) -> Change | None:
        try:
            drop = Drop(baseline, results, task, metric, subsets)
        except NotMeasuredError:
            return None
        before, after = (
            float(run.figure(task, metric, drop.subsets)) for run in (baseline, results)
        )
        low, high = drop.interval()
        state = states.get(tuple(subsets), "improved" if high < 0 else "steady")
        ends = (low, high) if metric.worse > 0 else (0 - high, 0 - low)
        return Change(before, after, ends, state, metric)

    return list(map(change, scopes))
