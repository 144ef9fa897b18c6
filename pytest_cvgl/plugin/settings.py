"""The options' values. The command line wins over the environment, and that over the ini file."""

import re
from itertools import takewhile
from pathlib import Path

import pytest

from pytest_cvgl.arguments import IniText, as_path
from pytest_cvgl.errors import OptionError, unknown_name
from pytest_cvgl.plugin.options import OPTIONS, in_environment, in_ini_file, on_command_line

_INI_FILES = (
    "pytest.toml",
    ".pytest.toml",
    "pytest.ini",
    ".pytest.ini",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
)


class Settings:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def all(self, name: str) -> list[str]:
        """Every value given, from the weakest source to the strongest."""
        config = self._config
        folder = config.inipath.parent if config.inipath else config.invocation_params.dir
        from_ini = [IniText(value, folder) for value in in_ini_file(config, name)]
        return [*from_ini, *in_environment(name), *on_command_line(config, name)]

    def text(self, name: str) -> str | None:
        values = self.all(name)
        if values and not values[-1].strip():
            raise OptionError(f"{OPTIONS[name].flag} is empty. Give it a value, or leave it out.")
        return values[-1] if values else None

    def number(self, name: str, default: int) -> int:
        text = self.text(name)
        try:
            return default if text is None else int(text)
        except ValueError:
            raise OptionError(f"{OPTIONS[name].flag} takes a whole number, not {text!r}.") from None

    def flag(self, name: str) -> bool:
        return self.text(name) == "True"

    def path(self, name: str) -> Path | None:
        text = self.text(name)
        return None if text is None else as_path(text).absolute()

    def arguments(self, name: str) -> dict[str, str]:
        for text in self.all(name):
            if "=" not in text:
                raise OptionError(f"{OPTIONS[name].flag} takes KEY=VALUE, not {text!r}.")
        return dict(map(split_pair, self.all(name)))

    def refuse_mistyped_keys(self) -> None:
        """pytest only warns of `cvgl_gate`, which would leave a release ungated."""
        known = [option.key for option in OPTIONS.values()]
        # pytest 9 deprecated `inicfg` and has no public successor.
        given = getattr(self._config, "_inicfg", None)
        for key in self._config.inicfg if given is None else given:
            if key == "cvgl_model":
                raise OptionError(
                    "cvgl_model is no ini key, so that a plain pytest never starts scoring. "
                    "Use --cvgl-model."
                )
            if key.lower().replace("-", "_").startswith("cvgl_") and key not in known:
                raise unknown_name("ini key", key, known)

    def refuse_bypassed_ini_file(self) -> None:
        """pytest looks for its ini file from any path in its arguments, `--cvgl-report out` too."""
        config, here = self._config, self._config.invocation_params.dir
        loaded = config.inipath and config.inipath.parent
        if config.getoption("inifilename") or (loaded and loaded.is_relative_to(here)):
            return
        nearer = takewhile(lambda folder: folder != loaded, (here, *here.parents))
        for path in (folder / name for folder in nearer for name in _INI_FILES):
            if path.is_file() and re.search(rb"(?im)^\s*cvgl_\w+\s*=", path.read_bytes()):
                raise OptionError(
                    f"pytest did not load {path}, so its cvgl settings would be lost. A path in "
                    "the arguments led it elsewhere: join options to their values with =, or "
                    f"add -c {path}."
                )


def split_pair(text: str) -> tuple[str, str]:
    """`KEY=VALUE`. A value from the ini file still knows where its paths start."""
    key, _, value = (part.strip() for part in text.partition("="))
    return key, IniText(value, text.folder) if isinstance(text, IniText) else value
