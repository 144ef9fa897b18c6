"""The paper's table: a row for each model, with each corruption's mean over its severities."""

import csv
import io
from collections.abc import Mapping
from statistics import fmean
from typing import NamedTuple

from tabulate import tabulate

from pytest_cvgl.reports.published_recall import PUBLISHED_RECALL
from pytest_cvgl.reports.sentences import benchmark
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import BENCHMARK_CORRUPTIONS, SELECTORS

COLUMNS = ("clean", *BENCHMARK_CORRUPTIONS, "mean")
_ALTERING = ("heading", "fov", "view", "gallery")  # the protocols that the paper does not have


class Row(NamedTuple):
    model: str
    metric: str
    values: dict[str, float | None]  # by column, in percent or metres
    published: bool = False


def own_rows(runs: Mapping[str, Results], task: str) -> list[Row]:
    scopes = {column: SELECTORS["all" if column == "mean" else column] for column in COLUMNS}
    several_benchmarks, rows = len(set(map(benchmark, runs.values()))) > 1, []
    for name, results in runs.items():
        marks = (
            ["synthetic"] * results.provenance["synthetic"]
            + ["partial"] * results.provenance["partial"]
            + ["estimate"] * results.has_estimates
            + [
                f"{k}={v}"
                for k, v in results.provenance["dataset_protocol"].items()
                if k in _ALTERING and not several_benchmarks
            ]
        )
        label = name + f" ({', '.join(marks)})" * bool(marks)
        label += f" on {benchmark(results)}" * several_benchmarks
        for metric in results.headlines(task) if task in results.tasks else ():
            values = {
                column: float(results.figure(task, metric, subsets) * metric.unit.in_tables)
                if all(map(results.count, subsets))
                else None
                for column, subsets in scopes.items()
            }
            rows.append(Row(label, f"{task} " * (task == "end_to_end") + str(metric), values))
    return rows


def published_rows(runs: Mapping[str, Results]) -> list[Row]:
    """The paper's models, if every run scored retrieval on the whole of a split that it reports."""
    datasets = {results.provenance["dataset"] for results in runs.values()}
    if len(datasets) > 1 or not all(map(_follows_the_paper, runs.values())):
        return []
    return [
        Row(model, "recall@1", dict(zip(COLUMNS, (clean, *means, fmean(means)), strict=True)), True)
        for model, (clean, *means) in PUBLISHED_RECALL.get(datasets.pop(), {}).items()
    ]


def _follows_the_paper(results: Results) -> bool:
    about = results.provenance
    whole = about["queries"] == about["gallery_size"] == about["official_queries"]
    altered = about["dataset_protocol"].keys() & _ALTERING
    real = not (about["synthetic"] or about["partial"] or altered)
    return bool("retrieval" in results.tasks and whole and real and about["split"] != "train")


def _cells(row: Row) -> list[str]:
    return [row.model, row.metric, *("" if v is None else f"{v:.2f}" for v in row.values.values())]


def as_csv(rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["model", "metric", *COLUMNS])
    for name, *cells in map(_cells, rows):
        # A spreadsheet would run a name that starts like a formula.
        writer.writerow(["'" * name.lstrip().startswith(("=", "+", "-", "@")) + name, *cells])
    return text.getvalue()


def as_latex(rows: list[Row]) -> str:
    # The braces keep a name that starts with [ or * from being read as an option of the \\ above.
    cells = [[f"\0{name}", *rest] for name, *rest in map(_cells, rows)]
    alignment = ["left", "left", *["right"] * len(COLUMNS)]
    table = tabulate(
        cells,
        ["model", "metric", *COLUMNS],
        "latex_booktabs",
        colalign=alignment,
        disable_numparse=True,
    )
    return table.replace("\0", "{}") + "\n"
