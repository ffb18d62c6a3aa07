"""Makes the confirmation attempts that only the whole run shows to be needed, after its last test."""

import contextlib
import functools
from collections.abc import Container, Mapping, Sequence

import pytest

from .._util.errors import ProctorError
from ..engine.jobs import Job, Outcome
from ..engine.scheduler import Scheduler
from ..model.result import ERROR_STATUSES
from .case_test import CASE_TEST, CaseTest
from .private import tear_down_fixtures


class RerunExecutor:
    """`nodeids` has the test of each case that may need running. Those in `errors` ended in an error."""

    def __init__(self, session: pytest.Session, nodeids: Mapping[str, str], errors: Container[str]) -> None:
        self._session = session
        self._nodeids = nodeids
        self._errors = errors

    def run(self, scheduler: Scheduler) -> None:
        while job := scheduler.take():
            scheduler.finish(job, self._rerun(job))

    def close(self) -> None:
        with contextlib.suppress(Exception):  # A fixture that fails here was already reported in the first pass.
            tear_down_fixtures(self._session)

    def _rerun(self, job: Job) -> Outcome:
        """It can confirm a failure, but not clear one: what caused that may be gone by now."""
        case_id = job.case.case_id
        test = self._tests.get(self._nodeids[case_id])
        if test is None:
            raise ProctorError(f"The test of case {case_id!r} could not be run again.")
        result = test.rerun(job)
        if result.passed or (case_id in self._errors and result.status not in ERROR_STATUSES):
            raise ProctorError(
                f"Case {case_id!r} failed in its place among the tests, and did better after the last one. "
                "It is flaky, or it depends on what other tests leave behind."
            )
        return Outcome(result)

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
