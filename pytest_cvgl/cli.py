"""The arguments of the `cvgl` command. What needs torch or images loads only when it is run."""

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_cvgl.commands import saved_results
from pytest_cvgl.errors import CvglError, OptionError
from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.options import VIEWS, Given, Options
from pytest_cvgl.results.examples import Example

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
    """Judge saved results by their gates, as pytest did. This needs no model and no data."""
    passed = saved_results.check(options.results, options.gate, options.baseline)
    return ExitCode.OK if passed else ExitCode.FAILED


def merge(options: argparse.Namespace) -> ExitCode:
    """Join the results of every shard of a run."""
    saved_results.merge(options.shards, options.output)
    return ExitCode.OK


def report(options: argparse.Namespace) -> ExitCode:
    """Write the report, and a paper's tables and figures. Several results are compared."""
    pictures = partial(_examples, options) if options.data or options.no_pictures else None
    saved_results.report(options.results, options.output, options.gate, options.baseline, pictures)
    return ExitCode.OK


def queries(options: argparse.Namespace) -> ExitCode:
    """Write every query's outcome in every subset to a CSV file."""
    results = saved_results.with_baseline(options.results, options.baseline)
    saved_results.queries(results, options.subsets, options.output)
    return ExitCode.OK


def show(options: argparse.Namespace) -> ExitCode:
    """Draw one query: clean, corrupted, its true tile, and the tile or pose that it got."""
    from pytest_cvgl.commands.show import show

    results = saved_results.with_baseline(options.results, options.baseline)
    name = re.sub(r"[^\w.-]+", "_", f"{options.subset.rpartition(':')[2]}-{options.query}")
    output = options.output or Path(f"{name[:100]}.jpg")
    dataset = _dataset(options, results.provenance["split"])
    print(*show(results, dataset, options.subset, options.query, output), sep="\n")
    print(f"Wrote {output}.")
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


def _examples(options: argparse.Namespace, judgement: Judgement) -> list[Example]:
    if options.no_pictures:
        return []
    from pytest_cvgl.pictures.examples import examples
    from pytest_cvgl.pictures.replay import plan_of

    results = judgement.results
    plan = plan_of(results, _dataset(options, results.provenance["split"]), {})
    return examples(plan, results, {verdict.case for verdict in judgement.failed})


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
    add(
        "--data",
        metavar="NAME[=PATH]",
        required=True,
        help="the dataset, such as cvusa=/data/CVUSA",
    )
    _add_data_arguments(add)
    add("-o", "--output", type=Path, required=True, help="a new or empty folder")
    _add_pixel_options(add)
    add("--dry-run", action="store_true", help="estimate the size, and write nothing")

    add = command("check", check)
    add("results", type=Path, help="a results.json, or its folder")
    _add_judging_options(add)

    add = command("queries", queries)
    add("results", type=Path, help="a results.json, or its folder")
    add("-o", "--output", type=Path, help="a .csv file (default: standard output)")
    add("--subsets", metavar="LIST", help="write only these subsets (default: all of the run's)")
    _add_baseline(add)

    add = command("show", show)
    add("results", type=Path, help="a results.json, or its folder")
    add("subset", help="such as fog-3; a corruption of your own is file.py:flare-3")
    add("query", help="its id, as a failure's message or cvgl queries gives it")
    add(
        "--data",
        metavar="NAME[=PATH]",
        required=True,
        help="the dataset that the run was scored on",
    )
    _add_data_arguments(add)
    add("-o", "--output", type=Path, help="a .jpg or .png file (default: SUBSET-QUERY.jpg)")
    _add_baseline(add)

    add = command("merge", merge)
    add("shards", type=Path, nargs="+", help="each shard's results")
    add("-o", "--output", type=Path, default=Path("results.json"), help="a .json file or a folder")

    add = command("report", report)
    add("results", type=Path, nargs="+", help="results.json files, or their folders")
    add("-o", "--output", type=Path, help="a folder (default: that of the first results)")
    add("--data", metavar="NAME[=PATH]", help="the dataset, to add pictures of the first results")
    _add_data_arguments(add)
    add("--no-pictures", action="store_true", help="leave out the pictures that the page had")
    _add_judging_options(add)
    return parser


def _add_pixel_options(add: _Add) -> None:
    add(
        "--subsets",
        metavar="LIST",
        default="all",
        help="the subsets, as in fog-3,noise or file.py:attr (default: all 80)",
    )
    add(
        "--view",
        choices=VIEWS,
        default="ground",
        help="which of a dataset's images to corrupt (default: ground)",
    )
    add("--seed", metavar="N", type=int, default=0, help="the seed of the corruptions (default: 0)")


def _add_data_arguments(add: _Add) -> None:
    add(
        "--data-arg",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="an argument for the dataset, such as fov=90; it can be repeated",
    )


def _add_judging_options(add: _Add) -> None:
    add(
        "--gate",
        action="append",
        default=[],
        help="a gate to judge by, in place of the run's own; it can be repeated",
    )
    _add_baseline(add)


def _add_baseline(add: _Add) -> None:
    add("--baseline", type=Path, help="earlier results to compare with (default: the run's own)")
