"""The entry point. Every pytest run imports this, so the rest loads only when it is used."""

import os

import pytest

from pytest_cvgl.plugin import options

pytest_plugins = ["pytest_cvgl.plugin.fixtures"]


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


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
        from pytest_cvgl.plugin.roles import register_roles

        register_roles(config)
