"""The procedural textures against the measured statistics of ImageNet-C's photographs."""

import cv2
import numpy as np
import pytest
from scipy import ndimage, stats

from pytest_cvgl import DataError, corrupt
from pytest_cvgl.corruptions.frost_textures import (
    photographed_textures,
    procedural_textures,
    random_window,
)

LUMA = [0.299, 0.587, 0.114]
# One column for each photograph: ripples, needles, grain, feathers.
MEASURED = {
    "mean": [(78, 149, 166), (201, 205, 214), (138, 153, 165), (112, 123, 135)],
    "deviation": [(27, 16, 15), (21, 22, 23), (28, 28, 30), (44, 43, 42)],
    "correlation": [(0.82, 0.57, 0.93), (1, 1, 1), (1, 1, 1), (1, 1, 1)],
    "percentiles": [(95, 128, 177), (140, 208, 244), (81, 150, 231), (43, 117, 237)],
    "bands": [
        (14.5, 4.2, 3.4, 3.9, 5.9, 6.7, 1.7),
        (15.0, 6.5, 7.0, 7.3, 7.6, 7.0, 1.4),
        (18.7, 5.5, 7.9, 9.5, 11.9, 11.8, 2.5),
        (28.3, 15.1, 14.7, 14.6, 14.4, 13.9, 5.6),
    ],
    "skewness": [0.44, -0.98, 0.17, 0.28],
    "kurtosis": [1.4, 2.9, 1.6, 0.9],
    # mean, deviation of means, deviation within, for 1232×224 windows
    "windows": [(130, 9, 14), (202, 12, 16), (159, 9, 22), (111, 17, 31)],
    "gradient": [2.7, 3.1, 5.2, 6.4],
}


@pytest.fixture(params=range(4), ids=["ripples", "needles", "grain", "feathers"])
def kind(request):
    texture = procedural_textures()[(0, 1, 3, 4)[request.param]]
    return texture, {name: row[request.param] for name, row in MEASURED.items()}


def test_colours(kind):
    texture, measured = kind
    channels = texture.reshape(-1, 3).T
    assert channels.mean(axis=1) == pytest.approx(measured["mean"], abs=1)
    assert channels.std(axis=1) == pytest.approx(measured["deviation"], abs=1)
    correlation = np.corrcoef(channels)[np.triu_indices(3, 1)]
    assert correlation == pytest.approx(measured["correlation"], abs=0.03)
    tones = np.percentile(texture @ LUMA, (1, 50, 99))
    assert tones == pytest.approx(measured["percentiles"], abs=6)


def test_spectrum_and_detail(kind):
    texture, measured = kind
    luma = texture @ LUMA
    power = np.abs(np.fft.fft2(luma - luma.mean()) / luma.size) ** 2
    frequency = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, luma.shape), indexing="ij"))
    bands, _ = np.histogram(frequency, [0, *2.0 ** np.arange(-6, 1)], weights=power)
    assert np.sqrt(bands) == pytest.approx(measured["bands"], rel=0.05)
    detail = (luma - ndimage.gaussian_filter(luma, 4, mode="nearest")).ravel()
    assert stats.skew(detail) == pytest.approx(measured["skewness"], abs=0.25)
    assert stats.kurtosis(detail) == pytest.approx(measured["kurtosis"], abs=0.6)


def test_enlarged_windows(kind):
    texture, measured = kind
    rng, rows = np.random.default_rng(0), []
    for _ in range(300):
        enlarged, top, left = random_window([texture], 224, 1232, rng)
        luma = cv2.cvtColor(np.float32(enlarged[top:, left:][:224, :1232]), cv2.COLOR_RGB2GRAY)
        energy = sum(np.mean(np.diff(luma, axis=axis) ** 2) for axis in (0, 1))
        rows.append((luma.mean(), luma.std(), energy**0.5))
    means, deviations, gradients = np.transpose(rows)
    summary = (means.mean(), means.std(), deviations.mean())
    assert summary == pytest.approx(measured["windows"], abs=3.5)
    assert gradients.mean() == pytest.approx(measured["gradient"], rel=0.1)


def test_photographs_replace_the_textures_and_the_sixth_is_never_drawn(tmp_path):
    names = ["frost1.png", "frost2.png", "frost3.png", "frost4.jpg", "frost5.jpg", "frost6.jpg"]
    for number, name in enumerate(names, 1):
        cv2.imwrite(str(tmp_path / name), np.full((9, 9, 3), 40 * number, np.uint8))
    textures, black = photographed_textures(tmp_path), np.zeros((64, 64, 3), np.uint8)
    levels = {corrupt(black, "frost", 1, seed=seed, frost=textures).mean() for seed in range(60)}
    assert levels == {16, 32, 48, 64, 80}


def test_a_folder_without_the_photographs_is_refused(tmp_path):
    with pytest.raises(DataError, match=r"lacks frost1\.png"):
        photographed_textures(tmp_path)


def test_the_textures_are_kept_between_runs_and_mended(tmp_path, monkeypatch):
    monkeypatch.setenv("CVGL_CACHE_DIR", str(tmp_path))
    in_a_new_run = procedural_textures.__wrapped__
    grown = in_a_new_run()
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-9999] + bytes(9999))
    assert all(map(np.array_equal, in_a_new_run(), grown))
    monkeypatch.delattr("pytest_cvgl.corruptions.ice.grow")
    assert all(map(np.array_equal, in_a_new_run(), grown))
