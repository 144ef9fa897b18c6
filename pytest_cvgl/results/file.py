"""`results.json`. Its figures are for readers; loading takes only the outcomes."""

import json
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pytest_cvgl.errors import DataError, OptionError
from pytest_cvgl.results.outdated import mark_current, mark_outdated
from pytest_cvgl.results.packing import pack, pack_names, unpack, unpack_names
from pytest_cvgl.results.summary import average_scope, figures_with_intervals, subset_scores
from pytest_cvgl.results.table import Results
from pytest_cvgl.storage import has_mark, refuse_to_replace, write_whole
from pytest_cvgl.subsets import Subset, subset_named
from pytest_cvgl.tasks.outcomes import Truth

FORMAT = 1
_RECORD = (
    *("passed", "complete", "shard_failed", "faults", "failed_tests"),
    *("gates", "given_gates", "baseline", "baseline_hash"),
)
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
    """Write the file whole or not at all."""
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
        **measurements(results, results.subsets),
    }
    write_whole(results_file(path), f"{_lay_out(document)}\n".encode())
    mark_current(results_file(path))


def reserve(path: Path) -> None:
    """Say that new results are coming. Those under another name are kept, as baselines are."""
    if path.name == "results.json" and has_mark(path, b'{\n "format": '):
        mark_outdated(path)
    else:
        refuse_to_replace(path)


def _lay_out(value: Any, depth: int = 0) -> str:
    """JSON with a line for each subset: short, and still good to read and to diff."""
    if not (isinstance(value, dict) and value and depth < 3):
        return json.dumps(value, allow_nan=False)
    indent = " " * depth
    lines = (f"{indent} {json.dumps(key)}: {_lay_out(v, depth + 1)}" for key, v in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def measurements(results: Results, subsets: Iterable[Subset]) -> dict[str, Any]:
    """These subsets' outcomes and failures as JSON values, for the file or another process."""
    chosen = list(subsets)
    return {
        "failures": {str(s): results.failures[s] for s in chosen if s in results.failures},
        "outcomes": {
            task: {
                str(subset): {name: pack(column) for name, column in outcomes.items()}
                for subset in chosen
                if (outcomes := results.outcomes.get((task, subset)))
            }
            for task in results.tasks
        },
    }


def add_measurements(results: Results, measured: Mapping[str, Any]) -> None:
    for name, reason in measured["failures"].items():
        results.fail(subset_named(name), reason)
    for task, by_subset in measured["outcomes"].items():
        for name, columns in by_subset.items():
            results.outcomes[task, subset_named(name)] = {
                source: unpack(packed) for source, packed in columns.items()
            }


def results_file(path: str | Path) -> Path:
    """A folder stands for the `results.json` in it."""
    given = Path(path)
    is_folder = given.is_dir() or not (given.suffix or given.exists())
    return given / "results.json" if is_folder else given


def load_results(path: str | Path) -> Results:
    """Read a `results.json`, or the one in a report's folder."""
    return parse_results(read_results_text(path), str(results_file(path)))


def read_results_text(path: str | Path) -> str:
    file = results_file(path)
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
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
            record={key: document[key] for key in _RECORD if key in document},
        )
        add_measurements(results, document)
        if missing := _NEEDED - results.provenance.keys():
            raise KeyError(min(missing))
    except (ValueError, LookupError, TypeError, AttributeError, zlib.error, OptionError) as error:
        raise DataError(
            f"{file} is damaged, or is not a results file of pytest-cvgl ({error!r}). "
            "Restore it, or write a new one with --cvgl-report."
        ) from error
    return results
