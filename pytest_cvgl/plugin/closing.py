"""The end of a run: its exit code, its files and its summary."""

import tempfile

import pytest

from pytest_cvgl.errors import OptionError
from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.plugin.run import Run
from pytest_cvgl.reports.terminal import heading, summary
from pytest_cvgl.results.file import save_results


class Closing:
    def __init__(self, config: pytest.Config, run: Run) -> None:
        self._run = run
        self._active = not any(config.getoption(name, False) for name in _NOT_RUNNING)
        self._problems: list[str] = []
        self._written = False
        if self._active and run.report_folder:
            try:
                run.report_folder.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=run.report_folder).close()
            except OSError as error:
                raise OptionError(
                    f"Cannot write the report to {run.report_folder}: {error.strerror}. Give "
                    "--cvgl-report a folder that you may write to."
                ) from error

    def pytest_report_header(self) -> list[str]:
        return [f"cvgl: {heading(self._run.results)}"]

    def pytest_internalerror(self) -> None:
        # xdist reports a worker's internal error and then exits with 0.
        self._problems.append("pytest had an internal error, so these results are incomplete.")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._active:
            return
        run = self._run
        self._problems += [
            why for task, why in run.faults.items() if task not in run.reported_faults
        ]
        if run.lost_a_worker:
            self._problems.append("A worker crashed.")
        # Even if a mark such as xfail, or a hook, has hidden the test that failed.
        if self._problems or self._judgement().failed or run.results.failures:
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
        if run.report_folder:
            record = self._judgement().record(tests_passed=session.exitstatus == 0)
            try:
                save_results(run.results, run.report_folder / "results.json", record)
                self._written = True
            except OSError as error:
                self._problems.append(f"Cannot write to {run.report_folder}: {error.strerror}.")
                session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._active:
            return
        terminalreporter.section("cvgl")
        for line in summary(self._run.results, self._judgement()):
            terminalreporter.line(line)
        for problem in dict.fromkeys(self._problems):
            terminalreporter.line(problem, red=True)
        if self._written:
            terminalreporter.line(f"Report: {self._run.report_folder}")

    def _judgement(self) -> Judgement:
        run = self._run
        return Judgement(run.results, run.gates, run.verdicts, list(run.faults.values()))


_NOT_RUNNING = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")
