"""Metrics: their names, and their values on per-query outcomes."""

import math
import re
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pytest_cvgl.errors import OptionError, unknown_name
from pytest_cvgl.tasks import LOCALIZATION, RETRIEVAL

# What is stored for each query, as whole numbers:
#   rank        other places that score at least as high as the true tile
#   near_rank   the same for the best tile within 5 m, not counting tiles within 5 m
#   hit         1 if only tiles that cover the query score as high as the true one
#   top         the best tile's index minus the true tile's, modulo the gallery's size
#   error       millimetres in each of its tiles; whole centimetres in corrupted subsets
#   points      localization, first queries only: the predicted x and y, in thousandths
#   rivals      clean retrieval: other queries whose true tile scores at least as high
#   decoy_error clean localization: the error when given another query's ground image
#   lone_rank   where tiles are identical: 1 + rivals among lone tiles, or 0 if its own is not lone
#   centre_error clean localization: the error of answering the tile's centre
#   true_points clean localization: the truth for `points`
Column: TypeAlias = NDArray[np.int64]
Outcomes: TypeAlias = dict[str, Column]

MILLIMETRES = 1000
_DISTANCE = re.compile(r"within@(\d+(?:\.\d+)?)m")


def to_centimetres(millimetres: Column) -> Column:
    """Rounded, for a fifth less to store; but never up onto a limit such as 5 m or 0.3 m."""
    nearest = (millimetres + 5) // 10 * 10
    return np.asarray(nearest - 10 * (nearest // 100 > millimetres // 100))


@dataclass(frozen=True)
class Metric:
    base: str
    source: str
    statistic: Literal["share", "mean", "median", "p95"] = "share"
    bound: Fraction | None = None  # a share counts values below it; None is 1% of the gallery
    is_rce: bool = False

    def __str__(self) -> str:
        return f"rce({self.base})" if self.is_rce else self.base

    @property
    def is_share(self) -> bool:
        return self.statistic == "share" and not self.is_rce

    @property
    def in_metres(self) -> bool:
        return self.statistic != "share"

    @property
    def quantile(self) -> float | None:
        return {"median": 0.5, "p95": 0.95}.get(self.statistic)

    def rce(self) -> "Metric":
        if self.in_metres:
            raise OptionError(f"RCE is a share's relative drop, and {self} is in metres.")
        return replace(self, is_rce=True)

    def plain(self) -> "Metric":
        return replace(self, is_rce=False)

    def cutoff(self, gallery_size: int) -> Fraction:
        return Fraction(max(1, gallery_size // 100)) if self.bound is None else self.bound

    def per_query(self, column: Column, gallery_size: int) -> NDArray[Any]:
        """Success or millimetres: a row for each query, with a column for each of its tiles."""
        rows = column.reshape(len(column), -1)
        if self.in_metres:
            return rows
        return rows == 1 if self.source == "hit" else rows < math.ceil(self.cutoff(gallery_size))

    def show(self, value: Fraction | float) -> str:
        if self.is_rce:
            return f"{float(value):.4f}"
        return f"{float(value):,.3f} m" if self.in_metres else f"{float(value):.2%}"


def recall(k: int | str, prefix: str = "") -> Metric:
    if k != "1%" and not (isinstance(k, int) and k >= 1):
        raise OptionError(f"k is a whole number from 1 up, or '1%', not {k!r}.")
    return Metric(f"{prefix}recall@{k}", f"{prefix}rank", bound=None if k == "1%" else Fraction(k))


def within(metres: float | str) -> Metric:
    if not 0 < float(metres) < float("inf"):
        raise OptionError(f"No error is within {metres} m. Give a distance above zero.")
    return Metric(f"within@{float(metres):g}m", "error", bound=Fraction(str(metres)) * MILLIMETRES)


_KS: tuple[int | str, ...] = (1, 5, 10, "1%")
METRICS = {
    metric.base: metric
    for metric in (
        *(recall(k) for k in _KS),
        *(recall(k, "near_") for k in _KS),
        Metric("hit_rate", "hit"),
        Metric("mean_error", "error", "mean"),
        Metric("median_error", "error", "median"),
        Metric("p95_error", "error", "p95"),
        *(within(metres) for metres in (1, 3, 5)),
    )
}
RCE_BASE = {RETRIEVAL: METRICS["recall@1"], LOCALIZATION: METRICS["within@5m"]}
HEADLINE = {RETRIEVAL: METRICS["recall@1"], LOCALIZATION: METRICS["median_error"]}


def metric_named(name: str, task: str) -> Metric:
    """`task` decides which share a bare `rce` is about."""
    name = name.strip().lower()
    if name == "rce":
        return RCE_BASE[task].rce()
    if inner := re.fullmatch(r"rce\((.+)\)", name):
        return metric_named(inner[1], task).rce()
    if distance := _DISTANCE.fullmatch(name):
        return within(distance[1])
    if name not in METRICS:
        raise unknown_name("metric", name, [*METRICS, "rce"])
    return METRICS[name]
