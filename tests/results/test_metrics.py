import csv

import numpy as np
import pytest

from pytest_cvgl import NotMeasuredError
from pytest_cvgl.tasks.outcomes import to_hundredths
from support.outcomes import full_run, made_up

# Table 2 of the paper: L2LTR on CVUSA-C, in percent.
L2LTR = {
    **{"snow": 67.19, "frost": 85.00, "fog": 92.64, "brightness": 91.61, "spatter": 75.24},
    **{"defocus_blur": 88.35, "glass_blur": 93.13, "motion_blur": 89.33, "zoom_blur": 42.07},
    **{"gaussian_noise": 81.32, "shot_noise": 80.29, "impulse_noise": 82.88},
    **{"speckle_noise": 86.54, "contrast": 86.36, "pixelate": 93.64, "jpeg_compression": 90.56},
}


def run_with(clean, percents):
    shares = {name: float(percent) / 100 for name, percent in percents.items()}
    return full_run(float(clean) / 100, None, count=10_000, **shares)


def test_mean_and_rce_follow_equation_1():
    results = run_with(94.05, L2LTR)
    assert results.value("recall@1") == pytest.approx(0.8288, abs=5e-5)
    assert results.value("rce") == pytest.approx(0.1188, abs=1e-4)
    assert results["snow-3"].rce == pytest.approx((94.05 - 67.19) / 94.05)


def test_every_published_mean_is_reproduced(reference_dir):
    with (reference_dir / "papers/published-recall.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 15
    for row in rows:
        results = run_with(row["clean"], {name: row[name] for name in L2LTR})
        assert 100 * results.value("recall@1") == pytest.approx(float(row["mean"]), abs=0.011)


@pytest.mark.parametrize(("gallery", "k"), [(31, 1), (199, 1), (8_884, 88), (92_802, 928)])
def test_one_percent_rounds_down_but_not_to_zero(gallery, k):
    results = made_up("retrieval", {"clean": np.arange(1000)})
    results.provenance["gallery_size"] = gallery
    assert results["clean"].recall("1%") == k / 1000


def test_the_mean_needs_all_80():
    with pytest.raises(NotMeasuredError, match="leaves out snow-1"):
        made_up("retrieval", {"clean": [0, 0], "fog-1": [0, 1]}).value("rce")


def test_rounding_to_hundredths_changes_no_share_and_no_mean():
    exact = np.arange(20_000)
    stored = to_hundredths(exact)
    assert all(np.array_equal(stored < limit, exact < limit) for limit in (300, 1000, 5000))
    assert (stored % 10 == 0).all()
    assert abs((stored - exact).mean()) < 1
