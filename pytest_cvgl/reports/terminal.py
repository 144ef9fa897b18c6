"""The closing summary, within 80 columns."""

import textwrap
from collections.abc import Iterator

from tabulate import tabulate

from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.reports.sentences import baseline_line, caveats, heading, verdict_lines
from pytest_cvgl.reports.tables import Table, tables

WIDTH = 80
_LONGEST_NAME = 28


def summary(judgement: Judgement) -> Iterator[str]:
    yield from wrapped(heading(judgement.results))
    for table in tables(judgement):
        yield from ["", *laid_out(_narrowed(table), "simple").splitlines(), *wrapped(table.note)]
    yield ""
    verdicts = (f"{status.upper()}  {text}".strip() for status, text in verdict_lines(judgement))
    for line in (baseline_line(judgement.results), *caveats(judgement.results), *verdicts):
        yield from wrapped(line)


def _narrowed(table: Table) -> Table:
    """Wrap a long name, so that it stays whole."""
    rows = [[textwrap.fill(name, _LONGEST_NAME), *cells] for name, *cells in table.rows]
    return table._replace(rows=rows)


def wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, WIDTH, subsequent_indent="    ", break_on_hyphens=False)


def laid_out(table: Table, style: str) -> str:
    alignment = ["left", *["right"] * (len(table.headers) - 1)]
    return tabulate(table.rows, table.headers, style, colalign=alignment, disable_numparse=True)
