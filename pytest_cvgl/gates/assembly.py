"""All the gates of a run: the user's, and those that a baseline implies."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction

from pytest_cvgl.gates.gate import Gate, parse_gate
from pytest_cvgl.results.summary import average_of
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CLEAN, Subset
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.metric import Metric

# Both are divided among a run's cases. They are half of the promised 1%, because the tests are
# nearly tight and inconclusive drops add false alarms of their own.
SIGNIFICANCE = 0.005
EARLY_STOP_RISK = 0.005


def assemble_gates(texts: Iterable[str], results: Results, baseline: Results | None) -> list[Gate]:
    """`baseline` is aligned with the results, which may be blank."""
    parsed = (parse_gate(text, results, baseline) for text in texts)
    gates = list({gate.text: gate for gate in parsed}.values())
    if baseline:
        gates += [
            gate
            for task in results.tasks
            for metric in compared_by_default(baseline, task)
            for gate in default_gates(results, baseline, task, metric, gates)
        ]
    return with_shared_risks(gates)


def with_shared_risks(gates: Sequence[Gate]) -> list[Gate]:
    cases = sum(len(gate.cases()) for gate in gates)
    comparisons = sum(len(gate.cases()) for gate in gates if gate.baseline)
    return [
        replace(gate, significance=SIGNIFICANCE / max(comparisons, 1), risk=EARLY_STOP_RISK / cases)
        for gate in gates
    ]


def compared_by_default(baseline: Results, task: str) -> list[Metric]:
    return [metric for metric in TASKS[task].compared if metric.source in baseline.sources[task]]


def default_tolerance(metric: Metric) -> Fraction:
    """One point of a share, or 5% of the baseline's error."""
    return Fraction(5 if metric.is_error else 1, 100)


def drop_gate(
    baseline: Results,
    results: Results,
    task: str,
    metric: Metric,
    limit: Fraction,
    scope: str,
    each: bool,
    subsets: Sequence[Subset],
) -> Gate:
    """A gate that nobody typed. Its `limit` is in points of a share, or is a share of an error."""
    named_task = f"{task} " if len(results.tasks) > 1 else ""
    text = f"{named_task}{scope}: drop({metric}) <= {float(100 * limit):.3g}%"
    gate = Gate(text, task, scope, tuple(subsets), each, None, metric, "<=", limit)
    return replace(gate, baseline=baseline, proportional=metric.is_error)


def default_gates(
    results: Results, baseline: Results, task: str, metric: Metric, given: Sequence[Gate]
) -> list[Gate]:
    """Clean, each subset and their mean, where no `drop` gate of the user's sets the tolerance.

    A looser gate on a mean loosens its subsets too, or it could never be the one that decides.
    """
    own = [g for g in given if g.baseline and (g.task, g.metric, g.group) == (task, metric, None)]
    corrupted = results.subsets[1:]

    def tolerance(subset: Subset) -> Fraction:
        covering = (gate for gate in own if subset in gate.subsets)
        return max([default_tolerance(metric), *(_proportion(gate, subset) for gate in covering)])

    def gate(scope: str, subsets: Sequence[Subset], each: bool, limit: Fraction) -> Gate:
        return drop_gate(baseline, results, task, metric, limit, scope, each, subsets)

    by_tolerance: dict[tuple[bool, Fraction], list[Subset]] = {}
    for subset in results.subsets:
        if not any(gate.each and subset in gate.subsets for gate in own):
            by_tolerance.setdefault((subset == CLEAN, tolerance(subset)), []).append(subset)
    gates = [
        gate(_scope_name(subsets, corrupted), subsets, True, limit)
        for (_, limit), subsets in by_tolerance.items()
    ]
    if len(corrupted) > 1:
        name, subsets = average_of(corrupted)
        if not any(not gate.each and gate.subsets == tuple(subsets) for gate in own):
            mean_tolerance = sum(map(tolerance, subsets), Fraction()) / len(subsets)
            gates.append(gate(name, subsets, False, mean_tolerance))
    return gates


def _proportion(gate: Gate, subset: Subset) -> Fraction:
    """A gate's limit in the default's terms: points of a share, or a share of the error."""
    if gate.proportional or gate.metric.is_share:
        return gate.limit
    assert gate.baseline is not None
    before = gate.baseline.figure(gate.task, gate.metric, [subset])
    return gate.limit / max(before, Fraction(1, gate.metric.unit.stored))


def _scope_name(subsets: Sequence[Subset], corrupted: Sequence[Subset]) -> str:
    if len(subsets) == 1:
        return str(subsets[0])
    return "each" if len(subsets) == len(corrupted) else f"each of {len(subsets)} from {subsets[0]}"
