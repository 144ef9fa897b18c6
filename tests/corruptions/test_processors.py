"""The pixels are the same whichever instructions Numba and OpenCV choose."""

import subprocess
import sys

import numpy as np
import pytest

from pytest_cvgl import corrupt
from pytest_cvgl.corruptions import CORRUPTIONS
from pytest_cvgl.subsets import subsets_of
from support.pictures import scene
from support.processors import NARROWER, checking_bounds_on

# The first image is large enough for rare roundings to show. The others are narrower than lanes.
SHAPES = (231, 613), (32, 32), (67, 33)
SUBSETS = subsets_of(*(name for name in CORRUPTIONS if name != "frost"))
SCRIPT = """
import sys
import numpy as np
from pytest_cvgl import corrupt

images, results, *subsets = sys.argv[1:]
np.savez(results, **{
    f"{key}/{subset}": corrupt(image, subset[:-2], int(subset[-1]))
    for key, image in np.load(images).items()
    for subset in subsets
})
"""


@pytest.mark.parametrize("processor", NARROWER)
def test_an_older_processor_gives_the_same_pixels_and_reads_within_its_arrays(tmp_path, processor):
    images = {str(shape): scene(*shape) for shape in SHAPES}
    given, results = tmp_path / "images.npz", tmp_path / "results.npz"
    np.savez(given, **images)
    command = [sys.executable, "-c", SCRIPT, given, results, *map(str, SUBSETS)]
    subprocess.run(command, env=checking_bounds_on(processor, tmp_path), check=True)

    with np.load(results) as theirs:
        different = [
            f"{subset} at {key}"
            for key, image in images.items()
            for subset in SUBSETS
            if not np.array_equal(corrupt(image, *subset), theirs[f"{key}/{subset}"])
        ]
    assert different == []
