"""All the verdicts on one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

from pytest_cvgl.errors import DataError
from pytest_cvgl.gates.assembly import assemble_gates
from pytest_cvgl.gates.baseline import aligned_baseline
from pytest_cvgl.gates.gate import Gate
from pytest_cvgl.gates.guessing import no_better_than_guessing
from pytest_cvgl.gates.regression import Comparison
from pytest_cvgl.gates.verdicts import Verdict, judge
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CLEAN

Status: TypeAlias = Literal["passed", "failed", "not evaluated"]


@dataclass(frozen=True)
class Judgement:
    results: Results
    gates: Sequence[Gate]
    verdicts: Mapping[tuple[str, str], Verdict]  # by the gate's text and the case
    faults: Sequence[str]  # what is wrong with the model or the run, whatever the gates say

    def cases(self, gate: Gate, status: Status) -> list[str]:
        return [case for case in gate.cases() if self._status_of(gate, case) == status]

    def status(self, gate: Gate) -> Status:
        if self.cases(gate, "failed"):
            return "failed"
        return "not evaluated" if self.cases(gate, "not evaluated") else "passed"

    @property
    def failure_messages(self) -> list[str]:
        unscored = (
            f"{subset}: {reason}"
            for subset, reason in self.results.failures.items()
            if subset != CLEAN
        )
        failed = (verdict.message for verdict in self.verdicts.values() if not verdict.passed)
        own = (f"{test} failed." for test in self.results.record.get("failed_tests", ()))
        return [*self.faults, *unscored, *failed, *own]

    @property
    def complete(self) -> bool:
        """Was every subset scored, and every gate evaluated?"""
        results = self.results
        all_scored = all(map(results.count, results.subsets)) and "shard" not in results.provenance
        return all_scored and not any(self.cases(gate, "not evaluated") for gate in self.gates)

    @cached_property
    def blind_spots(self) -> list[Comparison]:
        """For each compared metric, the passed case that could hide the largest drop."""
        by_metric: dict[object, list[Comparison]] = {}
        for gate in (
            gate for gate in self.gates if gate.baseline and not self.results.has_estimates
        ):
            for case in self.cases(gate, "passed"):
                comparison = Comparison(gate, gate.cases()[case], self.results)
                if comparison.smallest_visible_drop > comparison.tolerance:
                    by_metric.setdefault((gate.task, gate.metric), []).append(comparison)
        return [max(own, key=lambda c: c.smallest_visible_drop) for own in by_metric.values()]

    def record(self, tests_passed: bool = True) -> dict[str, Any]:
        gates = [
            {"gate": gate.text, "status": self.status(gate), "failed": self.cases(gate, "failed")}
            for gate in self.gates
        ]
        passed = tests_passed and self.complete and not self.failure_messages
        return {"passed": passed, "complete": self.complete, "faults": self.faults, "gates": gates}

    def _status_of(self, gate: Gate, case: str) -> Status:
        verdict = self.verdicts.get((gate.text, case))
        return "not evaluated" if verdict is None else "passed" if verdict.passed else "failed"


def judge_saved(results: Results, texts: Sequence[str], baseline: Results | None) -> Judgement:
    """The verdicts that the plugin would give on these outcomes."""
    results.baseline = baseline and aligned_baseline(baseline, results)
    gates = assemble_gates(texts, results, results.baseline)
    faults = list(results.record.get("faults", ()))
    if results.count(CLEAN):
        faults += filter(None, (no_better_than_guessing(results, task) for task in results.tasks))
    verdicts = {
        (gate.text, case): judge(gate, case, results)
        for gate in ([] if faults else gates)
        for case in gate.cases()
        if all(map(results.is_settled, gate.needs(case)))
        and (gate.each or "shard" not in results.provenance)
    }
    return Judgement(results, gates, verdicts, list(dict.fromkeys(faults)))


def refuse_incomplete(results: Results) -> None:
    if "shard" in results.provenance:
        raise DataError("These results are one shard. Join them all with cvgl merge first.")
    unscored = not all(map(results.is_settled, results.subsets))
    broken = results.record.get("faults") or results.failures
    if not broken and (unscored or results.record.get("complete") is False):
        raise DataError(
            "These results are incomplete: the run was interrupted, or tests were deselected. "
            "Run it again in full; --cvgl-resume keeps what was scored."
        )
