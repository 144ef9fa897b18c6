"""`cvgl export` against the same job on `imagecorruptions-imaug`, each as a whole command."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
from joblib import cpu_count

import pytest_cvgl
from pytest_cvgl.subsets import CATEGORIES, SEVERITIES

QUERIES = {"demo": 64, "demo-vigor": 12}


def export_with_the_peer(folder: Path, source: Path) -> None:
    import imagecorruptions

    cv2.setNumThreads(1)
    image = cv2.imread(str(source), cv2.IMREAD_COLOR_RGB)
    (folder / "clean").mkdir(parents=True, exist_ok=True)
    shutil.copy(source, folder / "clean")
    for category, names in CATEGORIES.items():
        for name in names:
            for severity in SEVERITIES:
                path = folder / f"severity-{severity}" / category / name / source.name
                path.parent.mkdir(parents=True, exist_ok=True)
                corrupted = imagecorruptions.corrupt(image, severity, name)
                cv2.imwrite(str(path), corrupted[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75])


def seconds(*command: object) -> float:
    """With a new folder as the command's last argument."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([*map(str, command), folder], check=True, capture_output=True)
        return time.perf_counter() - start


def compare(name: str, size: int) -> None:
    sources = [query.path for query in pytest_cvgl.open_dataset(name, size=size).queries]
    cvgl = Path(sys.executable).with_name("cvgl")
    seconds(cvgl, "export", "--data=demo", "--data-arg=size=2", "-o")  # compiles the kernels
    ours = seconds(cvgl, "export", f"--data={name}", f"--data-arg=size={size}", "-o")
    theirs = seconds(sys.executable, __file__, "--peer", *sources)
    print(f"{name}, {size} queries: {theirs:.1f} s against {ours:.1f} s, {theirs / ours:.1f}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, nargs="+", help="only export these, to the last one")
    if paths := parser.parse_args().peer:
        with ProcessPoolExecutor(cpu_count()) as pool:
            list(pool.map(partial(export_with_the_peer, paths[-1]), paths[:-1]))
    else:
        for name, size in QUERIES.items():
            compare(name, size)
