"""`check_corruption` passes a sound corruption, and names the clause that another breaks."""

import os
import random
import threading
from functools import partial

import cv2
import numpy as np
import pytest
import torch

from pytest_cvgl import check_corruption


def sound(image, severity, rng, strength=10):
    noisy = image + rng.normal(0, strength * severity, image.shape)
    return np.clip(noisy, 0, 255).astype(np.uint8)


def crops_odd_widths(image, severity, rng):
    return sound(image, severity, rng)[:, : image.shape[1] // 2 * 2]


def returns_floats(image, severity, rng):
    return sound(image, severity, rng) / 1


def returns_nothing(image, severity, rng):
    sound(image, severity, rng)


def scribbles_on_its_input(image, severity, rng):
    image[0, 0] = 7
    return sound(image, severity, rng)


def passes_flat_images_through(image, severity, rng):
    return image if (image == image[0, 0]).all() else sound(image, severity, rng)


def reuses_a_buffer(image, severity, rng, buffers={}):  # noqa: B006
    out = buffers.setdefault(image.shape, np.empty_like(image))
    out[:] = sound(image, severity, rng)
    return out


def ignores_its_rng(image, severity, rng):
    return sound(image, severity, np.random.default_rng())


def draws_from_opencv(image, severity, rng):
    return image ^ cv2.randu(np.empty_like(image), 0, 20 * severity)


def draws_from(draw, image, severity, rng):
    draw()
    return sound(image, severity, rng)


def depends_on_its_thread(image, severity, rng):
    return sound(
        image, severity, rng, 10 if threading.current_thread().name == "MainThread" else 11
    )


STRENGTH_DRAWN_AT_IMPORT = 10 + int.from_bytes(os.urandom(4)) / 2**30


def depends_on_its_process(image, severity, rng):
    return sound(image, severity, rng, STRENGTH_DRAWN_AT_IMPORT)


def runs_backwards(image, severity, rng):
    return sound(image, 6 - severity, rng)


def does_nothing(image, severity, rng):
    return image.copy()


@pytest.mark.parametrize(
    ("planted", "clause"),
    [
        (crops_odd_widths, r"of shape \(32, 32, 3\) for a uint8 image of shape \(32, 33, 3\)"),
        (returns_floats, "returned float64"),
        (returns_nothing, "returned NoneType"),
        (scribbles_on_its_input, "changed its input"),
        (passes_flat_images_through, "not fresh"),
        (reuses_a_buffer, "not fresh"),
        (ignores_its_rng, "same seed when called again"),
        (draws_from_opencv, "same seed when called again"),
        (partial(draws_from, random.random), "global random state of random"),
        (partial(draws_from, np.random.random), "global random state of numpy"),
        (partial(draws_from, partial(torch.rand, 1)), "global random state of torch"),
        (depends_on_its_thread, "in other threads"),
        (depends_on_its_process, "same seed in another process"),
        (runs_backwards, "no more damage at severity 5"),
        (does_nothing, "no more damage at severity 5"),
    ],
)
def test_a_planted_violation_is_named(planted, clause):
    with pytest.raises(AssertionError, match=clause):
        check_corruption(planted)


@pytest.mark.parametrize("faulty", range(1, 6))
def test_every_severity_is_tried(faulty):
    def planted(image, severity, rng):
        return (returns_floats if severity == faulty else sound)(image, severity, rng)

    with pytest.raises(AssertionError, match="returned float64"):
        check_corruption(planted, examples=1)


def test_a_sound_one_passes_as_a_function_a_closure_and_a_name():
    def closure(image, severity, rng):
        return sound(image, severity, rng, strength)

    strength = 7
    assert check_corruption(sound, closure, f"{__file__}:sound", examples=5) is None
