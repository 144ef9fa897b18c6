"""What the installed but unused plugin adds to pytest's start."""

import statistics
import subprocess
import sys
import tempfile
import time

PAIRS = 100


def milliseconds(folder: str, *options: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "pytest", *options], cwd=folder, capture_output=True)
    return 1000 * (time.perf_counter() - start)


with tempfile.TemporaryDirectory() as empty:
    runs = [(milliseconds(empty), milliseconds(empty, "-p", "no:cvgl")) for _ in range(PAIRS)]
without = statistics.median(off for _, off in runs)
print(f"{statistics.median(on - off for on, off in runs):.1f} ms added to {without:.0f} ms")
