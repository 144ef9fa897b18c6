"""The script that proves the GPU path must work on its first day on a GPU."""

import re
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "benchmarks/gpu.py"


def test_it_runs_through_with_a_simulated_accelerator(pytester):
    options = "--loaders=1", "--data=demo", "--models=light", "--subsets=fog-1", "--queries=24"
    result = pytester.run(sys.executable, SCRIPT, "--simulate", *options)
    assert result.ret == 0
    assert result.outlines[0].startswith("SIMULATED")
    shares = re.findall(r"(1 loaders|pytest -n 2): [\d,]+ images/s, \d+%", result.stdout.str())
    assert shares == ["1 loaders", "pytest -n 2"]
