"""The arguments of the `cvgl` command. What needs torch or images loads only when it is run."""

import argparse
import sys
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_cvgl.commands import saved_results
from pytest_cvgl.errors import CvglError, OptionError
from pytest_cvgl.options import VIEWS, Given, Options
from pytest_cvgl.results.examples import Example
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
    passed = saved_results.check(options.results, options.gate, options.baseline)
    return ExitCode.OK if passed else ExitCode.FAILED


def merge(options: argparse.Namespace) -> ExitCode:
    """Join the results of every shard of a run."""
    saved_results.merge(options.shards, options.output)
    return ExitCode.OK


def report(options: argparse.Namespace) -> ExitCode:
    """Write summary.md, report.html and the paper's table. Several results compare side by side."""
    pictures = partial(_examples, options)
    saved_results.report(options.results, options.output, options.gate, options.baseline, pictures)
    return ExitCode.OK


def export(options: argparse.Namespace) -> ExitCode:
    """Write a corrupted set such as CVUSA-C. Repeat the command to finish an interrupted one."""
    from pytest_cvgl.commands.export import export

    pixels = Options(subsets=options.subsets, seed=options.seed, view=options.view)
    export(_dataset(options, "test"), options.output, pixels, options.dry_run)
    return ExitCode.OK


def preview(options: argparse.Namespace) -> ExitCode:
    """Draw an image under every corruption and severity, on one labelled sheet."""
    from pytest_cvgl.commands.preview import first_pair, write_sheet
    from pytest_cvgl.images import read_image

    if bool(options.image) == bool(options.data):
        raise OptionError("Name either an image, or a dataset with --data.")
    if options.image:
        name, images = options.image.stem, [read_image(options.image)]
    else:
        dataset = _dataset(options, "test")
        name, images = Path(dataset.name).stem, first_pair(dataset, options.view)
    output = options.output or Path(f"{name}-preview.jpg")
    write_sheet(images, output, options.subsets, options.seed)
    print(f"Wrote {output}.")
    return ExitCode.OK


def list_names(options: argparse.Namespace) -> ExitCode:
    """Show the models, datasets and corruptions that are installed."""
    from pytest_cvgl.commands.listing import listing

    print(*listing(), sep="\n\n")
    return ExitCode.OK


def _examples(options: argparse.Namespace, results: Results) -> list[Example]:
    if not options.data:
        return []
    from pytest_cvgl.evaluation.pictures import examples_from_dataset

    return examples_from_dataset(results, _dataset(options, results.provenance["split"]))


def _dataset(options: argparse.Namespace, split: str) -> "Dataset":
    from pytest_cvgl.evaluation.planning import dataset_of

    given = {"data": [Given(options.data)], "data_arg": list(map(Given, options.data_arg))}
    return dataset_of(Options.parse(given), split)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("cvgl", description="The companion of pytest --cvgl-model.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: Callable[[argparse.Namespace], ExitCode]) -> _Add:
        own = commands.add_parser(name, help=function.__doc__, description=function.__doc__)
        own.set_defaults(command=function)
        return own.add_argument

    command("list", list_names)

    add = command("preview", preview)
    add("image", type=Path, nargs="?", help="a ground image or a tile")
    add("--data", metavar="NAME[=PATH]", help="in place of an image: a dataset's first pair")
    _add_data_arguments(add)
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
    add("--view", choices=VIEWS, default="ground", help="as --cvgl-view (default: ground)")
    add("--seed", metavar="N", type=int, default=0, help="as --cvgl-seed (default: 0)")


def _add_data_arguments(add: _Add) -> None:
    add("--data-arg", metavar="KEY=VALUE", action="append", default=[], help="as --cvgl-data-arg")


def _add_judging_options(add: _Add) -> None:
    add("--gate", action="append", default=[], help="repeatable (default: the run's own gates)")
    add("--baseline", type=Path, help="earlier results to compare with")
