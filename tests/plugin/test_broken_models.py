"""Never green for a broken model."""

import pytest

from support.layouts import write_cvusa, write_marked_manifest

FAULTS = {
    "constant": "Broken.encode_aerial returned a constant descriptor*",
    "constant-ground": "Broken.encode_ground returned a constant descriptor*",
    "nan": "Broken.encode_aerial returned NaN or infinite values for 24 of 24*0000001.jpg*",
    "infinite": "Broken.encode_ground returned NaN or infinite values for 2 of 24*",
    "short": "Broken.encode_aerial returned shape (3, 192) for a batch of 4*",
    "unequal": "*unequal size: 100 values for a ground image and 192 for a tile*",
    "ragged": "*descriptors of unequal size: (8,) and (16,)*",
    "tuple": "Broken.encode_aerial returned tuple*",
    "random": "*not significantly better than guessing on clean images*",
    "row-number": "*not significantly better than guessing on clean images*",
    "raises": "KeyError: 'wieghts'",
    "exits": "SystemExit: 0",
    "skips": "*no weights here",
    "unbuildable": "Building Broken raised an exception:",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_model_fails_once_with_its_cause(cvgl, report, fault):
    options = "--cvgl-batch-size=16", "--cvgl-gate=mean: rce < 0.5", "--cvgl-report=out"
    result = cvgl(f"--cvgl-model-arg=fault={fault}", *options, model="Broken")
    result.assert_outcomes(failed=1, skipped=81)
    result.stdout.fnmatch_lines(["*_ test_retrieval[[]cvusa-clean] _*", FAULTS[fault]])
    assert report()["passed"] is False


@pytest.mark.parametrize("fault", ["unbuildable", "nan", "random"])
def test_it_fails_once_under_xdist_too(cvgl, fault):
    result = cvgl(
        "-n2", f"--cvgl-model-arg=fault={fault}", "--cvgl-gate=mean: rce < 0.5", model="Broken"
    )
    result.assert_outcomes(failed=1, skipped=81)
    result.stdout.fnmatch_lines([FAULTS[fault]])


def test_an_exception_shows_the_users_frames_and_none_of_ours(cvgl):
    result = cvgl("--cvgl-model-arg=fault=raises", model="Broken")
    result.stdout.fnmatch_lines(
        ['*adapters.py", line *, in encode', '*["wieghts"]*'.replace("[", "[[]")]
    )
    result.stdout.no_fnmatch_line("*pytest_cvgl/*.py*")


@pytest.mark.parametrize(("selection", "outcome"), [("fog-3", "failed"), ("test_mine", "errors")])
def test_deselecting_clean_does_not_hide_a_guesser(cvgl, pytester, selection, outcome):
    pytester.makepyfile("def test_mine(cvgl_score): pass")
    result = cvgl("-k", selection, "--cvgl-model-arg=fault=random", model="Broken")
    assert result.parseoutcomes()[outcome] == 1
    assert "passed" not in result.parseoutcomes()


def test_a_fault_in_one_subset_fails_it_and_the_means_that_need_it(cvgl):
    gates = "--cvgl-gate=contrast: rce < 0.99", "--cvgl-gate=pixelate: rce < 0.99"
    result = cvgl("--cvgl-subsets=contrast,pixelate", *gates, model="FailsWithoutContrast")
    result.assert_outcomes(passed=11, failed=2)
    result.stdout.fnmatch_lines(
        ["contrast-5: *NaN*", "contrast: cannot evaluate*", "contrast *error*"]
    )


def test_collapsing_to_a_constant_in_one_subset_fails_it(cvgl):
    result = cvgl(
        "--cvgl-subsets=contrast", "--cvgl-model-arg=factor=0", model="FailsWithoutContrast"
    )
    result.assert_outcomes(passed=5, failed=1)
    result.stdout.fnmatch_lines(["contrast-5: *constant descriptor*"])


def test_a_lost_worker_is_never_a_pass(cvgl, report):
    options = (
        "--cvgl-subsets=contrast-5,pixelate-1",
        "--cvgl-gate=selected: rce < 0.99",
        "--cvgl-report=out",
    )
    result = cvgl("-n2", *options, "--cvgl-model-arg=crash=true", model="FailsWithoutContrast")
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(["*No score for contrast-5. A worker crashed*"])
    assert set(report()["scores"]["retrieval"]) == {"clean", "pixelate-1"}


def test_a_workers_internal_error_fails_the_run(cvgl, pytester):
    pytester.makeconftest(
        """
        import numpy, pytest

        @pytest.fixture(autouse=True)
        def unsendable(record_property):
            record_property("value", numpy.float64(1))
        """
    )
    assert cvgl("-n1", "--cvgl-subsets=clean").ret != 0


@pytest.mark.parametrize("model", ["CentreGuess", "MarkerFinder", "CollapsedFinder"])
def test_a_localizer_that_ignores_the_ground_image_fails_its_clean_test(
    cvgl, pytester, report, model
):
    data = f"csv={write_marked_manifest(pytester.path)}"
    result = cvgl("--cvgl-report=out", model=model, data=data)
    result.assert_outcomes(failed=1, skipped=80)
    result.stdout.fnmatch_lines(
        ["*test_localization[[]csv-clean]*", "*with the wrong ground images it is*"]
    )
    assert report()["scores"]["localization"]["clean"]["queries"] == 24


def test_a_damaged_image_fails_by_name(cvgl, pytester):
    root = write_cvusa(pytester.path / "data", 24)
    damaged = root / "streetview/panos/0000007.jpg"
    damaged.write_bytes(damaged.read_bytes()[:-300])
    result = cvgl(data=f"cvusa={root}")
    result.assert_outcomes(failed=1, skipped=80)
    result.stdout.fnmatch_lines(["*0000007.jpg is truncated*"])
