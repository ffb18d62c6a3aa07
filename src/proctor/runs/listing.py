"""The runs that were made from this directory, each read from two small files."""

import contextlib
import os
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from .._util.errors import ProctorError
from ..engine.own_code import digest
from ..model.report import Report
from ..model.result import Spend
from ..render.summary import agent_spend, run_status
from ..store.folder import RunFolder
from ..store.group import find_group
from ..store.latest import HistoryEntry, known_runs_and_variants
from ..store.layout import LOCK
from .grading import grading_of
from .overview import save_overview, source_sizes
from .report import load_run

_SUMMARY = "summary.json"
_probing = threading.Lock()


class _Summary(Struct):
    """Kept in the run folder, and worked out again if it is missing or out of date."""

    sizes: list[int]
    verdict: str
    cases: int
    passed: int | None
    errors: int
    pass_rate: float | None
    spend: Spend


class ListedRun(Struct):
    path: str
    verdict: str
    """As in a report, or else `running` or `damaged`."""
    id: str | None = None
    started_at: float = 0.0
    suite: str | None = None
    variant: str | None = None
    agent: str | None = None
    commit: str | None = None
    scope: str | None = None
    """`whole`, `part` (some of the suite's cases) or `rescore`."""
    repeats: int = 1
    cases_digest: str | None = None
    """Two runs have the same one if they have the same cases."""
    scoring_digest: str | None = None
    """The same for their scorers, thresholds, fixtures and mocks."""
    cases: int | None = None
    passed: int | None = None
    errors: int | None = None
    pass_rate: float | None = None
    trend: float | None = None
    """The change in the pass rate since the previous whole run with the same `task` by the same agent."""
    cost_usd: float | None = None
    """None when any of it is unknown; `spend` has the known part."""
    spend: Spend | None = None
    problem: str | None = None

    @property
    def task(self) -> str:
        """Only between runs of the same one is a change in the pass rate the agent's doing."""
        return f"{self.cases_digest} {self.scoring_digest}"

    @property
    def is_whole(self) -> bool:
        """Only such a run says how the agent does on the suite."""
        return self.scope == "whole" and self.verdict != "partial" and self.pass_rate is not None


def list_runs(entries: Iterable[HistoryEntry] | None = None) -> list[ListedRun]:
    """The newest first. Without `entries`, all that are known here."""
    if entries is None:
        entries = known_runs_and_variants()
    found = sorted(_read_all(entries), key=lambda each: each[0].started_at)
    previous_rates: dict[object, float] = {}
    for run, series in found:
        if run.is_whole and run.pass_rate is not None:
            if series in previous_rates:
                run.trend = round(run.pass_rate - previous_rates[series], 12)
            previous_rates[series] = run.pass_rate
    return [run for run, _ in reversed(found)]


def save_summary(folder: Path, report: Report) -> None:
    _save(folder, report, source_sizes(folder))


def _read_all(entries: Iterable[HistoryEntry]) -> Iterator[tuple[ListedRun, object]]:
    """Each run, with what it has in common with the runs that it can be compared to."""
    for entry in entries:
        run = ListedRun(entry.path, "damaged")
        series = None
        try:
            folder = RunFolder.open(entry.path)
            _describe(run, folder, entry)
            _add_figures(run, folder)
            series = run.suite, run.variant, run.agent, entry.test, run.task
        except Exception as error:  # Whatever is wrong with one folder, the others are listed.
            run.problem = str(error) if isinstance(error, ProctorError) else f"{entry.path} cannot be read: {error!r}"
            with contextlib.suppress(OSError):
                run.started_at = run.started_at or os.path.getmtime(entry.path)
        yield run, series


def _describe(run: ListedRun, folder: RunFolder, entry: HistoryEntry) -> None:
    info = folder.info
    run.id, run.started_at, run.commit = info.id, info.started_at, info.git_commit
    run.suite, run.agent, run.repeats = info.name, info.agent, info.repeats
    run.cases_digest = folder.cases_digest
    run.scoring_digest = digest(msgspec.json.encode(grading_of(info), order="sorted"))
    if find_group(folder.path.parent):
        run.variant = folder.path.name
    if entry.is_whole is False or info.left_out is not None or info.settings.keys() & {"match", "categories"}:
        run.scope = "part"
    else:
        run.scope = "rescore" if info.rescored_from else "whole"


def _add_figures(run: ListedRun, folder: RunFolder) -> None:
    sizes = source_sizes(folder.path)
    summary = _load(folder.path)
    if summary is None or summary.sizes != sizes:
        if is_running(folder.path):
            run.verdict = "running"
            return
        summary = _save(folder.path, load_run(folder.path), sizes)
    run.verdict, run.cases, run.passed, run.errors = summary.verdict, summary.cases, summary.passed, summary.errors
    run.pass_rate, run.spend = summary.pass_rate, summary.spend
    run.cost_usd = None if summary.spend.unpriced_calls else summary.spend.cost_usd


def is_running(folder: Path) -> bool:
    from filelock import FileLock, Timeout

    lock_file = folder / LOCK
    try:
        if lock_file.exists():
            with _probing, FileLock(lock_file, timeout=0):  # One thread must not take another for the run.
                pass
    except OSError as error:
        return isinstance(error, Timeout)
    return False


def _summarize(report: Report, sizes: list[int]) -> _Summary:
    passed = report.passed if report.has_verdict else None
    rate = report.overall_pass_rate if report.has_verdict and report.total_cases else None
    return _Summary(sizes, run_status(report), len(report.cases), passed, report.errors, rate, agent_spend(report))


def _load(folder: Path) -> _Summary | None:
    try:
        return msgspec.json.decode((folder / _SUMMARY).read_bytes(), type=_Summary)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def _save(folder: Path, report: Report, sizes: list[int]) -> _Summary:
    save_overview(folder, report, sizes)
    summary = _summarize(report, sizes)
    with contextlib.suppress(OSError):  # It only saves time.
        (folder / _SUMMARY).write_bytes(msgspec.json.encode(summary))
    return summary
