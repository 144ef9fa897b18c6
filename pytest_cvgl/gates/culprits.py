"""The query that is most to blame for a failed gate, and the command that shows it."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from pytest_cvgl.gates.gate import Gate
from pytest_cvgl.results.breakage import Breakage
from pytest_cvgl.results.table import Results
from pytest_cvgl.storage import from_here
from pytest_cvgl.subsets import Subset
from pytest_cvgl.tasks.metric import CONFIDENCE_SOURCES


def trail_to_worst_query(gate: Gate, subset: Subset, results: Results) -> Iterator[str]:
    """The last lines of a failure's message."""
    breakage = Breakage(results, gate.baseline, gate.task, subset)
    for position in breakage.in_order(gate.metric, gate.group)[:1].tolist():
        query = results.truth.ids[position]
        yield f"worst query: {query} in {subset}, where {breakage.story(position)}"
        if gate.metric.source in CONFIDENCE_SOURCES:
            is_accepted = results.column(gate.task, subset, "accepted")[position].any()
            yield f"Its confidence is {'' if is_accepted else 'not '}high enough to be accepted."
        if results.saved_as is None:
            yield "To see it, call save_results(results, 'out') and run:"
        yield show_command(results, subset, query)


def show_command(results: Results, subset: Subset, query: str) -> str:
    about, place = results.provenance, from_here(results.saved_as or Path("out"))
    origin = about.get("own_origins", {}).get(subset.corruption)
    names = [str(place), f"{origin}-{subset.severity}" if origin else str(subset), query]
    options = about.get("data_options") or [f"--data={about['dataset']}=PATH"]
    if any(name.startswith("-") for name in names):  # as some of CVACT's ids do
        return shlex.join(["cvgl", "show", *options, "--", *names])
    return shlex.join(["cvgl", "show", *names, *options])
