"""Checking, before any inference, that every file of a dataset is there."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pytest_cvgl.datasets.finder import FileFinder, missing_files
from pytest_cvgl.datasets.narrowing import within_tiles
from pytest_cvgl.datasets.records import Dataset, Query, Tile
from pytest_cvgl.errors import DataError
from pytest_cvgl.subsets import abbreviate

Record = TypeVar("Record", Query, Tile)


def with_files_checked(dataset: Dataset, skip_missing: bool) -> Dataset:
    _check_ids(dataset)
    finder = FileFinder()
    missing: list[Path] = []

    def present(records: Iterable[Record]) -> list[Record]:
        kept = []
        for record in records:
            path = finder.find(record.path)
            needs: tuple[Path, ...] = record.needs if isinstance(record, Tile) else ()
            absent = [other for other in needs if not finder.find(other)]
            if path is None or absent:
                missing.append(absent[0] if absent else record.path)
            else:
                kept.append(record if path is record.path else record._replace(path=path))
        return kept

    queries, gallery = present(dataset.queries), present(dataset.gallery)
    if missing:
        queries = within_tiles(queries, {tile.id for tile in gallery})
        if not (skip_missing and queries):
            raise missing_files(
                missing,
                len(dataset.queries) + len(dataset.gallery),
                "Correct the paths, or unpack the download again. To score what is there, as a "
                "partial result, add --cvgl-data-arg missing=skip.",
            )
    return replace(dataset, queries=queries, gallery=gallery, skipped_files=len(missing))


def _check_ids(dataset: Dataset) -> None:
    if not dataset.has_headings and any(query.heading is not None for query in dataset.queries):
        raise DataError(f"Only some queries of {dataset.name} have a heading. Give all, or none.")
    if not dataset.queries:
        raise DataError(f"The index of {dataset.name} lists no ground image. Restore the file.")
    for kind, records in (("ground image", dataset.queries), ("tile", dataset.gallery)):
        counts = Counter(record.id for record in records)
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise DataError(
                f"The index of {dataset.name} lists a {kind} more than once: "
                f"{abbreviate(repeated)}. Remove the repeated lines."
            )
    used = {tile for query in dataset.queries for tile in (*query.true_tiles, *query.overlapping)}
    if unlisted := sorted(used - dataset.tile_index.keys()):
        raise DataError(
            f"The labels of {dataset.name} name tiles that its gallery does not list: "
            f"{abbreviate(unlisted, 2)}. Take labels and tile lists from the same download."
        )
