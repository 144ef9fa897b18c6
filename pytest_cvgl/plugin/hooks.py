"""The entry point. Every pytest run imports this, so the rest loads only when it is used."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from pytest_cvgl.plugin import options

pytest_plugins = ["pytest_cvgl.plugin.fixtures"]


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """torch's idle threads would spin on the loader's cores. It reads this once, on import."""
    if early_config.known_args_namespace.cvgl_model and "OMP_WAIT_POLICY" not in os.environ:
        patch = pytest.MonkeyPatch()
        patch.setenv("OMP_WAIT_POLICY", "passive")
        early_config.add_cleanup(patch.undo)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    """`-n auto` starts a worker for each GPU. With none, xdist decides as usual."""
    if config.getoption("cvgl_model") is None or "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ:
        return None
    from pytest_cvgl.plugin.workers import usable_gpus

    return len(usable_gpus(config)) or None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "cvgl(subsets=None): a test of a cross-view model; subsets narrows cvgl_subset"
    )
    if config.getoption("cvgl_model") is None:
        for name in options.NEEDING_A_MODEL:
            if options.on_command_line(config, name):
                raise pytest.UsageError(f"{options.OPTIONS[name].flag} needs --cvgl-model.")
        if any(arg.startswith("cvgl::") for arg in config.args):
            raise pytest.UsageError("The cvgl:: tests exist only with --cvgl-model.")
    elif not config.getoption("help"):
        with _importing_for_good():
            from pytest_cvgl.plugin.roles import register_roles
        register_roles(config)


@contextmanager
def _importing_for_good() -> Iterator[None]:
    """Garbage collections would otherwise spend seconds of each run on the objects of torch."""
    if "pytest_cvgl.plugin.roles" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
