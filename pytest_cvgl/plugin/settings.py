"""Reading the options. The command line wins over the environment, and that over the ini file.

Every pytest run imports this module, so it must stay light.
"""

import os
import re
from itertools import takewhile
from typing import Literal

import pytest

from pytest_cvgl.errors import OptionError, unknown_name
from pytest_cvgl.options import OPTIONS, SWITCH, Given, Option, Options

_INI_FILES = "pytest.toml .pytest.toml pytest.ini .pytest.ini pyproject.toml tox.ini setup.cfg"


def add_options(parser: pytest.Parser) -> None:
    add = parser.getgroup("cvgl", "cross-view geo-localization under image corruptions").addoption
    adapter = "score this adapter: an entry point, module:attr or file.py:attr"
    add("--cvgl-model", metavar="NAME", help=adapter)
    for option in OPTIONS.values():
        kind: Literal["bool", "linelist", "string"] = "linelist" if option.repeatable else "string"
        if option.metavar == SWITCH:
            add(option.flag, action="store_const", const="True", help=option.help)
            kind = "bool"
        else:
            action = "append" if option.repeatable else "store"
            add(
                option.flag,
                dest=option.key,
                metavar=option.metavar,
                action=action,
                help=option.help,
            )
        parser.addini(option.key, option.help, kind)


def argument(config: pytest.Config, name: str) -> object:
    """An option's value on the command line, even before pytest has parsed all of that."""
    return getattr(config.option, name, None) or getattr(config.known_args_namespace, name, None)


def given(config: pytest.Config, name: str) -> list[Given]:
    """Every value of an option, from the weakest source to the strongest."""
    option = OPTIONS[name]
    folder = config.inipath.parent if config.inipath else config.invocation_params.dir
    values = [Given(str(value), folder) for value in _in_ini_file(config, option) if value != ""]
    if name == "data" and os.environ.get("CVGL_DATA"):
        values.append(Given(os.environ["CVGL_DATA"]))
    if (typed := argument(config, option.key)) is not None:
        values += map(Given, typed if isinstance(typed, list) else [str(typed)])
    return values


def options_of(config: pytest.Config) -> Options:
    return Options.parse({name: given(config, name) for name in OPTIONS})


def _in_ini_file(config: pytest.Config, option: Option) -> list[object]:
    try:
        value = config.getini(option.key)
    except (TypeError, pytest.UsageError):
        if option.metavar == SWITCH:
            raise
        value = config._inicfg[option.key].value  # a number or list in the strict [tool.pytest]
    if not isinstance(value, list):
        return [value]
    return value if option.repeatable else [",".join(map(str, value))]


def refuse_lost_settings(config: pytest.Config) -> None:
    """pytest would go on without a mistyped key or an ini file, and leave a release ungated."""
    known, here = [option.key for option in OPTIONS.values()], config.invocation_params.dir
    keys = getattr(config, "_inicfg", None)  # pytest 9 deprecated `inicfg`, and has no successor
    for key in config.inicfg if keys is None else keys:
        if key == "cvgl_model":
            raise OptionError(
                "cvgl_model is not an ini key. It is left out so that a plain pytest never starts "
                "scoring. Use --cvgl-model."
            )
        if key.lower().replace("-", "_").startswith("cvgl_") and key not in known:
            raise unknown_name("ini key", key, known)

    # pytest looks for its ini file from any path in its arguments, even `--cvgl-report out`.
    loaded = config.inipath and config.inipath.parent
    if config.getoption("inifilename") or (loaded and loaded.is_relative_to(here)):
        return
    nearer = takewhile(lambda folder: folder != loaded, (here, *here.parents))
    for path in (folder / name for folder in nearer for name in _INI_FILES.split()):
        if path.is_file() and re.search(rb"(?im)^\s*cvgl_\w+\s*=", path.read_bytes()):
            raise OptionError(
                f"pytest did not load {path}, so its cvgl settings would be lost. A path in the "
                f"arguments led it elsewhere: join options to their values with =, or add "
                f"-c {path}."
            )
