"""Judging, merging and presenting saved results, which needs no torch."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from pytest_cvgl.errors import DataError, OptionError
from pytest_cvgl.gates.judgement import judge
from pytest_cvgl.reports.folder import write_reports
from pytest_cvgl.reports.terminal import summary
from pytest_cvgl.results.examples import Example
from pytest_cvgl.results.file import load_results, save_results
from pytest_cvgl.results.folder import (
    RESULTS,
    discard_earlier,
    has_reports,
    is_same_file,
    refuse_foreign_reports,
    results_file,
    set_aside,
)
from pytest_cvgl.results.merging import merge_shards
from pytest_cvgl.results.table import Results
from pytest_cvgl.storage import refuse_to_replace


def check(path: Path, gates: Sequence[str], baseline: Path | None) -> bool:
    """Print the verdicts, and say whether they pass."""
    results = load_results(path)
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
        print("--gate replaces the run's own gates, baseline and tests: they were not judged.")
    if judgement.failed_elsewhere and not judgement.failure_messages:
        print("The run or one of its shards failed, though these results pass. See its output.")
    return judgement.passed


def merge(shards: Sequence[Path], output: Path) -> None:
    output = results_file(output)
    if any(is_same_file(output, results_file(path)) for path in shards):
        raise OptionError(f"{output} is one of the shards. Name another output with -o.")
    for path in shards:
        with suppress(DataError):  # that is reported below, after the way has been cleared
            baseline = load_results(path).record.get("baseline")
            if baseline and is_same_file(output, results_file(baseline)):
                raise OptionError(f"{output} is these shards' baseline. Name another with -o.")
            break
    if output.name == RESULTS:
        set_aside(output.parent)
    refuse_to_replace(output)  # results under another name are kept, as baselines are
    merged = merge_shards({str(path): load_results(path) for path in shards})
    save_results(merged, output)
    if output.name == RESULTS:
        kept = merged.record.get("baseline")
        discard_earlier(output.parent, results_file(kept) if kept else None)
    print(f"Merged {len(shards)} shards into {output}. Next: cvgl check, and cvgl report.")


def report(
    paths: Sequence[Path],
    output: Path | None,
    gates: Sequence[str],
    baseline: Path | None,
    pictures_of: Callable[[Results], Sequence[Example]],
) -> None:
    runs = [load_results(path) for path in paths]
    models = [results.provenance["model"] for results in runs]
    names = models if len(set(models)) == len(models) else list(map(str, paths))
    judgements = {name: judge(run, gates, baseline) for name, run in zip(names, runs, strict=True)}
    folder = output or results_file(paths[0]).parent
    held = folder / RESULTS
    if (
        held.exists()
        and has_reports(folder)
        and not any(map(held.samefile, map(results_file, paths)))
    ):
        raise OptionError(f"{folder} holds the report of other results. Name another with -o.")
    refuse_foreign_reports(folder)
    write_reports(folder, judgements, pictures_of(runs[0]))
    print(f"Wrote {folder / 'report.html'}, with summary.md, table.csv and table.tex beside it.")
