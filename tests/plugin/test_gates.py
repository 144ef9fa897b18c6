"""Gates as test cases."""

import pytest

from support.adapters import images_encoded

FOG = "--cvgl-subsets=fog,pixelate"


def test_a_gate_fails_its_subsets_own_test_in_a_few_lines(cvgl, report, either_way):
    gates = "--cvgl-gate=clean: recall@1 >= 90%", "--cvgl-gate=fog-5: recall@1 >= 99%"
    result = cvgl(*either_way, FOG, *gates, "--cvgl-report=out")
    result.assert_outcomes(passed=10, failed=1)
    scores = report()["scores"]["retrieval"]
    result.stdout.fnmatch_lines(
        [
            f"fog-5: recall@1 is {scores['fog-5']['recall@1']:.2%}, but must be >= 99.00%",
            f"  recall@1 is {scores['clean']['recall@1']:.2%} on clean images",
            "  95% interval: *% to *% (24 queries)",
            "  gate: fog-5: recall@1 >= 99%",
            "  worst query: * in fog-5, where the true tile ranks *",
            "  cvgl show * fog-5 * --data=cvusa=*",
            "*= cvgl =*",
        ],
        consecutive=True,
    )
    result.stdout.fnmatch_lines(["fog *!*", "PASSED  clean*", "FAILED  fog-5*"])
    assert (report()["passed"], report()["complete"]) == (False, True)


@pytest.mark.parametrize("options", ["", "-n 2", "-n 2 --dist loadgroup", "-n 2 --dist worksteal"])
def test_a_gate_on_a_mean_is_a_test_of_its_own_run_last(cvgl, options):
    gates = "--cvgl-gate=fog: rce < 0.001", "--cvgl-gate=pixelate: rce < 0.5"
    result = cvgl(*options.split(), "-v", FOG, *gates)
    result.assert_outcomes(passed=12, failed=1)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    ran = [line for line in result.outlines if "PASSED" in line and "cvgl::" in line]
    assert "test_gate[pixelate: rce < 0.5]" in ran[-1]
    result.stdout.fnmatch_lines(
        ["fog: rce(recall@1) is 0.*, but must be < 0.0010", "  worst: fog-*"]
    )


def test_deselected_gates_are_listed_and_the_run_is_incomplete(cvgl, report, pytester, either_way):
    gates = "--cvgl-gate=fog: rce < 0.001", "--cvgl-gate=each: recall@1 >= 50%"
    log = pytester.path / "log"
    options = "-k", "pixelate-1", f"--cvgl-model-arg=log={log}", "--cvgl-report=out"
    result = cvgl(*either_way, FOG, *gates, *options)
    assert result.ret == 0
    result.stdout.fnmatch_lines(
        ["NOT EVALUATED  fog: rce*", "NOT EVALUATED  each*(9 of 10*", "Incomplete*"]
    )
    assert (report()["passed"], report()["complete"]) == (False, False)
    assert images_encoded(log, "ground") == 2 * 24


def test_last_failed_scores_what_a_gate_on_a_mean_needs(cvgl, pytester, either_way):
    pytester.makepyfile("def test_mine(): assert False\ndef test_fine(): pass")
    options = FOG, "--cvgl-gate=fog: rce < 0.001"
    cvgl(*options).assert_outcomes(passed=12, failed=2)
    result = cvgl(*either_way, *options, "--lf")
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["fog: rce(recall@1) is 0.*"])


def test_exit_first_stops_at_the_first_failure(cvgl):
    result = cvgl("-x", FOG, "--cvgl-gate=each fog: recall@1 >= 100%", "--cvgl-gate=fog: rce < 0.9")
    assert result.parseoutcomes()["failed"] == 1
    result.stdout.fnmatch_lines(["NOT EVALUATED  fog: rce*"])


def test_a_failed_gate_fails_the_run_even_when_marked_xfail(cvgl, pytester):
    pytester.makeconftest(
        """
        def pytest_collection_modifyitems(items):
            for item in items:
                item.add_marker("xfail")
        """
    )
    assert cvgl(FOG, "--cvgl-gate=fog: rce < 0.001").ret == pytest.ExitCode.TESTS_FAILED


@pytest.mark.parametrize(
    ("hook", "options"),
    [
        ("for item in items[1:]: item.add_marker('skip')", ()),
        ("for item in items[1:]: item.add_marker('skip')", ("-n2", "-k", "fog")),
        ("del items[1:]", ()),
    ],
)
def test_a_gate_that_a_hook_skips_or_drops_fails_the_run(cvgl, pytester, hook, options):
    pytester.makeconftest(f"def pytest_collection_modifyitems(items):\n    {hook}")
    result = cvgl(*options, FOG, "--cvgl-gate=fog-3: recall@1 >= 1%")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["Some cvgl tests were skipped or never ran*"])
