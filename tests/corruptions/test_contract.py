"""What `corrupt` promises for every corruption."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pytest_cvgl import OptionError, corrupt
from pytest_cvgl.corruptions import CORRUPTIONS
from support.pictures import psnr, scene

each_corruption = pytest.mark.parametrize("name", CORRUPTIONS)


@each_corruption
@pytest.mark.parametrize("shape", [(32, 32), (33, 517), (259, 32), (32, 4700)])
def test_returns_a_fresh_image_of_the_same_shape(name, shape):
    image = scene(*shape)
    for severity in range(1, 6):
        corrupted = corrupt(image, name, severity)
        assert (corrupted.shape, corrupted.dtype) == (image.shape, np.uint8)
        assert corrupted.flags.c_contiguous
        assert not np.shares_memory(corrupted, image)
    assert np.array_equal(image, scene(*shape))


@each_corruption
def test_pixels_depend_on_the_seed_and_not_on_thread_or_memory_layout(name):
    image = scene(48, 80)
    read_only = image.copy()
    read_only.flags.writeable = False
    layouts = [read_only, np.asfortranarray(image), image[..., ::-1].copy()[..., ::-1]]
    with ThreadPoolExecutor(3) as pool:
        for corrupted in pool.map(lambda view: corrupt(view, name, 3, seed=5), layouts):
            assert np.array_equal(corrupted, corrupt(image, name, 3, seed=5))


@each_corruption
def test_severity_5_does_more_damage_than_severity_1(name):
    image = scene(96, 128)
    mild, harsh = (
        np.mean([psnr(corrupt(image, name, severity, seed=seed), image) for seed in range(20)])
        for severity in (1, 5)
    )
    assert harsh < mild


@pytest.mark.parametrize("name", ["glass_blur", "motion_blur", "zoom_blur", "contrast", "pixelate"])
def test_averaging_leaves_a_flat_image_alone(name):
    for level in range(256):
        flat = np.full((32, 37, 3), level, np.uint8)
        assert all(np.array_equal(corrupt(flat, name, severity), flat) for severity in range(1, 6))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "fogg"}, "Did you mean 'fog'"),
        ({"severity": 0}, "from 1 to 5, not 0"),
        ({"severity": 2.5}, "whole number"),
        ({"jpeg_quality": 0.75}, "from 1 to 100"),
        ({"image": np.zeros((40, 40, 3))}, "not float64"),
        ({"image": np.zeros((3, 40, 40), np.uint8)}, r"shape \(3, 40, 40\)"),
        ({"image": np.zeros((31, 40, 3), np.uint8)}, "40×31"),
        ({"image": np.zeros((32, 16385, 3), np.uint8)}, "16,384"),
        ({"image": "photo.jpg"}, "not str"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(OptionError, match=message):
        corrupt(**{"image": scene(32, 32), "name": "fog", "severity": 1, **arguments})
