"""Judging, merging and presenting saved results, which needs no torch."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pytest_cvgl.errors import OptionError
from pytest_cvgl.gates.judgement import Judgement, judge_saved, refuse_incomplete
from pytest_cvgl.reports.folder import (
    check_report_folder,
    has_reports,
    remove_reports,
    write_reports,
)
from pytest_cvgl.reports.sentences import outcome
from pytest_cvgl.reports.terminal import summary
from pytest_cvgl.results.examples import Example
from pytest_cvgl.results.file import (
    load_results,
    parse_results,
    read_results_text,
    reserve,
    results_file,
    save_results,
)
from pytest_cvgl.results.merging import merge_shards
from pytest_cvgl.results.outdated import refuse_outdated
from pytest_cvgl.results.table import Results
from pytest_cvgl.storage import digest


def check(path: Path, gates: Sequence[str], baseline: Path | None) -> bool:
    """Print the verdicts, and say whether they pass."""
    results = _current(path)
    refuse_incomplete(results)
    had_its_own = any(map(results.record.get, ("given_gates", "baseline", "failed_tests")))
    judgement = _judged(results, gates, baseline)
    for message in judgement.failure_messages:
        print(message, end="\n\n")
    print("\n".join(summary(judgement)))
    if gates and had_its_own:
        print("--gate replaces the run's own gates, baseline and tests: they were not judged.")
    failed = outcome(judgement) == "Failed"
    if failed and not judgement.failure_messages:
        print("The run or one of its shards failed, though these results pass. See its output.")
    return not failed


def merge(shards: Sequence[Path], output: Path) -> None:
    output = results_file(output)
    if output.resolve() in {results_file(path).resolve() for path in shards}:
        raise OptionError(f"{output} is one of the shards. Name another output with -o.")
    reserve(output)
    merged = merge_shards({str(path): _current(path) for path in shards})
    if (baseline := merged.record.get("baseline")) and output.resolve() == Path(baseline).resolve():
        raise OptionError(f"{output} is these shards' baseline. Name another output with -o.")
    if output.name == "results.json":
        remove_reports(output.parent)  # they would describe other results
    save_results(merged, output)
    print(f"Merged {len(shards)} shards into {output}. Next: cvgl check, and cvgl report.")


def report(
    paths: Sequence[Path],
    output: Path | None,
    gates: Sequence[str],
    baseline: Path | None,
    pictures_of: Callable[[Results], Sequence[Example]],
) -> None:
    runs = [_current(path) for path in paths]
    models = [results.provenance["model"] for results in runs]
    names = models if len(set(models)) == len(models) else list(map(str, paths))
    judgements = {
        name: _judged(run, gates, baseline) for name, run in zip(names, runs, strict=True)
    }
    folder = output or results_file(paths[0]).parent
    held = folder / "results.json"
    if (
        held.exists()
        and has_reports(folder)
        and not any(map(held.samefile, map(results_file, paths)))
    ):
        raise OptionError(f"{folder} holds the report of other results. Name another with -o.")
    check_report_folder(folder)
    write_reports(folder, judgements, pictures_of(runs[0]))
    print(f"Wrote {folder / 'report.html'}, with summary.md, table.csv and table.tex beside it.")


def _current(path: Path) -> Results:
    refuse_outdated(results_file(path))
    return load_results(path)


def _judged(results: Results, gates: Sequence[str], baseline: Path | None) -> Judgement:
    """By the gates and baseline given, or with no gate, by those that the run had."""
    record = results.record
    path = baseline or (None if gates else _recorded_baseline(results))
    text = read_results_text(path) if path else ""
    is_another = path is not None and digest(text) != record.get("baseline_hash")
    if is_another and not baseline:
        raise OptionError(
            f"The run's baseline, {path}, has changed since. Name the one to use with --baseline."
        )
    if gates or is_another:
        record.pop("passed", None)
    if gates:
        record.pop("failed_tests", None)
    earlier = parse_results(text, str(results_file(path))) if path else None
    return judge_saved(results, gates or record.get("given_gates", []), earlier)


def _recorded_baseline(results: Results) -> Path | None:
    if not results.record.get("baseline"):
        return None
    path = Path(results.record["baseline"])
    if not path.exists():
        raise OptionError(f"The run's baseline, {path}, is not here. Name it with --baseline.")
    return path
