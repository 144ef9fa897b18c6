"""The `cvgl` command. Judging saved results needs no torch, so the rest loads on demand."""

import argparse
import sys
from collections.abc import Callable, Sequence
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_cvgl.errors import CvglError, OptionError
from pytest_cvgl.gates.judgement import Judgement, judge_saved, refuse_incomplete
from pytest_cvgl.reports.sentences import outcome
from pytest_cvgl.reports.terminal import summary
from pytest_cvgl.results.examples import Example
from pytest_cvgl.results.file import check_replaceable, load_results, results_file, save_results
from pytest_cvgl.results.merging import merge_shards
from pytest_cvgl.results.table import Results

if TYPE_CHECKING:
    from pytest_cvgl.datasets.records import Dataset

_Add = Callable[..., argparse.Action]


class ExitCode(IntEnum):
    """As pytest's."""

    OK = 0
    FAILED = 1
    INTERRUPTED = 2
    USAGE_ERROR = 4


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        options = _parser().parse_args(arguments)
        return int(options.command(options))
    except SystemExit as stop:  # argparse's own code for a mistake would mean "interrupted"
        return ExitCode.USAGE_ERROR if stop.code else ExitCode.OK
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED
    except (CvglError, OSError) as error:
        print("ERROR:", str(error).replace("--cvgl-data", "--data"), file=sys.stderr)
        return ExitCode.USAGE_ERROR


def check(options: argparse.Namespace) -> ExitCode:
    """Judge saved results, as the plugin would have."""
    results = load_results(options.results)
    refuse_incomplete(results)
    had_its_own = any(map(results.record.get, ("given_gates", "baseline", "failed_tests")))
    judgement = _judged(results, options)
    for message in judgement.failure_messages:
        print(message, end="\n\n")
    print("\n".join(summary(judgement)))
    if options.gate and had_its_own:
        print("--gate replaces the run's own gates, baseline and tests: they were not judged.")
    failed = outcome(judgement) == "Failed"
    if failed and not judgement.failure_messages:
        print("The run itself failed, though none of these gates did. See its output.")
    return ExitCode.FAILED if failed else ExitCode.OK


def merge(options: argparse.Namespace) -> ExitCode:
    """Join the results of every shard of a run."""
    from pytest_cvgl.reports.folder import remove_reports

    output = results_file(options.output)
    if output.resolve() in {results_file(path).resolve() for path in options.shards}:
        raise OptionError(f"{output} is one of the shards. Name another output with -o.")
    merged = merge_shards({str(path): load_results(path) for path in options.shards})
    if (baseline := merged.record.get("baseline")) and output.resolve() == Path(baseline).resolve():
        raise OptionError(f"{output} is these shards' baseline. Name another output with -o.")
    check_replaceable(output)
    if output.name == "results.json":
        remove_reports(output.parent)  # they would describe other results
    save_results(merged, output)
    print(f"Merged {len(options.shards)} shards into {output}. Judge them with cvgl check.")
    return ExitCode.OK


def report(options: argparse.Namespace) -> ExitCode:
    """Write summary.md, report.html and the paper's table. Several results compare side by side."""
    from pytest_cvgl.reports.folder import check_report_folder, write_reports

    runs = [load_results(path) for path in options.results]
    models = [results.provenance["model"] for results in runs]
    names = models if len(set(models)) == len(models) else list(map(str, options.results))
    judgements = {name: _judged(run, options) for name, run in zip(names, runs, strict=True)}
    folder = options.output or results_file(options.results[0]).parent
    check_report_folder(folder)
    write_reports(folder, judgements, _examples(runs[0], options) if options.data else ())
    print(f"Wrote {folder / 'report.html'}, with summary.md, table.csv and table.tex beside it.")
    return ExitCode.OK


def export(options: argparse.Namespace) -> ExitCode:
    """Write a corrupted set such as CVUSA-C. Repeat the command to finish an interrupted one."""
    from pytest_cvgl.commands.export import export

    export(
        _dataset(options, "test"), options.output, options.subsets, options.seed, options.dry_run
    )
    return ExitCode.OK


def preview(options: argparse.Namespace) -> ExitCode:
    """Draw an image under every corruption and severity, on one labelled sheet."""
    from pytest_cvgl.commands.preview import write_sheet

    output = options.output or Path(f"{options.image.stem}-preview.jpg")
    write_sheet(options.image, output, options.subsets, options.seed)
    print(f"Wrote {output}.")
    return ExitCode.OK


def list_names(options: argparse.Namespace) -> ExitCode:
    """Show the models, datasets and corruptions that are installed."""
    from pytest_cvgl.commands.listing import listing

    print(*listing(), sep="\n\n")
    return ExitCode.OK


def _judged(results: Results, options: argparse.Namespace) -> Judgement:
    """By the gates and baseline given, or with neither, by those that the run had."""
    gates, baseline = options.gate, options.baseline
    if gates:
        results.record.pop("failed_tests", None)
    else:
        gates = results.record.get("given_gates", [])
        baseline = baseline or results.record.get("baseline")
    if baseline and not (options.baseline or Path(baseline).exists()):
        raise OptionError(f"The run's baseline, {baseline}, is not here. Name it with --baseline.")
    if options.gate or options.baseline:
        results.record.pop("passed", None)
    return judge_saved(results, gates, load_results(baseline) if baseline else None)


def _examples(results: Results, options: argparse.Namespace) -> list[Example]:
    from pytest_cvgl.scoring.pictures import examples_from_dataset

    return examples_from_dataset(results, _dataset(options, results.provenance["split"]))


def _dataset(options: argparse.Namespace, split: str) -> "Dataset":
    from pytest_cvgl.datasets import open_dataset

    arguments = dict(text.partition("=")[::2] for text in options.data_arg)
    name, _, path = options.data.partition("=")
    return open_dataset(name, path, **{"split": split, **arguments})


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("cvgl", description="The companion of pytest --cvgl-model.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: Callable[[argparse.Namespace], ExitCode]) -> _Add:
        own = commands.add_parser(name, help=function.__doc__, description=function.__doc__)
        own.set_defaults(command=function)
        return own.add_argument

    command("list", list_names)

    add = command("preview", preview)
    add("image", type=Path, help="a ground image")
    add("-o", "--output", type=Path, help="a .jpg or .png file (default: NAME-preview.jpg)")
    _add_pixel_options(add)

    add = command("export", export)
    add("--data", metavar="NAME[=PATH]", required=True, help="as --cvgl-data")
    _add_data_arguments(add)
    add("-o", "--output", type=Path, required=True, help="a new or empty folder")
    _add_pixel_options(add)
    add("--dry-run", action="store_true", help="only estimate the size")

    add = command("check", check)
    add("results", type=Path, help="a results.json, or its folder")
    _add_judging_options(add)

    add = command("merge", merge)
    add("shards", type=Path, nargs="+", help="each shard's results")
    add("-o", "--output", type=Path, default=Path("results.json"), help="a .json file or a folder")

    add = command("report", report)
    add("results", type=Path, nargs="+", help="results.json files, or their folders")
    add("-o", "--output", type=Path, help="a folder (default: that of the first results)")
    add("--data", metavar="NAME[=PATH]", help="the dataset, to add pictures of the first results")
    _add_data_arguments(add)
    _add_judging_options(add)
    return parser


def _add_pixel_options(add: _Add) -> None:
    add("--subsets", metavar="LIST", default="all", help="as --cvgl-subsets (default: the 80)")
    add("--seed", metavar="N", type=int, default=0, help="as --cvgl-seed (default: 0)")


def _add_data_arguments(add: _Add) -> None:
    add("--data-arg", metavar="KEY=VALUE", action="append", default=[], help="as --cvgl-data-arg")


def _add_judging_options(add: _Add) -> None:
    add("--gate", action="append", default=[], help="repeatable (default: the run's own gates)")
    add("--baseline", type=Path, help="earlier results to compare with")
