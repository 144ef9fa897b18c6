"""Corruptions outside the package's own table: by entry point, `file.py:attr`, or as a function."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator

from pytest_cvgl.errors import CorruptionError, OptionError
from pytest_cvgl.images import Image
from pytest_cvgl.lookup import blaming, find, registered, source_file_hash
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import Subset, check_own_name, is_built_in, select, split_list, split_word

Corruption: TypeAlias = Callable[[Image, int, Generator], Image]
Choice: TypeAlias = str | Subset | Corruption | Iterable[str | Subset | Corruption]


class OwnCorruption:
    """A function that may be faulty, so it gets a copy of the image and its output is checked."""

    def __init__(self, origin: str | Corruption) -> None:
        self.origin, self.name = origin, name_of(origin)
        self.function = (
            find("corruption", origin, registered("corruption"))
            if isinstance(origin, str)
            else origin
        )
        if not callable(self.function):
            raise OptionError(f"{origin} is not a function of (image, severity, rng).")

    def __call__(self, image: Image, severity: int, rng: Generator) -> Image:
        with blaming(f"The corruption {self.name}", CorruptionError):
            corrupted = self.function(image.copy(), severity, rng)
        if problem := wrong_form(image, corrupted):
            raise CorruptionError(f"The corruption {self.name} {problem}")
        return np.array(corrupted, order="C")

    def __reduce__(self) -> tuple[type["OwnCorruption"], tuple[str | Corruption]]:
        return OwnCorruption, (self.origin,)  # another process cannot import a file by its name

    @property
    def source_hash(self) -> str:
        function, bound = self.function, ""
        if isinstance(function, partial):
            bound, function = repr((function.args, function.keywords)), function.func
        with suppress(TypeError, OSError):  # built in, or typed at a prompt
            code = inspect.unwrap(function)
            defined = code if inspect.isclass(code) or inspect.isroutine(code) else type(code)
            return digest(source_file_hash(Path(inspect.getfile(defined))), bound)
        return digest(self.name, bound)


def name_of(origin: Any) -> str:
    if isinstance(origin, str):
        return split_word(origin).name if ":" in origin else origin
    function = getattr(origin, "func", origin)
    return str(getattr(function, "__name__", type(function).__name__))


def wrong_form(image: Image, corrupted: object) -> str | None:
    if not isinstance(corrupted, np.ndarray):
        return f"returned {type(corrupted).__name__}. Return a NumPy array."
    if (corrupted.shape, corrupted.dtype) != (image.shape, image.dtype):
        return (
            f"returned {corrupted.dtype} of shape {corrupted.shape} for a uint8 image of shape "
            f"{image.shape}. Keep the shape and the dtype."
        )
    return None


def choose(
    choice: Choice, stored: Iterable[str] = ()
) -> tuple[tuple[Subset, ...], Mapping[str, OwnCorruption]]:
    """The subsets of a list, and the functions behind those that are not ours.

    A `stored` corruption needs no function, unless the list gives one.
    """
    if callable(choice) or isinstance(choice, Subset):
        choice = [choice]
    items: list[Any] = [*(split_list(choice) if isinstance(choice, str) else choice)]
    names = set(stored)
    origins: dict[str, str | Corruption] = {}
    for item in items:
        if origin := item if callable(item) else _origin_in(str(item)):
            if origins.setdefault(name_of(origin), origin) != origin:
                raise OptionError(f"Two corruptions are named {name_of(origin)}. Rename one.")
            check_own_name(name_of(origin))
    subsets = select(
        [name_of(item) if callable(item) else item for item in items], [*names, *origins]
    )
    needed = {subset.corruption for subset in subsets if not is_built_in(subset)}
    for name in needed:  # an entry point's too
        check_own_name(name)
    needed -= names - origins.keys()
    return subsets, {name: OwnCorruption(origins.get(name, name)) for name in sorted(needed)}


def _origin_in(word: str) -> str | None:
    source, attribute, _ = split_word(word)
    return f"{source}:{attribute}" if source else None
