import numpy as np
import pytest

from pytest_cvgl import corrupt
from support.pictures import scene

SEVERITIES = range(1, 6)


@pytest.mark.parametrize(("severity", "degrees"), [(1, 10), (3, 45), (5, 180)])
def test_unknown_heading_turns_the_panorama_up_to_its_limit(severity, degrees):
    image, turns = scene(32, 360), []
    for seed in range(60):
        turned = corrupt(image, "unknown_heading", severity, seed=seed)
        turns += [n for n in range(-179, 181) if np.array_equal(turned[9], np.roll(image[9], n, 0))]
    assert len(turns) == 60
    assert -degrees <= min(turns) < -0.8 * degrees < 0.8 * degrees < max(turns) <= degrees


@pytest.mark.parametrize("seed", range(5))
def test_limited_fov_keeps_one_sector_in_its_place(seed):
    image = np.maximum(scene(32, 360), 1)
    for severity, degrees in zip(SEVERITIES, (270, 180, 120, 90, 70), strict=True):
        limited = corrupt(image, "limited_fov", severity, seed=seed)
        seen = limited.any(axis=(0, 2))
        assert (seen.sum(), (seen != np.roll(seen, 1)).sum()) == (degrees, 2)
        assert np.array_equal(limited[:, seen], image[:, seen])


@pytest.mark.parametrize("severity", SEVERITIES)
def test_low_light_loses_stops_of_light_and_gains_shot_noise(severity):
    dark = corrupt(np.full((64, 64, 3), 255, np.uint8), "low_light", severity)
    electrons, expected = 2000 * (dark / 255) ** 2.2, 2000 / 2 ** (severity + 1)
    assert electrons.mean() == pytest.approx(expected, rel=0.01)
    assert electrons.var() == pytest.approx(expected + 1.5**2, rel=0.06)


def test_lens_occlusion_hides_its_share():
    white = np.full((224, 1232, 3), 255, np.uint8)
    hidden = [(corrupt(white, "lens_occlusion", n)[..., 0] < 146).mean() for n in SEVERITIES]
    assert hidden == pytest.approx([0.05, 0.1, 0.2, 0.35, 0.5], abs=0.01)
