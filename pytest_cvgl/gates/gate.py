"""A gate: `[TASK] SCOPE [in GROUP]: METRIC OP LIMIT`, checked against what a run can measure."""

import operator
import re
from dataclasses import dataclass
from fractions import Fraction

from pytest_cvgl.errors import NotMeasuredError, OptionError, unknown_name
from pytest_cvgl.results.metrics import Metric
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CLEAN, SELECTOR_HINT, SELECTORS, Subset
from pytest_cvgl.tasks import TASKS

OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
SYNTAX = "Write [TASK] SCOPE [in GROUP]: METRIC OP LIMIT, as in 'clean: recall@1 >= 90%'."

_GATE = re.compile(
    r"(?P<scope>[^:]+?)(?:\s+in\s+(?P<group>.+?))?\s*:"
    r"(?P<metric>[^:<>=!]+)(?P<op>[<>=!]+)\s*(?P<limit>.+)"
)
_LIMIT = re.compile(r"(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:e-?\d\d?)?)\s*(?P<unit>%|m|)")


@dataclass(frozen=True)
class Gate:
    text: str
    task: str
    scope: str
    subsets: tuple[Subset, ...]
    each: bool  # every subset on its own, or their mean
    group: str | None
    metric: Metric
    op: str
    limit: Fraction

    def cases(self) -> dict[str, tuple[Subset, ...]]:
        """The things that it judges: each one's name, and the subsets that it is the mean of."""
        if self.each:
            return {str(subset): (subset,) for subset in self.subsets}
        return {self.scope: self.subsets}

    def allows(self, value: Fraction | float) -> bool:
        return bool(OPERATORS[self.op](value, self.limit))


def parse_gate(text: str, results: Results) -> Gate:
    """`results` may be blank: it tells which tasks, subsets, metrics and groups the run has."""
    text = " ".join(text.split())
    try:
        parts = _GATE.fullmatch(text.replace("≥", ">=").replace("≤", "<="))
        if not parts:
            raise OptionError(SYNTAX)
        if parts["op"] not in OPERATORS:
            raise OptionError(f"{parts['op']} is not one of {', '.join(OPERATORS)}.")
        task, scope = _split_task(parts["scope"])
        task, metric = results.resolve(parts["metric"].strip(), task)
        if metric.is_rce and scope == str(CLEAN):
            raise OptionError("The RCE of clean images is always 0. Gate their recall or error.")
        limit = _parse_limit(parts["limit"], metric)
        return build_gate(results, text, task, scope, parts["group"], metric, parts["op"], limit)
    except (OptionError, NotMeasuredError) as error:
        raise OptionError(f"In the gate {text!r}:\n  {error}") from None


def build_gate(
    results: Results,
    text: str,
    task: str,
    scope: str,
    group: str | None,
    metric: Metric,
    op: str,
    limit: Fraction,
) -> Gate:
    each, subsets = _parse_scope(scope, results)
    results.require_planned(subsets)
    if group is not None:
        results.members(group)
    gate = Gate(text, task, scope, subsets, each, group, metric, op, limit)
    _check_that_it_can_go_either_way(gate, results.provenance["gallery_size"])
    return gate


def _split_task(words: str) -> tuple[str | None, str]:
    first, _, rest = words.partition(" ")
    if first in TASKS:
        if not rest:
            raise OptionError(f"Name a scope after the task, as in '{first} clean'.")
        return first, rest
    if rest and first != "each" and "," not in words:
        raise unknown_name("word", first, [*TASKS, "each"], SYNTAX)
    return None, words


def _parse_scope(scope: str, results: Results) -> tuple[bool, tuple[Subset, ...]]:
    first, _, rest = scope.partition(" ")
    words = (rest or "selected") if first == "each" else scope
    known = ["mean", "selected", "each", *SELECTORS]
    if "," not in words and words not in known:
        raise unknown_name("scope", words, known, f"{SELECTOR_HINT} Also: mean, selected, each.")
    subsets = results.scope(words)
    return first == "each" or len(subsets) == 1, subsets


def _parse_limit(text: str, metric: Metric) -> Fraction:
    parts = _LIMIT.fullmatch(text)
    if not parts:
        example = "5" if metric.in_metres else "0.25 or 25%"
        raise OptionError(f"The limit {text!r} is not one number. Write it like {example}.")
    if parts["unit"] == ("%" if metric.in_metres else "m"):
        raise OptionError(f"{metric} is {'in metres' if metric.in_metres else 'not in metres'}.")
    return Fraction(parts["number"]) / (100 if parts["unit"] == "%" else 1)


def _check_that_it_can_go_either_way(gate: Gate, gallery_size: int) -> None:
    metric, limit = gate.metric, gate.limit
    if gate.op.startswith(">") != metric.is_share:
        better, op = ("higher", ">=") if metric.is_share else ("lower", "<=")
        raise OptionError(
            f"A {better} {metric} is better, so {gate.op} would pass a broken model. Write {op}."
        )
    if not metric.in_metres and abs(limit) > 1:
        raise OptionError(
            f"{metric} is a fraction, so a limit of {float(limit):g} could never fail or never "
            f"pass. Write {float(limit / 100):g} or {float(limit):g}%."
        )
    best, worst = (1, 0) if metric.is_share else (-1, 1) if metric.is_rce else (0, float("inf"))
    if gate.allows(worst) or not gate.allows(best):
        outcome = "fail" if gate.allows(worst) else "pass"
        raise OptionError(
            f"{metric} {gate.op} {float(limit):g} could never {outcome}. Move the limit."
        )
    if metric.source.endswith("rank") and metric.cutoff(gallery_size) >= gallery_size:
        raise OptionError(f"{metric.base} is always 100% among {gallery_size} tiles. Lower K.")
