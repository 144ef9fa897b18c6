"""Gates as assertions, for tests of your own.

Each takes one subset's `Score`, or `Results` with `subsets=` written like a gate's scope (the
default is `mean`). Each also fails for a model that is no better than guessing.
"""

import math
from fractions import Fraction
from typing import Literal

from pytest_cvgl.errors import NotMeasuredError, OptionError
from pytest_cvgl.gates.gate import build_gate
from pytest_cvgl.gates.guessing import no_better_than_guessing
from pytest_cvgl.gates.verdicts import judge
from pytest_cvgl.results.metrics import Metric, recall, within
from pytest_cvgl.results.table import Results, Score

__tracebackhide__ = True


def assert_rce_below(
    scored: Score | Results,
    limit: float,
    *,
    metric: str | None = None,
    subsets: str | None = None,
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
    subsets: str | None = None,
    group: str | None = None,
) -> None:
    """The true tile is among the first `k` for more than the fraction `limit` of the queries."""
    _assert(scored, recall(k), ">", limit, subsets, None, group)


def assert_error_below(
    scored: Score | Results,
    metres: float,
    statistic: Literal["mean", "median", "p95"] = "median",
    *,
    subsets: str | None = None,
    task: str | None = None,
    group: str | None = None,
) -> None:
    """That statistic of the error is under `metres`."""
    _assert(scored, f"{statistic}_error", "<", metres, subsets, task, group)


def assert_localized_within(
    scored: Score | Results,
    metres: float,
    share: float,
    *,
    subsets: str | None = None,
    task: str | None = None,
    group: str | None = None,
) -> None:
    """At least the fraction `share` of the errors are under `metres`."""
    _assert(scored, within(metres), ">=", share, subsets, task, group)


def _assert(
    scored: Score | Results,
    name: str | Metric,
    op: str,
    limit: float,
    subsets: str | None,
    task: str | None,
    group: str | None,
) -> None:
    if not math.isfinite(limit):
        raise OptionError(f"A limit of {limit} could never fail or never pass.")
    results, scope = _results_and_scope(scored, subsets)
    task, metric = results.resolve(name, task)
    text = f"{scope}: {metric} {op} {limit}"
    try:
        gate = build_gate(results, text, task, scope, group, metric, op, Fraction(str(limit)))
        guessing = no_better_than_guessing(results, task)
    except NotMeasuredError as error:
        raise AssertionError(f"Cannot evaluate {text!r}.\n  {error}") from None
    verdicts = [judge(gate, case, results) for case in gate.cases()]
    failures = [guessing] if guessing else [v.message for v in verdicts if not v.passed]
    if failures:
        raise AssertionError("\n".join(failures))


def _results_and_scope(scored: Score | Results, subsets: str | None) -> tuple[Results, str]:
    if isinstance(scored, Results):
        return scored, subsets or "mean"
    if not isinstance(scored, Score):
        raise OptionError(f"Expected cvgl_score or cvgl_results, not {type(scored).__name__}.")
    if subsets is not None:
        raise OptionError("A score is one subset's. Use subsets= with cvgl_results.")
    return scored.results, str(scored.subset)
