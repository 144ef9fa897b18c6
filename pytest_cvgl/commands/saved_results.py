"""Judging, merging and presenting saved results, which needs no torch."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from pytest_cvgl.errors import DataError, OptionError
from pytest_cvgl.gates.baseline import aligned_baseline, as_baseline
from pytest_cvgl.gates.judgement import Judgement, judge
from pytest_cvgl.gates.saved import load_results
from pytest_cvgl.reports.comparison import run_names
from pytest_cvgl.reports.folder import write_reports
from pytest_cvgl.reports.kept_pictures import pictures_in
from pytest_cvgl.reports.spreadsheets import write_csv
from pytest_cvgl.reports.terminal import summary
from pytest_cvgl.results.examples import Example
from pytest_cvgl.results.file import read_results, save_results
from pytest_cvgl.results.folder import (
    PAPER,
    RESULTS,
    discard_earlier,
    has_reports,
    is_same_file,
    refuse_foreign_reports,
    results_file,
    set_aside,
)
from pytest_cvgl.results.merging import merge_shards
from pytest_cvgl.results.rows import rows_of
from pytest_cvgl.results.table import Results
from pytest_cvgl.storage import has_mark, refuse_to_replace, replacing


def check(path: Path, gates: Sequence[str], baseline: Path | None) -> bool:
    """Print the verdicts, and say whether they pass."""
    results = read_results(path)
    if "shard" in results.provenance:
        raise DataError("These results are one shard. Join them all with cvgl merge first.")
    unscored = not all(map(results.is_settled, results.subsets))
    is_incomplete = unscored or results.record.get("complete") is False
    if is_incomplete and not (results.faults or results.failures):
        raise DataError(
            "These results are incomplete: the run was interrupted, or tests were deselected. "
            "Run it again in full; --cvgl-resume keeps what was scored."
        )
    judgement = judge(results, gates, baseline)
    for message in judgement.failure_messages:
        print(message, end="\n\n")
    print("\n".join(summary(judgement)))
    if gates and any(map(results.record.get, ("given_gates", "baseline", "failed_tests"))):
        print("--gate replaces the run's own gates, baseline and tests, so those were not judged.")
    if judgement.failed_elsewhere and not judgement.failure_messages:
        print("The run or one of its shards failed, though these results pass. See its output.")
    return judgement.passed


def merge(shards: Sequence[Path], output: Path) -> None:
    output = results_file(output)
    if any(is_same_file(output, results_file(path)) for path in shards):
        raise OptionError(f"{output} is one of the shards. Name another output with -o.")
    for path in shards:
        with suppress(DataError):  # that is reported below, after the way has been cleared
            baseline = read_results(path).record.get("baseline")
            if baseline and is_same_file(output, results_file(baseline)):
                raise OptionError(f"{output} is these shards' baseline. Name another with -o.")
            break
    if output.name == RESULTS:
        set_aside(output.parent)
    refuse_to_replace(output)  # results under another name are kept, as baselines are
    merged = merge_shards({str(path): read_results(path) for path in shards})
    save_results(merged, output)
    if output.name == RESULTS:
        kept = merged.record.get("baseline")
        discard_earlier(output.parent, results_file(kept) if kept else None)
    print(
        f"Merged {len(shards)} shards into {output}. "
        "You can now run cvgl check and cvgl report on it."
    )


def with_baseline(path: Path, baseline: Path | None) -> Results:
    """Load results with this baseline, or else with their own if it can be found."""
    results = load_results(path)
    if baseline:
        results.baseline = aligned_baseline(as_baseline(baseline), results)
    elif results.record.get("baseline_hash") and not results.baseline:
        print(
            "The run's baseline is missing or has changed. Name it with --baseline.",
            file=sys.stderr,
        )
    return results


def queries(results: Results, words: str | None, output: Path | None) -> None:
    subsets = results.subsets if words is None else results.scope(words)
    results.require_planned(subsets)
    scored = [subset for subset in subsets if results.count(subset)]
    if not scored:
        raise DataError("These results have no outcomes. Run cvgl check on them to see why.")
    first_rows = (next(rows_of(results, results.baseline, [subset])) for subset in scored)
    header = list(dict.fromkeys(name for row in first_rows for name in row))
    rows = (
        [row.get(name) for name in header] for row in rows_of(results, results.baseline, scored)
    )
    if output is None:
        write_csv(sys.stdout, chain([header], rows))
        return
    if not has_mark(output, b"query,subset,group,"):
        refuse_to_replace(output)
    with replacing(output) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, chain([header], rows))
    print(f"Wrote {sum(map(results.count, scored)):,} rows to {output}.")


def report(
    paths: Sequence[Path],
    output: Path | None,
    gates: Sequence[str],
    baseline: Path | None,
    pictures_of: Callable[[Judgement], Sequence[Example]] | None,
) -> None:
    """Without `pictures_of`, the page keeps the pictures that it has, if they still apply."""
    files = list({results_file(path).resolve(): path for path in paths}.values())
    runs = [read_results(path) for path in files]
    names = run_names(runs, list(map(str, files)))
    judgements = {name: judge(run, gates, baseline) for name, run in zip(names, runs, strict=True)}
    folder, first = output or results_file(paths[0]).parent, judgements[names[0]]
    held = folder / RESULTS
    if (
        held.exists()
        and has_reports(folder)
        and not any(map(held.samefile, map(results_file, paths)))
    ):
        raise OptionError(f"{folder} holds the report of other results. Name another with -o.")
    refuse_foreign_reports(folder)
    examples = pictures_of(first) if pictures_of else pictures_in(folder, first.results)
    if examples is None:
        print(
            "The page had pictures for other results, another baseline or an earlier release, and "
            "they were left out. Add --data to draw new ones."
        )
    write_reports(folder, judgements, examples or (), with_paper=True)
    print(
        f"Wrote {folder / 'report.html'}, with summary.md, table.csv and table.tex beside it. "
        f"The tables and figures for a paper are in {folder / PAPER}."
    )
