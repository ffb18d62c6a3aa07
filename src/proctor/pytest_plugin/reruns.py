"""Makes the attempts that confirm a flip, by running the case's test again with fresh function fixtures."""

import contextlib
import functools
from collections.abc import Mapping, Sequence

import pytest

from .._util.errors import ProctorError
from ..engine.jobs import Job, Outcome
from ..engine.scheduler import Scheduler
from .case_test import CASE_TEST, CaseTest
from .messages import read_entry
from .private import rerun_quietly, tear_down_fixtures


class RerunExecutor:
    """`nodeids` has the test of each case that may need running."""

    def __init__(self, session: pytest.Session, nodeids: Mapping[str, str]) -> None:
        self._session = session
        self._nodeids = nodeids

    def run(self, scheduler: Scheduler) -> None:
        while job := scheduler.take():
            scheduler.finish(job, self._rerun(job))

    def close(self) -> None:
        with contextlib.suppress(Exception):  # A fixture that fails here was already reported in the first pass.
            tear_down_fixtures(self._session)

    def _rerun(self, job: Job) -> Outcome:
        test = self._tests.get(self._nodeids[job.case.case_id])
        entries = []
        if test:
            test.reset([job])
            messages = (getattr(report, "proctor", None) for report in rerun_quietly(test.item))
            entries = [read_entry(message) for message in messages if message]
        if entries and entries[-1].results:  # The last, since a failure in tear-down replaces the call's result.
            return Outcome(entries[-1].results[0])
        stopped = entries[-1].stopped if entries else None
        raise ProctorError(stopped or f"The test of case {job.case.case_id!r} could not be run again.")

    @functools.cached_property
    def _tests(self) -> dict[str, CaseTest]:
        tests = _tests_in(self._session.items)
        if tests.keys() >= set(self._nodeids.values()):
            return tests
        # Under xdist only the workers have collected, and they have ended by now.
        session = self._session
        files = {str(session.config.rootpath / nodeid.partition("::")[0]) for nodeid in self._nodeids.values()}
        count = session.testscollected
        session.perform_collect(sorted(files))
        session.testscollected = count
        return _tests_in(session.items)


def _tests_in(items: Sequence[pytest.Item]) -> dict[str, CaseTest]:
    return {test.nodeid: test for item in items if (test := item.stash.get(CASE_TEST, None))}
