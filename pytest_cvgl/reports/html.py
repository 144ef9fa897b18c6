"""`report.html`: one file that works offline, with no script."""

import base64
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.reports import maps, sentences, tables
from pytest_cvgl.reports.changes import STATES
from pytest_cvgl.reports.charts import Chart
from pytest_cvgl.reports.kept_pictures import stamp_of
from pytest_cvgl.reports.paper.table import DIFFERS, PaperTable
from pytest_cvgl.results.examples import QUERY_LABEL, Example
from pytest_cvgl.subsets import CLEAN, MIXED, subsets_of
from pytest_cvgl.tasks import TASKS


class Section(NamedTuple):
    """The tables and figures of runs that compare. A figure has a file in each format."""

    title: str
    note: str
    tables: Sequence[PaperTable]
    figures: Sequence[tuple[Chart, Mapping[str, bytes]]]


def html(
    judgements: Mapping[str, Judgement], sections: Sequence[Section], examples: Sequence[Example]
) -> str:
    from pytest_cvgl.reports.drawing import for_a_page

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
    environment.filters["drawing"] = for_a_page
    environment.globals |= {"STATES": STATES, "DIFFERS": DIFFERS, "QUERY_LABEL": QUERY_LABEL}
    first = next(iter(judgements.values()))
    runs = {
        name: [
            _task_of_run(judgement, task, examples if judgement is first else ())
            for task in judgement.results.tasks
            if judgement.results.scored(task)
        ]
        for name, judgement in judgements.items()
    }
    return environment.get_template("report.html").render(
        judgements=judgements,
        runs=runs,
        sections=sections,
        sentences=sentences,
        tables=tables,
        stamp=stamp_of(first.results),
    )


def _task_of_run(judgement: Judgement, task: str, examples: Sequence[Example]) -> dict[str, Any]:
    results = judgement.results
    lone = {str(subset): [subset] for subset in (CLEAN, MIXED) if results.is_settled(subset)}
    return {
        "task": task,
        "rce_base": TASKS[task].rce_base,
        "layout": lone | {name: subsets_of(name) for name in tables.corruptions(results)},
        "maps": maps.maps_of(judgement, task),
        "details": maps.details_of(judgement, task, examples),
        "overview": tables.overview(results, task),
        "meanings": sentences.meanings(results.metrics(task)),
        "groups": tables.by_group(results, task),
        "group_grids": {
            group: tables.grid_of_group(results, task, group) for group in tables.groups_of(results)
        },
    }
