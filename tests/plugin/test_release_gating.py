"""Baselines, early stopping, reports and `cvgl`, as a release manager uses them."""

import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET

import pytest

from pytest_cvgl.cli import main
from support.adapters import images_encoded
from support.layouts import save, write_cvusa
from support.pictures import scene

SUBSETS = "--cvgl-subsets=contrast,pixelate"


def test_a_damaged_model_fails_against_its_baseline(cvgl, pytester, report, either_way, capsys):
    cvgl(SUBSETS, "--cvgl-report=base", model="Centred")
    pytester.makepyfile(
        """
        from pytest_cvgl import assert_no_regression

        def test_mine(cvgl_results):
            assert_no_regression(cvgl_results, subsets="each contrast")
        """
    )
    options = *either_way, SUBSETS, "--cvgl-baseline=base/results.json", "--cvgl-report=out"
    cvgl(*options, model="Centred").assert_outcomes(passed=11 + 2)
    result = cvgl(*options, "--cvgl-model-arg=damaged=true", model="Centred")
    result.assert_outcomes(passed=10, failed=3)
    result.stdout.fnmatch_lines(["contrast-5: recall@1 is * points worse than the baseline*"])
    assert (
        report()["provenance"]["adapter_source"] == report("base")["provenance"]["adapter_source"]
    )
    assert "Change from the baseline" in (pytester.path / "out/report.html").read_text()

    capsys.readouterr()
    assert main(["check", "out"]) == 1
    verdicts = [
        line
        for line in capsys.readouterr().out.splitlines()
        if line.startswith(("PASSED  ", "FAILED  "))
    ]
    assert len(verdicts) == 3 + 1  # the gates, and the test
    assert set(verdicts) <= set(result.outlines)
    assert main(["check", "out", "--gate", "clean: recall@1 >= 90%"]) == 0
    assert "those were not judged" in capsys.readouterr().out
    assert main(["check", "base", "--baseline", "out"]) == 0
    shutil.copy("out/results.json", "base")
    assert main(["check", "out"]) == 4
    assert "has changed since" in capsys.readouterr().err


def test_a_full_baseline_serves_mixed_on_a_sample(cvgl):
    cvgl("--cvgl-report=base")
    result = cvgl("--cvgl-baseline=base", "--cvgl-subsets=mixed", "--cvgl-queries=20")
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(
        ["PASSED  mixed: drop(recall@1) <= 1%  (measured 0.00 points)", "With 20 queries*"]
    )


def test_a_baseline_that_cannot_serve_fails_before_any_inference(cvgl, pytester):
    root, log = write_cvusa(pytester.path / "data", 24), pytester.path / "log"
    options = "--cvgl-subsets=fog-1", "--cvgl-queries=20"
    cvgl(*options, "--cvgl-report=base", data=f"cvusa={root}")
    saved = (pytester.path / "base/results.json").read_bytes()
    (pytester.path / "cut.json").write_bytes(saved[:999])

    def refused(*changes):
        result = cvgl(
            *options,
            "--cvgl-baseline=base",
            f"--cvgl-model-arg=log={log}",
            *changes,
            data=f"cvusa={root}",
        )
        assert result.ret == pytest.ExitCode.USAGE_ERROR
        return result.stderr.str()

    assert "No such file" in refused("--cvgl-baseline=nowhere.json")
    assert "damaged" in refused("--cvgl-baseline=cut.json")
    assert "seed: 0 there, 1 here" in refused("--cvgl-seed=1")
    assert "lacks 4 of this run's queries" in refused("--cvgl-queries=24")
    assert "no retrieval outcomes for snow-1" in refused("--cvgl-subsets=snow-1")
    assert "would overwrite its baseline" in refused("--cvgl-report=base/../base")
    save(root / "bingmap/19/0000003.jpg", scene(40, 48, 99))
    assert "differs in its gallery" in refused()
    assert not log.exists()
    assert (pytester.path / "base/results.json").read_bytes() == saved


def test_early_stopping_gives_the_full_runs_verdicts_from_fewer_images(cvgl, pytester, report):
    data = f"cvusa={write_cvusa(pytester.path / 'data', 600)}"
    texts = "each pixelate: recall@1 >= 50%", "fog-5: recall@1 >= 80%", "selected: rce < 0.6"
    options = "--cvgl-subsets=pixelate,fog-5", *(f"--cvgl-gate={text}" for text in texts)
    runs = {"full": (), "serial": ("--cvgl-early-stop",), "xdist": ("--cvgl-early-stop", "-n2")}
    for name, how in runs.items():
        result = cvgl(
            *options, *how, f"--cvgl-report={name}", f"--cvgl-model-arg=log={name}.log", data=data
        )
        result.assert_outcomes(passed=7, failed=1)
        assert report(name)["gates"] == report("full")["gates"]
        assert main(["check", name]) == 1
    assert report("serial")["outcomes"] == report("xdist")["outcomes"]
    assert images_encoded(pytester.path / "xdist.log", "ground") < 7 * 600 / 4
    assert (
        report("serial")["scores"]["retrieval"]["fog-5"].items()
        >= {"queries": 64, "estimate": True}.items()
    )
    result.stdout.fnmatch_lines(["fog *!~*", "queries scored*", "Stopped early, after*"])
    cvgl(*options, "--cvgl-baseline=serial", data=data).stderr.fnmatch_lines(["*stopped early*"])

    pytester.makepyfile(
        "def test_mine(cvgl_score): assert cvgl_score.results.count(cvgl_score.subset) == 600"
    )
    cvgl(
        "--cvgl-early-stop", "--cvgl-subsets=fog-1", "--cvgl-gate=fog-1: rce < 0.99", data=data
    ).assert_outcomes(passed=4)


def test_metrics_are_junit_properties(cvgl, pytester, report, either_way):
    cvgl(*either_way, "--cvgl-subsets=fog-3", "--junitxml=junit.xml", "--cvgl-report=out")
    case = ET.parse("junit.xml").find(".//testcase[@name='test_retrieval[cvusa-fog-3]']")
    properties = {item.get("name"): item.get("value") for item in case.iter("property")}
    assert float(properties["rce"]) == report()["scores"]["retrieval"]["fog-3"]["rce"]


def test_check_refuses_what_it_cannot_judge_and_imports_no_torch(cvgl, capsys):
    cvgl("--cvgl-subsets=fog", "-k", "fog-1", "--cvgl-report=part")
    cvgl("--cvgl-model-arg=fault=random", "--cvgl-report=broken", model="Broken")
    cvgl("--cvgl-subsets=fog", "--cvgl-report=out")
    capsys.readouterr()
    assert main(["check", "part", "--gate=clean: recall@1 > 0.5"]) == 4
    assert "incomplete" in capsys.readouterr().err
    assert main(["check", "broken", "--gate=clean: recall@1 > 0.001"]) == 1
    assert main(["check", "out", "--gate=mean: rce < 0.5"]) == main(["check"]) == 4
    script = (
        "import sys, pytest_cvgl.cli as cli;"
        "sys.exit(cli.main(['check', 'out']) or {'torch', 'matplotlib'} & {*sys.modules} or 0)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
