"""What the further protocols cost: turned panoramas, KITTI's tiles, quick checks and the report.

It needs the real photographs in CVGL_REFERENCE_DIR.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from pipeline import FEW_VALUES, per_image, photographs
from torchvision import transforms
from workloads import Network, repeated, sample4geo_preprocessing

import pytest_cvgl
from pytest_cvgl import cli
from pytest_cvgl.datasets.kitti import make_tile
from pytest_cvgl.datasets.turning import with_unknown_heading
from pytest_cvgl.images import Decoding, read_image

PAIRS = Path(os.environ["CVGL_REFERENCE_DIR"], "data/pairs").resolve()


def least_seconds(work: Callable[[], object], repeats: int) -> float:
    def timed() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(timed() for _ in range(repeats))


def loading(_: Path) -> None:
    """Processor time for each image, against the same photographs as they are."""
    model = Network(sample4geo_preprocessing, FEW_VALUES)
    for size, count in {"CVUSA": 64, "VIGOR": 16}.items():
        plain = photographs(size, count)
        datasets = [plain, with_unknown_heading(plain, 360), with_unknown_heading(plain, 90)]
        pytest_cvgl.evaluate(model, plain, queries=2)
        usual, turned, narrow = (
            per_image(81 * count, lambda d=dataset: pytest_cvgl.evaluate(model, d))["all"]
            for dataset in datasets
        )
        print(f"{size}: heading=unknown {turned / usual:.2f}×, fov=90 {narrow / usual:.2f}×")


def kitti(folder: Path) -> None:
    """A real aerial photograph stands in for a map, at the size of 1280×1280."""
    photograph = cv2.imread(str(next(PAIRS.glob("CVACT/*/satview*/*.jpg"))))
    cv2.imwrite(str(path := folder / "map.png"), cv2.resize(photograph, (1280, 1280)))
    (oxts := folder / "oxts.txt").write_text("49 8.4 112 0 0 0.7")
    decoding = least_seconds(lambda: read_image(path), 10)
    whole = least_seconds(lambda: make_tile(path, Decoding(), oxts, 30.3 - 40.7j, 7), 10)
    print(
        f"A KITTI tile takes {1000 * whole:.0f} ms, of which {1000 * decoding:.0f} decode its map"
    )


def quick_check(_: Path) -> None:
    network = timm.create_model("resnet50", num_classes=0).eval()
    transform = transforms.Compose([transforms.Resize((128, 256)), transforms.ToTensor()])
    model, dataset = pytest_cvgl.NetworkAdapter(network, transform), many_pairs(512)
    pytest_cvgl.evaluate(model, dataset, "mixed", queries=8, gallery=8)

    def bare() -> None:
        with torch.inference_mode():
            for _ in range(3 * 256 // 32):  # clean, mixed and the gallery
                network(batch)

    batch = torch.rand(32, 3, 128, 256)
    ours = least_seconds(
        lambda: pytest_cvgl.evaluate(model, dataset, "mixed", queries=256, gallery=256), 1
    )
    print(
        f"256 queries on mixed: {ours:.1f} s, {ours / least_seconds(bare, 1):.2f}× the bare passes"
    )


def many_pairs(count: int) -> pytest_cvgl.Dataset:
    """The real pairs again and again, each query with a tile of its own."""
    dataset = repeated(pytest_cvgl.open_dataset("cvusa", PAIRS / "CVUSA"), count)
    tiles = [dataset.tile(query.tile)._replace(id=query.id) for query in dataset.queries]
    return replace(dataset, queries=[q._replace(tile=q.id) for q in dataset.queries], gallery=tiles)


def report(folder: Path) -> None:
    """Every corrupted cell has broken queries, which is the most work that a page can be."""
    from pytest_cvgl_examples.birdseye import Birdseye
    from pytest_cvgl_examples.polar import Polar

    for model, name, path in (
        (Polar(), "cvusa", PAIRS / "CVUSA"),
        (Birdseye(), "demo-vigor", None),
    ):
        results = pytest_cvgl.evaluate(model, pytest_cvgl.open_dataset(name, path), queries=24)
        for (_, subset), columns in results.outcomes.items():
            if subset.severity:
                source = "rank" if "rank" in columns else "error"
                columns[source] = columns[source] + np.int64(6000 if source == "error" else 1)
        pytest_cvgl.save_results(results, out := folder / name)
        command = ["report", str(out), f"--data={name}={path}" if path else f"--data={name}"]
        seconds = least_seconds(lambda own=command: cli.main(own), 1)
        print(f"{name}: {seconds:.1f} s, {(out / 'report.html').stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (loading, kitti, quick_check, report)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    chosen = parser.parse_args().only
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault("CVGL_CACHE_DIR", scratch)
        for part in [parts[chosen]] if chosen else parts.values():
            part(Path(scratch))
