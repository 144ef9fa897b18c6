"""Small models, trained on demo scenes by `cvgl-train` and scored on others by the plugin."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import pytest_cvgl
from pytest_cvgl.enhance import STRATEGIES

SAFA = (
    "--data=demo --data-arg=size=2048 --set=size=32,176 --set=width=8 --set=stages=3 "
    "--epochs=5 --learning-rate=1e-3"
)
CVLOCATIONTRANS = (
    "--data=demo-vigor --data-arg=size=3000 --data-arg=shrink=4 --turns "
    "--set=ground_size=32,64 --set=aerial_side=64 --set=cells=8 --set=blocks=1,1,2 "
    "--set=channels=16 --set=width=64 --set=layers=1 --set=dropout=0 "
    "--epochs=30 --batch-size=32 --learning-rate=1.5e-3 --weight-decay=0.05 --asam=0"
)
SCOPES = ("clean", "mean", "weather", "blur", "noise", "digital")


def train_and_score(model: str, training: str, scoring: str) -> tuple[pytest_cvgl.Results, float]:
    with tempfile.TemporaryDirectory() as folder:

        def run(program: str, arguments: str) -> None:
            command = [Path(sys.executable).with_name(program), *arguments.split()]
            subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)

        start = time.perf_counter()
        run("cvgl-train", f"{model} {training} --from-scratch --cosine -o weights.pth")
        seconds = time.perf_counter() - start
        trained = f"--cvgl-model={model} --cvgl-model-arg=weights=weights.pth"
        run("pytest", f"{trained} {scoring} --cvgl-report=out --cvgl-no-pictures")
        return pytest_cvgl.load_results(f"{folder}/out"), seconds


def strategies() -> None:
    """The paper's experiment in miniature: R@1 among 256, and RCE, in percent."""
    for strategy in STRATEGIES:
        rows = []
        for seed in range(3):
            results, seconds = train_and_score(
                "safa",
                f"{SAFA} --strategy={strategy} --seed={seed}",
                "--cvgl-data=demo --cvgl-data-arg=size=256",
            )
            row = {scope: 100 * results.value("recall@1", scope) for scope in SCOPES}
            rows.append(row | {"rce": 100 * results.value("rce")})
            figures = (f"{name} {value:.1f}" for name, value in rows[-1].items())
            print(f"{strategy}, seed {seed}, {seconds:.0f} s:", *figures, flush=True)
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        spreads = (
            f"{n} {statistics.mean(v):.1f}±{statistics.stdev(v):.1f}" for n, v in columns.items()
        )
        print(f"{strategy} (synthetic):", *spreads, flush=True)


def localization() -> None:
    """Trained on shrunk images, and scored on full-size ones."""
    results, seconds = train_and_score(
        "cvlocationtrans",
        CVLOCATIONTRANS,
        "--cvgl-data=demo-vigor --cvgl-data-arg=size=240 --cvgl-subsets=clean",
    )
    dataset = pytest_cvgl.open_dataset("demo-vigor", size=240)
    guess = np.median(
        [
            np.hypot(x - 320, y - 320) * dataset.tile(tile).metres_per_pixel
            for query in dataset.queries
            for tile, x, y in query.positions
        ]
    )
    ours = results["clean"]["median_error"]
    print(f"cvlocationtrans (synthetic), {seconds:.0f} s: {ours:.2f} m; the centre {guess:.2f} m")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (strategies, localization)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for name in [only] if only else parts:
        parts[name]()
