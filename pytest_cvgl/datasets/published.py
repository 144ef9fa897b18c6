"""The authors' corrupted sets, read in place of generating them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from pytest_cvgl.datasets.index_files import not_found
from pytest_cvgl.datasets.presence import FileFinder, missing_files
from pytest_cvgl.datasets.records import Query
from pytest_cvgl.errors import DataError
from pytest_cvgl.images import read_bytes
from pytest_cvgl.subsets import CATEGORIES, MIXED, Subset


@dataclass(frozen=True)
class PublishedSet:
    """A folder such as CVUSA-C, with every subset, or CVUSA-C-ALL, which is `mixed` alone."""

    root: Path
    is_mixed: bool
    _finder: FileFinder = field(default_factory=FileFinder, repr=False, compare=False)

    def folder(self, subset: Subset) -> Path:
        if self.is_mixed:
            return self.root
        category = next((c for c, names in CATEGORIES.items() if subset.corruption in names), None)
        if category is None:
            raise DataError(f"The published sets have no {subset}. Leave out corrupted= for it.")
        return self.root / f"severity-{subset.severity}" / category / subset.corruption

    def file(self, query: Query, subset: Subset) -> Path:
        expected = self.folder(subset) / query.path.name
        return self._finder.find(expected) or expected

    def check(self, wanted: Sequence[tuple[Subset, Sequence[Query]]]) -> None:
        if self.is_mixed and any(subset != MIXED for subset, _ in wanted):
            raise DataError(
                f"{self.root} is a -C-ALL set, with one corrupted image for each query. "
                "Score it with --cvgl-subsets=mixed."
            )
        missing = []
        for subset, queries in wanted:
            folder = self.folder(subset)
            paths = (folder / query.path.name for query in queries)
            missing += [path for path in paths if not self._finder.find(path)]
        if missing:
            total = sum(len(queries) for _, queries in wanted)
            advice = "Unpack the download again, or narrow --cvgl-subsets to what you have."
            raise missing_files(missing, total, advice)


def open_published(root: Path, queries: Sequence[Query]) -> PublishedSet:
    if len({query.path.name for query in queries}) < len(queries):
        raise DataError("corrupted= finds images by file name, but this dataset repeats names.")
    if root.is_dir() and (root / root.name).is_dir():  # unpacked into a folder of its own name
        root /= root.name
    if any(root.glob("severity-[1-5]")):
        return PublishedSet(root, is_mixed=False)
    finder = FileFinder()
    advice = "Point corrupted= at a folder such as CVUSA-C or CVUSA-C-ALL."
    found = ((query, finder.find(root / query.path.name)) for query in queries)
    sample = list(islice(((query.path, path) for query, path in found if path), 3))
    if not sample:
        raise not_found(root, ["severity-1", queries[0].path.name], advice)
    if root.name == "clean" or all(read_bytes(clean) == read_bytes(path) for clean, path in sample):
        raise DataError(f"{root} holds the clean images. {advice}")
    if root.match("severity-[1-5]/*/*"):
        raise DataError(f"{root} is one subset. {advice}")
    return PublishedSet(root, is_mixed=True)
