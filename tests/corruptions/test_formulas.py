"""The fast corruptions against the plain statement of their formulas."""

import numpy as np
import pytest
from scipy import stats

from pytest_cvgl import corrupt
from pytest_cvgl.corruptions import plasma, weather
from pytest_cvgl.corruptions.frost_textures import procedural_textures
from support import formulas
from support.pictures import difference, scene

each_severity = pytest.mark.parametrize("severity", [1, 2, 3, 4, 5])
NOISES = ["gaussian_noise", "shot_noise", "impulse_noise", "speckle_noise"]


def plain(name, image, severity, seed):
    extra = [procedural_textures()] if name == "frost" else []
    return getattr(formulas, name)(image, severity, np.random.default_rng(seed), *extra)


@each_severity
@pytest.mark.parametrize("shape", [(32, 32), (97, 41), (45, 701)])
@pytest.mark.parametrize(
    ("name", "mean_error"),
    [
        ("contrast", 0.005),
        ("pixelate", 0),
        ("brightness", 0.005),
        ("defocus_blur", 0.005),
        ("zoom_blur", 0.02),
        # These two make the same few draws as their formulas.
        ("motion_blur", 0.005),
        ("frost", 0.15),
    ],
)
def test_pixels_are_within_one_level(name, mean_error, shape, severity):
    image = scene(*shape)
    error = difference(corrupt(image, name, severity, seed=7), plain(name, image, severity, 7))
    assert error.max() <= 1
    assert error.mean() <= mean_error


@each_severity
@pytest.mark.parametrize("name", NOISES)
def test_noise_has_the_formulas_distribution_at_each_input_value(name, severity):
    values = np.array([0, 1, 40, 128, 201, 255], np.uint8)
    image = np.broadcast_to(values.repeat(50)[:, None, None], (300, 400, 3))
    ours, theirs = corrupt(image, name, severity), plain(name, image, severity, 1)
    for a, b in zip(ours.reshape(6, -1), theirs.reshape(6, -1), strict=True):
        counts = np.array([np.bincount(a, minlength=256), np.bincount(b, minlength=256)])
        rare = counts.sum(axis=0) < 20
        table = np.column_stack([counts[:, ~rare], counts[:, rare].sum(axis=1) + 1])
        assert stats.chi2_contingency(table).pvalue > 1e-5


@pytest.mark.parametrize("name", NOISES)
def test_noise_is_independent_between_channels_neighbours_and_seeds(name):
    grey = np.full((200, 256, 3), 128, np.uint8)
    first, second = (corrupt(grey, name, 3, seed=seed).ravel() for seed in (0, 1))
    others = [second, *(np.roll(first, lag) for lag in (1, 2, 3, 4, 256 * 3))]
    assert max(abs(np.corrcoef(first, other)[0, 1]) for other in others) < 4.5 / first.size**0.5


def features(corrupted, clean):
    change = corrupted.astype(float) - clean
    return [
        *change.mean(axis=(0, 1)),
        change.std(),
        np.abs(change).mean(),
        *(np.abs(np.diff(change, axis=axis)).mean() for axis in (0, 1)),
        # Sensitive to a drift of the picture in either direction.
        *((change * np.gradient(1.0 * clean, axis=axis)).mean() for axis in (0, 1)),
        change[:8].mean(),
        change[:, :8].std(),
    ]


@each_severity
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("glass_blur", (32, 250)),
        ("glass_blur_full", (32, 250)),
        ("snow", (64, 96)),
        ("fog", (40, 300)),
        ("spatter", (64, 96)),
    ],
)
def test_random_corruptions_are_distributed_as_their_formulas(name, shape, severity):
    image, seeds = scene(*shape), range(40)
    ours = [features(corrupt(image, name, severity, seed=seed), image) for seed in seeds]
    theirs = [features(plain(name, image, severity, 1000 + seed), image) for seed in seeds]
    assert stats.ks_2samp(np.round(ours, 2), np.round(theirs, 2)).pvalue.min() > 1e-4


@each_severity
@pytest.mark.parametrize("name", ["snow", "spatter"])
def test_the_same_field_gives_the_same_weather(name, severity, monkeypatch):
    def central_field(rng, height, width, mean, deviation):
        top, left = (120 - height) // 2, (161 - width) // 2
        field = rng.normal(mean, deviation, (120, 161)).astype(np.float32)
        return field[top : top + height, left : left + width]

    monkeypatch.setattr(weather, "normal_field", central_field)
    image = scene(120, 161)
    error = difference(corrupt(image, name, severity, seed=3), plain(name, image, severity, 3))
    assert error.mean() < 0.15


@pytest.mark.parametrize("decay", [2, 1.4])
def test_fog_refined_in_a_window_is_the_corner_of_the_whole_surface(decay, monkeypatch):
    rng = np.random.default_rng(0)
    draws = [rng.integers(1 << 16, size=(3, 2**k, 2**k), dtype=np.uint16) for k in range(11)]
    whole = formulas.diamond_square(2048, decay, lambda k, _: (draws[k] + 0.5) / 2**15 - 1)

    asked = iter(range(11))

    def the_same_draws(_, count):
        level = next(asked)
        if level < plasma.WHOLE_LEVELS:
            return draws[level].ravel()
        points = 1 << (level - plasma.WHOLE_LEVELS)
        rows, columns = (np.arange(-2 * points, (side // 8 + 3) * points) for side in (224, 1232))
        return draws[level].take(rows, 1, mode="wrap").take(columns, 2, mode="wrap").ravel()

    monkeypatch.setattr(plasma, "random_levels", the_same_draws)
    ours, theirs = plasma.plasma(224, 1232, decay, rng).ravel(), whole[:224, :1232].ravel()
    assert np.abs(ours - theirs).max() < 0.005
    assert np.abs(np.polyval(np.polyfit(ours, theirs, 1), ours) - theirs).max() < 1e-5


@each_severity
def test_published_glass_blur_scrambles_only_the_corner(severity):
    image = scene(260, 300)
    first, second = (corrupt(image, "glass_blur", severity, seed=seed) for seed in (0, 1))
    rows, columns = np.nonzero((first != second).any(axis=2))
    assert 218 <= rows.max() < 230
    assert 218 <= columns.max() < 230
    assert difference(first, plain("glass_blur", image, severity, 0))[:, 230:].mean() < 0.005
