"""The entry point. Every pytest run imports this, so the rest loads only when it is used."""

import gc
import os
import sys
from pathlib import Path

import pytest

from pytest_cvgl.options import OPTIONS
from pytest_cvgl.plugin.errors import refusing_on_errors
from pytest_cvgl.plugin.settings import add_options, argument, given

pytest_plugins = ["pytest_cvgl.plugin.fixtures"]

# Without a model these would do nothing, and the run would look as if it had been gated.
_NEEDING_A_MODEL = ("model_arg", "gate", "report", "baseline", "early_stop", "resume", "shard")
_NOT_RUNNING = "collectonly setuponly setupplan showfixtures show_fixtures_per_test help version"
_OUTPUTS = {"xmlpath": "--junitxml", "log_file": "--log-file", "report_log": "--report-log"}


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    _guard_files(early_config)
    # torch's idle threads would spin on the loaders' cores. It reads this once, on import.
    if argument(early_config, "cvgl_model") and "OMP_WAIT_POLICY" not in os.environ:
        patch = pytest.MonkeyPatch()
        patch.setenv("OMP_WAIT_POLICY", "passive")
        early_config.add_cleanup(patch.undo)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    """`-n auto` starts a worker for each GPU. With none, xdist decides as usual."""
    if config.getoption("cvgl_model") is None or "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ:
        return None
    from pytest_cvgl.evaluation.devices import usable_gpus

    devices = [value.text for value in given(config, "device")]
    return len(usable_gpus(devices[-1] if devices else None)) or None


def pytest_configure(config: pytest.Config) -> None:
    marker = "cvgl(subsets=None): a test of a cross-view model; subsets narrows cvgl_subset"
    config.addinivalue_line("markers", marker)
    _guard_files(config)  # again, for a plugin that only a conftest.py loads
    if config.getoption("cvgl_model") is None:
        for option in map(OPTIONS.__getitem__, _NEEDING_A_MODEL):
            if argument(config, option.key) is not None:
                raise pytest.UsageError(f"{option.flag} needs --cvgl-model.")
        if any(arg.startswith("cvgl::") for arg in config.args):
            raise pytest.UsageError("The cvgl:: tests exist only with --cvgl-model.")
    elif not config.getoption("help"):
        # Garbage collections would otherwise spend a second of each run on torch's objects.
        freezes = gc.isenabled() and "pytest_cvgl.plugin.roles" not in sys.modules
        if freezes:
            gc.disable()
        from pytest_cvgl.plugin.roles import register_roles

        if freezes:
            gc.freeze()
            gc.enable()
        register_roles(config, runs_tests(config))


def runs_tests(config: pytest.Config) -> bool:
    return not any(argument(config, name) for name in _NOT_RUNNING.split())


def _guard_files(config: pytest.Config) -> None:
    """Move earlier results aside and protect the baseline, before anything can fail or write."""
    report, baseline = (
        next((value.path for value in reversed(given(config, name)) if value.text.strip()), None)
        for name in ("report", "baseline")
    )
    scores = argument(config, "cvgl_model") is not None or argument(config, "cvgl_report")
    if (report or baseline) and runs_tests(config) and not hasattr(config, "workerinput"):
        from pytest_cvgl.results.folder import clear_the_way

        outputs = {
            flag: Path(os.path.expandvars(str(path))).expanduser()
            for name, flag in _OUTPUTS.items()
            if (path := argument(config, name))
        }
        with refusing_on_errors():
            clear_the_way(report if scores else None, baseline, outputs)
