"""Our corruptions against `imagecorruptions-imaug`, side by side on one core.

make bench
python benchmarks/corruptions.py --image panorama.jpg --sizes 1232x224
"""

import argparse
import os
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import cv2
import imagecorruptions
from tabulate import tabulate

import pytest_cvgl
from pytest_cvgl.images import Image, read_image
from pytest_cvgl.subsets import BENCHMARK_CORRUPTIONS, SEVERITIES


def milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start)


def time_corruption(image: Image, name: str, repeats: int) -> tuple[float, float]:
    """The peer's time and ours for all five severities: medians, after a warm-up."""
    # The peer scrambles the whole frame, so we do too.
    our_name = "glass_blur_full" if name == "glass_blur" else name
    totals = [0.0, 0.0]
    for severity in SEVERITIES:
        calls = (
            partial(imagecorruptions.corrupt, image, severity=severity, corruption_name=name),
            partial(pytest_cvgl.corrupt, image, our_name, severity),
        )
        for side, call in enumerate(calls):
            call()
            totals[side] += statistics.median(milliseconds(call) for _ in range(repeats))
    return totals[0], totals[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", type=Path, help="default: a panorama of the demo")
    parser.add_argument("--sizes", nargs="+", default=["1232x224", "1664x832", "2048x1024"])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    warnings.simplefilter("ignore")

    source = read_image(options.image or pytest_cvgl.open_dataset("demo").queries[0].path)
    for size in options.sizes:
        width, height = map(int, size.split("x"))
        image = cv2.resize(source, (width, height), interpolation=cv2.INTER_CUBIC)
        times = {
            name: time_corruption(image, name, options.repeats) for name in BENCHMARK_CORRUPTIONS
        }
        times["all 80"] = tuple(map(sum, zip(*times.values(), strict=True)))
        rows = [(name, peer, ours, peer / ours) for name, (peer, ours) in times.items()]
        print(tabulate(rows, [size, "peer ms", "ours ms", "ratio"], floatfmt=".1f"), end="\n\n")


if __name__ == "__main__":
    main()
