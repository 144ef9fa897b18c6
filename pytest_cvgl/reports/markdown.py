"""`summary.md`, for a pull request's comment or a CI step's summary."""

import re
from collections.abc import Iterator, Mapping

from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.reports.sentences import baseline_line, caveats, heading, occasion, verdict_lines
from pytest_cvgl.reports.tables import Table, change_tables, failures, tables
from pytest_cvgl.reports.terminal import laid_out

_FAILURES_SHOWN, _MESSAGES_SHOWN = 10, 3
_MOST_CHARACTERS = 60_000  # GitHub refuses a comment of more than 65,536
_LONGEST_TEXT = 2_000
_LEFT_OUT = (
    "Some of this summary was left out, so that it fits a comment. It is all in report.html."
)


def markdown(judgements: Mapping[str, Judgement]) -> str:
    """Each run has an equal share of the room, and its blocks come in order of importance."""
    kept, is_whole = [], True
    for name, judgement in judgements.items():
        room = _MOST_CHARACTERS // len(judgements)
        for block in _blocks(name, judgement):
            if len(block.encode(errors="replace")) + 2 > room:
                is_whole = False
                continue
            kept.append(block)
            room -= len(block.encode(errors="replace")) + 2
    return "\n\n".join(kept if is_whole else [*kept, _LEFT_OUT]) + "\n"


def _blocks(name: str, judgement: Judgement) -> Iterator[str]:
    results = judgement.results
    yield f"## {judgement.outcome.capitalize()}: {_text(heading(results, name))}"
    yield from filter(None, [_text(f"{occasion(results)} {baseline_line(results)}")])
    if judgement.failed:
        yield _table(failures(judgement, _FAILURES_SHOWN))
    lines = [
        f"**{status.capitalize()}** {_text(text)}" if status else _text(text)
        for status, text in verdict_lines(judgement)
    ]
    yield "\n".join(f"- {line}" for line in [*lines, *map(_text, caveats(results))])
    yield from map(_table, change_tables(judgement))
    if messages := judgement.failure_messages[:_MESSAGES_SHOWN]:
        shown = "\n".join(message[:_LONGEST_TEXT] for message in messages)
        yield _folded("The worst failures in full", _code(shown))
    if scores := "\n\n".join(map(_table, tables(judgement))):
        yield _folded("Scores", scores)


def _table(table: Table) -> str:
    rows = [list(map(_text, row)) for row in table.rows]
    text = laid_out(Table(list(map(_text, table.headers)), rows), "pipe")
    return f"{text}\n\n{_text(table.note)}".strip()


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _text(text: str) -> str:
    """Whatever could start markup, a link, a mention or a new cell is made literal."""
    plain = " ".join(text.split())[:_LONGEST_TEXT]
    escaped = re.sub(r"[\\`*\[\]<>|~&#$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", plain)
    return re.sub(r"@(?=[A-Za-z])|:(?=//)|(?<=www)\.", "\\g<0>\N{WORD JOINER}", escaped)


def _code(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
