"""Against the authors' own files. Every panorama in the reference folder is tried."""

import numpy as np
import pytest

from pytest_cvgl import corrupt
from pytest_cvgl.corruptions import blur
from pytest_cvgl.corruptions.jpeg_step import through_jpeg
from pytest_cvgl.images import read_image
from support.pictures import difference, psnr

MOTION_ANGLES = {
    "0000002": [24.15, -42.98, -8.92, 6.84, 30.08],
    "-0ccBRLlX9SxBXvDUWMZlQ_grdView": [27.87, 5.45, 3.08, 13.94, 33.21],
}


@pytest.fixture
def published(reference_dir):
    def files_of(name):
        paths = sorted((reference_dir / "data/published").glob(f"*/severity-*/*/{name}/*.jpg"))
        assert paths
        for path in paths:
            clean = read_image(path.parents[3] / "clean" / path.name)
            yield path.stem, int(path.parents[2].name[-1]), clean, read_image(path)

    return files_of


@pytest.mark.parametrize(
    "name", ["contrast", "pixelate", "jpeg_compression", "defocus_blur", "zoom_blur", "brightness"]
)
def test_deterministic_corruptions_reproduce_the_files(name, published):
    for _, severity, clean, theirs in published(name):
        assert difference(corrupt(clean, name, severity, jpeg_quality=75), theirs).mean() < 1.5


class FixedAngle:
    def __init__(self, degrees):
        self.degrees = degrees

    def uniform(self, low, high):
        assert low < self.degrees < high
        return self.degrees


def test_motion_blur_reproduces_the_files_at_their_angles(published):
    known = [file for file in published("motion_blur") if file[0] in MOTION_ANGLES]
    assert known
    for stem, severity, clean, theirs in known:
        ours = blur.motion_blur(clean, severity, FixedAngle(MOTION_ANGLES[stem][severity - 1]))
        assert difference(through_jpeg(ours, 75), theirs).mean() < 1.5


def test_glass_blur_reproduces_the_files_outside_the_scrambled_corner(published):
    for _, severity, clean, theirs in published("glass_blur"):
        ours = corrupt(clean, "glass_blur", severity, jpeg_quality=75)
        assert difference(ours, theirs)[:, 256:].mean() < 1.5


def psnr_of_draws(name, severity, clean, count):
    draws = (corrupt(clean, name, severity, seed=seed, jpeg_quality=75) for seed in range(count))
    return [psnr(draw, clean) for draw in draws]


@pytest.mark.parametrize(
    ("name", "spread"),
    [
        ("gaussian_noise", 0.1),
        ("shot_noise", 0.1),
        ("impulse_noise", 0.1),
        ("speckle_noise", 0.1),
        ("glass_blur", 0.1),
        ("snow", 0.3),
        ("spatter", 1),
    ],
)
def test_random_corruptions_do_as_much_damage_as_the_files(name, spread, published):
    for _, severity, clean, theirs in published(name):
        if (name, severity) != ("spatter", 1):
            typical = np.median(psnr_of_draws(name, severity, clean, 9))
            assert typical == pytest.approx(psnr(theirs, clean), abs=spread)


@pytest.mark.parametrize(("name", "up_to_severity"), [("fog", 5), ("frost", 5), ("spatter", 1)])
def test_widely_varying_corruptions_span_the_files(name, up_to_severity, published):
    for _, severity, clean, theirs in published(name):
        if severity <= up_to_severity:
            ours = psnr_of_draws(name, severity, clean, 100)
            assert min(ours) < psnr(theirs, clean) < max(ours)
