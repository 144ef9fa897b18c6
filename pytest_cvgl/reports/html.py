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
    sections = [_section(judgements, task, examples) for task in TASKS]
    return environment.get_template("report.html").render(
        judgements=judgements,
        sections=[s for s in sections if s],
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
        "heat_maps": {name: charts.heat_map(judgement, task) for name, judgement in own.items()},
        "changes": {name: charts.change_map(results, task) for name, results in runs.items()},
        "severity": charts.severity_curves(runs, task),
        "errors": {name: charts.error_curves(results, task) for name, results in runs.items()},
        "rce": charts.rce_by_category(runs, published, task),
        "rows": paper.own_rows(runs, task) + published if published or len(runs) > 1 else [],
        "examples": [example for example in examples if example.task == task],
    }
