"""What is stored for each query: whole numbers, in columns that each task names for itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Column: TypeAlias = NDArray[np.int64]  # a row for each query, in the order of scoring
Outcomes: TypeAlias = dict[str, Column]
Floats: TypeAlias = NDArray[np.floating]

MILLIMETRES = 1000  # in a metre
MILLIDEGREES = 1000  # in a degree
MILLIONTHS = 1_000_000  # in a whole, for a query's average precision


@dataclass(frozen=True, eq=False)
class Truth:
    """What the metrics need to know about the queries, in the order of their outcomes."""

    ids: tuple[str, ...]
    labels: Column  # a hash of each query's truth and file size
    groups: tuple[str, ...] | None = None
    # For the error of the retrieved tile: indices into the gallery, and points in millimetres.
    tiles: Column | None = None
    query_points: Column | None = None
    tile_points: Column | None = None
    headings: Column | None = None  # in thousandths of a degree
    clusters: Column | None = None  # a number that is shared by queries that are not independent

    def rows_of(self, ids: Sequence[str]) -> Column:
        position = {name: row for row, name in enumerate(self.ids)}
        return np.array([position[name] for name in ids], np.int64)

    def differs_from(self, other: "Truth") -> NDArray[np.bool_]:
        """Which queries have another truth, where both list the same queries in the same order.

        Only what both record is compared, and a difference of one unit may be rounding.
        """
        changed: NDArray[np.bool_] = self.labels != other.labels
        if self.headings is not None and other.headings is not None:
            changed |= abs(self.headings - other.headings) > 1
        if self.query_points is not None and other.query_points is not None:
            changed |= abs(self.query_points - other.query_points).max(axis=1) > 1
        return changed

    def has_other_tiles_than(self, other: "Truth") -> bool:
        """Whether any tile has moved, for galleries of one size that may be in any order."""
        if self.tile_points is None or other.tile_points is None:
            return False
        these, those = (
            np.concatenate([points[truth.tiles], np.sort(points, axis=0)])
            for truth, points in ((self, self.tile_points), (other, other.tile_points))
        )
        return bool(abs(these - those).max() > 1)

    def of_rows(self, rows: Column) -> "Truth":
        return Truth(
            tuple(self.ids[row] for row in rows),
            self.labels[rows],
            self.groups and tuple(self.groups[row] for row in rows),
            None if self.tiles is None else self.tiles[rows],
            None if self.query_points is None else self.query_points[rows],
            self.tile_points,
            None if self.headings is None else self.headings[rows],
            None if self.clusters is None else self.clusters[rows],
        )


def independent_rows(clusters: Column) -> Column:
    """The first query of each cluster, and the first 64, since a test needs a few dozen."""
    return np.union1d(np.unique(clusters, return_index=True)[1], np.arange(min(len(clusters), 64)))


def whole(values: Floats) -> Column:
    return np.asarray(np.rint(values), np.int64)


def to_hundredths(thousandths: Column) -> Column:
    """Round errors, which saves a fifth of their storage, but never up onto a limit such as 5 m."""
    nearest = (thousandths + 5) // 10 * 10
    return np.asarray(nearest - 10 * (nearest // 100 > thousandths // 100))
