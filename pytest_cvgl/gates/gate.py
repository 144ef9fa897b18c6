"""A gate: `[TASK] SCOPE [in GROUP]: METRIC OP LIMIT`, checked against what a run can measure."""

import math
import operator
import re
from dataclasses import dataclass, field
from fractions import Fraction

from pytest_cvgl.errors import NotMeasuredError, OptionError, unknown_name
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CLEAN, SCOPE_WORDS, SELECTOR_HINT, SELECTORS, Subset, selectors
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.metric import SHARE, UNITS, Metric

OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
SYNTAX = "Write [TASK] SCOPE [in GROUP]: METRIC OP LIMIT, as in 'clean: recall@1 >= 90%'."

_GATE = re.compile(
    r"(?P<scope>[^:]+?)(?:\s+in\s+(?P<group>.+?))?\s*:"
    r"(?P<metric>[^:<>=!]+)(?P<op>[<>=!]+)\s*(?P<limit>.+)"
)
_UNITS = {unit.symbol: unit for unit in UNITS}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e-?\d\d?)?"
_LIMIT = re.compile(rf"(?P<number>{_NUMBER})\s*(?P<unit>{'|'.join(_UNITS)}|)")


@dataclass(frozen=True)
class Gate:
    """A limit that one metric must meet, on some subsets of a run.

    A gate is parsed from its text before any scoring, against blank results, so that a mistake is
    refused at once. It never changes afterwards. It has one *case* for each subset that it judges
    alone, or a single case for their mean, and `judge` gives each case a `Verdict`.
    """

    text: str
    task: str
    scope: str
    subsets: tuple[Subset, ...]
    each: bool  # every subset on its own, or their mean
    group: str | None
    metric: Metric
    op: str
    limit: Fraction
    baseline: Results | None = field(default=None, repr=False)  # makes the limit one on the drop
    proportional: bool = False  # the limit is a share of the baseline's error
    significance: float = 0  # of each case's paired test
    risk: float = 0  # of deciding a case early and wrongly; 0 forbids it

    def cases(self) -> dict[str, tuple[Subset, ...]]:
        """Each case's name, and the subsets whose mean that case judges."""
        if self.each:
            return {str(subset): (subset,) for subset in self.subsets}
        return {self.scope: self.subsets}

    def needs(self, case: str) -> tuple[Subset, ...]:
        clean = [CLEAN] if self.metric.is_rce or self.metric.has_threshold else []
        return tuple(dict.fromkeys([*clean, *self.cases()[case]]))

    def allows(self, value: Fraction | float, limit: Fraction | None = None) -> bool:
        return bool(OPERATORS[self.op](value, self.limit if limit is None else limit))


def parse_gate(text: str, results: Results, baseline: Results | None = None) -> Gate:
    """Parse a gate for a run. Blank results are enough to tell what that run will measure."""
    text = " ".join(text.split())
    try:
        parts = _GATE.fullmatch(text.replace("≥", ">=").replace("≤", "<=").replace("°", "deg"))
        if not parts:
            raise OptionError(SYNTAX)
        if parts["op"] not in OPERATORS:
            raise OptionError(f"{parts['op']} is not one of {', '.join(OPERATORS)}.")
        task, scope = _split_task(parts["scope"])
        drop = re.fullmatch(r"drop\((.+)\)", parts["metric"].strip())
        if drop and not baseline:
            raise OptionError("A drop is measured from a baseline. Name one with --cvgl-baseline.")
        task, metric = results.resolve(drop[1] if drop else parts["metric"].strip(), task)
        if metric.is_rce and scope == str(CLEAN):
            raise OptionError("The RCE of clean images is always 0. Gate their recall or error.")
        limit, proportional = _parse_limit(parts["limit"], metric, is_drop=bool(drop))
        each, subsets = parse_scope(scope, results)
        gate = Gate(
            text,
            task,
            scope,
            subsets,
            each,
            parts["group"],
            metric,
            parts["op"],
            limit,
            baseline if drop else None,
            proportional,
        )
        return checked(gate, results)
    except (OptionError, NotMeasuredError) as error:
        raise OptionError(f"In the gate {text!r}:\n  {error}") from None


def _split_task(words: str) -> tuple[str | None, str]:
    first, _, rest = words.partition(" ")
    if first in TASKS:
        if not rest:
            raise OptionError(f"Name a scope after the task, as in '{first} clean'.")
        return first, rest
    if rest and first != "each" and "," not in words:
        raise unknown_name("word", first, [*TASKS, "each"], SYNTAX)
    return None, words


def parse_scope(scope: str, results: Results) -> tuple[bool, tuple[Subset, ...]]:
    first, _, rest = scope.partition(" ")
    words = (rest or "selected") if first == "each" else scope
    if "," not in words and words not in (*SCOPE_WORDS, *SELECTORS):
        known = [*SCOPE_WORDS, *selectors(results.own_corruptions)]  # reads the entry points
        if words not in known:
            hint = f"{SELECTOR_HINT} Also: mean, selected, each."
            raise unknown_name("scope", words, known, hint)
    subsets = results.scope(words)
    return first == "each" or len(subsets) == 1, subsets


def _parse_limit(text: str, metric: Metric, is_drop: bool) -> tuple[Fraction, bool]:
    """The limit, and whether it is a share of the baseline's error."""
    parts, own = _LIMIT.fullmatch(text), metric.unit.symbol
    if not parts:
        example = "5" if metric.is_error else "0.25 or 25%"
        raise OptionError(f"The limit {text!r} is not one number. Write it like {example}.")
    symbol, may_be_proportional = parts["unit"], metric.is_error and is_drop
    if may_be_proportional and not symbol:
        raise OptionError(
            f"Give the unit: write 5% for a share of the baseline's error, or 0.5{own} for a fixed "
            "amount."
        )
    proportional = may_be_proportional and symbol == SHARE.symbol
    if symbol not in ("", own) and not proportional:
        is_in = f"in {metric.unit.name}" if metric.is_error else f"not in {_UNITS[symbol].name}"
        raise OptionError(f"{metric} is {is_in}.")
    return Fraction(parts["number"]) / (100 if symbol == SHARE.symbol else 1), proportional


def checked(gate: Gate, results: Results) -> Gate:
    """Refuse a gate that this run cannot evaluate, or that could go only one way."""
    metric, limit, gallery_size = gate.metric, gate.limit, results.provenance["gallery_size"]
    results.resolve(metric, gate.task)
    results.require_planned(gate.subsets)
    if gate.group is not None:
        results.members(gate.group)
    if gate.baseline and metric.is_rce:
        raise OptionError(
            "An RCE cannot be compared with the baseline. Compare a share or an error, as in "
            "drop(recall@1)."
        )
    if gate.baseline:
        _check_comparable(gate, gate.baseline, results)
    name = f"drop({metric})" if gate.baseline else str(metric)
    higher_is_better = metric.higher_is_better and not gate.baseline
    if gate.op.startswith(">") != higher_is_better:
        better, op = ("higher", ">=") if higher_is_better else ("lower", "<=")
        raise OptionError(
            f"A {better} {name} is better, so {gate.op} would pass a broken model. Write {op}."
        )
    if not metric.is_error and abs(limit) > 1:
        raise OptionError(
            f"{name} is a fraction, so a limit of {float(limit):g} could never fail or never "
            f"pass. Write {float(limit / 100):g} or {float(limit):g}%."
        )
    largest = math.inf if gate.proportional else metric.unit.largest
    best, worst = (1, 0) if higher_is_better else (-metric.is_rce, largest)
    if gate.allows(worst) or not gate.allows(best):
        outcome = "fail" if gate.allows(worst) else "pass"
        raise OptionError(
            f"{name} {gate.op} {float(limit):g} could never {outcome}. Move the limit."
        )
    if metric.source.endswith("rank") and metric.cutoff(results.one_percent) >= gallery_size:
        raise OptionError(
            f"{metric.base} is always 100% among {gallery_size} tiles. "
            "Gate the recall at a lower K."
        )
    return gate


def _check_comparable(gate: Gate, baseline: Results, results: Results) -> None:
    metric, advice = gate.metric, "Make a baseline with this run's settings, or drop the gate."
    if metric.source not in baseline.sources[gate.task]:
        raise OptionError(f"The baseline does not measure {metric}. {advice}")
    if metric.has_threshold and baseline.provenance["queries"] != results.provenance["queries"]:
        raise OptionError(
            f"The baseline fixed its threshold of confidence on other queries, so its {metric} "
            f"does not compare. {advice}"
        )
    if metric.statistic == "auroc":
        for subset in gate.subsets:
            if "confidence_step" not in baseline.outcomes[gate.task, subset]:
                raise OptionError(f"The baseline did not score {subset} itself. {advice}")
