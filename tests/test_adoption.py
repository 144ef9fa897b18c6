"""A new user's first ten minutes, outside the checkout and from what a release would ship."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
import timm
import torch

PROJECT = Path(__file__).parents[1]
SHIPPED = "pytest_cvgl", "example_models", "pyproject.toml", "README.md", "LICENSE"


def run(*command, folder=None, expected=0):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == expected, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for name in SHIPPED:
        if (PROJECT / name).is_dir():
            shutil.copytree(PROJECT / name, folder / name, ignore=shutil.ignore_patterns("__pyc*"))
        else:
            shutil.copy(PROJECT / name, folder)
    identity = "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Release"]):
        run("git", *arguments, folder=folder)
    run(sys.executable, "-m", "build", "--no-isolation", folder=folder)  # the wheel from the sdist
    return folder


class Environment:
    """A new one. It borrows this one's dependencies, which are gigabytes, but not the project."""

    def __init__(self, folder):
        venv.create(folder, symlinks=os.name != "nt")
        paths = sysconfig.get_paths(vars={"base": folder, "platbase": folder})
        self.scripts, self.packages = Path(paths["scripts"]), Path(paths["purelib"])
        (self.packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    def python(self, *arguments, **options):
        return run(self.scripts / "python", *arguments, **options)

    def install(self, requirement):
        offline = "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"
        self.python("-m", "pip", "install", *offline, requirement)


def test_the_wheel_holds_every_source_file_and_the_licence(source):
    (wheel,) = source.glob("dist/*.whl")
    names = set(zipfile.ZipFile(wheel).namelist())
    tracked = run("git", "ls-files", "pytest_cvgl", "example_models", folder=source).split()
    assert {name.replace("example_models", "pytest_cvgl_examples") for name in tracked} <= names
    assert {"pytest_cvgl/py.typed", "pytest_cvgl/__init__.pyi"} <= names
    assert any(name.endswith("licenses/LICENSE") for name in names)


@pytest.mark.parametrize("kind", ["sdist", "git"])
def test_the_sdist_and_a_git_url_install_a_working_command(source, tmp_path, kind):
    environment, (sdist,) = Environment(tmp_path / "venv"), source.glob("dist/*.tar.gz")
    environment.install(sdist if kind == "sdist" else f"git+{source.as_uri()}")
    listed = run(environment.scripts / "cvgl", "list", folder=tmp_path)
    assert ("sample4geo" in listed, "low_light" in listed, "BROKEN" in listed) == (1, 1, 0)
    where = environment.python("-c", "import pytest_cvgl as p; print(p.__file__)", folder=tmp_path)
    assert Path(where.strip()).is_relative_to(environment.packages)


@pytest.fixture
def imagenet_weights():
    try:
        network = timm.create_model("resnet18.a1_in1k", True, features_only=True, out_indices=[2])
    except OSError:
        pytest.skip("the Hugging Face hub cannot be reached")
    return network.state_dict()


def test_from_the_wheel_to_a_damaged_model_caught(
    reference_dir, imagenet_weights, source, tmp_path
):
    environment = Environment(tmp_path / "venv")
    mine = shutil.copytree(PROJECT / "docs/example-package", tmp_path / "mine")
    for requirement in (*source.glob("dist/*.whl"), mine):
        environment.install(requirement)

    def score(*options, expected):
        data = f"--cvgl-data=cvusa={reference_dir}/data/pairs/CVUSA"
        chosen = "--cvgl-model=my-locator", data, "--cvgl-subsets=contrast-3", "--cvgl-report=out"
        return environment.python("-m", "pytest", *chosen, *options, folder=mine, expected=expected)

    assert "PASSED  clean: recall@1 >= 30%" in score(expected=0)
    shutil.copy(mine / "out/results.json", mine / "baseline.json")

    imagenet_weights["bn1.running_mean"] += imagenet_weights["bn1.running_var"].sqrt()
    torch.save(imagenet_weights, mine / "stale.pth")
    output = score(
        "--cvgl-model-arg=weights=stale.pth", "--cvgl-baseline=baseline.json", expected=1
    )
    assert "FAILED  clean: recall@1 >= 30%" in output
    assert "Failed" in (mine / "out/summary.md").read_text()
    assert "data:image/jpeg" in (mine / "out/report.html").read_text()
    assert "FAILED" in run(environment.scripts / "cvgl", "check", "out", folder=mine, expected=1)
