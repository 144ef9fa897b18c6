"""The files that people read, beside `results.json`."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.reports.charts import charts_of
from pytest_cvgl.reports.comparison import Field, fields_of
from pytest_cvgl.reports.html import Section, html
from pytest_cvgl.reports.markdown import markdown
from pytest_cvgl.reports.paper import latex
from pytest_cvgl.reports.paper.across import tables_across
from pytest_cvgl.reports.paper.benchmark import sizes, tables_of
from pytest_cvgl.reports.sentences import name_of, task_title
from pytest_cvgl.reports.spreadsheets import table_csv
from pytest_cvgl.results.examples import Example
from pytest_cvgl.results.file import save_results
from pytest_cvgl.results.folder import (
    PAPER,
    PAPER_LIST,
    REPORTS,
    RESULTS,
    cannot_write,
    discard_earlier,
    refuse_foreign_reports,
    remove_paper,
)
from pytest_cvgl.storage import check_writable, refuse_to_replace, write_whole


def check_report_folder(folder: Path) -> None:
    """Refuse a report's folder before the run, and not after it."""
    try:
        refuse_to_replace(folder / RESULTS)
        refuse_foreign_reports(folder)
        check_writable(folder)
    except OSError as error:
        raise cannot_write(folder, error) from error


def save_with_reports(
    folder: Path, judgement: Judgement, examples: Callable[[], Sequence[Example]]
) -> None:
    """Save a run. Only results with all their subsets replace those that were set aside."""
    results = judgement.results
    save_results(results, folder / RESULTS)
    write_reports(folder, {name_of(results): judgement}, examples())
    if judgement.complete or results.record.get("shard_failed") is False:
        discard_earlier(folder, results.baseline.origin.file if results.baseline else None)


def write_reports(
    folder: Path,
    judgements: Mapping[str, Judgement],
    examples: Sequence[Example] = (),
    with_paper: bool = False,
) -> None:
    """The `examples` are of the first run."""
    fields = fields_of({name: judgement.results for name, judgement in judgements.items()})
    sections = _sections(fields, ("svg", "pdf") if with_paper else ("svg",))
    main = [(s, t) for s in sections for t in s.tables if t.name.endswith("-by-corruption")]
    texts = (
        html(judgements, sections, examples),
        table_csv(fields),
        "\n".join(latex.tabular(table, own.title if len(main) > 1 else "") for own, table in main),
        markdown(judgements),
    )
    for name, text in zip(REPORTS, texts, strict=True):
        write_whole(folder / name, text.encode(errors="replace"))
    if with_paper:
        _write_paper(folder, sections)


def _sections(fields: Sequence[Field], formats: Sequence[str]) -> list[Section]:
    from pytest_cvgl.reports.drawing import drawn  # matplotlib takes half a second to import

    sections = []
    for field in fields:
        for task in field.tasks:
            tables = list(tables_of(field, task))
            tables += filter(None, [sizes(field) if task == field.tasks[-1] else None])
            figures = [(chart, drawn(chart, formats)) for chart in charts_of(field, task)]
            sections.append(
                Section(f"{task_title(task)} on {field.title}", field.note, tables, figures)
            )
    if across := [table for table in tables_across(fields) if table.rows]:
        sections.append(Section("Across datasets", "", across, []))
    return sections


def _write_paper(folder: Path, sections: Sequence[Section]) -> None:
    files: dict[str, bytes] = {}
    tables, figures = {}, {}
    for section in sections:
        for table in section.tables:
            name = _free_name(table.name, "tex", files)
            files[name] = latex.tabular(table).encode(errors="replace")
            tables[name] = f"{section.title}. {table.title}. {section.note} {table.note}"
        for chart, drawings in section.figures:
            files |= {_free_name(chart.name, kind, files): data for kind, data in drawings.items()}
            figures[next(reversed(files))] = f"{section.title}. {chart.title}. {chart.note}"
    files["all.tex"] = latex.document(tables, figures).encode(errors="replace")
    remove_paper(folder)
    refuse_to_replace(*(folder / PAPER / name for name in files))
    write_whole(folder / PAPER / PAPER_LIST, "\n".join(files).encode())
    for name, data in files.items():
        write_whole(folder / PAPER / name, data)


def _free_name(stem: str, kind: str, taken: Collection[str]) -> str:
    """A name that LaTeX can read. The files of a second dataset end in `-2`."""
    plain = re.sub(r"[^a-z0-9]+", "-", stem.replace("@", "-at-"))
    names = (f"{plain}{f'-{n}' if n > 1 else ''}.{kind}" for n in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)
