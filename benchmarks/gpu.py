"""Prove the GPU path on a CUDA machine: the `gpu` tests, and then whole runs against bare passes.

    python benchmarks/gpu.py               # in a checkout with '.[models,test]'; needs no network
    python benchmarks/gpu.py --simulate    # on the CPU, with a pretended accelerator

Each row gives a run's images a second as a share of the model's bare throughput. It is timed from
its first query to its last, so it leaves out the start and the small gallery. ConvNeXt-B has random
weights, which does not change its time.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from joblib import cpu_count
from workloads import Network, repeated, sample4geo_preprocessing

import pytest_cvgl

PROJECT = Path(__file__).parents[1]
BATCH_SIZE, SOURCES = 32, 12
# Queries for each loader, which keeps a run that waits for its loaders near ten seconds.
QUERIES = {"demo": 64, "demo-vigor": 16}
SIZES = {"demo": "CVUSA's", "demo-vigor": "VIGOR's"}
SIMULATED_SECONDS = {"convnext": 0.010, "light": 0.002}  # for a batch; these are estimates


def few_values(batch: torch.Tensor) -> torch.Tensor:
    return batch[:, :, ::16, ::32].flatten(1)


class Simulated(torch.nn.Module):
    """Launches 400 small torch calls, as ConvNeXt-B does, and then waits as if for a device."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.seconds = seconds

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        start, value = time.perf_counter(), torch.zeros(1)
        for _ in range(400):
            value = value.neg()
        time.sleep(max(0, start + self.seconds - time.perf_counter()))
        return few_values(batch)


class Timed(Network):
    """Half precision after Sample4Geo's preparation, which hands over float32."""

    def __init__(self, kind: str, simulate: bool) -> None:
        torch.manual_seed(0)
        if simulate:
            network = Simulated(SIMULATED_SECONDS[kind])
        elif kind == "convnext":
            import timm

            network = timm.create_model("convnext_base", num_classes=0)
        else:
            layers = torch.nn.Conv2d(3, 32, 8, 8), torch.nn.ReLU(), torch.nn.Conv2d(32, 8, 4, 4)
            network = torch.nn.Sequential(*layers, torch.nn.Flatten())
        super().__init__(sample4geo_preprocessing, network)


def read(split: str, name: str, queries: int) -> pytest_cvgl.Dataset:
    """A dataset for pytest, whose tiles are its ground images, so that any model beats guessing."""
    demo = pytest_cvgl.open_dataset(name, size=SOURCES)
    pairs = [pytest_cvgl.Query(query.id, query.path, query.id) for query in demo.queries]
    tiles = [pytest_cvgl.Tile(query.id, query.path) for query in demo.queries]
    return repeated(pytest_cvgl.Dataset(pairs, tiles, synthetic=True), queries)


@torch.inference_mode()
def bare_rate(model: Timed, device: str) -> float:
    batch = torch.randn(BATCH_SIZE, 3, 140, 768, device=device)
    model.to(device).eval()
    for passes in (10, 100):  # the first round warms up
        start = time.perf_counter()
        for _ in range(passes):
            model.encode_ground(batch)
        if device == "cuda":
            torch.cuda.synchronize()
    return passes * BATCH_SIZE / (time.perf_counter() - start)


def through_evaluate(
    model: Timed, dataset: pytest_cvgl.Dataset, device: str, loaders: int, subsets: str
) -> tuple[float, float]:
    """Images a second, and the most that the scoring process's own processor time would allow."""
    clocks = []

    def note(label: str, done: int, total: int) -> None:
        if label != "gallery":
            clocks[1:] = [(time.perf_counter(), time.process_time())]

    results = pytest_cvgl.evaluate(
        model, dataset, subsets, device=device, loaders=loaders, progress=note
    )
    images = len(results.subsets) * len(dataset.queries)
    return tuple(images / (end - start) for start, end in zip(*clocks, strict=True))


def through_pytest(kind: str, name: str, options: argparse.Namespace) -> float:
    """Two workers share the first GPU, and the cores of the largest run."""
    queries, device = queries_for(name, max(options.loaders), options), options.device
    command = [
        *(sys.executable, "-m", "pytest", "-q", "-n2", f"--cvgl-subsets={options.subsets}"),
        *(f"--cvgl-model={__file__}:Timed", f"--cvgl-model-arg=kind={kind}"),
        *(f"--cvgl-model-arg=simulate={options.simulate}", f"--cvgl-data={__file__}:read"),
        *(f"--cvgl-data-arg=name={name}", f"--cvgl-data-arg=queries={queries}"),
        f"--cvgl-device={'cuda:0' if device == 'cuda' else device}",
        f"--cvgl-loaders={max(1, max(options.loaders) // 2)}",
    ]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return float(re.search(r"scored\s+([\d,]+)\s+images/s", done.stdout)[1].replace(",", ""))


def queries_for(name: str, loaders: int, options: argparse.Namespace) -> int:
    return options.queries or min(512, QUERIES[name] * min(loaders, cpu_count()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--simulate", action="store_true", help="pretend to have an accelerator")
    parser.add_argument("--loaders", type=int, nargs="+", default=[4, 8, 16])
    parser.add_argument("--data", nargs="+", choices=QUERIES, default=list(QUERIES))
    parser.add_argument("--models", nargs="+", default=list(SIMULATED_SECONDS))
    parser.add_argument("--subsets", default="all")
    parser.add_argument("--queries", type=int, help="default: as many as take about ten seconds")
    options = parser.parse_args()
    device = options.device = "cpu" if options.simulate else "cuda"
    failed = 0
    if options.simulate:
        print(f"SIMULATED accelerator, {cpu_count()} cores: these are not a GPU's figures.")
    elif not torch.cuda.is_available():
        sys.exit("torch finds no usable CUDA device. Add --simulate to try the script without one.")
    else:
        print(f"{torch.cuda.get_device_name()}, {cpu_count()} cores, torch {torch.__version__}")
        failed = subprocess.call([sys.executable, "-m", "pytest", "-q", "-m", "gpu"], cwd=PROJECT)

    for kind in options.models:
        model = Timed(kind, options.simulate)
        bare = bare_rate(model, device)
        print(f"{kind}: {bare:,.0f} images/s bare", flush=True)
        for name in options.data:
            for loaders in options.loaders:
                dataset = read("test", name, queries_for(name, loaders, options))
                rate, ceiling = through_evaluate(model, dataset, device, loaders, options.subsets)
                limit = (
                    f"; the scoring process could feed {ceiling:,.0f}" if options.simulate else ""
                )
                label = f"{SIZES[name]} size, {loaders} loaders"
                print(f"  {label}: {rate:,.0f} images/s, {rate / bare:.0%}{limit}", flush=True)
            if kind == options.models[0]:
                rate = through_pytest(kind, name, options)
                print(f"  {SIZES[name]} size, pytest -n 2: {rate:,.0f} images/s, {rate / bare:.0%}")
    return failed


if __name__ == "__main__":
    sys.exit(main())
