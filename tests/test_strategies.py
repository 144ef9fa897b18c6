import numpy as np
import pytest
from hypothesis import find

from pytest_cvgl import OptionError, Subset, strategies


def test_images_shrink_to_the_smallest_black_one():
    smallest = find(strategies.images(), lambda image: True)
    assert np.array_equal(smallest, np.zeros((32, 32, 3)))
    assert (smallest.dtype, smallest.flags.c_contiguous, smallest.flags.writeable) == ("u1", 1, 1)


@pytest.mark.parametrize(
    ("trait", "shape"),
    [
        (lambda image: image.shape[1] % 2, (32, 33, 3)),
        (lambda image: not image.flags.writeable, (32, 32, 3)),
        (lambda image: not image.flags.c_contiguous, (32, 32, 3)),
        (lambda image: min(image.strides) < 0, (32, 32, 3)),
        (lambda image: np.unique(image).tolist() == [0, 255] and image[..., 0].std(), (32, 32, 3)),
        (lambda image: len(np.unique(image)) > 100, (32, 32, 3)),
    ],
    ids=["odd", "read-only", "strided", "reversed", "saturated", "natural"],
)
def test_each_kind_of_image_is_found_at_its_smallest(trait, shape):
    assert find(strategies.images(), trait).shape == shape


def test_subsets_shrink_to_the_first_and_mildest():
    assert find(strategies.subsets("noise"), lambda s: s.severity > 2) == Subset(
        "gaussian_noise", 3
    )
    assert find(strategies.corruptions("low_light,blur"), lambda name: True) == "defocus_blur"
    assert find(strategies.severities(), lambda severity: severity > 1) == 2


def test_mistakes_are_named():
    with pytest.raises(OptionError, match="Did you mean 'natural'"):
        strategies.images(kinds="natura")
    with pytest.raises(OptionError, match="Did you mean 'strided'"):
        strategies.images(layouts=["contiguous", "strides"])
    with pytest.raises(OptionError, match="without clean or mixed"):
        strategies.subsets("mixed")
