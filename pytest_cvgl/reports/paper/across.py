"""Tables whose columns come from different datasets or protocols."""

from collections.abc import Iterator, Sequence
from itertools import product
from statistics import fmean

from pytest_cvgl.reports.comparison import Field, Figure
from pytest_cvgl.reports.paper.benchmark import corrupted_scope
from pytest_cvgl.reports.paper.published import PUBLISHED_ROBOTCAR, PUBLISHED_VIGOR
from pytest_cvgl.reports.paper.table import Column, PaperTable, Row, rows_of
from pytest_cvgl.reports.sentences import task_title
from pytest_cvgl.results.summary import mean_and_deviation
from pytest_cvgl.subsets import CLEAN
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.metric import MEAN_ERROR, MEDIAN_ERROR

_AREAS = {"vigor-same": "Same-area", "vigor-cross": "Cross-area"}
_PAIRS = {"positives": "Positives", "pos+semi-pos": "Pos+semi-pos"}
_AVERAGES = {"Mean": MEAN_ERROR, "Median": MEDIAN_ERROR}


def tables_across(fields: Sequence[Field]) -> Iterator[PaperTable]:
    localizing = [field for field in fields if "localization" in field.tasks]
    yield from _vigor_tables(localizing)
    yield from (_robotcar(f) for f in localizing if f.runs[0].provenance["dataset"] == "robotcar")
    for task in TASKS:
        if len(own := [field for field in fields if task in field.tasks]) > 1:
            yield _by_dataset(own, task)


def _joined(task: str, parts: Sequence[tuple[Field, Sequence[Column]]]) -> list[Row]:
    """Put the fields' columns side by side, with one row for each model's name."""
    width = sum(len(columns) for _, columns in parts)
    figures: dict[str, list[Figure | None]] = {}
    differs: dict[str, set[int]] = {}
    start = 0
    for field, columns in parts:
        rows = rows_of(field, task, columns, with_protocol=False)  # the headings name it
        for row in rows:
            figures.setdefault(row.name, [None] * width)[start : start + len(columns)] = row.figures
            # A mark is against the field's first row, which must be the table's too.
            marked = row.differs if rows[0].name == next(iter(figures)) else ()
            differs.setdefault(row.name, set()).update(start + number for number in marked)
        start += len(columns)
    return [Row(name, own, frozenset(differs[name])) for name, own in figures.items()]


def _by_dataset(fields: Sequence[Field], task: str) -> PaperTable:
    metric, parts = TASKS[task].headline, []
    for field in fields:
        columns = [Column((field.title, "Clean"), metric, [CLEAN])]
        if subsets := corrupted_scope(field, task)[1]:
            name = f"Mean of {len(subsets)}" if len(subsets) > 1 else str(subsets[0])
            columns.append(Column((field.title, name), metric, subsets))
        parts.append((field, columns))
    return PaperTable(
        f"{task}-by-dataset",
        f"{task_title(task)} by dataset",
        metric.title,
        [column for _, columns in parts for column in columns],
        _joined(task, parts),
        "Figures compare within a column only.",
    )


def _vigor_tables(fields: Sequence[Field]) -> Iterator[PaperTable]:
    """One table for each protocol, such as a set of labels, with both areas and kinds of pairs."""
    by_protocol: dict[str, dict[tuple[str, str], Field]] = {}
    for field in fields:
        about = field.runs[0].provenance
        if about["dataset"] in _AREAS:
            others = about["dataset_protocol"].items()
            protocol = ", ".join(f"{k}={v}" for k, v in others if k not in ("pairs", "cities"))
            place = about["dataset"], about["dataset_protocol"]["pairs"]
            if place in by_protocol.get(protocol, {}):  # other cities, or another sample
                protocol = field.title
            by_protocol.setdefault(protocol, {})[place] = field
    for protocol, own in by_protocol.items():
        places = [place for place in product(_AREAS, _PAIRS) if place in own]
        parts = [
            (
                own[area, pairs],
                [
                    Column((_AREAS[area], _PAIRS[pairs], n), m, [CLEAN])
                    for n, m in _AVERAGES.items()
                ],
            )
            for area, pairs in places
        ]
        rows = _joined("localization", parts)
        scopes = {field.title for field in own.values() if not _is_all_of_vigor(field)}
        if protocol == "labels=original" and not scopes:
            starts = [2 * list(product(_AREAS, _PAIRS)).index(place) for place in places]
            for model, errors in PUBLISHED_VIGOR.items():
                figures = [Figure(errors[start + n]) for start in starts for n in (0, 1)]
                rows.append(Row(f"{model} (paper)", figures, is_published=True))
        columns = [column for _, columns in parts for column in columns]
        remark = f"Errors on clean images, with {protocol}."
        remark += " These runs cover only a part of the split." if scopes else ""
        yield PaperTable(
            "localization-vigor", "Localization on VIGOR", "metres", columns, rows, remark
        )


def _is_all_of_vigor(field: Field) -> bool:
    about = field.runs[0].provenance
    cities = about["dataset_protocol"]["cities"].split(",")
    return field.is_a_whole_real_split and len(cities) == (4 if "same" in about["dataset"] else 2)


def _robotcar(field: Field) -> PaperTable:
    rows = []
    for entry in field.entries:
        runs = [run for run in entry.runs if run.scored("localization") and not run.has_estimates]
        by_traversal = [
            [
                fmean(run.figure("localization", m, [CLEAN], g) for run in runs)
                for g in runs[0].groups
            ]
            for m in (_AVERAGES.values() if runs else ())
        ]
        if runs:
            rows.append(
                Row(
                    entry.marked_name(),
                    [Figure(*mean_and_deviation(own).values()) for own in by_traversal],
                )
            )
    about = field.runs[0].provenance
    is_the_papers = about["split"] == "test" and about["dataset_protocol"] == {"up": "heading"}
    if field.is_a_whole_real_split and is_the_papers:
        for model, errors in PUBLISHED_ROBOTCAR.items():
            rows.append(Row(f"{model} (paper)", [Figure(*e) for e in errors], is_published=True))
    return PaperTable(
        "localization-robotcar",
        f"Localization on {field.title}",
        "metres",
        [Column((name,), metric) for name, metric in _AVERAGES.items()],
        rows,
        "Each traversal has its own mean and median error on clean images. These are their "
        "average ± their standard deviation.",
    )
