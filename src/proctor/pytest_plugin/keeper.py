"""The hooks of pytest's main process: store each result as it is reported, and judge and sum up the runs at the end."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .storage import StoredRun


class Keeper:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._runs: dict[str, StoredRun] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if text := vars(report).pop("proctor", None):  # Taken off, as pytest keeps every report in memory.
            from ..model.errors import ProctorError
            from .storage import StoredRun, read_entry

            entry = read_entry(text)
            if entry.label not in self._runs:
                self._runs[entry.label] = StoredRun(self._config.invocation_params.dir)
            try:
                self._runs[entry.label].add(entry)
            except (ProctorError, OSError) as error:
                del self._runs[entry.label]
                pytest.exit(f"A result of {entry.label} could not be stored: {error}", pytest.ExitCode.INTERRUPTED)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        is_whole = False
        try:
            result = yield
            is_whole = True
            return result
        finally:
            for label, run in sorted(self._runs.items()):
                run.finish(is_whole=is_whole)
                if run.objections is not None:
                    _report_gate(session, label, run.objections)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for label, run in sorted(self._runs.items()):
            if run.report:
                terminalreporter.write_sep("=", f"proctor: {label}")
                writer = self._config.get_terminal_writer()
                for line in run.describe(color=writer.hasmarkup, width=writer.fullwidth):
                    terminalreporter.write_line(line)


def _report_gate(session: pytest.Session, label: str, objections: list[str]) -> None:
    """As one more test, so that the exit code, the counts and a JUnit file all agree."""
    name = f"{label}::(gate)"
    location = name.partition("::")[0], None, f"gate of {label}"
    session.testscollected += 1
    session.config.hook.pytest_runtest_logstart(nodeid=name, location=location)
    for when in ("setup", "call", "teardown"):
        failure = "\n".join(objections) if when == "call" else ""
        report = pytest.TestReport(name, location, {}, "failed" if failure else "passed", failure or None, when)
        session.config.hook.pytest_runtest_logreport(report=report)
    session.config.hook.pytest_runtest_logfinish(nodeid=name, location=location)
