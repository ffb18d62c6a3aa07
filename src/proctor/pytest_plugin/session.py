"""The hooks of pytest's main process: store each result as it is reported, and judge and sum up the runs at the end."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from .stored_run import LateOutcome, StoredRun


class SessionRuns:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._runs: dict[str, StoredRun] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        text = vars(report).pop("proctor", None)  # Taken off, as pytest keeps every report in memory.
        if not text:
            return
        from .._util.errors import ProctorError
        from .messages import read_entry
        from .stored_run import StoredRun

        entry = read_entry(text)
        if entry.label not in self._runs:
            self._runs[entry.label] = StoredRun(entry.label, self._config.invocation_params.dir)
        try:
            self._runs[entry.label].add(entry, report)
        except (ProctorError, OSError) as error:
            del self._runs[entry.label]
            pytest.exit(f"A result of {entry.label} could not be stored: {error}", pytest.ExitCode.INTERRUPTED)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        is_whole = False
        try:
            result = yield
            is_whole = True
            return result
        finally:
            for _, run in sorted(self._runs.items()):
                run.finish(session, is_whole=is_whole)
                for outcome in run.late_outcomes():
                    _report(session, outcome)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for label, run in sorted(self._runs.items()):
            if run.report:
                terminalreporter.write_sep("=", f"proctor: {label}")
                writer = self._config.get_terminal_writer()
                for line in run.describe(color=writer.hasmarkup, width=writer.fullwidth):
                    terminalreporter.write_line(line)


def _report(session: pytest.Session, outcome: LateOutcome) -> None:
    nodeid, location, failure = outcome
    hook = session.config.hook
    session.testscollected += 1
    hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
    for when in ("setup", "call", "teardown"):
        if failure and when == "call":
            report = pytest.TestReport(nodeid, location, {}, "failed", failure, when)
        else:
            report = pytest.TestReport(nodeid, location, {}, "passed", None, when)
        hook.pytest_runtest_logreport(report=report)
    hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)
