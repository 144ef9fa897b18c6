"""All the verdicts on one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from pytest_cvgl.gates.gate import Gate
from pytest_cvgl.gates.verdicts import Verdict
from pytest_cvgl.results.table import Results

Status: TypeAlias = Literal["passed", "failed", "not evaluated"]


@dataclass(frozen=True)
class Judgement:
    results: Results
    gates: Sequence[Gate]
    verdicts: Mapping[tuple[str, str], Verdict]  # by the gate's text and the case
    faults: Sequence[str]  # what is wrong with the model, whatever the gates say

    def cases(self, gate: Gate, status: Status) -> list[str]:
        return [case for case in gate.cases() if self._status_of(gate, case) == status]

    def status(self, gate: Gate) -> Status:
        if self.cases(gate, "failed"):
            return "failed"
        return "not evaluated" if self.cases(gate, "not evaluated") else "passed"

    @property
    def failed(self) -> bool:
        return bool(self.faults) or any(not verdict.passed for verdict in self.verdicts.values())

    @property
    def complete(self) -> bool:
        """Was every subset scored, and every gate evaluated?"""
        results = self.results
        all_scored = len(results.outcomes) == len(results.tasks) * len(results.subsets)
        return all_scored and not any(self.cases(gate, "not evaluated") for gate in self.gates)

    def record(self, tests_passed: bool) -> dict[str, Any]:
        gates = [
            {"gate": gate.text, "status": self.status(gate), "failed": self.cases(gate, "failed")}
            for gate in self.gates
        ]
        passed = tests_passed and self.complete and not self.failed
        return {"passed": passed, "complete": self.complete, "faults": self.faults, "gates": gates}

    def _status_of(self, gate: Gate, case: str) -> Status:
        verdict = self.verdicts.get((gate.text, case))
        return "not evaluated" if verdict is None else "passed" if verdict.passed else "failed"
