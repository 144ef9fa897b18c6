"""Corrupted sets on disk, the authors' or exported ones, read in place of generating them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from os.path import commonpath
from pathlib import Path

from pytest_cvgl.datasets.export_manifest import Manifest, read_manifest
from pytest_cvgl.datasets.index_files import not_found
from pytest_cvgl.datasets.presence import FileFinder, missing_files
from pytest_cvgl.datasets.records import Query
from pytest_cvgl.errors import DataError
from pytest_cvgl.images import read_bytes
from pytest_cvgl.subsets import CATEGORIES, CLEAN, MIXED, Subset, abbreviate

_CATEGORY = {name: category for category, names in CATEGORIES.items() for name in names}


@dataclass(frozen=True)
class PublishedSet:
    """A folder such as CVUSA-C, with every subset, or CVUSA-C-ALL, which is `mixed` alone."""

    root: Path
    is_mixed: bool
    names: Mapping[str, str] = field(repr=False)  # of each query's file, within a subset's folder
    manifest: Manifest | None = field(default=None, repr=False)  # only an export has one
    _finder: FileFinder = field(default_factory=FileFinder, repr=False, compare=False)

    @property
    def own_corruptions(self) -> Mapping[str, str]:
        """A hash of each one's source."""
        return dict(self.manifest.pixel_source["own_corruptions"]) if self.manifest else {}

    def folder(self, subset: Subset) -> Path:
        if self.is_mixed:
            return self.root
        if subset == CLEAN:
            return self.root / "clean"
        category = _CATEGORY.get(subset.corruption, "extra")
        return self.root / f"severity-{subset.severity}" / category / subset.corruption

    def file(self, query: Query, subset: Subset) -> Path:
        expected = self.folder(subset) / self.names[query.id]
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
            paths = (folder / self.names[query.id] for query in queries)
            missing += [path for path in paths if not self._finder.find(path)]
        if missing:
            total = sum(len(queries) for _, queries in wanted)
            mend = "Run cvgl export again" if self.manifest else "Unpack the download again"
            advice = f"{mend}, or narrow --cvgl-subsets to what you have."
            raise missing_files(missing, total, advice)


def file_names(queries: Sequence[Query]) -> dict[str, str]:
    """The clean files' own names, with as many of their folders as tell them apart."""
    names = {query.id: query.path.name for query in queries}
    if len({name.casefold() for name in names.values()}) < len(queries):
        paths = {query.id: query.path.resolve() for query in queries}
        if len(set(paths.values())) < len(queries):
            raise DataError("A corrupted set has one file for each query, but these share images.")
        common = commonpath(list(paths.values()))
        names = {key: path.relative_to(common).as_posix() for key, path in paths.items()}
    return names


def open_published(root: Path, queries: Sequence[Query]) -> PublishedSet:
    names = file_names(queries)
    if root.is_dir() and (root / root.name).is_dir():  # unpacked into a folder of its own name
        root /= root.name
    if manifest := read_manifest(root):
        return _exported(root, queries, manifest)
    if any(root.glob("severity-[1-5]")):
        return PublishedSet(root, False, names)
    finder = FileFinder()
    advice = "Point corrupted= at a folder such as CVUSA-C or CVUSA-C-ALL."
    found = ((query, finder.find(root / names[query.id])) for query in queries)
    sample = list(islice(((query.path, path) for query, path in found if path), 3))
    if not sample:
        raise not_found(root, ["severity-1", queries[0].path.name], advice)
    if root.name == "clean" or all(read_bytes(clean) == read_bytes(path) for clean, path in sample):
        raise DataError(f"{root} holds the clean images. {advice}")
    if root.match("severity-[1-5]/*/*"):
        raise DataError(f"{root} is one subset. {advice}")
    return PublishedSet(root, True, names)


def _exported(root: Path, queries: Sequence[Query], manifest: Manifest) -> PublishedSet:
    sizes = {key: image["source_bytes"] for key, image in manifest.images.items()}
    if others := [
        query.id for query in queries if sizes.get(query.id) != query.path.stat().st_size
    ]:
        raise DataError(
            f"{root} was not exported from these ground images: {abbreviate(others, 2)}. It is of "
            f"{manifest.dataset}; give that data, or export this."
        )
    names = {key: image["file"] for key, image in manifest.images.items()}
    return PublishedSet(root, manifest.is_mixed, names, manifest)
