"""Small models, trained on demo scenes by `cvgl-train` and scored on others by the plugin."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import pytest_cvgl
from pytest_cvgl.enhance import STRATEGIES

DEMO = "--data=demo --data-arg=size=2048"
FIVE_EPOCHS = f"{DEMO} --epochs=5 --learning-rate=1e-3"
DEMO_VIGOR = "--data=demo-vigor --data-arg=size=3000 --data-arg=shrink=4 --turns"
TRAINING = {
    "safa": f"{FIVE_EPOCHS} --set=size=32,176 --set=width=8 --set=stages=3",
    "cvft": (
        f"{FIVE_EPOCHS} --set=ground_size=16,88 --set=aerial_side=32 --set=width=8 --set=stages=3"
    ),
    "cvmnet": (
        f"{DEMO} --set=ground_size=16,88 --set=aerial_size=32,32 --set=width=8 --set=stages=3 "
        "--set=clusters=16 --set=outputs=128 --epochs=12 --batch-size=32 --learning-rate=5e-4"
    ),
    "oricnn": (
        f"{FIVE_EPOCHS} --set=ground_size=32,176 --set=aerial_size=64,64 --set=width=8 "
        "--set=layers=4"
    ),
    "cvlocationtrans": (
        f"{DEMO_VIGOR} --set=ground_size=32,64 --set=aerial_side=64 --set=cells=8 "
        "--set=blocks=1,1,2 --set=channels=16 --set=width=64 --set=layers=1 --set=dropout=0 "
        "--epochs=30 --batch-size=32 --learning-rate=1.5e-3 --weight-decay=0.05 --asam=0"
    ),
    "mcc": (
        f"{DEMO_VIGOR} --set=ground_size=32,64 --set=aerial_side=64 --set=width=8 --set=stages=3 "
        "--set=sigma=2 --epochs=14 --batch-size=16 --learning-rate=2e-3"
    ),
    "vigor-baseline": (
        f"{DEMO_VIGOR} --set=ground_size=32,64 --set=aerial_size=32,32 --set=width=8 "
        "--set=stages=3 --set=hidden=128 --epochs=24 --learning-rate=3e-3"
    ),
}
# The data that each localizer is scored on. Those 192 panoramas have a gallery of 256 tiles.
UNSEEN = {
    "cvlocationtrans": {"size": 240},
    "mcc": {"size": 192, "shrink": 4},
    "vigor-baseline": {"size": 192, "shrink": 4},
}
SCOPES = ("clean", "mean", "weather", "blur", "noise", "digital")


def train_and_score(model: str, scoring: str, more: str = "") -> tuple[pytest_cvgl.Results, float]:
    with tempfile.TemporaryDirectory() as folder:

        def run(program: str, arguments: str) -> None:
            command = [Path(sys.executable).with_name(program), *arguments.split()]
            status = subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL).returncode
            # A model that only guesses fails its run, and its scores are still reported.
            if status and (program, status) != ("pytest", pytest.ExitCode.TESTS_FAILED):
                sys.exit(f"{program} {arguments} ended with status {status}.")

        start = time.perf_counter()
        run(
            "cvgl-train", f"{model} {TRAINING[model]} {more} --from-scratch --cosine -o weights.pth"
        )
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
                "--cvgl-data=demo --cvgl-data-arg=size=256",
                f"--strategy={strategy} --seed={seed}",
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


def retrieval(model: str) -> None:
    """The target is ten times chance. The batch size matters to OriCNN, and is its authors'."""
    scoring = "--cvgl-data=demo --cvgl-data-arg=size=256 --cvgl-subsets=clean --cvgl-batch-size=12"
    results, seconds = train_and_score(model, scoring)
    print(f"{model} (synthetic), {seconds:.0f} s: {against_chance(results, 256)}", flush=True)


def against_chance(results: pytest_cvgl.Results, tiles: int) -> str:
    recall = results.value("recall@1", "clean")
    return f"R@1 {recall:.1%} among {tiles}, which is {recall * tiles:.1f} times chance"


def localization(model: str) -> None:
    """The target is a median error at least a quarter below that of the tile's centre."""
    dataset, retrieves = pytest_cvgl.open_dataset("demo-vigor", **UNSEEN[model]), "vigor" in model
    scoring = "--cvgl-data=demo-vigor --cvgl-subsets=clean"
    scoring += "".join(f" --cvgl-data-arg={key}={value}" for key, value in UNSEEN[model].items())
    scoring += " --cvgl-tasks=retrieval,localization,end_to_end" if retrieves else ""
    results, seconds = train_and_score(model, scoring)

    centre = 320 / UNSEEN[model].get("shrink", 1)
    guess = np.median(
        [
            np.hypot(x - centre, y - centre) * dataset.tile(tile).metres_per_pixel
            for query in dataset.queries
            for tile, x, y in query.positions
        ]
    )
    ours = results.value("median_error", "clean", task="localization")
    figures = [f"median {ours:.2f} m, {1 - ours / guess:.0%} below the centre's {guess:.2f} m"]
    if retrieves:
        end_to_end = results.value("within@5m", "clean", task="end_to_end")
        figures += [
            against_chance(results, len(dataset.gallery)),
            f"{end_to_end:.1%} within 5 m end to end",
        ]
    else:
        figures += [f"confidence AUROC {results.value('confidence_auroc', 'clean'):.1%}"]
    print(f"{model} (synthetic), {seconds:.0f} s:", "; ".join(figures), flush=True)


if __name__ == "__main__":
    parts = {
        name: partial(localization if name in UNSEEN else retrieval, name) for name in TRAINING
    }
    parts["strategies"] = strategies
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    for name in parser.parse_args().only:
        parts[name]()
