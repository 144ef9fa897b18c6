"""Judging results by a gate."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_cvgl.errors import NotMeasuredError
from pytest_cvgl.gates.early_stopping import decide
from pytest_cvgl.gates.gate import Gate
from pytest_cvgl.gates.regression import Comparison
from pytest_cvgl.results.intervals import interval
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CLEAN, Subset, abbreviate


class Verdict(NamedTuple):
    gate: str
    case: str
    passed: bool
    measured: str | None
    message: str


def judge(gate: Gate, case: str, results: Results) -> Verdict:
    """A gate that cannot be evaluated fails."""
    where = f"{case} in {gate.group}" if gate.group else case
    try:
        results.require(gate.task, gate.needs(case))
        early = _early_decision(gate, case, results)
        judge_case = _against_baseline if gate.baseline else _against_limit
        passed, measured, lines = judge_case(gate, gate.cases()[case], results, early)
    except NotMeasuredError as error:
        return Verdict(
            gate.text, case, False, None, f"{where}: cannot evaluate {gate.text!r}.\n  {error}"
        )
    message = "" if passed else f"{where}: " + "\n  ".join([*lines, f"gate: {gate.text}"])
    return Verdict(
        gate.text, case, passed, measured if early is None else f"about {measured}", message
    )


def _early_decision(gate: Gate, case: str, results: Results) -> bool | None:
    """None if every query was scored."""
    if not any(map(results.is_estimate, gate.needs(case))):
        return None
    decision = decide(gate, case, results) if gate.risk else None
    if decision is None:
        raise NotMeasuredError("Scoring stopped early, before this was decided. Score it in full.")
    return decision


def _sample(gate: Gate, subsets: Sequence[Subset], results: Results) -> str:
    count = min(len(results.per_query(gate.task, gate.metric, s, gate.group)) for s in subsets)
    estimate = "estimated from " * any(map(results.is_estimate, subsets))
    return f"{estimate}{count:,} {'synthetic ' * results.provenance['synthetic']}queries"


def _against_limit(
    gate: Gate, subsets: Sequence[Subset], results: Results, early: bool | None
) -> tuple[bool, str, Iterator[str]]:
    metric, plain = gate.metric, gate.metric.plain()
    value = results.figure(gate.task, metric, subsets, gate.group)

    def plain_value(*over: Subset) -> float:
        return float(results.figure(gate.task, plain, over, gate.group))

    def explanation() -> Iterator[str]:
        yield f"{metric} is {metric.show(value)}, but must be {gate.op} {metric.show(gate.limit)}"
        if CLEAN not in subsets:
            here = f"{plain.show(plain_value(*subsets))} here and " * metric.is_rce
            yield f"{plain} is {here}{plain.show(plain_value(CLEAN))} on clean images"
        low, high = map(metric.show, interval(results, gate.task, metric, subsets, gate.group))
        yield f"95% interval: {low} to {high} ({_sample(gate, subsets, results)})"
        if len(subsets) > 1:
            worst = sorted(subsets, key=plain_value, reverse=plain.in_metres)[:3]
            yield "worst: " + ", ".join(f"{s} {plain.show(plain_value(s))}" for s in worst)

    return gate.allows(value) if early is None else early, metric.show(value), explanation()


def _against_baseline(
    gate: Gate, subsets: Sequence[Subset], results: Results, early: bool | None
) -> tuple[bool, str, Iterator[str]]:
    comparison, metric = Comparison(gate, subsets, results), gate.metric
    drop, show = comparison.drop, comparison.show
    past = not gate.allows(drop, comparison.tolerance)
    unsupported = past and early is None and not comparison.supported
    passed = (not past or (unsupported and comparison.excusable)) if early is None else early

    def explanation() -> Iterator[str]:
        yield (
            f"{'inconclusive: ' * unsupported}{metric} is {show(drop)} worse than the baseline, "
            f"past the tolerance of {show(comparison.tolerance)}"
        )
        before, after = map(metric.show, (comparison.before, comparison.after))
        yield f"{before} in the baseline, {after} now"
        low, high = map(show, comparison.interval)
        yield f"95% interval of the drop: {low} to {high} ({_sample(gate, subsets, results)})"
        if unsupported and comparison.whole_split:
            yield "The dataset is too small to confirm it, but such a drop cannot pass."
        elif unsupported:
            needed = comparison.queries_needed
            yield f"This sample cannot tell that from noise: use --cvgl-queries={needed}."
        if len(subsets) > 1:
            drops = {subset: Comparison(gate, [subset], results).drop for subset in subsets}
            worst = sorted(drops, key=drops.__getitem__, reverse=True)[:3]
            yield "worst: " + ", ".join(f"{subset} {show(drops[subset])}" for subset in worst)
        worse, better = comparison.worst_queries(), int((comparison.worsening < 0).sum())
        yield f"queries: {better:,} better, {len(worse):,} worse ({abbreviate(worse, 3)})"

    return passed, show(drop) + ", within noise" * (unsupported and passed), explanation()
