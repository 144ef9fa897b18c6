"""One process's part of a run: it measures what its tests ask for, and judges it."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import NoReturn

import pytest

from pytest_cvgl.adapter import Model
from pytest_cvgl.errors import CvglError
from pytest_cvgl.gates.early_stopping import next_clean_round, next_round
from pytest_cvgl.gates.gate import Gate
from pytest_cvgl.gates.guessing import no_better_than_guessing
from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.gates.verdicts import Verdict, judge
from pytest_cvgl.plugin.engine import Engine
from pytest_cvgl.plugin.job import Job
from pytest_cvgl.plugin.outcomes import fail, failing_on_errors
from pytest_cvgl.results.file import add_measurements, measurements
from pytest_cvgl.results.table import Results
from pytest_cvgl.scoring.workshop import Pace
from pytest_cvgl.subsets import CLEAN, Subset

# A fault is what no subset can be scored without: the model, its gallery, sound clean scores.
# It is filed under the task that it ruins, or under this for every task.
EVERY_TASK = "every task"
_ALIKE_IN_EVERY_WORKER = (
    "weights",
    "configuration",
    "adapter_source",
    "gallery_files",
    "gallery_content",
)


@dataclass
class Needs:
    """Of the tests that were collected and selected."""

    subsets: set[Subset] = field(default_factory=set)
    in_full: set[Subset] = field(default_factory=set)  # users' own tests never get an estimate
    cases: list[tuple[Gate, str]] = field(default_factory=list)
    reporters: dict[str, pytest.Item] = field(default_factory=dict)  # of each kind of fault

    def case_keys(self) -> list[tuple[str, str]]:
        return [(gate.text, case) for gate, case in self.cases]


class Run:
    def __init__(self, config: pytest.Config) -> None:
        self.job = Job(config)
        self.results, self.engine, self.needs = self.job.results, Engine(config, self.job), Needs()
        self.verdicts: dict[tuple[str, str], Verdict] = {}
        self.faults: dict[str, str] = {}
        self.reported_faults: set[str] = set()
        self.paces: dict[str, Pace] = {_process(): self.engine.pace}
        # Off where workers share no folder: each would score all five severities for itself.
        self.scores_ahead = True
        self._rounds_done = False
        self._needed_by_workers = 0
        self._sent: set[object] = set()

    @property
    def subsets_needed(self) -> int:
        return max(len(self.needs.subsets), self._needed_by_workers)

    def model(self, item: pytest.Item) -> Model:
        self._stop_on_fault(item, [EVERY_TASK])
        try:
            return self.engine.model_for_tests
        except CvglError as error:
            self._record_fault(item, str(error))

    def measured(self, item: pytest.Item, subsets: Sequence[Subset]) -> Results:
        """The results, once they hold these subsets. Otherwise the test fails, or skips."""
        self.measure(item, subsets, self.results.tasks)
        with failing_on_errors():
            self.results.require(self.results.tasks[0], subsets)
        return self.results

    def measure(self, item: pytest.Item, subsets: Sequence[Subset], tasks: Sequence[str]) -> None:
        results, early = self.results, self.job.stops_early
        self._stop_on_fault(item, [EVERY_TASK])
        try:
            self.engine.score(
                lambda: next_clean_round(results) if early else self._unscored([CLEAN])
            )
            if CLEAN not in results.failures:
                self.faults.update(self._guessed_tasks)
                self._stop_on_fault(item, tasks)
                if early:
                    self._score_in_rounds()
                self.engine.score(lambda: self._unscored(self._with_companions(subsets)))
        except CvglError as error:
            self._record_fault(item, str(error))
        if CLEAN in results.failures:
            self._record_fault(item, results.failures[CLEAN])

    def judge(self, cases: Iterable[tuple[Gate, str]]) -> None:
        verdicts = [judge(gate, case, self.results) for gate, case in cases]
        self.verdicts.update(((verdict.gate, verdict.case), verdict) for verdict in verdicts)
        if failures := [verdict.message for verdict in verdicts if not verdict.passed]:
            fail("\n".join(failures))

    def judgement(self) -> Judgement:
        return Judgement(self.results, self.job.gates, self.verdicts, list(self.faults.values()))

    def news(self) -> str | None:
        """What this process has learned since it was last asked.

        It is one JSON string, since a NumPy value in a report ends an xdist run with exit code 0.
        """
        results = self.results
        states = {s: (s, results.count(s)) for s in results.subsets if results.is_settled(s)}
        faults = [(task, task in self.reported_faults) for task in self.faults]
        known = {*states.values(), *self.verdicts, *faults}
        fresh, self._sent = known - self._sent, set(known)
        if not fresh:
            return None
        return json.dumps(
            {
                "provenance": results.provenance,
                "fingerprint": self.engine.fingerprint,
                "resume_note": self.engine.resume_note,
                "needed": len(self.needs.subsets),
                "pace": [_process(), asdict(self.engine.pace)],
                "verdicts": [verdict for key, verdict in self.verdicts.items() if key in fresh],
                "faults": self.faults,
                "reported_faults": list(self.reported_faults),
                **measurements(results, [s for s, state in states.items() if state in fresh]),
            }
        )

    def learn(self, news: str) -> None:
        learned = json.loads(news)
        add_measurements(self.results, learned)
        theirs, ours = learned["provenance"], self.results.provenance
        for key in _ALIKE_IN_EVERY_WORKER:
            if key in theirs and ours.get(key, theirs[key]) != theirs[key]:
                self.faults[key] = (
                    f"The workers differ in their {key.replace('_', ' ')}. Give every machine the "
                    "same files, and load or seed all of the model's weights."
                )
        ours.update(theirs)
        for verdict in map(Verdict._make, learned["verdicts"]):
            self.verdicts[verdict.gate, verdict.case] = verdict
        self.faults.update(learned["faults"])
        self.reported_faults.update(learned["reported_faults"])
        self.engine.resume_note = self.engine.resume_note or learned["resume_note"]
        self._needed_by_workers = learned["needed"]
        self.paces[learned["pace"][0]] = Pace(**learned["pace"][1])

    def _score_in_rounds(self) -> None:
        """For all the tests at once, since a mean is decided only by all of its subsets."""
        needs = self.needs
        if not self._rounds_done:
            self.engine.score(
                lambda: next_round(needs.cases, self.results, needs.subsets, needs.in_full)
            )
            self._rounds_done = True

    def _unscored(self, subsets: Iterable[Subset]) -> dict[Subset, int]:
        results = self.results
        return {s: len(results.truth.ids) for s in subsets if not results.is_settled(s)}

    def _with_companions(self, subsets: Sequence[Subset]) -> set[Subset]:
        """A panorama is decoded once for all the severities that tests will ask for."""
        names = {subset.corruption for subset in self._unscored(subsets) if self.scores_ahead}
        return {*subsets, *(subset for subset in self.needs.subsets if subset.corruption in names)}

    @cached_property
    def _guessed_tasks(self) -> dict[str, str]:
        reasons = {task: no_better_than_guessing(self.results, task) for task in self.results.tasks}
        return {task: reason for task, reason in reasons.items() if reason}

    def _record_fault(self, item: pytest.Item, reason: str) -> NoReturn:
        self.faults[EVERY_TASK] = reason
        self._stop(item, EVERY_TASK)

    def _stop_on_fault(self, item: pytest.Item, tasks: Sequence[str]) -> None:
        for task in tasks:
            if task in self.faults:
                self._stop(item, task)

    def _stop(self, item: pytest.Item, task: str) -> NoReturn:
        """One test fails with the fault, and the others skip. The session fails in any case."""
        if task not in self.reported_faults and self.needs.reporters.get(task, item) is item:
            self.reported_faults.add(task)
            fail(self.faults[task])
        pytest.skip(f"not scored: {self.faults[task].splitlines()[0].rstrip(':')}")


def _process() -> str:
    return f"{os.environ.get('PYTEST_XDIST_WORKER')}-{os.getpid()}"
