"""What each process does. Without xdist, the one process is the `Leader` and runs every test."""

import shutil
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from pytest_cvgl.plugin.closing import Closing
from pytest_cvgl.plugin.collection import Collection, assign_work, is_late
from pytest_cvgl.plugin.fixtures import RUN
from pytest_cvgl.plugin.outcomes import refusing_on_errors
from pytest_cvgl.plugin.run import Run
from pytest_cvgl.plugin.workers import is_worker


def register_roles(config: pytest.Config) -> None:
    collection = Collection(config)
    role = Worker if is_worker(config) else Leader
    config.pluginmanager.register(collection, "cvgl-collection")
    config.pluginmanager.register(role(config, collection), "cvgl-role")


class Role:
    def __init__(self, config: pytest.Config, collection: Collection) -> None:
        self.config, self._collection = config, collection

    @property
    def run(self) -> Run:
        return self.config.stash[RUN]

    def start(self) -> None:
        with refusing_on_errors():
            self.config.stash[RUN] = Run(self.config)
            self._collection.check_pasted_ids(self.run)


class Worker(Role):
    """Runs the tests of single subsets, and sends what it learns along with their reports."""

    def pytest_sessionstart(self) -> None:
        self.start()
        self.run.shared_folder = Path(self.config.workerinput["cvgl_shared"])  # type: ignore[attr-defined]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        ids = {item: item.nodeid for item in items}  # before xdist's loadgroup adds to them
        yield
        late = [ids.get(item, item.nodeid) for item in items if is_late(item)]
        self.config.workeroutput["cvgl_late"] = late  # type: ignore[attr-defined]
        items[:] = [item for item in items if not is_late(item)]
        assign_work(self.run, items)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if news := self.run.news():
            report.__dict__["cvgl_news"] = news
        return report


class Leader(Role):
    """Gathers the results, and runs the tests that need many subsets once those are in."""

    def __init__(self, config: pytest.Config, collection: Collection) -> None:
        super().__init__(config, collection)
        self._late_ids: list[str] = []

    @pytest.hookimpl(tryfirst=True)  # before xdist starts workers
    def pytest_sessionstart(self) -> None:
        self.start()
        with refusing_on_errors():
            self.config.pluginmanager.register(Closing(self.config, self.run), "cvgl-closing")

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if self.run.shared_folder is None:
            folder = self.run.shared_folder = Path(tempfile.mkdtemp(prefix="cvgl-"))
            self.config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
        node.workerinput["cvgl_shared"] = str(self.run.shared_folder)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self.run.lost_a_worker |= error is not None
        self._late_ids = getattr(node, "workeroutput", {}).get("cvgl_late", self._late_ids)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if news := report.__dict__.pop("cvgl_news", None):
            self.run.learn(news)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        if self._late_ids:
            # The workers have applied -k, -m and --lf already.
            items[:] = chosen = [item for item in items if item.nodeid in self._late_ids]
            yield
            items[:] = chosen
        else:
            yield
            items.sort(key=is_late)
        assign_work(self.run, items)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Under xdist no worker knows when the others are done, so late tests run here."""
        outcome = yield
        if self._late_ids and not (session.shouldfail or session.shouldstop):
            items = self._collect_late_tests(session)
            for item, following in zip(items, [*items[1:], None], strict=True):
                item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
                if session.shouldfail:
                    raise session.Failed(session.shouldfail)
        return outcome

    def _collect_late_tests(self, session: pytest.Session) -> list[pytest.Item]:
        earlier, verbosity = session.testscollected, self.config.option.verbose
        self.config.option.verbose = -1  # or the terminal would announce a second collection
        try:
            items = list(session.perform_collect())
        finally:
            self.config.option.verbose = verbosity
        if lost := set(self._late_ids) - {item.nodeid for item in items}:
            raise pytest.UsageError(f"Workers collected {min(lost)}, but the main process cannot.")
        session.testscollected += earlier
        return items
