"""One process's model, built when a test first needs something scored."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from pytest_cvgl.adapter import Model
from pytest_cvgl.errors import CvglError, ModelError
from pytest_cvgl.gates.baseline import check_same_benchmark
from pytest_cvgl.lookup import blaming
from pytest_cvgl.plugin.job import Job
from pytest_cvgl.plugin.journal import resume
from pytest_cvgl.plugin.progress import ProgressLine
from pytest_cvgl.plugin.workers import core_share, limit_threads
from pytest_cvgl.scoring.identity import fingerprint, model_provenance
from pytest_cvgl.scoring.runner import Runner
from pytest_cvgl.scoring.scorer import Scorer
from pytest_cvgl.scoring.workshop import Pace, Workshop
from pytest_cvgl.subsets import Subset


class Engine:
    def __init__(self, config: pytest.Config, job: Job) -> None:
        self._config, self._job, self._progress = config, job, ProgressLine(config)
        self.pace = Pace()
        self.fingerprint: dict[str, Any] | None = None
        self.resume_note: str | None = None
        # Set by the process's role.
        self.shared_folder: Path | None = None
        self.earlier_runs: Sequence[str] = ()
        self.lost_a_worker = False
        self.on_scored: Callable[[], None] = lambda: None

    def score(self, due: Callable[[], Mapping[Subset, int]]) -> None:
        """Score until nothing more is due."""
        while targets := due():
            if self.lost_a_worker:
                # Whatever killed the worker could kill this process, and the report with it.
                for subset in targets:
                    self._job.results.fail(subset, "A worker crashed before this was scored.")
            elif self.fingerprint is None:
                self._identify()
            else:
                try:
                    for _ in self._scorer.score(targets):
                        self.on_scored()
                finally:
                    self._progress.clear()

    @cached_property
    def model_for_tests(self) -> Model:
        return self._build().model

    @cached_property
    def _runner(self) -> Runner:
        return self._build()

    def _build(self) -> Runner:
        job = self._job
        limit_threads(self._config)
        with blaming(f"Building {job.adapter.__name__}", ModelError, unless=CvglError):
            model = job.adapter(**job.arguments)
        return Runner(model, job.device)

    @cached_property
    def _workshop(self) -> Workshop:
        threads = core_share(self._config)
        return Workshop(
            self._job.plan, self._runner, threads, self.shared_folder, self._progress, self.pace
        )

    @cached_property
    def _scorer(self) -> Scorer:
        scorer = Scorer(self._workshop, self._job.results)
        self._check_baseline()
        return scorer

    def _check_baseline(self) -> None:
        """Again, since the corruptions' pixels and the gallery's bytes are known only now."""
        if baseline := self._job.results.baseline:
            check_same_benchmark(baseline, self._job.results)

    def _identify(self) -> None:
        job = self._job
        job.results.provenance.update(model_provenance(self._runner, job.plan, job.arguments))
        self.fingerprint = fingerprint(self._workshop, job.results)
        if job.resumes:
            self.resume_note = resume(job.results, self.fingerprint, self.earlier_runs)
        self._check_baseline()
