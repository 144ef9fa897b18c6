"""The page's maps of subsets, and what each of their cells opens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pytest_cvgl.gates.culprits import show_command
from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.reports.changes import STATES, changes_of, compared_metrics
from pytest_cvgl.results.breakage import Breakage
from pytest_cvgl.results.examples import Example
from pytest_cvgl.results.intervals import interval
from pytest_cvgl.results.summary import figure_or_none
from pytest_cvgl.subsets import CLEAN, Subset
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.metric import Metric

_QUERIES_LISTED = 3


class Cell(NamedTuple):
    text: str
    detail: str = ""
    harm: float = 0  # from -1, much better than clean, to 1, much worse
    state: str = ""  # in a map of changes
    gates: Sequence[int] = ()  # the numbers of the gates that it fails


class Map(NamedTuple):
    metric: Metric
    failed_gates: Sequence[int]  # the numbers of those on this metric
    scores: dict[Subset, Cell]
    changed_metric: Metric  # the same metric, if that is compared with a baseline
    changes: dict[Subset, Cell]


class Culprit(NamedTuple):
    query: str
    story: str
    command: str
    example: Example | None


class Detail(NamedTuple):
    """What a cell opens."""

    sentence: str  # how many queries broke
    failures: list[str]
    culprits: list[Culprit]


def maps_of(judgement: Judgement, task: str) -> list[Map]:
    """A map for each headline or gated metric. That of the worst failure comes first."""
    results, gates = judgement.results, {g.text: g for g in judgement.gates if g.task == task}
    failed = [gates[verdict.gate].metric for verdict in judgement.failed if verdict.gate in gates]
    metrics = dict.fromkeys(
        [*failed[:1], *results.headlines(task), *(g.metric for g in gates.values())]
    )
    compared = {
        metric: _changes(judgement, task, metric) for metric in compared_metrics(judgement, task)
    }
    maps = []
    for metric in (metric for metric in metrics if metric.source in results.sources[task]):
        scores = {
            subset: _score(judgement, task, metric, subset) for subset in results.scored(task)
        }
        scores |= {subset: Cell("error") for subset in results.failures}
        failed_gates = []
        for number, gate in enumerate(judgement.gates, 1):
            cases = (
                judgement.cases(gate, "failed")
                if (gate.task, gate.metric) == (task, metric)
                else []
            )
            failed_gates += [number] if cases else []
            for subset in (gate.cases()[case][0] for case in cases if gate.each):
                scores[subset] = scores[subset]._replace(gates=[*scores[subset].gates, number])
        changed = metric if metric in compared else next(iter(compared), metric)
        maps.append(Map(metric, failed_gates, scores, changed, compared.get(changed, {})))
    return maps


def _changes(judgement: Judgement, task: str, metric: Metric) -> dict[Subset, Cell]:
    scored = judgement.results.scored(task)
    changes = changes_of(judgement, task, metric, [[subset] for subset in scored])
    return {
        subset: Cell(f"{STATES[c.state][0]} {c.text}".strip(), c.interval_text, state=c.state)
        for subset, c in zip(scored, changes, strict=True)
        if c
    }


def _score(judgement: Judgement, task: str, metric: Metric, subset: Subset) -> Cell:
    results = judgement.results
    value, clean = (figure_or_none(results, task, metric, [own]) for own in (subset, CLEAN))
    if value is None:
        return Cell("n/a")
    text = metric.cell(value)
    detail = " to ".join(map(metric.cell, interval(results, task, metric, [subset])))
    if results.is_estimate(subset):
        text, detail = f"~{text}", f"{detail}, n={results.count(subset):,}"
    scale = 1 if metric.is_rce or metric.counts_failures else max(value, clean or 0) or 1
    harm = 0 if clean is None else metric.worse * (value - clean) / scale
    return Cell(text, detail, float(np.clip(harm, -1, 1)))


def details_of(
    judgement: Judgement, task: str, examples: Sequence[Example]
) -> dict[Subset, Detail]:
    results, texts = judgement.results, {gate.text for gate in judgement.gates if gate.task == task}
    pictured = {(e.subset, e.position): e for e in examples if e.task == task}
    details = {
        s: Detail("This subset could not be scored.", [why], [])
        for s, why in results.failures.items()
    }
    for subset in results.scored(task):
        breakage, culprits = Breakage(results, results.baseline, task, subset), []
        for position in breakage.worst[:_QUERIES_LISTED].tolist():
            query, example = results.truth.ids[position], pictured.get((str(subset), position))
            command = show_command(results, subset, query)
            culprits.append(Culprit(query, breakage.story(position), command, example))
        failures = [
            v.message for v in judgement.failed if v.case == str(subset) and v.gate in texts
        ]
        details[subset] = Detail(_count(breakage), failures, culprits)
    return details


def _count(breakage: Breakage) -> str:
    broke, mended = (int((sign * breakage.changes > 0).sum()) for sign in (1, -1))
    some, share = f"{broke:,} of {len(breakage.changes):,} queries", TASKS[breakage.task].rce_base
    if breakage.reference is None:
        return f"{some} are wrong by {share}." if broke else f"No query is wrong by {share}."
    where = "in the baseline" if breakage.baseline else "on the clean image"
    meaning = f"right {where} and wrong here, going by {share}"
    rest = f" {mended:,} went the other way." if mended else ""
    if broke:
        return f"{some} broke: they are {meaning}.{rest}"
    rest += " These lost the most ground." if len(breakage.worst) else ""
    return f"No query broke: none is {meaning}.{rest}"
