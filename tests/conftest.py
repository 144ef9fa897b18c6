import importlib
import os
import pkgutil
from pathlib import Path

import hypothesis
import pytest
import torch

import pytest_cvgl
from pytest_cvgl.evaluation.devices import core_share
from support import warm_workers
from support.layouts import write_cvusa

# Resolved at import, before any test changes the working directory.
REFERENCE_DIR = Path(os.environ.get("CVGL_REFERENCE_DIR", "")).resolve()

# pytester forgets the modules that a run imported, and compiled ones cannot be imported twice.
for module in pkgutil.walk_packages(pytest_cvgl.__path__, "pytest_cvgl."):
    importlib.import_module(module.name)
for name in (
    "timm",
    "onnxruntime",
    "pandas",
    "fontTools.subset",
    "matplotlib.backends.backend_pdf",
    "xdist.dsession",
    "support.preloaded",  # last, since it hides all that is loaded from the garbage collector
):
    importlib.import_module(name)
torch.set_num_threads(1)  # the threads of two workers would spin waiting for each other

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_dir():
    """The licensed images and index files, which the project cannot hold."""
    if not os.environ.get("CVGL_REFERENCE_DIR"):
        pytest.skip("CVGL_REFERENCE_DIR is not set")
    return REFERENCE_DIR


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CVGL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("CVGL_DATA", raising=False)
        patch.setenv("PYTEST_ADDOPTS", "-p no:anyio -p no:huggingface_hub")  # for a quicker start
        # joblib reads this. Otherwise each worker's runs would start a loader for every core.
        workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
        patch.setenv("LOKY_MAX_CPU_COUNT", str(core_share(workers)))
        yield


@pytest.fixture(autouse=True)
def quick_workers(request):
    """Workers on a real GPU must be pinned to it before torch is imported."""
    with pytest.MonkeyPatch.context() as patch:
        if warm_workers.CONTEXT and not request.node.get_closest_marker("gpu"):
            patch.setattr("execnet.gateway_io.Popen2IOMaster", warm_workers.WarmWorker)
        yield


@pytest.fixture(scope="session")
def tiny_root(tmp_path_factory):
    """24 small pairs in CVUSA's layout. Tests must leave it as it is."""
    return write_cvusa(tmp_path_factory.mktemp("tiny"), 24)


@pytest.fixture(scope="session")
def tiny(tiny_root):
    return pytest_cvgl.open_dataset("cvusa", tiny_root)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
