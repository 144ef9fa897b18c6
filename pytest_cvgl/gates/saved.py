"""Loading saved results together with their baseline."""

from contextlib import suppress
from pathlib import Path

from pytest_cvgl.errors import CvglError
from pytest_cvgl.gates.baseline import aligned_baseline, recorded_baseline
from pytest_cvgl.results.file import read_results
from pytest_cvgl.results.table import Results


def load_results(path: str | Path) -> Results:
    """Read a `results.json`, or the one in a report's folder.

    The run's baseline comes with it if that file is still there and unchanged. If it is not, the
    figures can still be read, and `judge` says what is missing.
    """
    results = read_results(path)
    with suppress(CvglError):
        baseline = recorded_baseline(results)
        results.baseline = baseline and aligned_baseline(baseline, results)
    return results
