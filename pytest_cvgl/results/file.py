"""`results.json`. Its figures are for readers; loading takes only the outcomes."""

import json
import zlib
from pathlib import Path
from typing import Any, cast

from pytest_cvgl.errors import DataError, OptionError
from pytest_cvgl.results.folder import (
    RESULTS,
    earlier_results,
    has_reports,
    results_file,
    set_aside,
)
from pytest_cvgl.results.packing import pack, pack_names, unpack, unpack_names
from pytest_cvgl.results.parts import Part, merge
from pytest_cvgl.results.summary import average_scope, figures_with_intervals, subset_scores
from pytest_cvgl.results.table import Origin, Record, Results
from pytest_cvgl.storage import digest, write_whole
from pytest_cvgl.subsets import in_order, subset_named
from pytest_cvgl.tasks.outcomes import Truth

FORMAT = 1
_RECORD = Record.__optional_keys__
_NEEDED = {
    "model",
    "dataset",
    "dataset_protocol",
    "dataset_queries",
    "gallery_size",
    "queries",
    "seed",
}
_TRUTH_NAMES = ("ids", "groups")


def save_results(results: Results, path: str | Path) -> None:
    """Write the file whole or not at all. A report of the results that it replaces is set aside."""
    file = results_file(path)
    part = Part({key: results.graded(*key) for key in results.outcomes}).to_json()
    averages: dict[str, dict[str, Any]] = {"mean": {}}
    for task in results.tasks:
        if scope := average_scope(results, task):
            averages.setdefault(scope[0], {})[task] = figures_with_intervals(
                results, task, scope[1]
            )
    document = {
        "format": FORMAT,
        **results.record,
        "provenance": results.provenance,
        **averages,
        "scores": {
            task: {str(s): subset_scores(results, task, s) for s in results.scored(task)}
            for task in results.tasks
        },
        "subsets": [str(subset) for subset in results.subsets],
        "sources": results.sources,
        "truth": {
            name: pack_names(value) if name in _TRUTH_NAMES else pack(value)
            for name, value in vars(results.truth).items()
            if value is not None
        },
        "failures": {str(s): results.failures[s] for s in in_order(results.failures)},
        "outcomes": {
            task: {str(s): part["outcomes"][task][str(s)] for s in results.scored(task)}
            for task in results.tasks
        },
    }
    if file.name == RESULTS and has_reports(file.parent):
        set_aside(file.parent)
    write_whole(file, f"{_lay_out(document)}\n".encode())
    results.saved_as = file.parent.absolute() if file.name == RESULTS else file.absolute()


def _lay_out(value: Any, depth: int = 0) -> str:
    """JSON with a line for each subset: short, and still good to read and to diff."""
    if not (isinstance(value, dict) and value and depth < 3):
        return json.dumps(value, allow_nan=False)
    indent = " " * depth
    lines = (f"{indent} {json.dumps(key)}: {_lay_out(v, depth + 1)}" for key, v in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def read_results(path: str | Path) -> Results:
    """Read a `results.json`, or the one in a report's folder, without its baseline."""
    file = results_file(path)
    results = parse_results(text := read_results_text(file), str(file))
    results.origin, results.saved_as = Origin(file.absolute(), digest(text)), Path(path).absolute()
    return results


def read_results_text(path: str | Path) -> str:
    file = results_file(path)
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        if not file.exists() and (earlier := earlier_results(file)):
            raise DataError(
                f"{file} is missing: the last run or merge that was to write it did not finish. "
                f"Repeat that one. The results from before it are in {earlier.parent}."
            ) from error
        raise DataError(
            f"Cannot read {file}: {error.strerror}. A run with --cvgl-report writes such a file."
        ) from error


def parse_results(text: str, file: str) -> Results:
    try:
        document = json.loads(text)
        if document["format"] > FORMAT:
            raise DataError(
                f"{file} has format {document['format']}, and this version reads up to {FORMAT}. "
                "Upgrade pytest-cvgl."
            )
        truth: dict[str, Any] = {
            name: unpack_names(packed) if name in _TRUTH_NAMES else unpack(packed)
            for name, packed in document["truth"].items()
        }
        results = Results(
            document["provenance"],
            Truth(**truth),
            {task: tuple(sources) for task, sources in document["sources"].items()},
            tuple(map(subset_named, document["subsets"])),
            record=cast(Record, {key: document[key] for key in document if key in _RECORD}),
        )
        merge(results, [Part.from_json(document)])
        if missing := _NEEDED - results.provenance.keys():
            raise KeyError(min(missing))
    except (ValueError, LookupError, TypeError, AttributeError, zlib.error, OptionError) as error:
        raise DataError(
            f"{file} is damaged, or is not a results file of pytest-cvgl ({error!r}). "
            "Restore it, or write a new one with --cvgl-report."
        ) from error
    return results
