"""What `latest` means as a baseline: the last whole run of the same suite that did not regress."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from .._util.errors import ProctorError
from ..analysis.gate import has_held_its_baseline
from ..analysis.snapshot import was_checked
from ..config.suite import Suite
from ..model.case import TestCase
from ..store.folder import RunFolder
from ..store.latest import HistoryEntry, known_runs
from ..store.passed_over import PassedOver
from .report import EvalReport, load_run

_RUNS_TO_LOOK_BACK = 20


class KnownRun(NamedTuple):
    folder: RunFolder
    entry: HistoryEntry

    @property
    def is_a_part(self) -> bool:
        """Whether pytest or --failed chose its cases."""
        return self.entry.is_whole is False or self.folder.info.left_out is not None

    @property
    def selection(self) -> tuple[list[str], list[str]]:
        settings = self.folder.info.settings
        return settings.get("match", []), settings.get("categories", [])


def find_last_good_run(suite: Suite, cases: list[TestCase], test: str | None) -> EvalReport:
    runs = [run for run in runs_newest_first() if not run.is_a_part]
    if suite.source or suite.name:
        runs = [run for run in runs if is_of_suite(run, suite, test)]
    whole = [run for run in runs if not any(run.selection)]
    # A suite file may itself select cases, and then no run of it has them all.
    alike = [run for run in runs if any(run.selection) and run.selection == (suite.match, suite.categories)]

    candidates: Iterable[KnownRun] = whole + alike
    if not (suite.source or suite.name):  # In Python a suite is only its cases.
        candidates = _sharing_a_case(candidates, cases)
    good = _good_runs(candidates)
    for run, report in good:
        if run.entry.is_whole is None:
            return _with_most_cases(report, good, cases)
        return report
    raise ProctorError(
        f"There is no baseline: no whole run of this suite that did not regress has been made from {Path.cwd()}. "
        "Run it once without a baseline, or name a run folder or a baseline file."
    )


def _with_most_cases(
    report: EvalReport, earlier: Iterator[tuple[KnownRun, EvalReport]], cases: list[TestCase]
) -> EvalReport:
    """Proctor 0.1 did not note pytest's -k. Such a run lacks cases that the suite has both before and after it."""
    wanted = {case.case_id for case in cases}
    held = wanted.intersection(case.case_id for case in report.cases)
    if held == wanted:
        return report
    for _, other in itertools.islice(earlier, _RUNS_TO_LOOK_BACK):
        also_held = wanted.intersection(case.case_id for case in other.cases)
        if len(also_held) > len(held):
            report, held = other, also_held
        if held == wanted:
            break
    return report


def runs_newest_first() -> list[KnownRun]:
    runs = []
    for entry in known_runs():
        with contextlib.suppress(ProctorError):  # It has been deleted, or is damaged.
            runs.append(KnownRun(RunFolder.open(entry.path), entry))
    return sorted(runs, key=lambda run: run.folder.info.started_at, reverse=True)


def is_of_suite(run: KnownRun, suite: Suite, test: str | None) -> bool:
    """The agent may be another: that is what a comparison is for."""
    info = run.folder.info
    if info.settings.get("name") != suite.name:
        return False
    if run.entry.test not in (None, test):
        return False
    return _locate(info.settings.get("source"), info.directory) == _locate(suite.source, os.getcwd())


def _locate(source: str | None, directory: str) -> str | None:
    """Relative to the working directory, so that the whole project can move."""
    if source is None:
        return None
    if "://" in source:
        return source
    path = os.path.realpath(os.path.join(directory, source))
    try:
        return os.path.relpath(path, os.path.realpath(directory))
    except ValueError:  # It is on another drive.
        return path


def _sharing_a_case(runs: Iterable[KnownRun], cases: list[TestCase]) -> Iterator[KnownRun]:
    by_id = {case.case_id: case for case in cases}
    for run in runs:
        try:
            shared = (case for case in run.folder.cases() if case.case_id in by_id)
        except ProctorError:
            continue
        if any(case.digest() == by_id[case.case_id].digest() for case in shared):
            yield run


def _good_runs(runs: Iterable[KnownRun]) -> Iterator[tuple[KnownRun, EvalReport]]:
    passed_over = PassedOver()
    for run in runs:
        try:
            key = PassedOver.key_of(run.folder)
            if key in passed_over:
                continue
            report = load_run(run.folder.path)
        except (OSError, ProctorError):
            continue
        if _is_good(report):
            yield run, report
        else:
            passed_over.add(key)


def _is_good(report: EvalReport) -> bool:
    if report.partial or not report.has_verdict or not has_held_its_baseline(report):
        return False
    if any(result.rescored for result in report.case_results):
        return False
    return any(map(was_checked, report.case_results))
