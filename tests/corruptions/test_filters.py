"""The filters that replace a library's, against that library or the plain formula."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

from pytest_cvgl.corruptions.drops import relief
from pytest_cvgl.corruptions.edges import canny_edges
from pytest_cvgl.corruptions.filters import gaussian_blur
from support import formulas
from support.pictures import difference, scene

each_shape = pytest.mark.parametrize("shape", [(32, 32), (33, 64), (97, 41), (45, 257)])


@each_shape
@pytest.mark.parametrize("sigma", [0.7, 1.5, 4])
def test_gaussian_blur_is_scipys_even_in_place(shape, sigma):
    field = np.random.default_rng(0).random(shape, np.float32)
    expected = ndimage.gaussian_filter(field.astype(float), sigma, mode="nearest")
    assert difference(gaussian_blur(field, sigma, out=field), expected).max() < 1e-6


@each_shape
@pytest.mark.parametrize("step", [1, 16])  # Coarse steps give many ties between neighbours.
def test_edges_are_opencvs(shape, step):
    for seed in range(10):
        grey = scene(*shape, seed)[..., 0] // step * step
        assert np.array_equal(canny_edges(grey, 50, 150), cv2.Canny(grey, 50, 150) > 0)


@each_shape
@pytest.mark.parametrize("drops", [0, 1, 3, 30])
def test_relief_is_the_formulas(shape, drops):
    rng, liquid = np.random.default_rng(drops), np.zeros(shape, np.uint8)
    for row, column in rng.integers(shape, size=(drops, 2)).tolist():
        cv2.circle(liquid, (column, row), int(rng.integers(1, 6)), int(rng.integers(175, 256)), -1)
    assert np.array_equal(relief(liquid), formulas.water_relief(liquid.astype(float)))
