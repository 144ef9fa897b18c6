"""`PaperTable`: a row for each model, under grouped headings, with the best figures marked."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, product
from typing import NamedTuple

from pytest_cvgl.errors import NotMeasuredError
from pytest_cvgl.reports.comparison import Entry, Field, Figure
from pytest_cvgl.results.drops import Drop
from pytest_cvgl.subsets import Subset
from pytest_cvgl.tasks.metric import Metric

DIFFERS = "†"
_MARK_NOTE = (
    f"{DIFFERS} marks a difference from the first model at the 5% level, by a paired test on the "
    "same queries, with no correction for the number of cells."
)
_DEVIATION_NOTE = (
    "± is the standard deviation over runs that share a label, and a mark needs every pair of "
    "their runs to differ."
)


class Column(NamedTuple):
    headings: tuple[str, ...]  # from its widest group down to its own name
    metric: Metric | None = None  # without one, no figure is better than another
    subsets: Sequence[Subset] = ()
    key: str = ""  # its name in table.csv
    decimals: int = 2


class Row(NamedTuple):
    name: str
    figures: Sequence[Figure | None]
    differs: frozenset[int] = frozenset()  # the columns in which it differs from the first row
    is_published: bool = False


class Cell(NamedTuple):
    text: str  # with any deviation, and empty if there is no figure
    is_best: bool = False
    differs: bool = False


@dataclass(frozen=True)
class PaperTable:
    name: str  # of its file
    title: str
    corner: str  # what the figures are
    columns: Sequence[Column]
    rows: Sequence[Row]
    remark: str = ""

    @property
    def note(self) -> str:
        own = (f for row in self.rows if not row.is_published for f in row.figures if f)
        has_deviations = "±" not in self.remark and any(f.deviation is not None for f in own)
        notes = (
            self.remark,
            "The best figure is in bold." if len(self.rows) > 1 and self.columns[0].metric else "",
            _MARK_NOTE if any(row.differs for row in self.rows) else "",
            _DEVIATION_NOTE if has_deviations else "",
        )
        return " ".join(filter(None, notes))

    def heading_rows(self) -> list[list[tuple[str, int]]]:
        """Each level of headings, as its texts with the number of columns that each spans."""
        depth = max(len(column.headings) for column in self.columns)
        padded = [("",) * (depth - len(c.headings)) + c.headings for c in self.columns]
        groups = (groupby(padded, lambda h, n=level: h[: n + 1]) for level in range(depth - 1))  # type: ignore[misc]
        upper = [[(key[-1], len(list(own))) for key, own in level] for level in groups]
        return [*upper, [(headings[-1], 1) for headings in padded]]

    def cells(self, row: Row) -> list[Cell]:
        return [self._cell(row, number) for number in range(len(self.columns))]

    def _cell(self, row: Row, number: int) -> Cell:
        if (figure := row.figures[number]) is None:
            return Cell("")
        metric, decimals = self.columns[number].metric, self.columns[number].decimals
        text = f"{figure.value:.{decimals}f}"
        text += "" if figure.deviation is None else f"±{figure.deviation:.{decimals}f}"
        rivals = [round(f.value, decimals) for r in self.rows if (f := r.figures[number])]
        best = metric and len(rivals) > 1 and (max if metric.higher_is_better else min)(rivals)
        is_best = best is not False and best == round(figure.value, decimals)
        return Cell(text, is_best, number in row.differs)


def rows_of(
    field: Field, task: str, columns: Sequence[Column], with_protocol: bool = True
) -> list[Row]:
    """A row for each entry that has a figure in any of these columns."""
    rows, first = [], None
    for entry in field.entries:
        figures = [entry.figure(task, c.metric, c.subsets) if c.metric else None for c in columns]
        if any(figures):
            first = first or entry
            numbers = (n for n, figure in enumerate(figures) if figure and entry is not first)
            differs = frozenset(n for n in numbers if _differ(first, entry, task, columns[n]))
            rows.append(Row(entry.marked_name(with_protocol), figures, differs))
    return rows


def _differ(first: Entry, other: Entry, task: str, column: Column) -> bool:
    """Every run of one must differ from every run of the other, in the same direction."""
    metric, signs = column.metric, set()
    if metric is None or metric.is_rce or first.figure(task, metric, column.subsets) is None:
        return False
    for before, after in product(first.runs, other.runs):
        try:
            low, high = Drop(before, after, task, metric, column.subsets).interval()
        except NotMeasuredError:
            return False
        signs.add((low > 0) - (high < 0))
        if signs not in ({1}, {-1}):
            return False
    return True
