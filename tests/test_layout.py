"""Rules of the code's layout that the import contracts cannot state."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import pytest_cvgl
from pytest_cvgl import OptionError
from pytest_cvgl.subsets import check_own_name
from pytest_cvgl.tasks import TASKS

ROOT = Path(pytest_cvgl.__file__).parent


def test_no_files_import_each_other_in_a_circle_even_for_type_checking():
    files = {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in ROOT.rglob("*.py")
    }

    def imported(path):
        for node in ast.walk(ast.parse(path.read_bytes())):
            for alias in node.names if isinstance(node, ast.ImportFrom) else ():
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in files else node.module

    order = list(TopologicalSorter({name: imported(p) for name, p in files.items()}).static_order())
    assert order.index("pytest_cvgl.errors") < order.index("pytest_cvgl.plugin.hooks")


@pytest.mark.parametrize("task", TASKS)
def test_no_corruption_can_take_a_tasks_name(task):
    with pytest.raises(OptionError, match="already has a meaning"):
        check_own_name(task)
