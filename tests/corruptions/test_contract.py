"""What `corrupt` promises for every corruption."""

import numpy as np
import pytest
from hypothesis import given, settings

from pytest_cvgl import OptionError, check_corruption, corrupt, strategies
from pytest_cvgl.corruptions import CORRUPTIONS
from support.pictures import scene

EXTRAS = "unknown_heading", "limited_fov", "low_light", "lens_occlusion", "cloud"


@pytest.mark.parametrize("name", [*CORRUPTIONS, *EXTRAS])
@pytest.mark.parametrize("shape", [(32, 32), (33, 517), (259, 32), (32, 4700)])
def test_returns_a_fresh_image_of_the_same_shape(name, shape):
    image = scene(*shape)
    for severity in range(1, 6):
        corrupted = corrupt(image, name, severity)
        assert (corrupted.shape, corrupted.dtype) == (image.shape, np.uint8)
        assert corrupted.flags.c_contiguous
        assert not np.shares_memory(corrupted, image)
    assert np.array_equal(image, scene(*shape))


def test_ours_and_the_extras_keep_to_the_contract():
    assert len(CORRUPTIONS) == 17
    check_corruption(*CORRUPTIONS, *EXTRAS, examples=15)


@settings(max_examples=200)
@given(strategies.images(), strategies.subsets(",".join([*CORRUPTIONS, *EXTRAS])))
def test_the_memory_layout_changes_no_pixel(image, subset):
    assert np.array_equal(corrupt(image, *subset), corrupt(np.array(image, order="C"), *subset))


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
