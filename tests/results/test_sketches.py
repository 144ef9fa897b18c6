"""A sketch excuses what rounding does to a corruption's pixels, and nothing that an edit does."""

import json

import numpy as np
import pytest

from pytest_cvgl.results.provenance import changed_pixels
from pytest_cvgl.results.sketches import differ_by_rounding_only, sketch_of
from support.pictures import scene

DRAWS = 15


def haze(image, strength=1.0):
    return [(image + 0.05 * strength * (1 + n % 5) * (255 - image)) for n in range(DRAWS)]


@pytest.fixture(scope="module", params=[(128, 256), (224, 1232)], ids=str)
def clean(request):
    return np.clip(scene(*request.param), 20, 235)


@pytest.fixture
def draws(clean):
    return np.array(haze(clean), np.uint8)


@pytest.fixture
def is_excused(clean, draws):
    saved = json.loads(json.dumps(sketch_of(clean, draws)))
    return lambda other: differ_by_rounding_only(saved, sketch_of(clean, other))


@pytest.mark.parametrize("share", [0, 1e-4, 0.003, 0.04])
def test_values_that_round_either_way_are_excused(draws, is_excused, share):
    rng = np.random.default_rng(0)
    moves = rng.choice([-1, 0, 1], draws.shape, p=[share / 2, 1 - share, share / 2])
    assert is_excused((draws + moves).astype(np.uint8))


def test_two_pixels_that_flip_at_a_threshold_are_excused(draws, is_excused):
    draws[2, 5, 7] = draws[9, 30, 11] = 0
    assert is_excused(draws)


@pytest.mark.parametrize("strength", [0.97, 0.99, 1.01, 1.03])
def test_another_strength_is_an_edit(clean, is_excused, strength):
    assert not is_excused(np.array(haze(clean, strength), np.uint8))


@pytest.mark.parametrize(
    "masked",
    [np.s_[:, 20, 20:22], np.s_[4::5, 20:22, 20:22], np.s_[7, 10:20, 10:20], np.s_[:, :, -1]],
    ids=["two pixels", "at one severity", "in one draw", "a column"],
)
def test_a_mask_is_an_edit_even_beside_rounding(draws, is_excused, masked):
    draws += np.random.default_rng(0).random(draws.shape) < 0.001
    assert is_excused(draws)
    draws[masked] = 0
    assert not is_excused(draws)


def test_other_noise_of_the_same_strength_is_an_edit(clean):
    first, second = (
        sketch_of(
            clean,
            clean + np.random.default_rng(seed).integers(2, size=(3, *clean.shape), dtype="u1"),
        )
        for seed in (0, 1)
    )
    assert not differ_by_rounding_only(first, second)


def test_another_size_is_an_edit(clean, draws):
    assert not differ_by_rounding_only(sketch_of(clean, draws), sketch_of(clean[1:], draws[:, 1:]))


def test_hashes_decide_unless_both_runs_have_a_sketch(clean, draws):
    released = {"probe_pixels": {"haze": "a"}}
    sketches = {"probe_sketches": {"haze": sketch_of(clean, draws)}}
    same, other = released | sketches, {"probe_pixels": {"haze": "b"}} | sketches
    assert changed_pixels(released, same) == changed_pixels(same, other) == []
    assert changed_pixels(released, other) == changed_pixels(other, released) == ["haze"]
