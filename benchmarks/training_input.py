"""Time what feeds training: each step of `cvgl-train`'s loader, and the transforms of `enhance`.

The images are the demos', which have the sizes and formats of CVUSA's and VIGOR's. Times are one
core's, so they hold on a busy machine too.
"""

import time
from collections.abc import Callable
from importlib.metadata import entry_points
from unittest.mock import patch

import cv2
import numpy as np
import torch
from pytest_cvgl_examples.parts.trainable import Untrained
from pytest_cvgl_examples.training.pairs import Batches, turned_panorama, turned_tile
from torch.utils.flop_counter import FlopCounterMode

import pytest_cvgl
from pytest_cvgl import enhance

PAIRS = 16
MODELS = {"demo": ("sample4geo", "safa", "transgeo"), "demo-vigor": ("sample4geo", "mcc")}


def show(
    label: str, work: Callable[[int], object], count: int = PAIRS, pairs: int = 1, rounds: int = 3
) -> None:
    """Print the processor time for each pair, in the fastest round."""
    seconds = []
    for _ in range(rounds):
        start = time.process_time()
        for number in range(count):
            work(number)
        seconds.append(time.process_time() - start)
    print(f"  {label:<44}{1000 * min(seconds) / count / pairs:9.2f} ms", flush=True)


def opencv_clahe(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.merge([cv2.createCLAHE(2.0, (8, 8)).apply(own) for own in cv2.split(image)])


def loader(name: str) -> None:
    dataset = pytest_cvgl.open_dataset(name, size=PAIRS)
    queries, tiles = dataset.queries, [dataset.tile(query.tile) for query in dataset.queries]
    ground, aerial = [query.read() for query in queries], [tile.read() for tile in tiles]
    print(f"{name} (synthetic), for each pair:")
    show("reading both files", lambda n: (queries[n].read(), tiles[n].read()))
    show(
        "--turns",
        lambda n: (turned_panorama(ground[n], n % 8), turned_tile(aerial[n], (0, 0), n % 8)),
    )
    standard = enhance.Strategy("standard", enhance.clahe)
    transforms = {
        "the standard strategy": standard,
        "clahe": enhance.clahe,
        "OpenCV's CLAHE, for comparison": opencv_clahe,
        "Corrupt": enhance.Corrupt("mixed"),
    }
    for label, transform in transforms.items():
        count = 80 if label == "Corrupt" else PAIRS
        show(label, lambda n, t=transform: t(ground[n % PAIRS], np.random.default_rng(n)), count)
    for model_name in MODELS[name]:
        with torch.device("meta"):  # only its preparation runs
            model = entry_points(group="pytest_cvgl.models")[model_name].load()(Untrained({}), name)
        show(
            f"{model_name}'s preparation",
            lambda n, m=model: (m.prepare_ground(ground[n]), m.prepare_aerial(aerial[n])),
        )
        for turns in (False, True):
            batches = Batches(model, lambda epoch: dataset, PAIRS, 0, standard, turns)
            label = f"{model_name}'s whole loader{' with --turns' * turns}"
            show(label, lambda n, own=batches: list(own.load(range(2))), 1, 2 * PAIRS)


def stylization() -> None:
    """Random weights cost what the released ones do. A demo tile stands in for the painting."""
    dataset = pytest_cvgl.open_dataset("demo", size=PAIRS)
    panorama, paintings = dataset.queries[0].read(), dataset.gallery[0].path.parent
    with patch("pytest_cvgl.enhance.adain._load"):
        stylize = enhance.Stylize(paintings, "no encoder", "no decoder", size=None)
    with FlopCounterMode(display=False) as counter:
        stylize(panorama)
    print(f"demo (synthetic), {counter.get_total_flops() / 1e9:.0f} GFLOP for each panorama:")
    show("Stylize with size=None", lambda n: stylize(panorama), count=1, rounds=1)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    for name in MODELS:
        loader(name)
    stylization()
