"""Old results never pass for new ones, and are never lost."""

from pathlib import Path

import pytest

from pytest_cvgl import DataError, load_results, save_results
from pytest_cvgl.cli import main
from pytest_cvgl.plugin import closing

OPTIONS = "--cvgl-subsets=fog-1", "--cvgl-report=out"


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.*")}


@pytest.mark.parametrize(
    ("conftest", "option"),
    [
        ("", "--cvgl-model=mistyped"),
        ("", "--cvgl-queries=many"),
        ("", "--no-such-option"),
        ("import not_installed", "-q"),
    ],
)
def test_a_refused_run_moves_them_aside_where_they_still_serve(cvgl, pytester, conftest, option):
    cvgl(*OPTIONS)
    earlier, broken = contents("out"), pytester.makeconftest(conftest)
    for _ in range(2):
        assert cvgl(*OPTIONS, option).ret == pytest.ExitCode.USAGE_ERROR
    broken.unlink()
    assert (contents("out"), contents("out/earlier/1")) == ({}, earlier)
    assert main(["check", "out"]) == main(["report", "out/results.json"]) == 4
    with pytest.raises(DataError, match=r"did not finish.*out/earlier/1"):
        load_results("out")
    for baseline in ("out", "out/results.json", "out/earlier/1"):
        assert cvgl("--cvgl-subsets=fog-1", f"--cvgl-baseline={baseline}").ret == 0


def test_only_a_complete_run_discards_them_and_never_its_baseline(cvgl):
    cvgl(*OPTIONS)
    first = contents("out")
    cvgl(*OPTIONS, "--collect-only")
    assert contents("out") == first
    cvgl(*OPTIONS, "-k", "clean")
    assert contents("out/earlier/1") == first
    assert cvgl(*OPTIONS, "--cvgl-baseline=out/earlier/1").ret == main(["check", "out"]) == 0
    assert [path.name for path in Path("out/earlier").iterdir()] == ["1"]
    cvgl(*OPTIONS)
    assert not Path("out/earlier").exists()


def test_the_folder_of_an_ini_file_is_cleared_only_for_a_run_that_scores(cvgl, pytester):
    pytester.makeini("[pytest]\ncvgl_report = out")
    cvgl("--cvgl-subsets=clean")
    pytester.runpytest()
    assert main(["check", "out"]) == 0
    cvgl("--cvgl-subsets=mistyped")
    assert main(["check", "out"]) == 4


def test_an_interrupted_report_leaves_nothing_of_an_earlier_one(cvgl, monkeypatch):
    def interrupt(*_):
        yield from ()
        raise KeyboardInterrupt

    cvgl(*OPTIONS)
    monkeypatch.setattr(closing, "examples", interrupt)
    assert cvgl(*OPTIONS).ret == pytest.ExitCode.TESTS_FAILED
    assert list(contents("out")) == ["results.json"]


def test_saving_other_results_takes_the_old_report_out_of_sight(cvgl):
    cvgl(*OPTIONS)
    cvgl("--cvgl-subsets=clean", "--cvgl-report=other")
    save_results(load_results("other"), "out")
    assert list(contents("out")) == ["results.json"]
    assert "report.html" in contents("out/earlier/1")


@pytest.mark.parametrize("option", ["--junitxml", "--junit-xml", "--log-file"])
def test_no_output_of_pytests_overwrites_the_baseline(cvgl, option):
    cvgl("--cvgl-subsets=clean", "--cvgl-report=base")
    saved = contents("base")
    result = cvgl("--cvgl-subsets=clean", "--cvgl-baseline=base", f"{option}=./base/results.json")
    result.stderr.fnmatch_lines(["*would overwrite the baseline*"])
    assert contents("base") == saved
