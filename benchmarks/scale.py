"""Opening the largest index, ranking large galleries, and memory as subsets are added."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from hashlib import shake_128
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.io import savemat
from workloads import Network, peak_megabytes

import pytest_cvgl
from pytest_cvgl.datasets.vigor import SAME_AREA
from pytest_cvgl.evaluation.plan import Plan
from pytest_cvgl.tasks.gallery import cosine
from pytest_cvgl.tasks.ranking import Ranker

CVACT_TEST, DIMENSIONS = 92_802, (1_024, 8_192)
MEMORY_CAP = 4 * 2**30
VIGOR_TILES = {"NewYork": 23_279, "Seattle": 20_776, "SanFrancisco": 24_255, "Chicago": 22_308}


def create_empty(folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True)
    for name in names:
        (folder / name).touch()


def write_indexes(root: Path) -> None:
    """CVACT_test and VIGOR's same-area test at full size, with empty files for images."""
    ids = [f"{n:022}" for n in range(CVACT_TEST)]
    create_empty(root / "ANU_data_test/streetview", [f"{i}_grdView.jpg" for i in ids])
    create_empty(root / "ANU_data_test/satview_polish", [f"{i}_satView_polish.jpg" for i in ids])
    utm = np.random.default_rng(0).uniform(0, 2000, (CVACT_TEST, 2))
    indices = {"valInd": np.arange(1, CVACT_TEST + 1)[:, None]}
    savemat(root / "ACT_data.mat", {"panoIds": np.array(ids), "utm": utm, "valSetAll": indices})

    label_file, queries = SAME_AREA["test"]
    for number, (city, count) in enumerate(VIGOR_TILES.items()):
        tiles = [f"satellite_4{number}.{n:015}_-87.68943505304125.png" for n in range(count)]
        panoramas = [f"{n:022},4{number}.877949,-87.689396,.jpg" for n in range(queries[city])]
        create_empty(root / city / "satellite", tiles)
        create_empty(root / city / "panorama", panoramas)
        lines = (
            " ".join([name, *(f"{tile} 23.0 -29.0" for tile in tiles[n : n + 4])])
            for n, name in enumerate(panoramas)
        )
        (root / "splits" / city).mkdir(parents=True)
        (root / "splits" / city / f"{label_file}.txt").write_text("\n".join(lines))
        (root / "splits" / city / "satellite_list.txt").write_text("\n".join(tiles))


def opening(root: Path) -> None:
    for name in ("cvact-test", "vigor-same"):
        start = time.perf_counter()
        dataset = pytest_cvgl.open_dataset(name, root)
        files = len(dataset.queries) + len(dataset.gallery)
        print(f"{name}: {files:,} files read and checked in {time.perf_counter() - start:.1f} s")


def ranking(root: Path) -> None:
    """The first 2,048 queries against every tile. Half of them miss, and the 5 m rule is on."""
    plan = Plan(pytest_cvgl.open_dataset("cvact-test", root), (), sample=2048)
    names = [str(n) for n in range(CVACT_TEST)]
    ranker = Ranker(plan.dataset, names, names, torch.device("cpu"))
    reused = torch.zeros(plan.block_size, CVACT_TEST)
    for length in DIMENSIONS:
        gallery = torch.rand(CVACT_TEST, length).sub_(0.5)
        ground = gallery[[plan.dataset.tile_index[query.tile] for query in plan.queries]]
        ground[::2] = ground[::2].flip(0)
        ours = bare = 0.0
        for block in plan.blocks:
            rows, queries = ground[block.start : block.stop], plan.order[block.start : block.stop]
            start = time.perf_counter()
            torch.matmul(rows, gallery.T, out=reused[: len(rows)])
            middle = time.perf_counter()
            ranker.outcomes(cosine(rows, gallery, ranker.room(len(rows))), queries, False)
            bare, ours = bare + middle - start, ours + time.perf_counter() - middle
        print(f"ranking {length:,} values: {ours:.0f} s, {ours / bare:.2f}× the bare products")


def large_gallery(root: Path) -> None:
    """A whole `evaluate` of 512 queries on growing galleries, under a cap on memory."""
    rng = np.random.default_rng(0)
    paths = [root / f"query-{n}.png" for n in range(512)]
    for n, path in enumerate(paths):
        cv2.imwrite(str(path), generated_tile(n))
    model = Network(lambda image: image[:8, :8].astype(np.float32) - 128)
    queries = [pytest_cvgl.Query(str(n), path, str(n)) for n, path in enumerate(paths)]
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP,) * 2)
    before = peak_megabytes()
    for count in (225_000, 450_000, 900_000):
        cuts = (partial(generated_tile, n) for n in rng.permutation(count).tolist())
        tiles = [pytest_cvgl.Tile(str(cut.args[0]), paths[0], cut=cut) for cut in cuts]
        start, dataset = time.perf_counter(), pytest_cvgl.Dataset(queries, tiles)
        pytest_cvgl.evaluate(model, dataset, "clean", batch_size=256, device="cpu")
        print(
            f"{count:,} tiles: {time.perf_counter() - start:.0f} s, "
            f"{peak_megabytes() - before:,.0f} MB, of which descriptors take "
            f"{count * 192 * 4 / 2**20:,.0f}",
            flush=True,
        )


def generated_tile(number: int) -> np.ndarray:
    return np.frombuffer(shake_128(b"%d" % number).digest(32 * 32 * 3), np.uint8).reshape(32, 32, 3)


def memory(_: Path) -> None:
    dataset = pytest_cvgl.open_dataset("demo")
    for round_number in (1, 2, 3):
        pytest_cvgl.evaluate(Network(), dataset)
        print(f"peak after {80 * round_number} subsets: {peak_megabytes():.0f} MB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (opening, ranking, large_gallery, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--root", type=Path, help="a folder that already holds the indexes")
    options = parser.parse_args()
    if options.root:
        parts[options.only](options.root)
    else:
        with tempfile.TemporaryDirectory() as folder:
            write_indexes(Path(folder))
            for name in [options.only] if options.only else parts:  # each with its own peak
                subprocess.run(
                    [sys.executable, __file__, "--only", name, "--root", folder], check=True
                )
