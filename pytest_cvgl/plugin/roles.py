"""What each process does. Without xdist, the one process is the `Leader` and runs every test."""

import time
from collections.abc import Generator, Sequence
from dataclasses import asdict, replace
from typing import Any

import pytest

from pytest_cvgl.evaluation.devices import usable_gpus
from pytest_cvgl.evaluation.planning import cost_of
from pytest_cvgl.evaluation.progress import forecast
from pytest_cvgl.evaluation.store import Team, shared_root
from pytest_cvgl.gates.baseline import as_baseline
from pytest_cvgl.gates.judgement import Case
from pytest_cvgl.plugin.closing import Closing
from pytest_cvgl.plugin.collection import Collection, is_late, note_demand
from pytest_cvgl.plugin.errors import refusing_on_errors
from pytest_cvgl.plugin.fixtures import RUN
from pytest_cvgl.plugin.run import Run
from pytest_cvgl.plugin.settings import options_of, refuse_lost_settings
from pytest_cvgl.reports.folder import check_report_folder
from pytest_cvgl.reports.sentences import heading
from pytest_cvgl.results.file import parse_results, read_results_text


def register_roles(config: pytest.Config, runs_tests: bool) -> None:
    collection = Collection(config)
    is_worker = hasattr(config, "workerinput")
    config.pluginmanager.register(collection, "cvgl-collection")
    role = Worker(config) if is_worker else Leader(config, collection, runs_tests)
    config.pluginmanager.register(role, "cvgl-role")


class Worker:
    """Runs the tests of single subsets, and sends what it learns along with their reports."""

    def __init__(self, config: Any) -> None:
        self._config = config

    def pytest_sessionstart(self) -> None:
        config, text = self._config, self._config.workerinput["cvgl_baseline"]
        with refusing_on_errors():
            baseline = parse_results(text, "The baseline") if text else None
            self._run = config.stash[RUN] = Run(config, options_of(config), baseline)
        self._run.evaluation.team = Team(**config.workerinput["cvgl_team"])
        config.add_cleanup(self._run.evaluation.close)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        ids = {item: item.nodeid for item in items}  # before xdist's loadgroup adds to them
        yield
        late = [ids.get(item, item.nodeid) for item in items if is_late(item)]
        self._config.workeroutput.update(cvgl_late=late, cvgl_cases=note_demand(self._run, items))
        items[:] = [item for item in items if not is_late(item)]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if news := self._run.news():
            report.__dict__["cvgl_news"] = news
        return report


class Leader:
    """Gathers the results, and then runs the *late* tests, which need many subsets."""

    def __init__(self, config: pytest.Config, collection: Collection, runs_tests: bool) -> None:
        self._config, self._collection, self._runs_tests = config, collection, runs_tests
        self._late_ids: list[str] = []
        self._selected: set[Case] = set()
        self._hosts = [""]  # of each process that scores
        self._started: float | None = time.monotonic()  # until the forecast is made

    @pytest.hookimpl(tryfirst=True)  # before xdist starts workers
    def pytest_sessionstart(self) -> None:
        config = self._config
        with refusing_on_errors():
            refuse_lost_settings(config)
            options = options_of(config)
            if options.report and self._runs_tests:
                check_report_folder(options.report)
            baseline = as_baseline(options.baseline) if options.baseline else None
            run = self._run = config.stash[RUN] = Run(config, options, baseline)
            self._collection.check_pasted_ids(run)
            specs = config.getoption("tx", None) or ["popen"]
            scores_here = any(spec.rpartition("*")[2].startswith("popen") for spec in specs)
            self._device = run.evaluation.device if scores_here else "each worker's own"
        if self._runs_tests:
            config.add_cleanup(run.evaluation.close)
            self._announce(cost_of(run.evaluation.plan))
            closing = Closing(config, run, self._selected, bool(self._collection.pasted))
            config.pluginmanager.register(closing, "cvgl-closing")

    def _announce(self, text: str | None) -> None:
        """Write a line that even a quiet run shows."""
        if text and (terminal := self._config.pluginmanager.get_plugin("terminalreporter")):
            terminal.write_line(f"cvgl: {text}")

    def pytest_report_header(self) -> list[str]:
        return [f"cvgl: {heading(self._run.results)}", f"cvgl device: {self._device}"]

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        evaluation = self._run.evaluation
        gpus = usable_gpus(evaluation.options.device)
        # Each worker is pinned through its environment, so before anything is imported.
        for number, spec in enumerate(spec for spec in specs if spec.popen and gpus):
            spec.env.setdefault("CUDA_VISIBLE_DEVICES", gpus[number % len(gpus)])
        self._hosts = list(map(_host_of, specs))
        root, remove = shared_root(evaluation.team)
        self._config.add_cleanup(remove)
        evaluation.team = replace(evaluation.team, root=root, shares_work=True)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        spec, baseline = node.gateway.spec, self._run.results.baseline
        team = asdict(self._run.evaluation.team) if spec.popen else {"is_remote": True}
        node.workerinput["cvgl_team"] = team | {"size": self._hosts.count(_host_of(spec))}
        file = baseline and baseline.origin.file  # it is sent, since a worker may be elsewhere
        node.workerinput["cvgl_baseline"] = file and read_results_text(file)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._run.lost_a_worker |= error is not None
        output = getattr(node, "workeroutput", {})
        self._late_ids = output.get("cvgl_late", self._late_ids)
        self._selected.update(output.get("cvgl_cases", ()))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        if news := report.__dict__.pop("cvgl_news", None):
            self._run.learn(news)
        yield
        if report.when == "call" and self._started and self._config.get_verbosity() >= 0:
            self._forecast(time.monotonic() - self._started)

    def _forecast(self, elapsed: float) -> None:
        """Say once how long the run will take, from the pace of its first corrupted subsets."""
        run, results = self._run, self._run.results
        paces = [pace for pace in (run.evaluation.pace, *run.paces.values()) if pace.images]
        scored = sum(map(results.is_settled, results.subsets))
        needed = run.subsets_needed or len(run.evaluation.demand.subsets)
        left = (needed - scored) * len(results.truth.ids)
        if paces and scored > 1 and left > 0 and not run.evaluation.options.early_stop:
            self._announce(forecast(paces, left, elapsed, len(self._hosts)))
            self._started = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        if self._late_ids:  # the workers have applied -k, -m and --lf already
            items[:] = chosen = [item for item in items if item.nodeid in self._late_ids]
            yield
            items[:] = chosen
        else:
            yield
            items.sort(key=is_late)
        self._selected.update(note_demand(self._run, items))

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
        earlier = session.testscollected
        with pytest.MonkeyPatch.context() as patch:  # or the terminal would announce it
            patch.setattr(self._config.option, "verbose", -1)
            items = list(session.perform_collect())
        if lost := set(self._late_ids) - {item.nodeid for item in items}:
            raise pytest.UsageError(f"Workers collected {min(lost)}, but the main process cannot.")
        session.testscollected += earlier
        return items


def _host_of(spec: Any) -> str:
    return "" if spec.popen else spec.ssh or str(spec.socket).rpartition(":")[0]
