"""One process's part of a run: it scores what its tests ask for, and judges it."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import pytest

from pytest_cvgl.adapter import Model, find_model, tasks_of
from pytest_cvgl.errors import CvglError, ModelError
from pytest_cvgl.gates.gate import Gate, parse_gate
from pytest_cvgl.gates.guessing import no_better_than_guessing
from pytest_cvgl.gates.verdicts import Verdict, judge
from pytest_cvgl.lookup import blaming
from pytest_cvgl.plugin.outcomes import fail, failing_on_errors
from pytest_cvgl.plugin.preparation import constructor_arguments, plan_from_options
from pytest_cvgl.plugin.progress import ProgressLine
from pytest_cvgl.plugin.settings import Settings
from pytest_cvgl.plugin.workers import loader_threads
from pytest_cvgl.results.file import add_measurements, measurements
from pytest_cvgl.results.table import Results
from pytest_cvgl.scoring.plan import choose_device
from pytest_cvgl.scoring.provenance import blank_results
from pytest_cvgl.scoring.runner import Runner
from pytest_cvgl.scoring.scorer import Scorer, companions
from pytest_cvgl.scoring.workshop import Workshop
from pytest_cvgl.subsets import CLEAN, Subset, in_order

# A fault is what no subset can be scored without: the model, its gallery, sound clean scores.
# It is filed under the task that it ruins, or under this for every task.
EVERY_TASK = "every task"


class Run:
    def __init__(self, config: pytest.Config) -> None:
        self._config, settings = config, Settings(config)
        settings.refuse_mistyped_keys()
        name = config.getoption("cvgl_model")
        self._adapter = find_model(name)
        tasks_of(self._adapter)
        self._arguments = constructor_arguments(settings, self._adapter)
        self._device = choose_device(settings.text("device"))
        self.report_folder = settings.path("report")
        self.plan = plan_from_options(config, self._adapter)
        self.results = blank_results(self.plan, name, self._arguments)
        parsed = (parse_gate(text, self.results) for text in settings.all("gate"))
        self.gates = list({gate.text: gate for gate in parsed}.values())

        self.verdicts: dict[tuple[str, str], Verdict] = {}
        self.faults: dict[str, str] = {}
        self.reported_faults: set[str] = set()
        self.shared_folder: Path | None = None
        self.lost_a_worker = False
        # Set once tests are collected: the subsets they need, and which test reports each fault.
        self.wanted: Sequence[Subset] = ()
        self.reporters: dict[str, pytest.Item] = {}
        self._sent: set[object] = set()
        self._progress = ProgressLine(config)

    def model(self, item: pytest.Item) -> Model:
        self._stop_on_fault(item, [EVERY_TASK])
        try:
            return self._runner.model
        except CvglError as error:
            self._record_fault(item, EVERY_TASK, str(error))

    def measured(
        self, item: pytest.Item, subsets: Iterable[Subset], task: str | None = None
    ) -> Results:
        """The results, once they hold these subsets. Otherwise the test fails, or skips."""
        needed = in_order(subsets)
        self.measure(item, needed, task)
        with failing_on_errors():
            self.results.require(self.plan.tasks[0], needed)
        return self.results

    def measure(self, item: pytest.Item, subsets: Sequence[Subset], task: str | None) -> None:
        tasks = [task] if task else self.plan.tasks
        self._stop_on_fault(item, [EVERY_TASK])
        try:
            self._score([CLEAN])
        except CvglError as error:
            self._record_fault(item, EVERY_TASK, str(error))
        if CLEAN in self.results.failures:
            self._record_fault(item, EVERY_TASK, self.results.failures[CLEAN])
        self.faults.update(self._guessed_tasks)
        self._stop_on_fault(item, tasks)
        with failing_on_errors():
            self._score(subsets)

    def judge(self, cases: Iterable[tuple[Gate, str]]) -> None:
        verdicts = [judge(gate, case, self.results) for gate, case in cases]
        self.verdicts.update(((verdict.gate, verdict.case), verdict) for verdict in verdicts)
        if failures := [verdict.message for verdict in verdicts if not verdict.passed]:
            fail("\n".join(failures))

    def news(self) -> str | None:
        """What this process has learned since it was last asked.

        It is one JSON string, since a NumPy value in a report ends an xdist run with exit code 0.
        """
        results = self.results
        faults = [(task, task in self.reported_faults) for task in self.faults]
        known = {*filter(self._is_known, results.subsets), *self.verdicts, *faults}
        fresh, self._sent = known - self._sent, set(known)
        if not fresh:
            return None
        return json.dumps(
            {
                "provenance": results.provenance,
                "verdicts": [verdict for key, verdict in self.verdicts.items() if key in fresh],
                "faults": self.faults,
                "reported_faults": list(self.reported_faults),
                **measurements(results, [subset for subset in results.subsets if subset in fresh]),
            }
        )

    def learn(self, news: str) -> None:
        learned = json.loads(news)
        add_measurements(self.results, learned)
        self.results.provenance.update(learned["provenance"])
        for verdict in map(Verdict._make, learned["verdicts"]):
            self.verdicts[verdict.gate, verdict.case] = verdict
        self.faults.update(learned["faults"])
        self.reported_faults.update(learned["reported_faults"])

    def _is_known(self, subset: Subset) -> bool:
        return (
            subset in self.results.failures or (self.plan.tasks[0], subset) in self.results.outcomes
        )

    def _score(self, subsets: Sequence[Subset]) -> None:
        for subset in subsets:
            if self._is_known(subset):
                continue
            if self.lost_a_worker:
                # Whatever killed the worker could kill this process, and the report with it.
                self.results.failures[subset] = "A worker crashed before this was scored."
                continue
            wanted = self.wanted if subset in self.wanted else subsets
            try:
                self._scorer.score([s for s in companions(subset, wanted) if not self._is_known(s)])
            finally:
                self._progress.clear()

    @cached_property
    def _runner(self) -> Runner:
        with blaming(f"Building {self._adapter.__name__}", ModelError):
            model = self._adapter(**self._arguments)
        return Runner(model, self._device)

    @cached_property
    def _scorer(self) -> Scorer:
        threads = loader_threads(self._config)
        workshop = Workshop(self.plan, self._runner, threads, self.shared_folder, self._progress)
        return Scorer(workshop, self.results)

    @cached_property
    def _guessed_tasks(self) -> dict[str, str]:
        reasons = {task: no_better_than_guessing(self.results, task) for task in self.plan.tasks}
        return {task: reason for task, reason in reasons.items() if reason}

    def _record_fault(self, item: pytest.Item, task: str, reason: str) -> NoReturn:
        self.faults[task] = reason
        self._stop(item, task)

    def _stop_on_fault(self, item: pytest.Item, tasks: Sequence[str]) -> None:
        for task in tasks:
            if task in self.faults:
                self._stop(item, task)

    def _stop(self, item: pytest.Item, task: str) -> NoReturn:
        """One test fails with the fault, and the others skip. The session fails in any case."""
        if task not in self.reported_faults and self.reporters.get(task, item) is item:
            self.reported_faults.add(task)
            fail(self.faults[task])
        pytest.skip(f"not scored: {self.faults[task].splitlines()[0].rstrip(':')}")
