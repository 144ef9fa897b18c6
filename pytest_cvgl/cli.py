"""The `cvgl` command. It judges and reports saved results, so it imports no torch."""

import argparse
import sys
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path

from pytest_cvgl.errors import CvglError, OptionError
from pytest_cvgl.gates.judgement import Judgement, judge_saved, refuse_incomplete
from pytest_cvgl.reports.sentences import outcome
from pytest_cvgl.reports.terminal import summary
from pytest_cvgl.results.examples import Example
from pytest_cvgl.results.file import load_results, results_file, save_results
from pytest_cvgl.results.merging import merge_shards
from pytest_cvgl.results.table import Results


class ExitCode(IntEnum):
    """As pytest's."""

    OK = 0
    FAILED = 1
    USAGE_ERROR = 4


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        options = _parser().parse_args(arguments)
        return int(options.command(options))
    except SystemExit as stop:  # argparse's own code for a mistake would mean "interrupted"
        return ExitCode.USAGE_ERROR if stop.code else ExitCode.OK
    except (CvglError, OSError) as error:
        print(f"ERROR: {error}", file=sys.stderr)
        return ExitCode.USAGE_ERROR


def check(options: argparse.Namespace) -> ExitCode:
    """Judge saved results, as the plugin would have."""
    results = load_results(options.results)
    refuse_incomplete(results)
    judgement = _judged(results, options)
    for message in judgement.failure_messages:
        print(message, end="\n\n")
    print("\n".join(summary(judgement)))
    failed = outcome(judgement) == "Failed"
    if failed and not judgement.failure_messages:
        print("The run itself failed, though none of these gates did. See its output.")
    return ExitCode.FAILED if failed else ExitCode.OK


def merge(options: argparse.Namespace) -> ExitCode:
    """Join the results of every shard of a run."""
    output = results_file(options.output)
    if output.resolve() in {results_file(path).resolve() for path in options.shards}:
        raise OptionError(f"{output} is one of the shards. Name another output with -o.")
    merged = merge_shards({str(path): load_results(path) for path in options.shards})
    if (baseline := merged.record.get("baseline")) and output.resolve() == Path(baseline).resolve():
        raise OptionError(f"{output} is these shards' baseline. Name another output with -o.")
    save_results(merged, output)
    print(f"Merged {len(options.shards)} shards into {output}. Judge them with cvgl check.")
    return ExitCode.OK


def report(options: argparse.Namespace) -> ExitCode:
    """Write summary.md, report.html and the paper's table. Several results compare side by side."""
    from pytest_cvgl.reports.folder import write_reports

    runs = [load_results(path) for path in options.results]
    models = [results.provenance["model"] for results in runs]
    names = models if len(set(models)) == len(models) else list(map(str, options.results))
    judgements = {name: _judged(run, options) for name, run in zip(names, runs, strict=True)}
    folder = options.output or results_file(options.results[0]).parent
    write_reports(folder, judgements, _examples(runs[0], options) if options.data else ())
    print(f"Wrote {folder / 'report.html'}, with summary.md, table.csv and table.tex beside it.")
    return ExitCode.OK


def _judged(results: Results, options: argparse.Namespace) -> Judgement:
    """By the gates and baseline given, or with neither, by those that the run had."""
    gates, baseline = options.gate, options.baseline
    if not gates:
        gates = results.record.get("given_gates", [])
        baseline = baseline or results.record.get("baseline")
    if baseline and not (options.baseline or Path(baseline).exists()):
        raise OptionError(f"The run's baseline, {baseline}, is not here. Name it with --baseline.")
    if options.gate or options.baseline:
        results.record.pop("passed", None)
    return judge_saved(results, gates, load_results(baseline) if baseline else None)


def _examples(results: Results, options: argparse.Namespace) -> list[Example]:
    from pytest_cvgl.scoring.pictures import examples_from_dataset

    pairs = dict(text.partition("=")[::2] for text in options.data_arg)
    name, _, path = options.data.partition("=")
    return examples_from_dataset(results, name, path, pairs)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("cvgl", description="Work with the results of pytest-cvgl.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    parsers = {}
    for command in (check, merge, report):
        parsers[command] = own = commands.add_parser(
            command.__name__, help=command.__doc__, description=command.__doc__
        )
        own.set_defaults(command=command)
    parsers[check].add_argument("results", type=Path, help="a results.json, or its folder")
    parsers[merge].add_argument("shards", type=Path, nargs="+", help="each shard's results")
    parsers[merge].add_argument(
        "-o", "--output", type=Path, default=Path("results.json"), help="a .json file or a folder"
    )
    parsers[report].add_argument(
        "results", type=Path, nargs="+", help="results.json files, or their folders"
    )
    parsers[report].add_argument(
        "-o", "--output", type=Path, help="a folder (default: that of the first results)"
    )
    parsers[report].add_argument(
        "--data", metavar="NAME[=PATH]", help="the dataset, to add pictures of the first results"
    )
    parsers[report].add_argument("--data-arg", metavar="KEY=VALUE", action="append", default=[])
    for own in (parsers[check], parsers[report]):
        own.add_argument(
            "--gate", action="append", default=[], help="repeatable (default: the run's own gates)"
        )
        own.add_argument("--baseline", type=Path, help="earlier results to compare with")
    return parser
