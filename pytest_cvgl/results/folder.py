"""A report's folder, in which old results must never pass for new ones.

A run that starts moves the folder's files to `earlier/1`, `earlier/2` and so on. If the run is then
refused or killed, every reader finds nothing in their place, and the files still exist. The plugin
does this before it loads conftest.py, so this module must stay light.
"""

from collections.abc import Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path

from pytest_cvgl.errors import OptionError
from pytest_cvgl.storage import has_mark, refuse_to_replace

RESULTS = "results.json"
REPORTS = ("report.html", "table.csv", "table.tex", "summary.md")
PAPER = "cvgl-paper"  # a folder of tables and figures, which `cvgl report` writes beside them
PAPER_LIST = ".written"  # in it, the names of the files that are ours
_EARLIER = "earlier"
_MARKS = {"report.html": b'content="pytest-cvgl"', "table.csv": b"model,metric,clean,snow,"}


def results_file(path: str | Path) -> Path:
    """A folder stands for the `results.json` in it."""
    given = Path(path)
    is_folder = given.is_dir() or not (given.suffix or given.exists())
    return given / RESULTS if is_folder else given


def baseline_file(path: str | Path) -> Path:
    """Results that were set aside still serve as a baseline, under the name that they had."""
    file = results_file(path)
    return file if file.exists() else earlier_results(file) or file


def earlier_results(file: Path) -> Path | None:
    """The newest results that were set aside from this place."""
    earlier = (folder / file.name for folder in reversed(_earlier_folders(file.parent)))
    return next(filter(Path.exists, earlier), None)


def has_reports(folder: Path) -> bool:
    return any(has_mark(folder / name, mark) for name, mark in _MARKS.items())


def refuse_foreign_reports(folder: Path) -> None:
    if not has_reports(folder):
        refuse_to_replace(*(folder / name for name in REPORTS))


def clear_the_way(report: Path | None, baseline: Path | None, outputs: Mapping[str, Path]) -> None:
    """Set a report folder's files aside for a new run, unless that run would lose its baseline.

    `outputs` are the other files that the run will write, by the options that name them.
    """
    if report and baseline and is_same_file(report / RESULTS, results_file(baseline)):
        raise OptionError(
            f"This run's report would overwrite its baseline, {report / RESULTS}. Give "
            "--cvgl-report another folder, and copy the new results over the baseline once you "
            "accept them."
        )
    try:
        if report:
            set_aside(report)
    except OSError as error:
        raise cannot_write(report, error) from error
    kept = {
        "baseline": baseline and baseline_file(baseline),
        "results": report and report / RESULTS,
    }
    for (option, output), (name, file) in product(outputs.items(), kept.items()):
        if file and is_same_file(output, file):
            raise OptionError(f"{option} would overwrite the {name}, {file}. Name another file.")


def cannot_write(folder: Path | None, error: OSError) -> OptionError:
    return OptionError(
        f"Cannot write the report to {folder}: {error.strerror}. Give --cvgl-report a folder that "
        "you may write to."
    )


def set_aside(folder: Path) -> None:
    """Move the files that we wrote out of the way. Any other file stays where it is."""
    if names := _our_files(folder):
        number = max((int(earlier.name) for earlier in _earlier_folders(folder)), default=0) + 1
        (aside := folder / _EARLIER / str(number)).mkdir(parents=True, exist_ok=True)
        for name in names:
            with suppress(FileNotFoundError):
                (folder / name).rename(aside / name)


def discard_earlier(folder: Path, baseline: Path | None) -> None:
    """Complete results have replaced those that were set aside. A baseline among them is kept."""
    kept = baseline and baseline.resolve().parent
    for earlier in _earlier_folders(folder):
        if earlier.resolve() != kept and (names := _our_files(earlier)):
            remove_paper(earlier)
            for name in set(names) - {PAPER}:
                (earlier / name).unlink(missing_ok=True)
            with suppress(OSError):  # each goes only if it is empty
                earlier.rmdir()
                earlier.parent.rmdir()


def remove_paper(folder: Path) -> None:
    """Delete the tables and figures that we wrote. Any other file in their folder stays."""
    if (listing := folder / PAPER / PAPER_LIST).exists():
        for name in (*listing.read_text().split(), PAPER_LIST):
            (folder / PAPER / Path(name).name).unlink(missing_ok=True)
        with suppress(OSError):
            (folder / PAPER).rmdir()


def is_same_file(first: Path, second: Path) -> bool:
    both_exist = first.exists() and second.exists()
    return first.samefile(second) if both_exist else first.resolve() == second.resolve()


def _our_files(folder: Path) -> list[str]:
    """The verdicts come first, and the files that mark the reports as ours come last."""
    names = [RESULTS] if has_mark(folder / RESULTS, b'{\n "format": ') else []
    names += [PAPER] if (folder / PAPER / PAPER_LIST).exists() else []
    return names + list(reversed(REPORTS) if has_reports(folder) else ())


def _earlier_folders(folder: Path) -> list[Path]:
    numbered = (path for path in (folder / _EARLIER).glob("*") if path.name.isdecimal())
    return sorted(numbered, key=lambda path: int(path.name))
