"""A hash of the code behind a model: its classes' files, and the user's modules they import."""

import ast
import inspect
import os
import sysconfig
import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

import torch

from pytest_cvgl.lookup import source_file_hash
from pytest_cvgl.storage import digest

_RECORDED_BY_VERSION = ("torch", "pytest_cvgl")


class _Source(NamedTuple):
    path: Path
    package: str  # where its relative imports start


def source_hash(model: torch.nn.Module) -> str:
    """Hash the model's code, so that an edit to a helper module is not resumed or merged over.

    Imports are read from the text, so that it does not matter what else a process has loaded.
    """
    own_package = _top(type(model).__module__)

    def is_users(source: _Source) -> bool:
        return _top(source.package) == own_package or not _is_library(source.path)

    found = set(_defining(model))
    pending = list(filter(is_users, found))
    while pending:
        imported = set(filter(is_users, _imported_by(pending.pop()))) - found
        found |= imported
        pending += imported
    classes = {cls for layer in model.modules() for cls in type(layer).__mro__}
    hashes = {source_file_hash(source.path) for source in found}
    users = (cls for cls in classes if _top(cls.__module__) not in _RECORDED_BY_VERSION)
    typed_in = (_typed_in(value, set()) for cls in users for value in vars(cls).values())
    return digest(*sorted(hashes | set(filter(None, typed_in))))


def _typed_in(value: object, seen: set[object]) -> str:
    """Hash a function that has no file, as in a notebook, with the globals that it uses."""
    function = getattr(value, "__func__", value)
    if not isinstance(function, FunctionType) or function in seen:
        return ""
    if os.path.isfile(function.__code__.co_filename):  # noqa: PTH113
        return ""
    seen.add(function)
    parts: list[object] = []
    codes = [function.__code__]
    for code in codes:
        codes += (const for const in code.co_consts if isinstance(const, CodeType))
        used = (*code.co_consts, *map(function.__globals__.get, code.co_names))
        parts += code.co_code, code.co_names
        parts += (
            v if isinstance(v, str | float | int | tuple) else _typed_in(v, seen) for v in used
        )
    return digest(*parts)


def _defining(model: torch.nn.Module) -> Iterator[_Source]:
    for cls in {cls for layer in model.modules() for cls in type(layer).__mro__}:
        with suppress(TypeError, OSError):  # built in, or typed at a prompt
            path = Path(inspect.getfile(cls))
            if _top(cls.__module__) not in _RECORDED_BY_VERSION and path.is_file():
                yield _Source(path, getattr(inspect.getmodule(cls), "__package__", None) or "")


def _imported_by(source: _Source) -> Iterator[_Source]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source.path.read_bytes())
    except (SyntaxError, ValueError):  # the adapter cannot really be importing this file
        return
    for node in ast.walk(tree):
        for name in _names_in(node):
            with suppress(ImportError, ValueError, KeyError):  # an optional import, and absent
                for spec in _specs_along(resolve_name(name, source.package)):
                    if spec.origin and spec.origin.endswith(".py") and Path(spec.origin).is_file():
                        yield _Source(Path(spec.origin), spec.parent or "")


def _names_in(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ImportFrom):
        start = "." * node.level + (f"{node.module}." if node.module else "")
        return [start + alias.name for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def _specs_along(name: str) -> Iterator[ModuleSpec]:
    """Find `a`, `a.b` and `a.b.c`, as far as they are modules, without running any of them."""
    top, *parts = name.split(".")
    spec = None if top in _RECORDED_BY_VERSION else find_spec(top)
    while spec:
        yield spec
        folders = spec.submodule_search_locations
        if not (parts and folders):
            return
        spec = PathFinder.find_spec(f"{spec.name}.{parts.pop(0)}", folders)


def _is_library(path: Path) -> bool:
    installed = {"site-packages", "dist-packages"} & {*path.parts}
    return bool(installed) or path.is_relative_to(sysconfig.get_path("stdlib"))


def _top(module: str) -> str:
    return module.partition(".")[0]
