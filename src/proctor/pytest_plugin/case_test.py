"""One case as one test: how its attempts become the test's outcome, and the test's outcome part of the run."""

from typing import TYPE_CHECKING

import pytest

from .._util.errors import ProctorError
from .._util.values import describe_error, show, to_json
from ..engine.jobs import Job
from ..engine.verdict import conclude, lost
from ..model.case import TestCase
from ..model.result import CaseResult, Score
from ..render.cases import Attempts, explain
from ..render.figures import one_line, visible
from .messages import Entry
from .runner import CollectedSuite, SuiteRunner

if TYPE_CHECKING:
    import asyncio

CASE_TEST = pytest.StashKey["CaseTest"]()


def case_test_of(item: pytest.Item) -> "CaseTest":
    if CASE_TEST not in item.stash:
        pytest.fail("This fixture needs cases. Mark the test with @pytest.mark.proctor(cases).", pytrace=False)
    return item.stash[CASE_TEST]


def describe_failure(case: TestCase, attempts: Attempts) -> str:
    lines = explain(attempts)
    lines += [f"input: {one_line(show(message, 300), 400)}" for message in case.inputs]
    if len(attempts.results) > 1:
        lines.append(f"{attempts.passes} of {len(attempts.results)} attempts passed.")
    if traceback := attempts.typical.traceback:
        lines.append(visible(traceback, 4000).rstrip())
    return "\n".join(lines)


class CaseTest:
    runner: SuiteRunner
    """Set once it is known which tests were selected."""

    def __init__(self, item: pytest.Item, collected: CollectedSuite, case: TestCase) -> None:
        self.item = item
        self.nodeid = item.nodeid  # As it was collected. xdist may add to it later.
        self.collected = collected
        self.case = case
        self.reset()

    def reset(self, jobs: list[Job] | None = None) -> None:
        """Get ready to run the test: for each repeat, or else for these `jobs`."""
        self.was_called = False
        self._has_returned = False
        self._results: list[CaseResult] = []
        self._given_jobs = jobs

    def evaluate(self, agent: object = None) -> CaseResult:
        __tracebackhide__ = True
        self._run(agent, None)
        return self._decide()

    async def aevaluate(self, agent: object = None) -> CaseResult:
        __tracebackhide__ = True
        from .._util.loop import run_beside_loop

        await run_beside_loop(lambda loop: self._run(agent, loop))
        return self._decide()

    def entry(self, error: BaseException | None) -> str:
        """What the run is told of this test, which `error` ended if anything did."""
        results = self._results
        stopped = self.runner.stopped
        is_skipped = isinstance(error, pytest.skip.Exception | pytest.xfail.Exception)
        if error and not is_skipped:
            if self._has_returned:
                failed = {"test": Score(0.0, False, describe_error(error))}
                results = [conclude(result, self.case, result.scores | failed) for result in results]
            elif self._given_jobs and not results:  # It never reached the agent, so it confirms nothing.
                stopped = (
                    stopped or f"The test of case {self.case.case_id!r} could not be run again: {describe_error(error)}"
                )
            elif not self.was_called:
                reason = f"The test ended before the agent was called: {describe_error(error)}"
                results = [lost(job, "error", reason) for job in self._jobs()]
        entry = Entry(
            self.runner.label,
            self.nodeid,
            self.case.case_id,
            [result.storable() for result in results],
            is_skipped=is_skipped and not self.was_called,
            stopped=stopped,
            start=self.runner.start_message() if results else None,
        )
        self.reset()  # Frees the traces, and lets another plugin run the test again.
        return to_json(entry).decode()

    def _jobs(self) -> list[Job]:
        return self._given_jobs or [Job(repeat, self.case, repeat) for repeat in range(self.runner.suite.repeats)]

    def _run(self, agent: object, loop: "asyncio.AbstractEventLoop | None") -> None:
        __tracebackhide__ = True
        if self.was_called:
            pytest.fail("A test evaluates its case once. Set `repeats` for more attempts.", pytrace=False)
        self.was_called = True
        if self.runner.stopped:
            return
        try:
            assert isinstance(self.item.parent, pytest.Collector)
            self.runner.load(agent, self.item.parent)
            self.runner.attempt(self._jobs(), self._results.append, loop)
        except ProctorError as error:
            raise pytest.fail.Exception(visible(str(error)), pytrace=False) from None

    def _decide(self) -> CaseResult:
        __tracebackhide__ = True
        attempts = Attempts(self.case.case_id, self._results)
        if not attempts.passed:
            if reason := self._why_left_to_gate():
                pytest.xfail(f"{reason}: {one_line(explain(attempts)[0])}")
            pytest.fail(describe_failure(self.case, attempts), pytrace=False)
        if len(self._results) < len(self._jobs()):
            pytest.skip(f"The run was stopped. {one_line(self.runner.stopped or '')}")
        self._has_returned = True
        return min(self._results, key=lambda result: result.repeat)

    def _why_left_to_gate(self) -> str | None:
        suite = self.runner.suite
        if self.case.must_pass:
            return None
        if suite.baseline:
            return "left to the comparison with the baseline"
        if suite.min_pass_rate is not None:
            return f"counted against min_pass_rate {suite.min_pass_rate:g}"
        return None
