"""Adding the built-in tests to a session, and working out what the collected tests need."""

from collections.abc import Generator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from pytest_cvgl.errors import OptionError, unknown_name
from pytest_cvgl.gates.gate import Gate
from pytest_cvgl.plugin import builtin
from pytest_cvgl.plugin.fixtures import RUN
from pytest_cvgl.plugin.outcomes import failing_on_errors
from pytest_cvgl.plugin.run import EVERY_TASK, Needs, Run
from pytest_cvgl.subsets import CLEAN, Subset, select

NODE_ID = "cvgl"


class BuiltinTests(pytest.Module):
    def _getobj(self) -> ModuleType:
        return builtin

    def funcnamefilter(self, name: str) -> bool:
        # Not the project's `python_functions`, which could match none of them.
        return name in builtin.cases(self.config.stash[RUN])


class Collection:
    def __init__(self, config: pytest.Config) -> None:
        # A pasted id such as cvgl::test_retrieval[demo-clean] is no path, so pytest cannot take it.
        self.pasted = [arg for arg in config.args if arg.startswith(f"{NODE_ID}::")]
        config.args = [arg for arg in config.args if arg not in self.pasted]

    def check_pasted_ids(self, run: Run) -> None:
        known = [
            f"{NODE_ID}::{function}{suffix}"
            for function, cases in builtin.cases(run).items()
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
    """Does it judge several subsets together?"""
    return isinstance(_parameter(item, "cvgl_case"), Gate) or _uses(item, "cvgl_results")


def needs_of(run: Run, items: Sequence[pytest.Item]) -> Needs:
    needs = Needs()
    # A fault reads best from a built-in test, and those begin with clean. Late tests come last.
    for item in sorted(items, key=lambda item: (is_late(item), _builtin_rank(run, item))):
        case, subset = _parameter(item, "cvgl_case"), _parameter(item, "cvgl_subset")
        if case:
            needs.cases += builtin.gate_cases(run, case)
            needs.subsets.update(case.subsets if isinstance(case, Gate) else [case.subset])
        elif _uses(item, "cvgl_results") and not run.job.shard:
            needs.in_full.update(run.job.subsets)
        elif subset and _uses(item, "cvgl_score"):
            needs.in_full.update([CLEAN, subset])
        else:
            continue
        for task in (EVERY_TASK, *([case.task] if case else run.results.tasks)):
            needs.reporters.setdefault(task, item)
    needs.subsets |= needs.in_full
    return needs


def _builtin_rank(run: Run, item: pytest.Item) -> int:
    case = _parameter(item, "cvgl_case")
    order = run.job.subsets
    return order.index(case.subset) if isinstance(case, builtin.SubsetCase) else len(order)


def parametrize_subsets(metafunc: pytest.Metafunc, planned: Sequence[Subset]) -> None:
    chosen = list(planned)
    with failing_on_errors():
        for marker in metafunc.definition.iter_markers("cvgl"):
            for key in marker.kwargs.keys() - {"subsets"}:
                raise unknown_name("argument of the cvgl marker", key, ["subsets"])
            if marker.args:
                raise OptionError('Name the argument: @pytest.mark.cvgl(subsets="fog,noise").')
            if "subsets" in marker.kwargs:
                marked = select(marker.kwargs["subsets"], [s.corruption for s in planned])
                chosen = [subset for subset in chosen if subset in marked]
    skip = pytest.mark.skip(reason="this run leaves out the test's subsets")
    rows = [pytest.param(subset, id=str(subset)) for subset in chosen]
    metafunc.parametrize(
        "cvgl_subset", rows or [pytest.param(None, marks=skip, id="unscored")], indirect=True
    )
