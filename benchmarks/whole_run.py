"""A whole run: against the script that a careful user writes today, and against a bare model."""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import cv2
import imagecorruptions
import numpy as np
import timm
import torch
from joblib import cpu_count
from torch.utils.data import DataLoader
from workloads import Network, peak_megabytes, sample4geo_preprocessing, shrink

import pytest_cvgl
from pytest_cvgl.subsets import BENCHMARK, CLEAN, Subset

warnings.simplefilter("ignore")
CVUSA_QUERIES, VIGOR_QUERIES = 32, 6
KEEP_STATUS = """
from pathlib import Path

def pytest_unconfigure():
    Path("status").write_text(Path("/proc/self/status").read_text())
"""


class Images(torch.utils.data.Dataset):
    def __init__(self, items: list[tuple[Path, Subset]], prepare: Callable) -> None:
        self.items, self.prepare = items, prepare

    def __getitem__(self, index: int):
        path, subset = self.items[index]
        image = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        if subset != CLEAN:
            image = imagecorruptions.corrupt(image, subset.severity, subset.corruption)
            jpeg = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75])[1]
            image = cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)
        return self.prepare(image)

    def __len__(self) -> int:
        return len(self.items)


@torch.inference_mode()
def todays_script(model: Network, dataset: pytest_cvgl.Dataset) -> list[float]:
    """One loader serves all the subsets, so that starting workers does not count against it."""

    def encode(items: list[tuple[Path, Subset]]) -> torch.Tensor:
        loader = DataLoader(
            Images(items, model.prepare),
            batch_size=min(32, len(dataset.queries)),
            num_workers=cpu_count(),
            prefetch_factor=8,
            worker_init_fn=lambda _: cv2.setNumThreads(1),
        )
        rows = [torch.nn.functional.normalize(model.network(batch).float()) for batch in loader]
        return torch.cat(rows)

    gallery = encode([(tile.path, CLEAN) for tile in dataset.gallery])
    ground = encode([(q.path, subset) for subset in (CLEAN, *BENCHMARK) for q in dataset.queries])
    true = torch.tensor([dataset.tile_index[query.tile] for query in dataset.queries])
    return [
        float(((rows @ gallery.T).argmax(1) == true).float().mean())
        for rows in ground.split(len(true))
    ]


def seconds(call: Callable, *arguments) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def against_the_script() -> None:
    cv2.setNumThreads(1)  # OpenCV's pool does not survive the loader's fork
    imagecorruptions.corrupt(np.zeros((64, 64, 3), np.uint8), 1, "glass_blur")  # compiles it
    for name, queries in {"demo": CVUSA_QUERIES, "demo-vigor": VIGOR_QUERIES}.items():
        dataset = pytest_cvgl.open_dataset(name, size=queries)
        for prepare in (shrink, sample4geo_preprocessing):
            model = Network(prepare)
            pytest_cvgl.evaluate(model, dataset, queries=1, device="cpu")
            ours = seconds(lambda m=model, d=dataset: pytest_cvgl.evaluate(m, d, device="cpu"))
            theirs = seconds(todays_script, model, dataset)
            print(
                f"{name}, {prepare.__name__}: {theirs:.1f} s against {ours:.1f} s,",
                f"{theirs / ours:.1f}×",
            )


def against_the_bare_model() -> None:
    """Severity 3 of every corruption, with the bare passes timed before and after."""
    model = Network(sample4geo_preprocessing, timm.create_model("resnet50", num_classes=0)).eval()
    dataset = pytest_cvgl.open_dataset("demo", size=16)
    batch = torch.stack([model.prepare(cv2.imread(str(query.path))) for query in dataset.queries])

    @torch.inference_mode()
    def bare(passes: int) -> None:
        for _ in range(passes):
            model.network(batch)

    pytest_cvgl.evaluate(Network(), dataset, "severity-3", queries=1, device="cpu")
    bare(1)
    before = seconds(bare, 9)
    ours = seconds(lambda: pytest_cvgl.evaluate(model, dataset, "severity-3", device="cpu"))
    passes = before + seconds(bare, 9)  # 16 subsets, clean and the gallery
    print(f"ResNet-50: {ours:.1f} s against {passes:.1f} s, {ours / passes:.2f}× the bare passes")


def growth() -> None:
    """Through pytest, as a user runs it: severity 3, with as many tiles as queries."""
    model = "--cvgl-model=polar"
    for size in (200, 2000):
        pytest_cvgl.open_dataset("demo", size=size)
        options = (
            model,
            "--cvgl-data=demo",
            f"--cvgl-data-arg=size={size}",
            "--cvgl-subsets=severity-3",
        )
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "conftest.py").write_text(KEEP_STATUS)
            start, command = time.perf_counter(), [sys.executable, "-m", "pytest", *options]
            subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
            elapsed, peak = time.perf_counter() - start, peak_megabytes(Path(folder, "status"))
        print(f"{size:,} queries: {elapsed:.1f} s, peak {peak:.0f} MB")


if __name__ == "__main__":
    parts = {p.__name__: p for p in (against_the_script, against_the_bare_model, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for name in [only] if only else parts:
        parts[name]()
