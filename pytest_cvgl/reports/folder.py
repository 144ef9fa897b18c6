"""The files that people read, beside `results.json`."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.reports.html import html
from pytest_cvgl.reports.markdown import markdown
from pytest_cvgl.reports.paper import as_csv, as_latex, own_rows
from pytest_cvgl.results.examples import Example
from pytest_cvgl.results.file import save_results
from pytest_cvgl.results.folder import (
    REPORTS,
    RESULTS,
    cannot_write,
    discard_earlier,
    refuse_foreign_reports,
)
from pytest_cvgl.storage import refuse_to_replace, write_whole
from pytest_cvgl.tasks import TASKS


def check_writable(folder: Path) -> None:
    """Refuse a report's folder before the run, and not after it."""
    try:
        refuse_to_replace(folder / RESULTS)
        refuse_foreign_reports(folder)
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise cannot_write(folder, error) from error


def save_with_reports(folder: Path, judgement: Judgement, examples: Iterable[Example]) -> None:
    """Save a run. Only results with all their subsets replace those that were set aside."""
    results = judgement.results
    save_results(results, folder / RESULTS)
    write_reports(folder, {results.provenance["model"]: judgement}, list(examples))
    if judgement.complete or results.record.get("shard_failed") is False:
        discard_earlier(folder, results.baseline.origin.file if results.baseline else None)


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
    for name, text in zip(REPORTS, texts, strict=True):
        write_whole(folder / name, text.encode())
