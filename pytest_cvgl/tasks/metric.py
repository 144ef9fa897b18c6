"""`Metric`: a figure computed from per-query outcomes, with a unit and a direction."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal, TypeVar

from numpy.typing import NDArray

from pytest_cvgl.errors import OptionError
from pytest_cvgl.tasks.confidence import auroc_of_each
from pytest_cvgl.tasks.outcomes import MILLIDEGREES, MILLIMETRES, MILLIONTHS, Column

Share = TypeVar("Share", Fraction, float, NDArray[Any])


@dataclass(frozen=True)
class Unit:
    """What a metric's value is measured in."""

    name: str
    symbol: str  # after a limit in a gate, and in a table's heading
    stored: int  # outcomes are whole numbers, and this many of them make one unit
    largest: float
    in_tables: int = 1  # tables multiply a value by this


SHARE = Unit("fractions", "%", stored=1, largest=1, in_tables=100)
METRES = Unit("metres", "m", stored=MILLIMETRES, largest=math.inf)
DEGREES = Unit("degrees", "deg", stored=MILLIDEGREES, largest=180)
UNITS = (SHARE, METRES, DEGREES)

# The columns of errors. What comes before "error" also starts the name of a share within a limit.
ERRORS = {
    "error": METRES,
    "lateral_error": METRES,
    "longitudinal_error": METRES,
    "heading_error": DEGREES,
}


@dataclass(frozen=True)
class Metric:
    """A figure such as `recall@1` or `median_error`. Each task lists the metrics that it has.

    A metric is either a share, such as that of the queries which succeed, or a statistic of an
    error. The RCE of a share is the same metric with `is_rce` set.
    """

    base: str  # its name, without `rce(…)`
    source: str  # the column of outcomes that it reads
    unit: Unit = SHARE
    statistic: Literal["share", "fraction", "auroc", "mean", "quantile"] = "share"
    quantile: float | None = None
    # A share counts the outcomes below this bound. A flag counts those that are 1.
    bound: Fraction | Literal["1% of the gallery", "flag"] = "flag"
    counts_failures: bool = False
    has_threshold: bool = False  # it rests on a threshold that all the clean queries decide
    is_rce: bool = False

    def __str__(self) -> str:
        return f"rce({self.base})" if self.is_rce else self.base

    @property
    def is_share(self) -> bool:
        return not (self.is_error or self.is_rce)

    @property
    def is_error(self) -> bool:
        """Errors are compared in proportion, and shares in points."""
        return self.unit is not SHARE

    @property
    def higher_is_better(self) -> bool:
        return self.is_share and not self.counts_failures

    @property
    def worse(self) -> int:
        """The sign of a change for the worse."""
        return -1 if self.higher_is_better else 1

    def rce(self) -> "Metric":
        if self.is_error:
            raise OptionError(
                f"RCE is the relative drop in a share, but {self} is in {self.unit.name}. Use a "
                "share, such as within@5m."
            )
        return replace(self, is_rce=True)

    def plain(self) -> "Metric":
        """The share behind an RCE, or else this metric."""
        return replace(self, is_rce=False) if self.is_rce else self

    def good_part(self, share: Share) -> Share:
        """The share whose drop RCE measures: for a share of failures, it is the rest."""
        return 1 - share if self.counts_failures else share

    def cutoff(self, one_percent: int) -> Fraction:
        return self.bound if isinstance(self.bound, Fraction) else Fraction(one_percent)

    def per_query(self, column: Column, one_percent: int = 1) -> NDArray[Any]:
        """Flags or stored errors: a row for each query, with a column for each of its tiles."""
        rows = column[:, None] if column.ndim == 1 else column
        if self.is_error:
            return rows
        if self.statistic == "fraction":
            return rows / MILLIONTHS
        if self.statistic == "auroc":
            return auroc_of_each(rows)
        return rows == 1 if self.bound == "flag" else rows < math.ceil(self.cutoff(one_percent))

    @property
    def title(self) -> str:
        """The heading of its figures in a table."""
        return f"RCE of {self.base} %" if self.is_rce else f"{self} {self.unit.symbol}"

    def over(self, subsets: int) -> str:
        """The name of its mean over subsets. A mean of medians is no median, so it must say so."""
        is_unlike = subsets > 1 and self.statistic in ("quantile", "auroc") and not self.is_rce
        return f"the mean of {subsets} subsets' {self}" if is_unlike else str(self)

    def cell(self, value: float | None) -> str:
        """A figure as a table shows it, under the `title`."""
        if value is None or not math.isfinite(value):
            return "n/a"
        if self.unit is METRES and abs(value) >= 1000:
            return f"{value / 1000:.{1 if abs(value) < 1e5 else 0}f}km"
        return f"{self.unit.in_tables * value:.{2 if self.is_error else 1}f}"

    def show(self, value: Fraction | float) -> str:
        if self.is_rce:
            return f"{float(value):.4f}"
        return f"{float(value):,.3f} {self.unit.symbol}" if self.is_error else f"{float(value):.2%}"

    def show_drop(self, drop: Fraction | float) -> str:
        return self.show(drop) if self.is_error else f"{100 * float(drop):.2f} points"


def recall(k: int | str, prefix: str = "") -> Metric:
    if k == "1%":
        return Metric(f"{prefix}recall@1%", f"{prefix}rank", bound="1% of the gallery")
    if not (isinstance(k, int) and k >= 1):
        raise OptionError(f"k is a whole number from 1 up, or '1%', not {k!r}.")
    return Metric(f"{prefix}recall@{k}", f"{prefix}rank", bound=Fraction(k))


def within(limit: float | str, source: str = "error") -> Metric:
    """The share of errors that are strictly below a limit, which is in the error's own unit."""
    unit = ERRORS[source]
    if not 0 < float(limit) < unit.largest:
        allowed = "above zero" if math.isinf(unit.largest) else f"between 0 and {unit.largest}"
        raise OptionError(
            f"Either no error or every error is within {limit} {unit.symbol}. "
            f"Give a limit {allowed}."
        )
    name = f"{source.removesuffix('error')}within@{float(limit):g}{unit.symbol}"
    return Metric(name, source, bound=Fraction(str(limit)) * unit.stored)


def error_statistic(statistic: str, source: str = "error") -> Metric:
    """The `mean`, the `median` or a percentile such as `p95` of a column of errors."""
    name, unit = f"{statistic}_{source}", ERRORS[source]
    if statistic == "mean":
        return Metric(name, source, unit, "mean")
    percent = 50 if statistic == "median" else Fraction(statistic.removeprefix("p"))
    if not 0 < percent < 100:
        raise OptionError(
            f"{name} does not name a percentile. Give one between 0 and 100, as in p99_error."
        )
    return Metric(name, source, unit, "quantile", float(percent / 100))


def metrics_of_error(source: str) -> tuple[Metric, ...]:
    statistics = (error_statistic(statistic, source) for statistic in ("mean", "median", "p95"))
    return *statistics, *(within(limit, source) for limit in (1, 3, 5))


MEAN_ERROR, MEDIAN_ERROR = error_statistic("mean"), error_statistic("median")
MEDIAN_HEADING_ERROR = error_statistic("median", "heading_error")
POSITION_METRICS = metrics_of_error("error")
POSE_METRICS = tuple(metric for source in ERRORS for metric in metrics_of_error(source))
ACCEPTED = Metric("accepted", "accepted", has_threshold=True)
AUROC = Metric("confidence_auroc", "separation", statistic="auroc")
CONFIDENCE_METRICS = (
    ACCEPTED,
    Metric("silent_failures", "silent", counts_failures=True, has_threshold=True),
    AUROC,
)
CONFIDENCE_SOURCES = tuple(metric.source for metric in CONFIDENCE_METRICS)
