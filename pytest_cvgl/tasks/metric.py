"""`Metric`: a figure computed from per-query outcomes, with a unit and a direction."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal

from numpy.typing import NDArray

from pytest_cvgl.errors import OptionError
from pytest_cvgl.tasks.outcomes import MILLIMETRES, Column


@dataclass(frozen=True)
class Unit:
    """What a metric's value is measured in."""

    name: str
    symbol: str  # after a limit in a gate, and in a table's heading
    stored: int  # outcomes are whole numbers, and this many of them make one unit
    in_tables: int = 1  # tables multiply a value by this


SHARE = Unit("fractions", "%", stored=1, in_tables=100)
METRES = Unit("metres", "m", stored=MILLIMETRES)
UNITS = (SHARE, METRES)


@dataclass(frozen=True)
class Metric:
    """A figure such as `recall@1` or `median_error`. Each task lists the metrics that it has.

    A metric is either the share of queries that succeed, or a statistic of an error. The RCE of a
    share is the same metric with `is_rce` set.
    """

    base: str  # its name, without `rce(…)`
    source: str  # the column of outcomes that it reads
    unit: Unit = SHARE
    higher_is_better: bool = True
    statistic: Literal["share", "mean", "quantile"] = "share"
    quantile: float | None = None
    # A share counts the outcomes below this bound. A flag counts those that are 1.
    bound: Fraction | Literal["1% of the gallery", "flag"] = "flag"
    is_rce: bool = False

    def __str__(self) -> str:
        return f"rce({self.base})" if self.is_rce else self.base

    @property
    def is_share(self) -> bool:
        return self.statistic == "share" and not self.is_rce

    @property
    def is_error(self) -> bool:
        """Errors have no upper limit, so they are compared in proportion and not in points."""
        return self.statistic != "share"

    @property
    def worse(self) -> int:
        """The sign of a change for the worse."""
        return -1 if self.higher_is_better else 1

    def rce(self) -> "Metric":
        if self.is_error:
            raise OptionError(f"RCE is a share's relative drop, and {self} is in {self.unit.name}.")
        return self if self.is_rce else self._toggled()

    def plain(self) -> "Metric":
        """The share behind an RCE, or else this metric."""
        return self._toggled() if self.is_rce else self

    def cutoff(self, gallery_size: int) -> Fraction:
        is_fixed = isinstance(self.bound, Fraction)
        return Fraction(self.bound if is_fixed else max(1, gallery_size // 100))

    def per_query(self, column: Column, gallery_size: int) -> NDArray[Any]:
        """Successes or stored errors: a row for each query, with a column for each of its tiles."""
        rows = column.reshape(len(column), -1)
        if self.is_error:
            return rows
        return rows == 1 if self.bound == "flag" else rows < math.ceil(self.cutoff(gallery_size))

    def show(self, value: Fraction | float) -> str:
        if self.is_rce:
            return f"{float(value):.4f}"
        return f"{float(value):,.3f} {self.unit.symbol}" if self.is_error else f"{float(value):.2%}"

    def show_drop(self, drop: Fraction | float) -> str:
        return self.show(drop) if self.is_error else f"{100 * float(drop):.2f} points"

    def _toggled(self) -> "Metric":
        return replace(self, is_rce=not self.is_rce, higher_is_better=not self.higher_is_better)


def recall(k: int | str, prefix: str = "") -> Metric:
    if k == "1%":
        return Metric(f"{prefix}recall@1%", f"{prefix}rank", bound="1% of the gallery")
    if not (isinstance(k, int) and k >= 1):
        raise OptionError(f"k is a whole number from 1 up, or '1%', not {k!r}.")
    return Metric(f"{prefix}recall@{k}", f"{prefix}rank", bound=Fraction(k))


def within(metres: float | str) -> Metric:
    if not 0 < float(metres) < float("inf"):
        raise OptionError(f"No error is within {metres} m. Give a distance above zero.")
    return Metric(f"within@{float(metres):g}m", "error", bound=Fraction(str(metres)) * MILLIMETRES)


def error_statistics(source: str, unit: Unit) -> tuple[Metric, Metric, Metric]:
    """The mean, the median and the 95th percentile of a column of errors."""
    mean = Metric(f"mean_{source}", source, unit, higher_is_better=False, statistic="mean")
    return (
        mean,
        replace(mean, base=f"median_{source}", statistic="quantile", quantile=0.5),
        replace(mean, base=f"p95_{source}", statistic="quantile", quantile=0.95),
    )


MEAN_ERROR, MEDIAN_ERROR, P95_ERROR = error_statistics("error", METRES)
POSITION_METRICS = (MEAN_ERROR, MEDIAN_ERROR, P95_ERROR, *map(within, (1, 3, 5)))
