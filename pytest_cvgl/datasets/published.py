"""Corrupted sets on disk, the authors' or exported ones, read in place of generating them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from os.path import commonpath
from pathlib import Path
from typing import Protocol

from pytest_cvgl.datasets.export_manifest import Manifest, differing_arguments, read_manifest
from pytest_cvgl.datasets.finder import FileFinder, fixed_sample, missing_files
from pytest_cvgl.datasets.index_files import not_found
from pytest_cvgl.datasets.likeness import Original, check_file
from pytest_cvgl.errors import DataError
from pytest_cvgl.images import Decoding, Image, read_image
from pytest_cvgl.images.reading import may_be_deep
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import CATEGORY_OF, CLEAN, MIXED, Subset, abbreviate

AERIAL_FOLDER = "aerial"
_FILES_SAMPLED = 5  # in each subset


class CleanFile(Protocol):
    """What a corrupted set needs to know of a `Query` or a `Tile`."""

    @property
    def id(self) -> str: ...
    @property
    def path(self) -> Path: ...
    @property
    def decoding(self) -> Decoding: ...
    def read(self) -> Image: ...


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

    @property
    def recipe(self) -> object:
        """What two views' sets must share in order to be scored together."""
        return self.manifest and (self.manifest.seed, self.manifest.pixel_source, self.is_mixed)

    def folder(self, subset: Subset) -> Path:
        if self.is_mixed:
            return self.root
        if subset == CLEAN:
            return self.root / "clean"
        category = CATEGORY_OF.get(subset.corruption, "extra")
        return self.root / f"severity-{subset.severity}" / category / subset.corruption

    def file(self, query: CleanFile, subset: Subset) -> Path:
        expected = self.folder(subset) / self.names[query.id]
        return expected if expected.is_file() else self._finder.find(expected) or expected

    def read(self, query: CleanFile, subset: Subset, clean: Image) -> Image:
        """Read a query's corrupted file, which must have the size of `clean` and differ from it."""
        path = self.file(query, subset)
        image = read_image(path, query.decoding)
        check_file(path, image, clean, subset)
        return image

    def check(self, wanted: Sequence[tuple[Subset, Sequence[CleanFile]]]) -> None:
        """Before any scoring, look for every file and compare a few with the clean images."""
        if self.is_mixed and any(subset != MIXED for subset, _ in wanted):
            raise DataError(
                f"{self.root} is a -C-ALL set, which has only one corrupted image for each query. "
                "Score it with --cvgl-subsets=mixed."
            )
        finder, missing = FileFinder(), []
        for subset, queries in wanted:
            folder = self.folder(subset)
            paths = (folder / self.names[query.id] for query in queries)
            missing += [path for path in paths if not finder.find(path)]
        if missing:
            total = sum(len(queries) for _, queries in wanted)
            mend = "Run cvgl export again" if self.manifest else "Unpack the download again"
            advice = f"{mend}, or narrow --cvgl-subsets to what you have."
            raise missing_files(missing, total, advice)
        self.check_samples(wanted)

    def check_samples(self, wanted: Sequence[tuple[Subset, Sequence[CleanFile]]]) -> None:
        """Refuse a subset if most of a sample is clean. One draw alone may change very little."""

        by_id: dict[str, CleanFile] = {}

        @lru_cache(_FILES_SAMPLED)  # most subsets draw the same queries
        def original(query_id: str) -> Original:
            return Original(by_id[query_id].read())

        for subset, queries in wanted:
            sample, copies = fixed_sample(queries, _FILES_SAMPLED), []
            for query in sample:
                by_id[query.id] = query
                path, clean = self.file(query, subset), original(query.id)
                if clean.is_copied_in(path, query.decoding, subset):
                    copies.append(path.name)
            if len(copies) > len(sample) / 2:
                raise DataError(
                    f"{self.folder(subset)} holds the clean images, copied or saved again, such as "
                    f"{copies[0]}. Point corrupted= at corrupted files, or drop it."
                )


def file_names(queries: Sequence[CleanFile]) -> dict[str, str]:
    """The clean files' own names. Where two are alike, all keep their folders too.

    Queries that share a photograph are corrupted apart, so each adds a hash of its id.
    """
    names = {query.id: query.path.name for query in queries}
    if len({name.casefold() for name in names.values()}) < len(queries):
        paths = {query.id: query.path.resolve() for query in queries}
        common, uses = commonpath([path.parent for path in paths.values()]), Counter(paths.values())
        for key, path in paths.items():
            own = path.with_stem(f"{path.stem}-{digest(key)[:8]}") if uses[path] > 1 else path
            names[key] = own.relative_to(common).as_posix()
    return names


def folder_of(root: Path, view: str) -> Path:
    """Corrupted aerial images are a set of their own, inside that of the ground images."""
    return root / AERIAL_FOLDER if view == "aerial" else root


def open_published(
    root: Path, queries: Sequence[CleanFile], arguments: Mapping[str, str], generated_as: str = ""
) -> PublishedSet:
    """`arguments` are the data arguments that the clean images depend on."""
    if manifest := read_manifest(root):
        exported = _exported(root, queries, manifest, generated_as)
        _check_arguments(root, queries, manifest.data_arguments, arguments)
        return exported
    names = file_names(queries)
    if "heading" in arguments:
        raise DataError(
            f"{root} was corrupted without heading=unknown or fov=, which come before a "
            "corruption. Drop corrupted=, or write a set with cvgl export and those arguments."
        )
    if any(root.glob("severity-[1-5]")):
        return PublishedSet(root, False, names)
    finder = FileFinder()
    advice = "Point corrupted= at a folder such as CVUSA-C or CVUSA-C-ALL."
    present = [query for query in queries if finder.find(root / names[query.id])]
    if not present:
        raise not_found(root, ["severity-1", queries[0].path.name], advice)
    if root.name == "clean":
        raise DataError(f"{root} holds the clean images. {advice}")
    if root.match("severity-[1-5]/*/*"):
        raise DataError(f"{root} is one subset. {advice}")
    mixed = PublishedSet(root, True, names)
    mixed.check_samples([(MIXED, present)])
    return mixed


def _exported(
    root: Path, queries: Sequence[CleanFile], manifest: Manifest, generated_as: str
) -> PublishedSet:
    sizes = {query.id: query.path.stat().st_size for query in queries}
    if others := manifest.other_sources(sizes, generated_as):
        raise DataError(
            f"{root} was not exported from these images: {abbreviate(others, 2)}. It is of "
            f"{manifest.dataset}. Score it with that data, or export this data anew."
        )
    names = {key: image["file"] for key, image in manifest.images.items()}
    return PublishedSet(root, manifest.is_mixed, names, manifest)


def _check_arguments(
    root: Path, queries: Sequence[CleanFile], theirs: Mapping[str, str], ours: Mapping[str, str]
) -> None:
    """The clean images must be read as the export read them, or the scores would not compare."""
    if "damaged" in theirs and "damaged" not in ours:
        raise DataError(
            f"{root} was exported with damaged=read. Give that data argument here too, so that "
            "the results record it."
        )
    for name in differing_arguments(theirs, ours):
        if name != "bit_depth" or any(may_be_deep(query.path) for query in queries):
            how = f"with {name}={theirs[name]}" if name in theirs else f"without {name}="
            raise DataError(f"{root} was exported {how}. Score it that way too, or export again.")
