"""`Run`: one process's evaluation, as its tests see it."""

import json
import os
import sys
from collections.abc import Collection, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import pytest

from pytest_cvgl.errors import CvglError
from pytest_cvgl.evaluation.evaluation import Evaluation
from pytest_cvgl.evaluation.planning import dataset_of
from pytest_cvgl.evaluation.progress import Pace, ProgressLine
from pytest_cvgl.gates.guessing import no_better_than_guessing
from pytest_cvgl.gates.judgement import Case, judge_by
from pytest_cvgl.model.adapter import Model
from pytest_cvgl.model.choice import find_adapter, with_arguments
from pytest_cvgl.options import Options
from pytest_cvgl.plugin.errors import fail, failing_on_errors
from pytest_cvgl.results.parts import Part, merge
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CLEAN, Subset

EVERY_TASK = "every task"


class Run:
    """Turns an `Evaluation` into tests that pass, fail or skip. It lasts for the session.

    Under xdist each worker sends its `news` along with its tests' reports, and the main process
    will `learn` them, so that its results become those of the whole run.
    """

    def __init__(self, config: pytest.Config, options: Options, baseline: Results | None) -> None:
        self._config, self._is_worker = config, hasattr(config, "workerinput")
        name = config.getoption("cvgl_model")
        adapter = find_adapter(name)
        options = replace(options, data=options.data or adapter.default_data)
        choice = with_arguments(name, adapter, options.model_arguments, options.data)
        self._progress = ProgressLine(self._write, not self._is_worker and sys.stdout.isatty())
        self.evaluation = Evaluation(choice, dataset_of(options), options, baseline, self._progress)
        self.results = self.evaluation.results
        self.results.saved_as = options.report or _file_for_failures(config)
        self.reporters: dict[str, pytest.Item] = {}  # the test that shows each task's fault
        self.reported: set[str] = set()  # the faults that a test has shown
        self.judged: set[Case] = set()
        self.lost_a_worker = False
        self.notes: dict[str, None] = {}  # the workers'
        self.paces: dict[str, Pace] = {}  # likewise
        self.subsets_needed = 0
        self._sent: set[object] = set()

    def score(self, item: pytest.Item, subsets: Sequence[Subset], tasks: Sequence[str]) -> None:
        """Settle these subsets. A fault fails one test, and makes the others skip."""
        results = self.results
        for wanted in ([], subsets):  # a model that only guesses is not scored beyond clean
            if self.lost_a_worker:  # whatever killed it could kill this process and the report
                for subset in (s for s in (CLEAN, *wanted) if not results.is_settled(s)):
                    results.fail(subset, "A worker crashed before this was scored.")
            try:
                self.evaluation.score(wanted)
            finally:
                self._progress.clear()
            for fault in results.faults[:1] or filter(None, [results.failures.get(CLEAN)]):
                self._stop(item, EVERY_TASK, fault)
            for task in tasks:
                if guessing := no_better_than_guessing(results, task):
                    self._stop(item, task, guessing)

    def measured(self, item: pytest.Item, subsets: Sequence[Subset]) -> Results:
        """The results, once they hold these subsets. Otherwise the test fails or skips."""
        self.score(item, subsets, self.results.tasks)
        with failing_on_errors():
            self.results.require(self.results.tasks[0], subsets)
        return self.results

    def judge(self, cases: Collection[Case]) -> list[str]:
        """The messages of the cases that fail."""
        self.judged.update(cases)
        verdicts = judge_by(self.results, self.evaluation.gates, cases).verdicts.values()
        return [verdict.message for verdict in verdicts if not verdict.passed]

    def model(self, item: pytest.Item) -> Model:
        try:
            model = None if self.results.faults else self._model_for_tests
        except CvglError as error:
            self.results.add_fault(str(error))
        for fault in self.results.faults:
            self._stop(item, EVERY_TASK, fault)
        assert model is not None
        return model

    def news(self) -> str | None:
        """What this process has learned since it was last asked.

        It is one JSON string, since a NumPy value in a report ends an xdist run with exit code 0.
        """
        results, evaluation = self.results, self.evaluation
        states = {s: (s, results.count(s)) for s in results.subsets if results.is_settled(s)}
        known = {*states.values(), *self.judged, *results.faults, len(self.reported)}
        fresh, self._sent = known - self._sent, known
        if not fresh:
            return None
        news = {
            "part": Part.of(results, (s for s in states if states[s] in fresh)).to_json(),
            "judged": list(self.judged & fresh),
            "faults": results.faults,
            "reported": list(self.reported),
            "notes": evaluation.notes,
            "needed": len(evaluation.demand.subsets),
            "pace": [
                f"{os.environ.get('PYTEST_XDIST_WORKER')}-{os.getpid()}",
                asdict(evaluation.pace),
            ],
        }
        return json.dumps(news)

    def learn(self, text: str) -> None:
        news = json.loads(text)
        merge(self.results, [Part.from_json(news["part"])])
        for fault in news["faults"]:
            self.results.add_fault(fault)
        self.judged.update((gate, case) for gate, case in news["judged"])
        self.reported.update(news["reported"])
        self.notes |= dict.fromkeys(news["notes"])
        self.subsets_needed, self.paces[news["pace"][0]] = news["needed"], Pace(**news["pace"][1])

    @cached_property
    def _model_for_tests(self) -> Model:
        return self.evaluation.model_for_tests().model

    def _stop(self, item: pytest.Item, task: str, fault: str) -> NoReturn:
        # Every worker meets a fault of the start, so one test is chosen for it in advance.
        came_later = task == EVERY_TASK and self.results.count(CLEAN)
        if fault not in self.reported and (came_later or self.reporters.get(task, item) is item):
            self.reported.add(fault)
            fail(fault)
        pytest.skip(f"not scored: {fault.splitlines()[0].rstrip(':')}")

    def _write(self, text: str) -> None:
        capture = self._config.pluginmanager.get_plugin("capturemanager")
        if self._config.get_verbosity() >= 0:
            with capture.global_and_fixture_disabled() if capture else nullcontext():
                # A worker's standard output is xdist's channel, but its errors reach the user.
                print(text, end="", file=sys.stderr if self._is_worker else sys.stdout, flush=True)


def _file_for_failures(config: pytest.Config) -> Path | None:
    """A red run with no report leaves its results in pytest's cache, for `cvgl show`."""
    with suppress(AttributeError, OSError):  # the cache may be turned off, or read-only
        return config.cache.mkdir("cvgl") / "last-failure.json"
    return None
