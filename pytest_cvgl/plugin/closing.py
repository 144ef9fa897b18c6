"""The end of a session: its exit code, its files and its summary."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import pytest

from pytest_cvgl.errors import CvglError
from pytest_cvgl.evaluation.progress import bottleneck
from pytest_cvgl.gates.judgement import Case, judge_by
from pytest_cvgl.pictures.examples import examples
from pytest_cvgl.plugin.collection import NODE_ID
from pytest_cvgl.plugin.run import Run
from pytest_cvgl.reports.folder import save_with_reports
from pytest_cvgl.reports.terminal import summary, wrapped
from pytest_cvgl.results.file import save_results

_NARROWING = ("keyword", "markexpr", "deselect", "lf", "stepwise")


class Closing:
    """Notes what pytest knows and the results do not, and then shows `judge`'s verdict."""

    def __init__(self, config: pytest.Config, run: Run, selected: set[Case], pasted: bool) -> None:
        self._run, self._selected = run, selected
        self._narrowed = pasted or any(config.getoption(name, None) for name in _NARROWING)
        self._problems: list[str] = []
        self._failed_tests: set[str] = set()  # users' own
        self._written = False

    def pytest_internalerror(self) -> None:
        # xdist reports a worker's internal error and then exits with 0.
        self._problems.append("pytest had an internal error, so these results are incomplete.")

    def pytest_collectreport(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        if report.failed and not report.nodeid.startswith(f"{NODE_ID}::"):
            self._failed_tests.add(report.nodeid)

    pytest_runtest_logreport = pytest_collectreport

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        run, evaluation, results = self._run, self._run.evaluation, self._run.results
        if run.lost_a_worker:  # a fault, so that saved results stay red too
            results.add_fault("A worker crashed.")
        results.record["failed_tests"] = sorted(self._failed_tests)
        results.record["left_out"] = {
            gate.text: cases
            for gate in evaluation.gates
            if (cases := [case for case in gate.cases() if (gate.text, case) not in run.judged])
        }
        judgement, is_shard = judge_by(results, evaluation.gates), bool(evaluation.options.shard)
        skipped = (
            self._selected - run.judged if self._narrowed or is_shard else not judgement.complete
        )
        if skipped and not (judgement.outcome == "failed" or session.exitstatus):
            self._problems.append(
                "Some cvgl tests were skipped or never ran, so this run cannot pass. To leave "
                "tests out on purpose, use -k, -m or --cvgl-subsets."
            )
        self._problems += [fault for fault in judgement.faults if fault not in run.reported]
        # The session fails even if a mark such as xfail has hidden the test that failed.
        failed = bool(self._problems or judgement.outcome == "failed" or session.exitstatus)
        self._judgement = replace(judgement, failed_elsewhere=failed and judgement.complete)
        results.record = self._judgement.record()
        if is_shard:
            results.record["shard_failed"] = failed
        self._write()
        if failed or self._problems:
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def _write(self) -> None:
        evaluation, results = self._run.evaluation, self._run.results
        folder, wanted = evaluation.options.report, evaluation.options.pictures
        try:
            if folder:
                failing = {verdict.case for verdict in self._judgement.failed}
                pictures = partial(examples, evaluation.plan, results, failing) if wanted else list
                save_with_reports(folder, self._judgement, pictures)
                self._written = True
            elif self._judgement.failed and results.saved_as:
                with suppress(OSError):  # nobody asked for this file
                    save_results(results, results.saved_as)
        except KeyboardInterrupt:
            self._problems.append("Interrupted while writing the report. Use --cvgl-resume.")
        except (OSError, CvglError) as error:
            self._problems.append(
                f"Cannot write the report to {folder}: {error}. Mend that, then run again with "
                "--cvgl-resume."
            )

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        run, evaluation = self._run, self._run.evaluation
        pace = bottleneck([evaluation.pace, *run.paces.values()])
        notes = dict.fromkeys([*run.notes, *evaluation.notes, pace])
        terminalreporter.section("cvgl")
        for line in (
            *summary(self._judgement),
            *(part for note in notes for part in wrapped(note)),
        ):
            terminalreporter.line(line)
        for problem in dict.fromkeys(self._problems):
            terminalreporter.line(problem, red=True)
        if self._written:
            terminalreporter.line(f"Report: {evaluation.options.report}/report.html")
