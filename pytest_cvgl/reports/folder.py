"""The files that people read, beside `results.json`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.reports.html import html
from pytest_cvgl.reports.markdown import markdown
from pytest_cvgl.reports.paper import as_csv, as_latex, own_rows
from pytest_cvgl.results.examples import Example
from pytest_cvgl.storage import has_mark, refuse_to_replace, write_whole
from pytest_cvgl.tasks import TASKS

_FILES = ("report.html", "table.csv", "table.tex", "summary.md")
_MARKS = {"report.html": b'content="pytest-cvgl"', "table.csv": b"model,metric,clean,snow,"}


def has_reports(folder: Path) -> bool:
    return any(has_mark(folder / name, mark) for name, mark in _MARKS.items())


def check_report_folder(folder: Path) -> None:
    if not has_reports(folder):
        refuse_to_replace(*(folder / name for name in _FILES))


def remove_reports(folder: Path) -> None:
    for name in _FILES if has_reports(folder) else ():
        (folder / name).unlink(missing_ok=True)


def write_reports(
    folder: Path, judgements: Mapping[str, Judgement], examples: Sequence[Example] = ()
) -> None:
    runs = {name: judgement.results for name, judgement in judgements.items()}
    rows = [row for task in TASKS for row in own_rows(runs, task)]
    texts = (
        html(judgements, examples),
        as_csv(rows),
        as_latex(rows),
        markdown([*judgements.values()]),
    )
    for name, text in zip(_FILES, texts, strict=True):
        write_whole(folder / name, text.encode())
