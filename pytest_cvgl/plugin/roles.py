"""What each process does. Without xdist, the one process is the `Leader` and runs every test."""

import tempfile
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_cvgl.plugin.closing import Closing, reserve_report_folder
from pytest_cvgl.plugin.collection import Collection, is_late, needs_of
from pytest_cvgl.plugin.fixtures import RUN
from pytest_cvgl.plugin.forecast import Forecast
from pytest_cvgl.plugin.journal import Journal
from pytest_cvgl.plugin.leases import Lease, remove_unless_live
from pytest_cvgl.plugin.outcomes import refusing_on_errors
from pytest_cvgl.plugin.run import Run
from pytest_cvgl.plugin.workers import host_of, is_worker, pin_to_gpus, usable_gpus

_SHARED_PREFIX = "pytest-cvgl-shared-"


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
        given, engine = self.config.workerinput, self.run.engine  # type: ignore[attr-defined]
        engine.earlier_runs = given["cvgl_earlier_runs"]
        engine.shared_folder = given["cvgl_shared"] and Path(given["cvgl_shared"])
        self.run.scores_ahead = engine.shared_folder is not None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        ids = {item: item.nodeid for item in items}  # before xdist's loadgroup adds to them
        yield
        late = [ids.get(item, item.nodeid) for item in items if is_late(item)]
        self.run.needs = needs_of(self.run, items)
        self.config.workeroutput.update(cvgl_late=late, cvgl_cases=self.run.needs.case_keys())  # type: ignore[attr-defined]
        items[:] = [item for item in items if not is_late(item)]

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
        self._hosts = [""]  # of each process that scores
        self._forecast = Forecast()

    @pytest.hookimpl(tryfirst=True)  # before xdist starts workers
    def pytest_sessionstart(self) -> None:
        with refusing_on_errors():
            reserve_report_folder(self.config)  # first, so that a refused run outdates it too
        self.start()
        config, run = self.config, self.run
        self._journal = Journal(config.invocation_params.dir, run.job.name, run.job.shard)
        config.add_cleanup(self._journal.close)
        run.engine.earlier_runs = self._journal.earlier_runs() if run.job.resumes else []
        run.engine.on_scored = self._save_own_news
        self._closing = Closing(config, run, self._journal, bool(self._collection.pasted))
        config.pluginmanager.register(self._closing, "cvgl-closing")

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        pin_to_gpus(specs, usable_gpus(self.config))
        self._hosts = [host_of(spec) for spec in specs]
        remove_unless_live(Path(tempfile.gettempdir()).glob(f"{_SHARED_PREFIX}*"))
        shared = Lease(Path(tempfile.gettempdir()), _SHARED_PREFIX)
        self.config.add_cleanup(shared.remove)
        self.run.engine.shared_folder = shared.folder

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        spec, engine = node.gateway.spec, self.run.engine
        node.workerinput.update(
            cvgl_shared=str(engine.shared_folder) if spec.popen else None,
            cvgl_neighbours=self._hosts.count(host_of(spec)),
            cvgl_baseline=self.run.job.baseline_text,
            cvgl_earlier_runs=engine.earlier_runs,
        )

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self.run.engine.lost_a_worker |= error is not None
        output = getattr(node, "workeroutput", {})
        self._late_ids = output.get("cvgl_late", self._late_ids)
        self._closing.selected_cases.update(output.get("cvgl_cases", ()))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        run = self.run
        if news := report.__dict__.pop("cvgl_news", None):
            run.learn(news)
            self._journal.append(news)
        elif not hasattr(report, "node"):  # one of this process's own tests
            self._save_own_news()
        yield
        terminal = self.config.pluginmanager.get_plugin("terminalreporter")
        if (
            terminal
            and report.when == "call"
            and self.config.get_verbosity() >= 0
            and not run.job.stops_early
        ):
            line = self._forecast.line(
                run.results, run.subsets_needed, run.paces.values(), len(self._hosts)
            )
            if line:
                terminal.write_line(line)

    def _save_own_news(self) -> None:
        if self.run.engine.fingerprint and (news := self.run.news()):
            self._journal.append(news)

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
        self.run.needs = needs_of(self.run, items)
        self._closing.selected_cases.update(self.run.needs.case_keys())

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
