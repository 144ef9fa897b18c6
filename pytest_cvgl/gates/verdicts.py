"""Judging results by a gate."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from pytest_cvgl.errors import NotMeasuredError
from pytest_cvgl.gates.culprits import trail_to_worst_query
from pytest_cvgl.gates.early_stopping import decide
from pytest_cvgl.gates.gate import Gate
from pytest_cvgl.gates.regression import Comparison
from pytest_cvgl.results.intervals import interval
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CLEAN, Subset


class Verdict(NamedTuple):
    """Whether one case of a gate passed, and why not if it failed."""

    gate: str  # the gate's text
    case: str
    passed: bool
    measured: str | None  # for display; None if the gate could not be evaluated
    message: str  # empty if the case passed
    excused: float | None = None  # a drop that passed only as noise: in the metric's unit
    shortfall: str = ""  # how far a failed case is from its limit, for display
    gravity: float = math.inf  # the same as a fraction, so that cases of any unit can be ranked


class _Ruling(NamedTuple):
    """A verdict before it is worded. The explanation is costly, so only a failure reads it."""

    passed: bool
    measured: str
    explanation: Iterator[str]
    by_harm: Callable[[], list[Subset]]  # its subsets, worst first
    gap: Fraction  # from the limit, in the metric's unit
    scale: Fraction  # the error that the gap is a part of
    excused: float | None = None


def verdict_on(gate: Gate, case: str, results: Results) -> Verdict:
    """Judge one case of a gate. A gate that cannot be evaluated fails."""
    where = _where(gate, case)
    try:
        results.require(gate.task, gate.needs(case))
        early = _early_decision(gate, case, results)
        judge_case = _against_baseline if gate.baseline else _against_limit
        ruling = judge_case(gate, case, results, early)
    except NotMeasuredError as error:
        return Verdict(
            gate.text, case, False, None, f"{where}: cannot evaluate {gate.text!r}.\n  {error}"
        )
    metric, measured = gate.metric, ruling.measured if early is None else f"about {ruling.measured}"
    if ruling.passed:
        return Verdict(gate.text, case, True, measured, "", ruling.excused)
    trail = trail_to_worst_query(gate, ruling.by_harm()[0], results)
    message = f"{where}: " + "\n  ".join([*ruling.explanation, f"gate: {gate.text}", *trail])
    shortfall = metric.show(ruling.gap) if metric.is_rce else metric.show_drop(ruling.gap)
    gravity = ruling.gap / (ruling.scale or 1) if metric.is_error else ruling.gap
    return Verdict(gate.text, case, False, measured, message, None, shortfall, float(gravity))


def _where(gate: Gate, case: str) -> str:
    return f"{case} in {gate.group}" if gate.group else case


def _early_decision(gate: Gate, case: str, results: Results) -> bool | None:
    """None if every query was scored."""
    if not any(map(results.is_estimate, gate.needs(case))):
        return None
    decision = decide(gate, case, results) if gate.risk else None
    if decision is None:
        raise NotMeasuredError(
            "Scoring stopped early, before this gate was decided. Run again without "
            "--cvgl-early-stop."
        )
    return decision


def _sample(gate: Gate, subsets: Sequence[Subset], results: Results) -> str:
    count = min(len(results.column(gate.task, s, gate.metric.source, gate.group)) for s in subsets)
    estimate = "estimated from " if any(map(results.is_estimate, subsets)) else ""
    kind = "synthetic queries" if results.provenance["synthetic"] else "queries"
    return f"{estimate}{count:,} {kind}"


def _against_limit(gate: Gate, case: str, results: Results, early: bool | None) -> _Ruling:
    metric, plain = gate.metric, gate.metric.plain()
    subsets = results.where_defined(gate.task, metric, gate.cases()[case], gate.group)
    value = results.figure(gate.task, metric, subsets, gate.group)

    def plain_value(*over: Subset) -> float:
        return float(results.figure(gate.task, plain, over, gate.group))

    def by_harm() -> list[Subset]:
        return sorted(subsets, key=plain_value, reverse=not plain.higher_is_better)

    def explanation() -> Iterator[str]:
        name = metric.over(len(subsets))
        yield f"{name} is {metric.show(value)}, but must be {gate.op} {metric.show(gate.limit)}"
        if CLEAN not in subsets:
            here = f"{plain.show(plain_value(*subsets))} here and " if metric.is_rce else ""
            with suppress(NotMeasuredError):  # a perfect model has no AUROC
                yield f"{plain} is {here}{plain.show(plain_value(CLEAN))} on clean images"
        low, high = map(metric.show, interval(results, gate.task, metric, subsets, gate.group))
        yield f"95% interval: {low} to {high} ({_sample(gate, subsets, results)})"
        if len(subsets) > 1:
            worst = by_harm()[:3]
            yield "worst: " + ", ".join(f"{s} {plain.show(plain_value(s))}" for s in worst)

    passed = gate.allows(value) if early is None else early
    return _Ruling(
        passed, metric.show(value), explanation(), by_harm, abs(value - gate.limit), value
    )


def _against_baseline(gate: Gate, case: str, results: Results, early: bool | None) -> _Ruling:
    comparison, metric = Comparison(gate, gate.cases()[case], results), gate.metric
    subsets, drop, show = comparison.drop.subsets, comparison.drop.size, metric.show_drop
    finding = comparison.finding if early is None else None

    @cache
    def drop_in(subset: Subset) -> Fraction:
        return Comparison(gate, [subset], results).drop.size

    def by_harm() -> list[Subset]:
        return sorted(subsets, key=drop_in, reverse=True)

    def explanation() -> Iterator[str]:
        label = "inconclusive: " if finding == "inconclusive" else ""
        yield (
            f"{label}{metric.over(len(subsets))} is {show(drop)} worse than the baseline, "
            f"past the tolerance of {show(comparison.tolerance)}"
        )
        before, after = map(metric.show, (comparison.before, comparison.after))
        yield f"{before} in the baseline, {after} now"
        evidence = _drop_interval(comparison) if finding else "the full run would fail too"
        yield f"{evidence} ({_sample(gate, subsets, results)})"
        if finding == "inconclusive":
            yield from _remedies(comparison, case)
        if len(subsets) > 1:
            yield "worst: " + ", ".join(f"{s} {show(drop_in(s))}" for s in by_harm()[:3])
        better, worse = (int((sign * comparison.drop.changes > 0).sum()) for sign in (-1, 1))
        yield f"queries: {better:,} better, {worse:,} worse"

    passed = finding in ("tolerated", "excused") if early is None else early
    excused, gap = float(drop) if finding == "excused" else None, drop - comparison.tolerance
    return _Ruling(passed, show(drop), explanation(), by_harm, gap, comparison.after, excused)


def _drop_interval(comparison: Comparison) -> str:
    """The very interval that decided the case, with its level."""
    gate = comparison.gate
    decimals = max(0, math.ceil(-math.log10(200 * gate.significance)))
    name = f"{1 - 2 * gate.significance:.{decimals}%} interval of the drop"
    if not all(map(math.isfinite, comparison.interval)):
        return f"{name}: unbounded"
    low, high = (gate.metric.show_drop(end) for end in comparison.interval)
    return f"{name}: {low} to {high}"


def _remedies(comparison: Comparison, case: str) -> Iterator[str]:
    """What to do about an inconclusive drop."""
    if not comparison.whole_split:
        needed = comparison.queries_needed
        yield f"This sample cannot tell that from noise: use --cvgl-queries={needed}."
        return
    gate, drop = comparison.gate, comparison.drop.size
    yield "These queries cannot tell that from noise, but the drop is too large to excuse."
    if gate.metric.is_share and math.ceil(100 * drop) >= 100:  # such a gate could never fail
        yield "Compare the models on a dataset with more queries."
        return
    if gate.metric.is_share:
        limit = f"{math.ceil(100 * drop)}%"
    elif gate.proportional and comparison.before:
        limit = f"{math.ceil(100 * drop / comparison.before)}%"
    else:
        limit = f"{math.ceil(100 * drop) / 100:.2f}{gate.metric.unit.symbol}"
    named = len(comparison.run.tasks) > 1 or gate.text.startswith(f"{gate.task} ")
    task = f"{gate.task} " if named else ""
    yield "Compare the models on more queries, or accept the drop with a wider tolerance:"
    yield f"  {task}{_where(gate, case)}: drop({gate.metric}) <= {limit}"
