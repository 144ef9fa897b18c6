"""Judging results by a gate."""

from typing import NamedTuple

from pytest_cvgl.errors import NotMeasuredError
from pytest_cvgl.gates.gate import Gate
from pytest_cvgl.results.metrics import HEADLINE
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CLEAN, Subset


class Verdict(NamedTuple):
    gate: str
    case: str
    passed: bool
    measured: str | None
    message: str


def judge(gate: Gate, case: str, results: Results) -> Verdict:
    """A gate that cannot be evaluated fails."""
    subsets, metric = gate.cases()[case], gate.metric
    where = f"{case} in {gate.group}" if gate.group else case
    try:
        value = results.exact(gate.task, metric, subsets, gate.group)
    except NotMeasuredError as error:
        return Verdict(
            gate.text, case, False, None, f"{where}: cannot evaluate {gate.text!r}.\n  {error}"
        )
    measured, limit = metric.show(value), f"{gate.op} {metric.show(gate.limit)}"
    if gate.allows(value):
        return Verdict(gate.text, case, True, measured, "")
    lines = [
        f"{where}: {metric} is {measured}, but must be {limit}",
        *_context(gate, subsets, results),
        f"gate: {gate.text}",
    ]
    return Verdict(gate.text, case, False, measured, "\n  ".join(lines))


def _context(gate: Gate, subsets: tuple[Subset, ...], results: Results) -> list[str]:
    metric = gate.metric.plain()

    def value(*over: Subset) -> float:
        return float(results.exact(gate.task, metric, over, gate.group))

    count = len(results.per_query(gate.task, HEADLINE[gate.task], subsets[0], gate.group))
    sample = f"{count:,} {'synthetic ' if results.provenance['synthetic'] else ''}queries"
    here = f"{metric.show(value(*subsets))} here and " if gate.metric.is_rce else ""
    lines = [f"{metric} is {here}{metric.show(value(CLEAN))} on clean images ({sample})"]
    if len(subsets) > 1:
        worst = sorted(subsets, key=value, reverse=metric.in_metres)[:3]
        lines.append("worst: " + ", ".join(f"{s} {metric.show(value(s))}" for s in worst))
    return [sample] if subsets == (CLEAN,) else lines
