"""Our corruptions against `imagecorruptions-imaug`, side by side on one core.

Each time covers a corruption's five severities on one image. Ours are made as a run makes them: by
a new `Corrupter` that expects all five, so that defocus and zoom blur share work between them.
"Ours singly" calls `corrupt` five times, which is what `mixed` and training do.

make bench
python benchmarks/corruptions.py --image panorama.jpg --sizes 1232x224
"""

import argparse
import os
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import cv2
import imagecorruptions
from tabulate import tabulate

import pytest_cvgl
from pytest_cvgl.corruptions import Corrupter
from pytest_cvgl.images import Image, read_image
from pytest_cvgl.subsets import BENCHMARK_CORRUPTIONS, SEVERITIES, subsets_of


def milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start)


def time_corruption(image: Image, name: str, repeats: int) -> tuple[float, ...]:
    """The peer's time, ours, and ours singly: medians, after a warm-up."""
    # The peer scrambles the whole frame, so we do too.
    subsets = subsets_of("glass_blur_full" if name == "glass_blur" else name)

    def peer() -> None:
        for severity in SEVERITIES:
            imagecorruptions.corrupt(image, severity=severity, corruption_name=name)

    def ours() -> None:
        corrupter = Corrupter(image, subsets)
        for subset in subsets:
            corrupter.corrupt(*subset)

    def singly() -> None:
        for subset in subsets:
            pytest_cvgl.corrupt(image, *subset)

    def typical(call: Callable[[], None]) -> float:
        call()
        return statistics.median(milliseconds(call) for _ in range(repeats))

    return typical(peer), typical(ours), typical(singly)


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
        rows = [
            (name, peer, ours, peer / ours, singly, peer / singly)
            for name, (peer, ours, singly) in times.items()
        ]
        headers = [size, "peer ms", "ours ms", "ratio", "ours singly ms", "ratio"]
        print(tabulate(rows, headers, floatfmt=".1f"), end="\n\n")


if __name__ == "__main__":
    main()
