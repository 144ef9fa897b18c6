"""In many containers, neither the package's folder nor the home folder can be written to."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pytest_cvgl


@pytest.fixture
def run(tmp_path):
    """A file stands where each folder would go, since permissions do not stop root."""
    package = tmp_path / "installed/pytest_cvgl"
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(pytest_cvgl.__file__).parent, package, ignore=skipped)
    for module in list(package.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    for name in ("work", "temporary"):
        (tmp_path / name).mkdir()
    variables = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    variables["HOME"], variables["TMPDIR"] = str(tmp_path / "home"), str(tmp_path / "temporary")
    variables["PYTHONPATH"] = os.pathsep.join([str(package.parent), os.getenv("PYTHONPATH", "")])

    def run(*arguments):
        command = [sys.executable, *arguments]
        options = {"cwd": tmp_path / "work", "env": variables, "text": True}
        done = subprocess.run(command, capture_output=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        assert not list(tmp_path.glob("temporary/pytest-cvgl*"))
        return done.stdout

    return run


def test_the_names_are_listed(run):
    listed = run("-c", "from pytest_cvgl.cli import main; raise SystemExit(main(['list']))")
    assert "low_light" in listed
    assert "BROKEN" not in listed


def test_the_demo_is_scored(run):
    options = "--cvgl-model=polar", "--cvgl-data-arg=size=12", "--cvgl-subsets=contrast-1"
    assert " passed" in run("-m", "pytest", *options)
