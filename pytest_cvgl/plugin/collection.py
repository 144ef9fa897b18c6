"""Adding the built-in tests to a session, and working out what the collected tests need."""

from collections.abc import Generator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from pytest_cvgl.errors import unknown_name
from pytest_cvgl.evaluation.evaluation import Demand
from pytest_cvgl.gates.judgement import Case
from pytest_cvgl.plugin import builtin
from pytest_cvgl.plugin.fixtures import RUN
from pytest_cvgl.plugin.run import EVERY_TASK, Run
from pytest_cvgl.subsets import CLEAN

NODE_ID = "cvgl"


class BuiltinTests(pytest.Module):
    def _getobj(self) -> ModuleType:
        return builtin

    def funcnamefilter(self, name: str) -> bool:
        # Not the project's `python_functions`, which could match none of them.
        return name in builtin.checks(self.config.stash[RUN].evaluation)


class Collection:
    """Puts the built-in tests first in the session, narrowed to any ids that were pasted."""

    def __init__(self, config: pytest.Config) -> None:
        # A pasted id such as cvgl::test_retrieval[demo-clean] is no path, so pytest cannot take it.
        self.pasted = [arg for arg in config.args if arg.startswith(f"{NODE_ID}::")]
        config.args = [arg for arg in config.args if arg not in self.pasted]

    def check_pasted_ids(self, run: Run) -> None:
        known = [
            f"{NODE_ID}::{function}{suffix}"
            for function, cases in builtin.checks(run.evaluation).items()
            for suffix in ("", *(f"[{case}]" for case in cases))
        ]
        for pasted in self.pasted:
            if pasted not in known:
                raise unknown_name("test", pasted, known, "--collect-only lists them.")

    @pytest.hookimpl(wrapper=True, specname="pytest_make_collect_report")
    def pytest_add_builtin_tests(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            # pytest accepts a string node id only "for now"; this is the one place that needs it.
            path = Path(builtin.__file__)
            report.result.insert(0, BuiltinTests.from_parent(collector, path=path, nodeid=NODE_ID))
        return report

    @pytest.hookimpl(tryfirst=True, specname="pytest_make_collect_report")
    def pytest_collect_builtin_tests(
        self, collector: pytest.Collector
    ) -> pytest.CollectReport | None:
        """Gets in before `--lf`, which skips any module that is not a file with failures."""
        if not isinstance(collector, BuiltinTests):
            return None
        items = [
            item
            for item in collector.collect()
            if not self.pasted or {item.nodeid, item.nodeid.partition("[")[0]} & {*self.pasted}
        ]
        return pytest.CollectReport(collector.nodeid, "passed", None, items)


def _parameter(item: pytest.Item, name: str) -> Any:
    return item.callspec.params.get(name) if hasattr(item, "callspec") else None


def _uses(item: pytest.Item, fixture: str) -> bool:
    return fixture in getattr(item, "fixturenames", ())


def is_late(item: pytest.Item) -> bool:
    """Does this test judge several subsets together?"""
    check = _parameter(item, "cvgl_check")
    return check.is_mean if check else _uses(item, "cvgl_results")


def note_demand(run: Run, items: Sequence[pytest.Item]) -> list[Case]:
    """Tell the evaluation what these tests will ask for, and return the cases that they judge."""
    evaluation, demand = run.evaluation, Demand()

    def order(item: pytest.Item) -> tuple[bool, int]:
        """A fault reads best from a built-in test, and those begin with clean."""
        check, subsets = _parameter(item, "cvgl_check"), evaluation.subsets
        return is_late(item), subsets.index(check.subsets[0]) if check else len(subsets)

    for item in sorted(items, key=order):
        check, subset = _parameter(item, "cvgl_check"), _parameter(item, "cvgl_subset")
        if check:
            demand.cases += check.cases
            demand.subsets.update(check.subsets)
        elif _uses(item, "cvgl_results") and not evaluation.options.shard:
            demand.in_full.update(evaluation.subsets)
        elif subset and _uses(item, "cvgl_score"):
            demand.in_full.update([CLEAN, subset])
        else:
            continue
        for task in (EVERY_TASK, *([check.task] if check else run.results.tasks)):
            run.reporters.setdefault(task, item)
    demand.subsets |= demand.in_full
    evaluation.demand = demand
    return [(gate.text, case) for gate, case in demand.cases]
