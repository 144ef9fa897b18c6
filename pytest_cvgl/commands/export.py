"""Writing a corrupted set in the authors' layout."""

import shlex
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from filelock import Timeout
from joblib import cpu_count
from tqdm import tqdm

from pytest_cvgl.corruptions import PUBLISHED_JPEG_QUALITY
from pytest_cvgl.datasets.export_manifest import Manifest, differing_arguments, read_manifest
from pytest_cvgl.datasets.finder import FileFinder
from pytest_cvgl.datasets.published import AERIAL_FOLDER, PublishedSet, file_names, folder_of
from pytest_cvgl.datasets.records import Dataset, Query, Tile
from pytest_cvgl.errors import DataError, OptionError
from pytest_cvgl.evaluation.plan import Plan
from pytest_cvgl.evaluation.planning import make_plan
from pytest_cvgl.evaluation.probes import pixel_source, probe, probes_of_export
from pytest_cvgl.images import (
    decode_image,
    decode_jpeg,
    encode_jpeg,
    encode_png,
    opencv_on_one_thread,
    read_bytes,
)
from pytest_cvgl.locks import lock_for
from pytest_cvgl.options import Options
from pytest_cvgl.results.provenance import edited_corruptions
from pytest_cvgl.storage import write_whole
from pytest_cvgl.subsets import CLEAN, MIXED, Subset, in_order, subset_named

_UNFINISHED = ".unfinished"  # the folder of files that are being written
_LOCK = ".lock"
_IMAGES_SAMPLED = 160  # for the estimate


def export(dataset: Dataset, folder: Path, options: Options, dry_run: bool) -> None:
    """Write what the folder lacks. No image that is there is ever written again."""
    if dataset.published:
        raise OptionError("An export is made from clean images. Drop corrupted=.")
    plan = make_plan(dataset, options)
    if MIXED in plan.subsets and plan.subsets != (CLEAN, MIXED):
        raise OptionError(
            "The subset mixed has another layout, with one file for each query. Export it alone, "
            "to a folder of its own."
        )
    if "ground" not in plan.corrupted_views and not read_manifest(folder):
        _check_is_free(folder)
    jobs = [_Job(plan, view, folder_of(folder, view)) for view in plan.corrupted_views]
    with opencv_on_one_thread(), ThreadPoolExecutor(cpu_count()) as pool:
        samples = [list(pool.map(job.sample, job.sampled)) for job in jobs]
        _announce(folder, jobs, samples)
        if dry_run:
            return
        for job, sample in zip(jobs, samples, strict=True):
            with (
                _claimed(job.target.root, job.manifest),
                tqdm(total=job.count, unit=" images", disable=not job.count) as bar,
            ):
                rest = pool.map(job.render_and_write, list(job.missing)[len(sample) :])
                try:
                    for count in chain(map(job.write, sample), rest):
                        bar.update(count)
                except BaseException:
                    pool.shutdown(cancel_futures=True)
                    raise
    arguments = {"corrupted": str(folder), **jobs[0].manifest.data_arguments}
    scoring = [f"--cvgl-data-arg={name}={value}" for name, value in arguments.items()]
    for name, usual in {"seed": 0, "subsets": "all", "view": "ground"}.items():
        scoring += [f"--cvgl-{name}={value}"] if (value := getattr(options, name)) != usual else []
    print("Score it with", shlex.join(scoring))


class _Job:
    """The files of one view that are yet to be written."""

    def __init__(self, plan: Plan, view: str, folder: Path) -> None:
        manifest = self.manifest = _continued(_manifest_of(plan, view), folder)
        names = {key: image["file"] for key, image in manifest.images.items()}
        self._plan, self._view = plan, view
        self.target = PublishedSet(folder, manifest.is_mixed, names)
        subsets = (MIXED,) if manifest.is_mixed else plan.subsets
        self.missing: dict[int, list[Subset]] = {}  # by the image's index
        for subset in subsets:
            finder, own_folder = FileFinder(), self.target.folder(subset)
            is_begun = own_folder.exists()
            for index, record in plan.scored(view).items():
                found = is_begun and finder.find(own_folder / names[record.id])
                if not (found and found.stat().st_size):  # a power cut can leave an empty file
                    self.missing.setdefault(index, []).append(subset)
        self.count = sum(map(len, self.missing.values()))
        self.sampled = list(self.missing)[: max(2, _IMAGES_SAMPLED // len(subsets))]

    def sample(self, index: int) -> list[tuple[Path, bytes]]:
        return list(self._render(index))

    def render_and_write(self, index: int) -> int:
        return self.write(self._render(index))

    def write(self, files: Iterable[tuple[Path, bytes]]) -> int:
        count = 0
        for path, data in files:
            write_whole(path, data, self.target.root / _UNFINISHED)
            count += 1
        return count

    def _render(self, index: int) -> Iterator[tuple[Path, bytes]]:
        image = self._plan.recipe.source(self._view, index)
        actual = {s: self._plan.actual_subset(s, self._view, index) for s in self.missing[index]}
        image.expect(actual.values())
        for subset in actual:
            path = self.target.folder(subset) / self.target.names[image.record.id]
            if subset == CLEAN:
                yield path, _clean_copy(image.record)
                continue
            corrupted = image.corrupted(actual[subset])
            jpeg = encode_jpeg(corrupted, PUBLISHED_JPEG_QUALITY)
            # Any other name stays, for others' loaders, and so do the JPEG's pixels.
            is_jpeg = path.suffix.lower() in (".jpg", ".jpeg")
            yield path, jpeg if is_jpeg else encode_png(decode_jpeg(jpeg))


def _clean_copy(query: Query | Tile) -> bytes:
    """The file itself, or a PNG of its pixels if those are not simply the file's."""
    if isinstance(query, Tile) and query.cut:
        return encode_png(query.read())
    data = read_bytes(query.path)
    if not query.arguments:
        return data
    pixels = query.read()
    with suppress(DataError):
        if np.array_equal(decode_image(data, query.path), pixels):
            return data
    return encode_png(pixels)


def _manifest_of(plan: Plan, view: str) -> Manifest:
    dataset, is_mixed = plan.dataset, MIXED in plan.subsets
    names = file_names(dataset.records(view))
    images = {
        query.id: {"file": names[query.id], "source_bytes": query.path.stat().st_size}
        | ({"subset": str(plan.actual_subset(MIXED, view, index))} if is_mixed else {})
        for index, query in plan.scored(view).items()
    }
    subsets = [str(subset) for subset in plan.subsets[1:]]
    about = f"{dataset.name} ({dataset.split}, {len(dataset.queries):,} queries)"
    probes = probe(plan, cpu_count())
    return Manifest(
        dataset=about,
        seed=plan.seed,
        pixel_source=pixel_source(plan),
        probe_pixels=probes["probe_pixels"],
        subsets=subsets,
        images=images,
        data_arguments=dataset.pixel_arguments(view),
        probe_sketches=probes["probe_sketches"],
        generated_as=dataset.generated_as,
    )


def _continued(ours: Manifest, folder: Path) -> Manifest:
    """The folder must be empty, or hold this same export, perhaps with other subsets."""
    theirs = read_manifest(folder)
    if theirs is None:
        _check_is_free(folder)
        return ours
    own = ours.pixel_source["own_corruptions"], theirs.pixel_source["own_corruptions"]
    source = ours.pixel_source | {"own_corruptions": own[1] | own[0]}
    edited = edited_corruptions(probes_of_export(theirs), probes_of_export(ours))
    same = {
        "seed": ours.seed == theirs.seed,
        "layout": ours.is_mixed == theirs.is_mixed,
        "dataset": _have_same_images(ours, theirs),
        **dict.fromkeys(differing_arguments(ours.data_arguments, theirs.data_arguments), False),
        "corruptions": source == theirs.pixel_source | {"own_corruptions": own[0] | own[1]},
        "corruptions' pixels": not edited,
    }
    if differing := [name for name, equal in same.items() if not equal]:
        raise OptionError(
            f"{folder} holds another export, which differs in its {differing[0]}. Name a new "
            "folder with -o."
        )
    subsets = in_order(map(subset_named, ours.subsets + theirs.subsets))
    return replace(
        ours,
        pixel_source=source,
        # The first probes stay, so that small differences cannot add up.
        probe_pixels=ours.probe_pixels | theirs.probe_pixels,
        probe_sketches=ours.probe_sketches | theirs.probe_sketches,
        subsets=list(map(str, subsets)),
        # An export that stopped at a damaged file may go on with damaged=read.
        data_arguments=theirs.data_arguments | ours.data_arguments,
    )


def _check_is_free(folder: Path) -> None:
    """It may hold only what an interrupted start leaves, and the other view's export."""
    if folder.is_file():
        raise OptionError(f"{folder} is a file. Name a new or empty folder with -o.")
    ours = {_LOCK, _UNFINISHED, *([AERIAL_FOLDER] if read_manifest(folder / AERIAL_FOLDER) else [])}
    if folder.exists() and {path.name for path in folder.iterdir()} - ours:
        raise OptionError(f"{folder} holds other files. Name a new or empty folder with -o.")


def _have_same_images(ours: Manifest, theirs: Manifest) -> bool:
    sizes = {key: image["source_bytes"] for key, image in ours.images.items()}
    these, those = (
        {key: (image["file"], image.get("subset")) for key, image in manifest.images.items()}
        for manifest in (ours, theirs)
    )
    return these == those and not theirs.other_sources(sizes, ours.generated_as)


def _announce(root: Path, jobs: list[_Job], samples: list[list[list[tuple[Path, bytes]]]]) -> None:
    """`samples` has, for each job and each of its sampled images, the files to write."""
    folder, count, size = root.absolute(), sum(job.count for job in jobs), 0.0
    if not count:
        print("Every image is already there.")
        return
    for job, sample in zip(jobs, samples, strict=True):
        sizes = [len(data) for files in sample for _, data in files]
        size += job.count * sum(sizes) / max(len(sizes), 1)
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    shown, room = (tqdm.format_sizeof(value, "B") for value in (size, free))
    print(f"{count:,} images to write to {folder}: about {shown}, with {room} free.", flush=True)
    if size > free:
        raise DataError(
            "These images would not fit on the disk. Free some room, or narrow --subsets."
        )


@contextmanager
def _claimed(folder: Path, manifest: Manifest) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with lock_for(folder / _LOCK).acquire(blocking=False):
            # Checked again, since another export may have just begun and ended.
            _continued(manifest, folder).write(folder, folder / _UNFINISHED)
            yield
            shutil.rmtree(folder / _UNFINISHED, ignore_errors=True)
    except Timeout:
        raise OptionError(f"Another export is writing to {folder}. Wait for it to end.") from None
