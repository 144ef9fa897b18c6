"""Gates as assertions, for tests of your own.

Each takes one subset's `Score`, or `Results` with `subsets=` written like a gate's scope (the
default is `mean`). Each also fails if the run has a fault, such as a lost worker, or if the model
is no better than guessing at the task in question.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Literal, TypeAlias

from pytest_cvgl.errors import NotMeasuredError, OptionError
from pytest_cvgl.gates.assembly import (
    compared_by_default,
    default_tolerance,
    drop_gate,
    with_shared_risks,
)
from pytest_cvgl.gates.baseline import aligned_baseline, as_baseline
from pytest_cvgl.gates.gate import Gate, checked, parse_gate, parse_scope
from pytest_cvgl.gates.judgement import judge_by
from pytest_cvgl.results.summary import average_of
from pytest_cvgl.results.table import Results, Score
from pytest_cvgl.subsets import CLEAN
from pytest_cvgl.tasks.metric import Metric, recall, within

__tracebackhide__ = True

Selection: TypeAlias = str | Iterable[str] | None


def assert_rce_below(
    scored: Score | Results,
    limit: float,
    *,
    metric: str | None = None,
    subsets: Selection = None,
    task: str | None = None,
    group: str | None = None,
) -> None:
    """RCE is on `metric`: by default `recall@1` for retrieval and `within@5m` for localization."""
    _assert(scored, f"rce({metric})" if metric else "rce", "<", limit, subsets, task, group)


def assert_recall_above(
    scored: Score | Results,
    limit: float,
    k: int | Literal["1%"] = 1,
    *,
    subsets: Selection = None,
    group: str | None = None,
) -> None:
    """The true tile is among the first `k` for more than the fraction `limit` of the queries."""
    _assert(scored, recall(k), ">", limit, subsets, None, group)


def assert_error_below(
    scored: Score | Results,
    metres: float,
    statistic: str = "median",
    *,
    subsets: Selection = None,
    task: str | None = None,
    group: str | None = None,
) -> None:
    """The `mean`, the `median` or a percentile such as `p95` of the error is under `metres`."""
    _assert(scored, f"{statistic}_error", "<", metres, subsets, task, group)


def assert_localized_within(
    scored: Score | Results,
    metres: float,
    share: float,
    *,
    subsets: Selection = None,
    task: str | None = None,
    group: str | None = None,
) -> None:
    """At least the fraction `share` of the errors are under `metres`."""
    _assert(scored, within(metres), ">=", share, subsets, task, group)


def assert_meets(
    scored: Score | Results,
    condition: str,
    *,
    subsets: Selection = None,
    task: str | None = None,
    group: str | None = None,
) -> None:
    """Any metric meets a limit, written as in a gate: `"median_heading_error < 3deg"`."""
    results, scope = _results_and_scope(scored, subsets)
    where = " ".join(filter(None, [task, scope, group and f"in {group}"]))
    gate = parse_gate(f"{where}: {condition}", results, results.baseline)
    _enforce([replace(with_shared_risks([gate])[0], risk=0)], results)


def assert_no_regression(
    scored: Score | Results,
    baseline: Results | str | Path | None = None,
    *,
    tolerance: float | None = None,
    metric: str | None = None,
    subsets: Selection = None,
    task: str | None = None,
    group: str | None = None,
) -> None:
    """Compare query by query with a baseline, by default that of `--cvgl-baseline`.

    On results, the default scope is clean, each subset and their mean. `tolerance` is a fraction:
    0.01 is one point of a share, or 1% of an error. A drop past the tolerance passes only if it
    could be noise and is past by at most 2 points, or by 10% of the baseline's error.
    """
    results, scope = _results_and_scope(scored, subsets)
    aligned = aligned_baseline(as_baseline(baseline), results) if baseline else results.baseline
    if aligned is None:
        raise OptionError("There is no baseline. Pass one, or name it with --cvgl-baseline.")
    if metric:
        compared = [results.resolve(metric, task)]
    else:
        compared = [
            (own, default)
            for own in results.tasks_meant(task)
            for default in compared_by_default(aligned, own)
        ]
    scopes = [scope]
    if isinstance(scored, Results) and subsets is None:
        corrupted = results.subsets[1:]
        scopes = ["clean", "each", average_of(corrupted)[0]][: 1 + len(corrupted)]

    def gate(scope: str, task: str, metric: Metric) -> Gate:
        limit = default_tolerance(metric) if tolerance is None else _exact(tolerance)
        each, chosen = parse_scope(scope, results)
        whole = drop_gate(aligned, results, task, metric, limit, scope, each, chosen)
        return replace(whole, group=group)

    gates = [gate(scope, *pair) for pair in compared for scope in scopes]
    _enforce([replace(gate, risk=0) for gate in with_shared_risks(gates)], results)


def _assert(
    scored: Score | Results,
    name: str | Metric,
    op: str,
    limit: float,
    subsets: Selection,
    task: str | None,
    group: str | None,
) -> None:
    results, scope = _results_and_scope(scored, subsets)
    task, metric = results.resolve(name, task)
    each, chosen = parse_scope(scope, results)
    text = f"{scope}: {metric} {op} {limit}"
    _enforce([Gate(text, task, scope, chosen, each, group, metric, op, _exact(limit))], results)


def _exact(limit: float) -> Fraction:
    if isinstance(limit, str):
        raise OptionError(f"In Python a limit is a number, not {limit!r}. Write 0.25 for 25%.")
    if not math.isfinite(limit):
        raise OptionError(f"A limit of {limit} could never fail or never pass.")
    return Fraction(str(limit))


def _enforce(gates: Sequence[Gate], results: Results) -> None:
    for gate in gates:
        try:
            checked(gate, results)
            results.require(gate.task, [CLEAN, *gate.subsets])
        except NotMeasuredError as error:
            raise AssertionError(f"Cannot evaluate {gate.text!r}.\n  {error}") from None
    judgement = judge_by(results, gates, [(g.text, case) for g in gates for case in g.cases()])
    tasks = {gate.task for gate in gates}
    elsewhere = [why for task, why in judgement.guessing.items() if task not in tasks]
    faults = (fault for fault in judgement.faults if fault not in elsewhere)
    messages = (verdict.message for verdict in judgement.verdicts.values())
    if failures := dict.fromkeys(filter(None, [*faults, *messages])):
        raise AssertionError("\n".join(failures))


def _results_and_scope(scored: Score | Results, subsets: Selection) -> tuple[Results, str]:
    if isinstance(scored, Results):
        if subsets is None:
            return scored, "mean"
        return scored, subsets if isinstance(subsets, str) else ",".join(map(str, subsets))
    if not isinstance(scored, Score):
        raise OptionError(f"Expected cvgl_score or cvgl_results, not {type(scored).__name__}.")
    if subsets is not None:
        raise OptionError(
            "A score belongs to one subset, so it takes no subsets=. Use subsets= with "
            "cvgl_results."
        )
    return scored.results, str(scored.subset)
