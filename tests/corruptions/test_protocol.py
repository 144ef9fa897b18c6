"""Faster kernels may round another way, but must keep the pixels of their protocol."""

from pathlib import Path

import numpy as np

from pytest_cvgl import corrupt
from pytest_cvgl.corruptions import PROTOCOL_VERSION
from pytest_cvgl.subsets import BENCHMARK
from support.pictures import difference

# The release that began a protocol wrote its file. Never write that file again.
PINNED = Path(__file__).with_name(f"protocol-{PROTOCOL_VERSION}.npz")


def test_every_13th_value_is_the_releases_apart_from_rounding():
    rows, columns, channels = np.ogrid[:48, :80, 1:4]
    image = np.asarray((rows * columns * channels // 8 + 40 * (columns // 12)) % 256, np.uint8)
    with np.load(PINNED) as pinned:
        for subset in BENCHMARK:
            moved = difference(corrupt(image, *subset, seed=1).ravel()[::13], pinned[str(subset)])
            assert moved.max() <= 1, subset
            assert moved.mean() < 0.005, subset
