"""`report.html`: one file that works offline, with no script."""

import base64
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import jinja2

from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.reports import charts, paper, sentences, tables
from pytest_cvgl.results.examples import Example
from pytest_cvgl.tasks import TASKS


def html(judgements: Mapping[str, Judgement], examples: Sequence[Example]) -> str:
    # A package loader would go through the import system, which pytest's rewriting replaces.
    templates = jinja2.FunctionLoader(
        lambda name: (files(__package__) / "templates" / name).read_text("utf-8")
    )
    environment = jinja2.Environment(
        loader=templates,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    by_protocol: dict[str, dict[str, Judgement]] = {}
    for name, judgement in judgements.items():
        by_protocol.setdefault(sentences.benchmark(judgement.results), {})[name] = judgement
    sections = [
        section | {"benchmark": benchmark if len(by_protocol) > 1 else ""}
        for benchmark, own in by_protocol.items()
        for task in TASKS
        if (section := _section(own, task, examples if next(iter(judgements)) in own else ()))
    ]
    return environment.get_template("report.html").render(
        judgements=judgements,
        sections=sections,
        sentences=sentences,
        columns=paper.COLUMNS,
    )


def _section(
    judgements: Mapping[str, Judgement], task: str, examples: Sequence[Example]
) -> dict[str, Any] | None:
    own = {
        name: judgement for name, judgement in judgements.items() if judgement.results.scored(task)
    }
    runs = {name: judgement.results for name, judgement in own.items()}
    if not runs:
        return None
    published = paper.published_rows(runs) if task == "retrieval" else []
    return {
        "task": task,
        "metric": tables.title(TASKS[task].headline),
        "rce_metric": TASKS[task].rce_base,
        "overviews": {name: tables.overview(results, task) for name, results in runs.items()},
        "groups": {name: tables.by_group(results, task) for name, results in runs.items()},
        "heat_maps": [
            (name, tables.title(metric), charts.heat_map(judgement, task, metric))
            for name, judgement in own.items()
            for metric in judgement.results.headlines(task)
        ],
        "coverage": {name: charts.coverage_curves(run, task) for name, run in runs.items()},
        "changes": {name: charts.change_map(results, task) for name, results in runs.items()},
        "severity": charts.severity_curves(runs, task),
        "errors": {name: charts.error_curves(results, task) for name, results in runs.items()},
        "rce": charts.rce_by_category(runs, published, task),
        "rows": paper.own_rows(runs, task) + published if published or len(runs) > 1 else [],
        "examples": [example for example in examples if example.task == task],
    }
