"""A whole run against the bare forward passes of ConvNeXt-B at 140×768, in half precision.

Needs timm and a CUDA device. The weights are random, which does not change the time.
"""

import argparse
import statistics
import threading
import time

import timm
import torch
from joblib import cpu_count
from workloads import Network, repeated, sample4geo_preprocessing

import pytest_cvgl


def bare_images_per_second(model: Network, batch_size: int) -> float:
    batch = torch.randn(batch_size, 3, 140, 768, device="cuda")
    with torch.inference_mode():
        for passes in (10, 4096 // batch_size):  # the first round warms up
            start = time.perf_counter()
            for _ in range(passes):
                model.encode_ground(batch)
            torch.cuda.synchronize()
    return passes * batch_size / (time.perf_counter() - start)


def sample_utilization(samples: list[int], stop: threading.Event) -> None:
    while not stop.wait(0.2):
        samples.append(torch.cuda.utilization())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="demo", choices=["demo", "demo-vigor"])
    parser.add_argument("--queries", type=int, default=1024)
    parser.add_argument("--subsets", default="all")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[32, 128])
    options = parser.parse_args()

    network = timm.create_model("convnext_base", num_classes=0)
    model = Network(sample4geo_preprocessing, network).cuda().eval()
    demo = pytest_cvgl.open_dataset(options.data)
    pytest_cvgl.evaluate(model, demo, "severity-3,spatter-5", queries=4)  # compiles the kernels
    print(f"{torch.cuda.get_device_name()}, {cpu_count()} cores, {options.data}")
    for batch_size in options.batch_sizes:
        bare = bare_images_per_second(model, batch_size)
        samples: list[int] = []
        stop = threading.Event()
        threading.Thread(target=sample_utilization, args=(samples, stop)).start()
        start, start_cpu = time.perf_counter(), time.process_time()
        dataset = repeated(demo, options.queries)
        results = pytest_cvgl.evaluate(model, dataset, options.subsets, batch_size=batch_size)
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - start_cpu
        stop.set()
        ours = len(results.subsets) * options.queries / seconds
        print(
            f"batch {batch_size}: {ours:,.0f} images/s, bare {bare:,.0f}: {ours / bare:.0%}; GPU "
            f"busy {statistics.mean(samples):.0f}%; {cpu_seconds / seconds:.1f} cores in use"
        )


if __name__ == "__main__":
    main()
