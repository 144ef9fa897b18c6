import ast
from pathlib import Path

import pytest_cvgl_examples
from pytest_cvgl_examples.birdseye import Birdseye
from pytest_cvgl_examples.polar import Polar

from pytest_cvgl import assert_error_below, assert_recall_above, evaluate, judge, open_dataset


def test_polar_finds_most_real_pairs(reference_dir):
    dataset = open_dataset("cvusa", reference_dir / "data/pairs/CVUSA")
    assert_recall_above(evaluate(Polar(), dataset, "clean")["clean"], 0.5)


def test_polar_loses_recall_on_the_demo_as_severity_rises():
    results = evaluate(
        Polar(), open_dataset("demo"), "severity-1,severity-3,severity-5", queries=24
    )
    clean, *corrupted = (
        results.value("recall@1", scope)
        for scope in ("clean", "severity-1", "severity-3", "severity-5")
    )
    assert clean > corrupted[0] > corrupted[1] > corrupted[2]


def test_birdseye_finds_the_camera_on_the_demo():
    dataset = open_dataset("demo-vigor", size=24)
    assert_error_below(evaluate(Birdseye(), dataset, "clean")["clean"], metres=3)


def test_polar_needs_no_other_option_and_says_that_the_demo_is_synthetic(pytester):
    result = pytester.runpytest("--cvgl-model=polar", "--cvgl-subsets=clean")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["polar on demo (synthetic): 64 queries*", "Synthetic data*"])


def test_examples_use_only_the_public_api():
    sources = Path(pytest_cvgl_examples.__file__).parent.rglob("*.py")
    nodes = [node for path in sources for node in ast.walk(ast.parse(path.read_text()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {
        alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names
    }
    public = {"pytest_cvgl", "pytest_cvgl.enhance"}
    assert {name for name in modules if name.split(".")[0] == "pytest_cvgl"} == public


def test_birdseye_finds_the_heading_too():
    dataset = open_dataset("demo-vigor", size=24, shrink=4, heading="unknown")
    gates = ["clean: median_error < 1m", "clean: median_heading_error < 3deg"]
    assert judge(evaluate(Birdseye(), dataset, "clean", gates=gates))
