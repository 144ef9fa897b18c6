"""What each scored image costs, against the first release and against reading a stored set.

It needs the real photographs in CVGL_REFERENCE_DIR, and a clone with its history. Each figure
comes from a new process, and the two versions take turns. Times are the least of the repeats.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2
import torch
from joblib import cpu_count
from workloads import Network, repeated, sample4geo_preprocessing, shrink

import pytest_cvgl

FIRST_RELEASE = "4ee092f"
PROJECT = Path(__file__).parents[1]
PHOTOGRAPHS = {
    "CVUSA": ("pairs/CVUSA/streetview/panos/*.jpg", 128),
    "CVACT": ("pairs/CVACT/*/streetview/*.jpg", 32),
    "VIGOR": ("unpaired/*.jpg", 32),
}
FEW_VALUES = torch.nn.Sequential(torch.nn.MaxPool2d(1, stride=32), torch.nn.Flatten())


def photographs(size: str, count: int) -> pytest_cvgl.Dataset:
    """VIGOR has one photograph, so its first image is mirrored to make a second."""
    pattern, _ = PHOTOGRAPHS[size]
    paths = sorted(Path(os.environ["CVGL_REFERENCE_DIR"], "data").resolve().glob(pattern))
    mirrored = Path(os.environ["CVGL_CACHE_DIR"], f"{size}-mirrored.jpg")
    if len(paths) == 1:
        cv2.imwrite(
            str(mirrored), cv2.imread(str(paths[0]))[:, ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75]
        )
        paths.append(mirrored)
    queries = [pytest_cvgl.Query(path.stem, path, path.stem) for path in paths]
    tiles = [pytest_cvgl.Tile(path.stem, path) for path in paths]
    return repeated(pytest_cvgl.Dataset(queries, tiles), count)


def processor_seconds() -> tuple[float, float]:
    """Of this process, and of its children that have ended."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return tuple(usage.ru_utime + usage.ru_stime for usage in usages)


def per_image(images: int, work) -> dict[str, float]:
    start, (own, others) = time.perf_counter(), processor_seconds()
    work()
    wall, (own_after, others_after) = time.perf_counter() - start, processor_seconds()
    seconds = {"wall": wall, "own": own_after - own, "all": own_after - own + others_after - others}
    return {name: 1000 * value / images for name, value in seconds.items()}


def scoring(size: str, queries: str) -> dict[str, float]:
    model, dataset = Network(sample4geo_preprocessing, FEW_VALUES), photographs(size, int(queries))
    pytest_cvgl.evaluate(model, dataset, queries=2, device="cpu")
    return per_image(
        81 * len(dataset.queries), lambda: pytest_cvgl.evaluate(model, dataset, device="cpu")
    )


class Files(torch.utils.data.Dataset):
    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __getitem__(self, index: int) -> torch.Tensor:
        return sample4geo_preprocessing(cv2.imread(str(self.paths[index]), cv2.IMREAD_COLOR_RGB))

    def __len__(self) -> int:
        return len(self.paths)


def stored(size: str, queries: str) -> dict[str, float]:
    """A plain DataLoader reads our export of the same subsets, from the page cache."""
    from pytest_cvgl.commands.export import export
    from pytest_cvgl.options import Options

    dataset = photographs(size, int(queries))
    folder = Path(os.environ["CVGL_CACHE_DIR"], f"{size}-C")
    distinct = replace(dataset, queries=dataset.queries[: len(dataset.gallery)])
    export(distinct, folder, Options(subsets="all"), dry_run=False)
    paths = sorted(folder.glob("*/**/*.jpg")) * (len(dataset.queries) // len(distinct.queries))
    cv2.setNumThreads(1)
    loader = torch.utils.data.DataLoader(Files(paths), batch_size=32, num_workers=cpu_count())
    return per_image(len(paths), lambda: [FEW_VALUES(batch) for batch in loader])


def in_python(image):
    """A transform that holds the GIL for several milliseconds."""
    sum(n * n for n in range(200_000))
    return shrink(image)


def holding_the_gil(loaders: str) -> dict[str, float]:
    model, dataset = Network(in_python), photographs("CVUSA", 64)
    options = {"subsets": "contrast,pixelate", "device": "cpu", "loaders": int(loaders)}
    pytest_cvgl.evaluate(model, dataset, queries=2, **options)
    return per_image(11 * 64, lambda: pytest_cvgl.evaluate(model, dataset, **options))


def one_call(queries: str) -> dict[str, float]:
    """Time one whole call on `mixed` in a warm process, as a training loop makes it."""
    model, dataset = Network(shrink), pytest_cvgl.open_dataset("demo", size=int(queries))
    pytest_cvgl.evaluate(model, dataset, "mixed", device="cpu")
    return per_image(1, lambda: pytest_cvgl.evaluate(model, dataset, "mixed", device="cpu"))


def compare(folder: Path, repeats: int, parts: list[str], count: int | None) -> None:
    archive = subprocess.Popen(
        ["git", "archive", FIRST_RELEASE], cwd=PROJECT, stdout=subprocess.PIPE
    )
    tarfile.open(fileobj=archive.stdout, mode="r|").extractall(folder / "release", filter="data")  # noqa: SIM115

    def least(*jobs: tuple[str, str, bool]) -> list[dict[str, float]]:
        def run(function: str, arguments: str, is_release: bool) -> dict[str, float]:
            variables = {
                "CVGL_CACHE_DIR": str(folder),
                "PYTHONPATH": str(folder / "release" if is_release else PROJECT),
            }
            command = [sys.executable, __file__, "--measure", function, *arguments.split()]
            done = subprocess.run(
                command, env=os.environ | variables, capture_output=True, text=True
            )
            return (
                sys.exit(done.stderr)
                if done.returncode
                else json.loads(done.stdout.splitlines()[-1])
            )

        rounds = [[run(*job) for job in jobs] for _ in range(repeats)]
        return [
            {key: min(r[key] for r in own) for key in own[0]} for own in zip(*rounds, strict=True)
        ]

    for size in (part for part in parts if part in PHOTOGRAPHS):
        work = f"{size} {count or PHOTOGRAPHS[size][1]}"
        old, new, read = least(
            ("scoring", work, True), ("scoring", work, False), ("stored", work, False)
        )
        print(
            f"{size}'s size: {new['all']:.2f} ms of processor time an image, {new['own']:.3f} "
            f"of it in the scoring process. The first release takes {old['all']:.2f} "
            f"({old['all'] / new['all']:.2f}×), and reading the export {read['all']:.2f} "
            f"({read['all'] / new['all']:.2f}×).",
            flush=True,
        )
    if "gil" in parts:
        one, two = least(("holding_the_gil", "1", False), ("holding_the_gil", "2", False))
        print(
            f"A transform in Python: two loaders give {one['wall'] / two['wall']:.2f}× one's rate."
        )
    for queries in ("16", "64", "256") if "calls" in parts else ():
        old, new = least(("one_call", queries, True), ("one_call", queries, False))
        print(f"{queries} queries: {new['wall']:.0f} ms; first release {old['wall']:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--only", nargs="+", default=[*PHOTOGRAPHS, "gil", "calls"])
    parser.add_argument("--queries", type=int, help="default: 128 of CVUSA's size, or else 32")
    parser.add_argument("--measure", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(globals()[options.measure[0]](*options.measure[1:])))
    else:
        with tempfile.TemporaryDirectory() as temporary:
            compare(Path(temporary), options.repeats, options.only, options.queries)
