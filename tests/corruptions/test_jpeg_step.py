"""The JPEG step has no file, and must still give the very pixels of OpenCV's round trip."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_cvgl import strategies
from pytest_cvgl.corruptions import jpeg_step
from pytest_cvgl.corruptions.jpeg_blocks import quantizers
from pytest_cvgl.corruptions.jpeg_step import through_jpeg
from pytest_cvgl.images import read_image
from support.pictures import scene
from support.processors import PROCESSORS, checking_bounds_on

QUALITIES = range(1, 101)


def through_opencv(image, quality):
    _, file = cv2.imencode(".jpg", image[..., ::-1].copy(), [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cv2.imdecode(file, cv2.IMREAD_COLOR)[..., ::-1]


def assert_as_opencv(image, quality):
    expected, in_place = through_opencv(image, quality), image.copy()
    np.testing.assert_array_equal(through_jpeg(image, quality), expected, f"quality {quality}")
    through_jpeg(in_place, quality, out=in_place)
    np.testing.assert_array_equal(in_place, expected, f"quality {quality}, in place")


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def saturated(height, width, seed=0):
    return noise(height, width, seed) // 128 * 255


def extremes(grain):
    """Each block has the signs of one cosine, which gives that frequency its largest value."""
    waves = np.cos(np.pi * np.outer(np.arange(8), np.arange(8) + 0.5) / 8).ravel()
    signs = np.kron(np.outer(waves, waves) > 0, np.ones((grain, grain), bool))[..., None]
    colours = 255 * np.array(list(np.ndindex(2, 2, 2)), np.uint8)
    return np.hstack([np.where(signs, colour, 255 - colour) for colour in colours])


@settings(max_examples=500)
@given(
    st.sampled_from([noise, saturated, scene]),
    st.integers(1, 70),
    st.integers(1, 600),
    st.integers(0, 2**32),
    st.sampled_from(QUALITIES),
)
def test_any_image_at_any_quality(draw, height, width, seed, quality):
    assert_as_opencv(draw(height, width, seed), quality)


def test_every_size_up_to_two_strips():
    for number, (height, width) in enumerate(np.ndindex(35, 35)):
        assert_as_opencv(noise(height + 1, width + 1, number), QUALITIES[number % 100])


@pytest.mark.parametrize(
    "image",
    [noise(45, 277), saturated(46, 278), scene(47, 279), extremes(1), extremes(2)],
    ids=["noise", "saturated", "natural", "extreme luma", "extreme chroma"],
)
def test_every_quality(image):
    for quality in QUALITIES:
        assert_as_opencv(image, quality)


def test_every_colour_converts_as_in_libjpeg():
    """The conversion depends on how red and blue differ from green. Each pair fills a block."""
    differences = np.mgrid[-255:256, -255:256].reshape(2, -1)
    green = np.maximum(0, -differences.min(axis=0))
    colours = np.column_stack([green + differences[0], green, green + differences[1]])
    colours = colours[colours.max(axis=1) <= 255].astype(np.uint8)
    for row in np.array_split(colours, 64):
        image = row[None].repeat(16, axis=0).repeat(16, axis=1)
        assert np.array_equal(through_jpeg(image, 100), through_opencv(image, 100))


def test_each_quantizer_divides_exactly():
    sizes = np.arange(2**14)
    tables = np.array([quantizers(quality) for quality in QUALITIES], int).reshape(-1, 3)
    for step, factor, shift in np.unique(tables, axis=0):
        assert np.array_equal(sizes * factor >> (16 + shift), sizes // (8 * step))


def test_real_photographs(reference_dir):
    paths = sorted((reference_dir / "data" / "pairs").rglob("*.jpg"))
    assert paths
    for path in paths[:: -(-len(paths) // 6)]:
        for quality in (7, 75, 100):
            assert_as_opencv(read_image(path), quality)


@given(strategies.images())
def test_every_layout_shares_one_compilation_and_stays_as_it_was(image):
    before, was_writable = image.copy(), image.flags.writeable
    assert_as_opencv(image, 75)
    assert np.array_equal(image, before)
    assert image.flags.writeable == was_writable
    assert through_jpeg(image, 75).flags.writeable
    kernels = [value for value in vars(jpeg_step).values() if hasattr(value, "signatures")]
    assert {len(kernel.signatures) for kernel in kernels} == {1}


@pytest.mark.parametrize("processor", PROCESSORS)
def test_each_width_of_register_gives_the_same_pixels_within_its_arrays(tmp_path, processor):
    images = [saturated(45, width) for width in (1, 127, 256, 277, 513)]
    np.savez(tmp_path / "images.npz", *images)
    script = (
        "import numpy as np; from pytest_cvgl.corruptions.jpeg_step import through_jpeg;"
        "np.savez('out.npz', *([through_jpeg(image, q) for q in range(1, 101)]"
        " for image in np.load('images.npz').values()))"
    )
    variables = checking_bounds_on(processor, tmp_path)
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=variables, check=True)
    with np.load(tmp_path / "out.npz") as results:
        for image, theirs in zip(images, results.values(), strict=True):
            np.testing.assert_array_equal(theirs, [through_opencv(image, q) for q in QUALITIES])


def test_reading_images_needs_no_numba():
    script = "import sys, pytest_cvgl.images; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
