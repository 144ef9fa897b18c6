"""The names that `--cvgl-model`, `--cvgl-data` and `--cvgl-subsets` take."""

import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tabulate import tabulate

from pytest_cvgl.datasets import READERS
from pytest_cvgl.errors import CvglError
from pytest_cvgl.lookup import blaming, find, registered
from pytest_cvgl.model.adapter import roles_of
from pytest_cvgl.subsets import CATEGORIES, EXTRA_CORRUPTIONS, check_own_name

_WIDTH = 76


def listing() -> Iterator[str]:
    models = _rows("model", registered("model"), lambda _, found: ", ".join(roles_of(found)))
    yield _section("Models, for --cvgl-model", models)
    datasets = _rows("dataset", READERS | registered("dataset"), lambda _, found: _summary(found))
    yield _section("Datasets, for --cvgl-data", datasets)
    benchmark = [[category, ", ".join(names)] for category, names in CATEGORIES.items()]
    yield _section("The 16 corruptions, for --cvgl-subsets", benchmark)
    ours = {name: f"pytest_cvgl.corruptions.blur:{name}" for name in EXTRA_CORRUPTIONS}
    extras = _rows("corruption", ours | registered("corruption"), _corruption)
    yield _section("Corruptions outside the 80", extras)


def _rows(
    kind: str, known: Mapping[str, str], describe: Callable[[str, Any], str]
) -> list[list[str]]:
    def described(name: str) -> str:
        try:
            with blaming(f"Loading {name}", CvglError, unless=CvglError):
                return describe(name, find(kind, name, known))
        except CvglError as error:
            return f"BROKEN ({known[name]}): {str(error).splitlines()[-1]}"

    return [[name, described(name)] for name in sorted(known)]


def _corruption(name: str, function: Any) -> str:
    if name not in EXTRA_CORRUPTIONS:
        check_own_name(name)
    return _summary(function)


def _summary(function: Any) -> str:
    """The first line of its docstring, or of its module's."""
    function = getattr(function, "func", function)
    text = function.__doc__ or sys.modules[function.__module__].__doc__ or ""
    return text.strip().partition("\n")[0]


def _section(title: str, rows: list[list[str]]) -> str:
    room = _WIDTH - max((len(name) for name, _ in rows), default=0)
    cells = [[name, textwrap.fill(text, max(room, 40))] for name, text in rows]
    return f"{title}:\n" + textwrap.indent(tabulate(cells, tablefmt="plain"), "  ")
