"""The same work through each way that users reach it: from a new process, cold and warm."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest_cvgl

SUBSETS = "severity-3"
# model, class, dataset, sizes
TASKS = {
    "retrieval": ("polar", "Polar", "demo", (16, 500)),
    "localization": ("birdseye", "Birdseye", "demo-vigor", (12, 120)),
}
SCRIPT = """
import pytest_cvgl
from pytest_cvgl_examples.{model} import {adapter}

dataset = pytest_cvgl.open_dataset("{data}", size={size})
pytest_cvgl.save_results(pytest_cvgl.evaluate({adapter}(), dataset, "{subsets}"), "api.json")
"""
FIXTURE_TESTS = """
def test_score(cvgl_score):
    assert cvgl_score["{metric}"] >= 0

def test_batches(cvgl_batches):
    assert sum(len(batch.images) for batch in cvgl_batches) == {size}
"""


def seconds(folder: str, *command: str, **environment: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [Path(sys.executable).with_name(command[0]), *command[1:]],
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return time.perf_counter() - start


def time_interfaces(task: str, size: int, folder: str) -> dict[str, float]:
    model, adapter, data, _ = TASKS[task]
    pytest_cvgl.open_dataset(data, size=size)
    metric = "recall@1" if task == "retrieval" else "median_error"
    Path(folder, "own.py").write_text(FIXTURE_TESTS.format(metric=metric, size=size))
    script = SCRIPT.format(model=model, adapter=adapter, data=data, size=size, subsets=SUBSETS)
    unscored = "pytest", f"--cvgl-data={data}", f"--cvgl-data-arg=size={size}"
    unscored += (f"--cvgl-subsets={SUBSETS}",)
    scored = *unscored, f"--cvgl-model={model}"
    compiled = {"NUMBA_CACHE_DIR": f"{folder}/numba"}
    return {
        "pytest, first run": seconds(folder, *scored, **compiled),
        "pytest": seconds(folder, *scored, **compiled),
        "pytest -n 2": seconds(folder, *scored, "-n2", **compiled),
        "pytest with a report": seconds(folder, *scored, "--cvgl-report=out", **compiled),
        "cvgl_score": seconds(folder, *scored, "own.py", "-k", "test_score", **compiled),
        "cvgl_batches": seconds(folder, *unscored, "own.py::test_batches", **compiled),
        "evaluate": seconds(folder, "python", "-c", script, **compiled),
        "cvgl check": seconds(folder, "cvgl", "check", "out"),
        "cvgl report": seconds(folder, "cvgl", "report", "out"),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=TASKS)
    only = parser.parse_args().only
    for task in [only] if only else TASKS:
        for size in TASKS[task][-1]:
            with tempfile.TemporaryDirectory() as folder:
                times = time_interfaces(task, size, folder)
            print(f"{task}, {size} queries:", *(f"{k} {v:.1f} s;" for k, v in times.items()))
