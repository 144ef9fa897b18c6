"""CSV files, in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import TextIO

from pytest_cvgl.reports.comparison import Field
from pytest_cvgl.reports.paper.benchmark import by_corruption
from pytest_cvgl.subsets import BENCHMARK_CORRUPTIONS

_ALWAYS = ("model", "metric", "clean", *BENCHMARK_CORRUPTIONS, "mean")


class Number(str):
    """A figure that is already formatted, and that may begin with a minus sign."""


def write_csv(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    csv.writer(file, lineterminator="\n").writerows([_inert(cell) for cell in row] for row in rows)


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = type(cell) is str and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def table_csv(fields: Sequence[Field]) -> str:
    """The paper's columns come first, even if empty, and then whatever else was scored."""
    rows: list[dict[str, str]] = []
    for field in fields:
        for task, metric in ((t, m) for t in field.tasks for m in field.headlines(t)):
            table = by_corruption(field, task, metric)
            name = f"{task} {metric}" if task == "end_to_end" else str(metric)
            for row in (row for row in table.rows if not row.is_published):
                about = {"benchmark": field.title, "queries": str(len(field.runs[0].truth.ids))}
                figures = {c.key: f for c, f in zip(table.columns, row.figures, strict=True) if f}
                for label, part in {name: 0, f"deviation of {name}": 1}.items():
                    given = {key: f[part] for key, f in figures.items() if f[part] is not None}
                    if numbers := {key: Number(f"{value:.2f}") for key, value in given.items()}:
                        rows.append({"model": row.name, "metric": label, **numbers, **about})
    header = list(dict.fromkeys([*_ALWAYS, *(key for row in rows for key in row)]))
    write_csv(text := io.StringIO(), [header, *([row.get(key) for key in header] for row in rows)])
    return text.getvalue()
