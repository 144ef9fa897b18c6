"""The end of a run: its exit code, its files and its summary."""

import tempfile
from pathlib import Path

import pytest

from pytest_cvgl.errors import CvglError, OptionError
from pytest_cvgl.plugin.collection import NODE_ID
from pytest_cvgl.plugin.forecast import bottleneck
from pytest_cvgl.plugin.journal import Journal
from pytest_cvgl.plugin.run import Run
from pytest_cvgl.plugin.settings import Settings
from pytest_cvgl.reports.folder import check_report_folder, remove_reports, write_reports
from pytest_cvgl.reports.sentences import heading
from pytest_cvgl.reports.terminal import summary, wrapped
from pytest_cvgl.results.file import reserve, save_results
from pytest_cvgl.scoring.pictures import examples

_NARROWING = ("keyword", "markexpr", "deselect", "lf", "stepwise")
_NOT_RUNNING = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")


def reserve_report_folder(config: pytest.Config) -> None:
    folder = Settings(config).path("report")
    if not (folder and _runs_tests(config)):
        return
    try:
        reserve(folder / "results.json")
        check_report_folder(folder)
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OptionError(
            f"Cannot write the report to {folder}: {error.strerror}. Give --cvgl-report a folder "
            "that you may write to."
        ) from error


def _runs_tests(config: pytest.Config) -> bool:
    return not any(config.getoption(name, False) for name in _NOT_RUNNING)


class Closing:
    def __init__(self, config: pytest.Config, run: Run, journal: Journal, pasted: bool) -> None:
        self._run, self._journal, self._folder = run, journal, run.job.report_folder
        self._active = _runs_tests(config)
        self._problems: list[str] = []
        self._failed_tests: set[str] = set()  # users' own
        self._written = False
        self._narrowed = pasted or any(config.getoption(name, None) for name in _NARROWING)
        self.selected_cases: set[tuple[str, str]] = set()

    def pytest_report_header(self) -> list[str]:
        return [f"cvgl: {heading(self._run.results)}"]

    def pytest_internalerror(self) -> None:
        # xdist reports a worker's internal error and then exits with 0.
        self._problems.append("pytest had an internal error, so these results are incomplete.")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._failed_tests.add(report.nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and not report.nodeid.startswith(f"{NODE_ID}::"):
            self._failed_tests.add(report.nodeid)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._active:
            return
        run = self._run
        if run.engine.lost_a_worker:  # a fault, so that saved results stay red too
            run.faults["worker"] = "A worker crashed."
        run.results.record["failed_tests"] = sorted(self._failed_tests)
        judgement = self._judgement = run.judgement()
        self._problems += [why for key, why in run.faults.items() if key not in run.reported_faults]
        if not (judgement.failure_messages or session.exitstatus) and self._left_out_unasked():
            self._problems.append(
                "Some cvgl tests were skipped or never ran, so this run cannot pass. To leave "
                "tests out on purpose, use -k, -m or --cvgl-subsets."
            )
        # Even if a mark such as xfail, or a hook, has hidden the test that failed.
        failed = bool(self._problems or judgement.failure_messages or session.exitstatus)
        run.results.record = judgement.record(not failed) | run.results.record
        if run.job.shard:
            run.results.record["shard_failed"] = failed
        if self._folder:
            self._write(self._folder)
        if failed or self._problems:
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def _left_out_unasked(self) -> bool:
        run = self._run
        if self._narrowed or run.job.shard:
            return bool(self.selected_cases - run.verdicts.keys())
        return not self._judgement.complete

    def _write(self, folder: Path) -> None:
        job = self._run.job
        try:
            save_results(job.results, folder / "results.json")
            remove_reports(folder)  # at once, since they describe an earlier run
            pictures = list(examples(job.plan, job.results)) if job.pictures else []
            write_reports(folder, {job.name: self._judgement}, pictures)
            self._written = True
        except KeyboardInterrupt:
            self._problems.append("Interrupted while writing the report. Use --cvgl-resume.")
        except (OSError, CvglError) as error:
            self._problems.append(
                f"Cannot write the report to {folder}: {error}. Mend that, then run again with "
                "--cvgl-resume."
            )

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._active:
            return
        run = self._run
        terminalreporter.section("cvgl")
        notes = (run.engine.resume_note, self._journal.problem, bottleneck(run.paces.values()))
        for line in (
            *summary(self._judgement),
            *(line for note in notes for line in wrapped(note or "")),
        ):
            terminalreporter.line(line)
        for problem in dict.fromkeys(self._problems):
            terminalreporter.line(problem, red=True)
        if self._written:
            terminalreporter.line(f"Report: {self._folder}/report.html")
