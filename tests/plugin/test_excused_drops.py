"""Excused drops reach the closing summary, from xdist's workers too."""

from pytest_cvgl import load_results, save_results
from pytest_cvgl.subsets import Subset
from support.layouts import write_cvusa


def test_the_summary_counts_the_excused_drops(cvgl, pytester, either_way):
    data = f"cvusa={write_cvusa(pytester.path / 'data', 50)}"
    cvgl("--cvgl-subsets=fog-4,fog-5", "--cvgl-report=base", data=data)
    baseline = load_results("base")
    ranks = baseline.outcomes["retrieval", Subset("fog", 5)]["rank"]
    assert ranks.any()
    ranks[ranks.argmax()] = 0
    save_results(baseline, "better")
    result = cvgl(*either_way, "--cvgl-subsets=fog-4,fog-5", "--cvgl-baseline=better", data=data)
    assert result.ret == 0
    output = " ".join(result.stdout.str().split())
    assert "(2 of 2 subsets; 1 drop excused as noise, 2.00 points in fog-5)" in output
