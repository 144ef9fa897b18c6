import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pytest_cvgl import DataError, load_results, save_results
from support.outcomes import full_run, made_up


def test_the_file_holds_the_scores_and_every_outcome(tmp_path):
    results = full_run(clean=0.8, corrupted=0.6)
    save_results(results, tmp_path / "results.json")
    document = json.loads((tmp_path / "results.json").read_text())
    assert document["format"] == 1
    assert document["mean"]["retrieval"]["rce"] == 0.25
    assert (
        document["scores"]["retrieval"]["fog-3"].items()
        >= {"queries": 100, "recall@1": 0.6}.items()
    )
    np.testing.assert_equal(load_results(tmp_path).outcomes, results.outcomes)


def test_groups_and_large_errors_survive(tmp_path):
    results = made_up("localization", {"clean": [[0.001, 2e7], [3, 4]]}, groups=["Köln", '"a",b'])
    save_results(results, tmp_path / "results.json")
    assert load_results(tmp_path)["clean"].value("mean_error", group="Köln") == 1e7 + 0.0005


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace('"data": "e', '"data": "A'), "damaged"),
        (lambda text: "[]", "not a results file"),
        (lambda text: text.replace('"format": 1', '"format": 99'), "Upgrade pytest-cvgl"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, damage, message):
    path = tmp_path / "results.json"
    save_results(full_run(0.8, 0.6), path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(DataError, match=message):
        load_results(path)


def test_results_load_and_are_judged_without_torch(tmp_path):
    save_results(full_run(0.8, 0.6), tmp_path / "results.json")
    script = (
        "import sys, pytest_cvgl as cvgl; cvgl.assert_rce_below(cvgl.load_results('.'), 0.3);"
        "print({'torch', 'cv2', 'numba', 'pytest'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).strip() == b"set()"


@pytest.mark.parametrize("name", ["format-1.json", "format-1-with-poses.json"])
def test_a_file_of_format_1_still_opens_whole(tmp_path, name):
    """Releases 0.1.0 and 0.2.0 wrote these from generated data. Never regenerate them."""
    stored = Path(__file__).with_name(name)
    save_results(load_results(stored), tmp_path)
    before, after = (json.loads(path.read_text()) for path in (stored, tmp_path / "results.json"))
    for task, subsets in before["scores"].items():
        for subset, scores in subsets.items():
            figures = {key: value for key, value in scores.items() if not isinstance(value, dict)}
            assert figures == pytest.approx(
                {key: after["scores"][task][subset][key] for key in figures}
            )
    assert all(after[key] == before[key] for key in ("provenance", "gates", "given_gates"))
