"""Severities that are made together have the pixels that each has alone."""

import weakref
from itertools import combinations

import numpy as np
import pytest

from pytest_cvgl import DataError, corrupt, corruptions
from pytest_cvgl.corruptions import Corrupter
from pytest_cvgl.datasets.records import Query
from pytest_cvgl.images import encode_png
from pytest_cvgl.pipeline.pixels import Recipe, Source
from pytest_cvgl.subsets import BENCHMARK, CLEAN, Subset, subsets_of
from support.pictures import scene

each_that_shares = pytest.mark.parametrize("name", ["defocus_blur", "zoom_blur"])


@each_that_shares
def test_no_choice_of_other_severities_changes_a_pixel(name):
    image = scene(45, 701)
    alone = {subset: corrupt(image, *subset) for subset in subsets_of(name)}
    for count in range(1, 6):
        for expected in combinations(alone, count):
            corrupter = Corrupter(image, expected)
            for subset in reversed(alone):
                assert np.array_equal(corrupter.corrupt(*subset), alone[subset])


@each_that_shares
def test_only_the_expected_severities_are_made_and_in_one_pass(name, monkeypatch):
    passes, together = [], corruptions._TOGETHER[name]

    def noted(image, severities):
        passes.append(severities)
        return together(image, severities)

    monkeypatch.setitem(corruptions._TOGETHER, name, noted)
    expected = [Subset(name, 4), Subset("fog", 1), Subset(name, 2)]
    corrupter = Corrupter(scene(32, 32), expected)
    for subset in expected:
        corrupter.corrupt(*subset)
    assert passes == [[2, 4]]


@each_that_shares
def test_an_image_that_was_handed_out_is_neither_kept_nor_given_again(name):
    image = scene(32, 32)
    corrupter = Corrupter(image, subsets_of(name))
    first = corrupter.corrupt(name, 1)
    first[:] = 0
    memory = weakref.ref(first.base)
    del first
    for subset in subsets_of(name):
        assert np.array_equal(corrupter.corrupt(*subset), corrupt(image, *subset))
    assert memory() is None


def test_a_source_gives_the_same_pictures_whatever_it_expects(tiny):
    told, untold = (Recipe(tiny, seed=3).source("ground", 0) for _ in range(2))
    told.expect([CLEAN, *BENCHMARK])
    for subset in [CLEAN, *BENCHMARK]:
        assert np.array_equal(told.picture(subset).pixels, untold.picture(subset).pixels)


def test_a_source_that_is_too_small_is_named_at_each_expected_severity(tiny, tmp_path):
    path = tmp_path / "small.png"
    path.write_bytes(encode_png(scene(20, 40)))
    source = Source(Recipe(tiny), "ground", Query("small", path, "tile"))
    source.expect(subsets_of("zoom_blur"))
    for subset in subsets_of("zoom_blur"):
        with pytest.raises(DataError, match=r"small\.png\. The image is 40×20"):
            source.corrupted(subset)
