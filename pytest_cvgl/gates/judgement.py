"""`judge`: the one place that decides whether a run passed. Everything else shows its value."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias

from pytest_cvgl.errors import OptionError
from pytest_cvgl.gates.assembly import assemble_gates
from pytest_cvgl.gates.baseline import aligned_baseline, as_baseline, recorded_baseline
from pytest_cvgl.gates.gate import Gate
from pytest_cvgl.gates.guessing import no_better_than_guessing
from pytest_cvgl.gates.regression import Comparison
from pytest_cvgl.gates.verdicts import Verdict, verdict_on
from pytest_cvgl.results.table import Record, Results
from pytest_cvgl.subsets import CLEAN

Case: TypeAlias = tuple[str, str]  # a gate's text, and the name of one of its cases
Status: TypeAlias = Literal["passed", "failed", "not evaluated"]


@dataclass(frozen=True, repr=False)
class Judgement:
    """All the verdicts on one run. It is true only if the run `passed`.

    A run passes if it is complete, nothing is wrong with the model, and every gate holds.
    """

    results: Results
    gates: Sequence[Gate]
    verdicts: Mapping[Case, Verdict]
    guessing: Mapping[str, str]  # for each task at which the model only guesses, the evidence
    failed_elsewhere: bool = False  # pytest failed for a reason that the results do not hold

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return "\n".join([f"<Judgement: {self.outcome}>", *self.failure_messages])

    @property
    def passed(self) -> bool:
        return self.outcome in ("passed", "measured")

    @property
    def outcome(self) -> Literal["failed", "incomplete", "passed", "measured"]:
        """A sound, complete run with no gates has only measured."""
        if self.failure_messages or self.failed_elsewhere:
            return "failed"
        if not self.complete:
            return "incomplete"
        return "passed" if self.gates else "measured"

    @property
    def faults(self) -> list[str]:
        """What is wrong with the model or the run, whatever the gates say."""
        # Saved results list guessing too, perhaps in the words of an earlier release.
        faults = [*self.results.faults, *self.guessing.values()]
        return list({fault.partition("\n")[0]: fault for fault in faults}.values())

    @property
    def failure_messages(self) -> list[str]:
        failures = self.results.failures.items()
        unscored = (f"{subset}: {reason}" for subset, reason in failures if subset != CLEAN)
        own = (f"{test} failed." for test in self.results.record.get("failed_tests", ()))
        return [*self.faults, *unscored, *(verdict.message for verdict in self.failed), *own]

    @property
    def failed(self) -> list[Verdict]:
        """The cases of gates that failed, worst first."""
        failed = (verdict for verdict in self.verdicts.values() if not verdict.passed)
        return sorted(failed, key=lambda verdict: -verdict.gravity)

    @property
    def complete(self) -> bool:
        """Was every subset scored, and every gate evaluated?"""
        results = self.results
        all_scored = all(map(results.count, results.subsets)) and "shard" not in results.provenance
        return all_scored and not any(self.cases(gate, "not evaluated") for gate in self.gates)

    def cases(self, gate: Gate, status: Status) -> list[str]:
        return [case for case in gate.cases() if self._status_of(gate, case) == status]

    def status(self, gate: Gate) -> Status:
        if self.cases(gate, "failed"):
            return "failed"
        return "not evaluated" if self.cases(gate, "not evaluated") else "passed"

    @cached_property
    def blind_spots(self) -> list[Comparison]:
        """For each compared metric, the passed case that could hide the largest drop."""
        by_metric: dict[object, list[Comparison]] = {}
        for gate in self.gates:
            compares = gate.baseline and not self.results.has_estimates
            for case in self.cases(gate, "passed") if compares else ():
                comparison = Comparison(gate, gate.cases()[case], self.results)
                if comparison.smallest_visible_drop > comparison.tolerance:
                    by_metric.setdefault((gate.task, gate.metric), []).append(comparison)
        return [max(own, key=lambda c: c.smallest_visible_drop) for own in by_metric.values()]

    def record(self) -> Record:
        """The results' record with these verdicts added, as `results.json` shows them."""
        gates = [
            {"gate": gate.text, "status": self.status(gate), "failed": self.cases(gate, "failed")}
            for gate in self.gates
        ]
        verdicts = Record(
            passed=self.passed, complete=self.complete, faults=self.faults, gates=gates
        )
        # A union keeps its left side's order and its right side's values. The verdicts stand on
        # both sides, so that they come first in the file and replace any earlier ones.
        return verdicts | self.results.record | verdicts

    def _status_of(self, gate: Gate, case: str) -> Status:
        verdict = self.verdicts.get((gate.text, case))
        return "not evaluated" if verdict is None else "passed" if verdict.passed else "failed"


def judge(
    results: Results,
    gates: str | Iterable[str] | None = None,
    baseline: Results | str | Path | None = None,
) -> Judgement:
    """Give the verdicts that pytest and `cvgl check` give. `assert judge(results)` gates on them.

    By default the run's own gates and baseline are used. Any `gates` replace its gates, its
    baseline and the verdicts of its own tests. A `baseline` alone replaces only its baseline.
    """
    if not isinstance(results, Results):
        raise OptionError(f"judge takes what evaluate or load_results returns, not {results!r}.")
    texts, record = [gates] if isinstance(gates, str) else list(gates or ()), results.record.copy()
    if baseline is not None:
        earlier: Results | None = as_baseline(baseline)
    else:
        earlier = None if texts else recorded_baseline(results)
    is_saved = (
        earlier and earlier.origin.file and earlier.origin.hash == record.get("baseline_hash")
    )
    if texts or not (earlier in (None, results.baseline) or is_saved):
        record.pop("passed", None)
    if texts:
        record.pop("failed_tests", None)
        record.pop("left_out", None)
    aligned = (
        earlier if earlier is results.baseline else earlier and aligned_baseline(earlier, results)
    )
    results = replace(results, record=record, baseline=aligned)
    assembled = assemble_gates(texts or record.get("given_gates", ()), results, results.baseline)
    return judge_by(results, assembled)


def judge_by(
    results: Results, gates: Sequence[Gate], only: Collection[Case] | None = None
) -> Judgement:
    """Judge every case that can be judged, or `only` some of them.

    A case is never evaluated if its subsets are unscored, or if the model guesses at its task.
    Unless `only` names it, neither is a case whose test pytest left out, or a mean in a shard.
    """
    record, tasks = results.record, results.tasks if results.count(CLEAN) else ()
    guessing = {task: why for task in tasks if (why := no_better_than_guessing(results, task))}

    def is_wanted(gate: Gate, case: str) -> bool:
        if only is not None:
            return (gate.text, case) in only
        awaits_other_shards = "shard" in results.provenance and not gate.each
        return not awaits_other_shards and case not in record.get("left_out", {}).get(gate.text, ())

    verdicts = {
        (gate.text, case): verdict_on(gate, case, results)
        for gate in gates
        if gate.task not in guessing
        for case in gate.cases()
        if is_wanted(gate, case) and all(map(results.is_settled, gate.needs(case)))
    }
    failed_before = bool(record.get("complete")) and record.get("passed") is False
    return Judgement(results, gates, verdicts, guessing, failed_before)
