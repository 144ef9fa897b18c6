"""`summary.md`, for a pull request or a CI step's summary."""

import re
from collections.abc import Iterator, Sequence

from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.reports.sentences import caveats, heading, verdict_lines
from pytest_cvgl.reports.tables import Table, tables
from pytest_cvgl.reports.terminal import laid_out

_FAILURES_SHOWN = 10


def markdown(judgements: Sequence[Judgement]) -> str:
    return "\n\n".join(block for judgement in judgements for block in _blocks(judgement)) + "\n"


def _blocks(judgement: Judgement) -> Iterator[str]:
    yield f"## {judgement.outcome.capitalize()}: {_text(heading(judgement.results))}"
    lines = [
        f"**{status.capitalize()}** " * bool(status) + _text(text)
        for status, text in verdict_lines(judgement)
    ]
    yield "\n".join(f"- {line}" for line in [*lines, *map(_text, caveats(judgement.results))])
    if failures := judgement.failure_messages:
        rest = [f"and {len(failures) - _FAILURES_SHOWN} more"] * (len(failures) > _FAILURES_SHOWN)
        yield _code("\n".join(failures[:_FAILURES_SHOWN] + rest))
    for table in tables(judgement):
        rows = [list(map(_text, row)) for row in table.rows]
        yield laid_out(Table(list(map(_text, table.headers)), rows), "pipe")
        if table.note:
            yield _text(table.note)


def _text(text: str) -> str:
    """Whatever could start markup, a link, a mention or a new cell is made literal."""
    escaped = re.sub(r"[\\`*\[\]<>|~&#$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))
    return re.sub(r"@(?=[A-Za-z])|:(?=//)|(?<=www)\.", "\\g<0>\N{WORD JOINER}", escaped)


def _code(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
