"""The files that people read, beside `results.json`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.reports.html import html
from pytest_cvgl.reports.markdown import markdown
from pytest_cvgl.reports.paper import as_csv, as_latex, own_rows
from pytest_cvgl.results.examples import Example
from pytest_cvgl.storage import write_whole
from pytest_cvgl.tasks import TASKS


def write_reports(
    folder: Path, judgements: Mapping[str, Judgement], examples: Sequence[Example] = ()
) -> None:
    runs = {name: judgement.results for name, judgement in judgements.items()}
    rows = [row for task in TASKS for row in own_rows(runs, task)]
    for name, text in {
        "summary.md": markdown(list(judgements.values())),
        "report.html": html(judgements, examples),
        "table.csv": as_csv(rows),
        "table.tex": as_latex(rows),
    }.items():
        write_whole(folder / name, text.encode())
