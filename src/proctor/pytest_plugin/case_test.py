"""One case as one test: how its attempts become the test's outcome, and the test's outcome part of the run."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from .._util.errors import ProctorError
from .._util.values import describe_error, shorten, show, to_json
from ..engine.jobs import Job
from ..engine.verdict import conclude, fixture_failed, lost
from ..model.case import TestCase
from ..model.metrics import is_left_to_metrics
from ..model.result import CaseResult, Score
from ..render.cases import Attempts, explain
from ..render.figures import one_line, visible
from .messages import Entry, read_entry
from .private import rerun_quietly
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
        self._repeat: int | None = None
        """The one repeat that this call of a test function makes."""
        self._earlier: list[CaseResult] = []
        """The results of its earlier calls."""
        self._before_teardown: CaseResult | None = None
        """The result of the latest call, until its fixtures have been torn down."""
        self._unconfirmed: list[CaseResult] = []
        """Its results, if it has failed and has yet to be held against the baseline."""
        self._confirmations: list[CaseResult] = []
        """Until the report of its tear-down takes them."""
        self.reset()

    def reset(self, jobs: list[Job] | None = None) -> None:
        """Get ready to run the test: for each repeat, or else for these `jobs`."""
        self.was_called = False
        self._has_returned = False
        self._results: list[CaseResult] = []
        self._given_jobs = jobs

    @contextlib.contextmanager
    def earlier_repeats(self) -> Iterator[None]:
        """Run a test function for each repeat but the last, so that no two share its fixtures or its variables."""
        last = self.runner.suite.repeats - 1
        try:
            if last and isinstance(self.item, pytest.Function):
                for repeat in range(last):
                    self._repeat = repeat
                    rerun_quietly(self.item)
                self._repeat = last
            yield
        finally:
            self._repeat = None
            self._earlier = []

    def check_earlier_repeats(self) -> None:
        """After the last call, whose own assertions have passed."""
        __tracebackhide__ = True
        if self._repeat is not None and not self._is_earlier_repeat:
            self._has_returned = False  # A failure from here on belongs to an earlier repeat.
            self._judge(self.runner.suite.repeats)

    @property
    def may_need_confirming(self) -> bool:
        return bool(self._unconfirmed)

    def confirm(self) -> None:
        """Run the test again while its failure may be chance. Whatever caused it is then still there."""
        results, self._unconfirmed = self._unconfirmed, []
        before_teardown = self._before_teardown
        self._repeat, self._earlier = None, []
        confirmations: list[CaseResult] = []
        with contextlib.suppress(ProctorError):  # The doubt stays open, so the run tries again and reports it.
            for job in self.runner.confirming_jobs(self.case, results, confirmations):
                confirmations.append(self.rerun(job))
        self._before_teardown, self._confirmations = before_teardown, confirmations

    def rerun(self, job: Job) -> CaseResult:
        """With fresh function fixtures."""
        self.reset([job])
        messages = (getattr(report, "proctor", None) for report in rerun_quietly(self.item))
        entries = [read_entry(message) for message in messages if message]
        if entries and entries[-1].results:  # The last, since a failure in tear-down replaces the call's result.
            return entries[-1].results[0]
        stopped = entries[-1].stopped if entries else None
        raise ProctorError(stopped or f"The test of case {job.case.case_id!r} could not be run again.")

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
        """The message for the stored run, once `error` or a return has ended the test. Empty until its last repeat."""
        results, stopped = self._results, self.runner.stopped
        is_skipped = isinstance(error, pytest.skip.Exception | pytest.xfail.Exception)
        if error and not is_skipped:
            cause = describe_error(error)
            if self._has_returned:
                failed = {"test": Score(0.0, False, cause)}
                results = [conclude(result, self.case, result.scores | failed) for result in results]
            elif self._given_jobs and not results:  # It never reached the agent, so it confirms nothing.
                stopped = stopped or f"The test of case {self.case.case_id!r} could not be run again: {cause}"
            elif not self.was_called:
                reason = f"The test ended before the agent was called: {cause}"
                results = [lost(job, "error", reason) for job in self._jobs()]
        if results and isinstance(self.item, pytest.Function):
            self._before_teardown = results[-1]
        if self._is_earlier_repeat:
            self._earlier += results
            self.reset()
            return ""
        is_left_out = is_skipped and not self.was_called
        if not is_left_out:
            results = self._earlier + results
        is_first_pass = not self._given_jobs and len(results) == self.runner.suite.repeats
        if is_first_pass and self.runner.suite.baseline and not all(result.passed for result in results):
            self._unconfirmed = results
        self.reset()  # Frees the traces, and lets another plugin run the test again.
        return self._encode(results, is_skipped=is_left_out, stopped=stopped)

    def teardown_entry(self, error: BaseException | None) -> str:
        """The message with the confirmation attempts. If a fixture failed, an error replaces the latest result."""
        result, self._before_teardown = self._before_teardown, None
        confirmations, self._confirmations, self._unconfirmed = self._confirmations, [], []
        if not (error and result):
            return self._encode(confirmations, stopped=self.runner.stopped) if confirmations else ""
        reason = f"A fixture of the test failed in tear-down: {describe_error(error)}"
        result = fixture_failed(result, shorten(reason, 2000))
        if self._is_earlier_repeat:
            self._earlier[-1] = result
            return ""
        return self._encode([*confirmations, result])

    def _encode(self, results: list[CaseResult], *, is_skipped: bool = False, stopped: str | None = None) -> str:
        entry = Entry(
            label=self.runner.label,
            nodeid=self.nodeid,
            case_id=self.case.case_id,
            results=[result.storable() for result in results],
            is_skipped=is_skipped,
            stopped=stopped,
            start=self.runner.start_message() if results else None,
        )
        return to_json(entry).decode()

    @property
    def _is_earlier_repeat(self) -> bool:
        return self._repeat is not None and self._repeat < self.runner.suite.repeats - 1

    def _jobs(self) -> list[Job]:
        repeats = range(self.runner.suite.repeats) if self._repeat is None else [self._repeat]
        return self._given_jobs or [Job(repeat, self.case, repeat) for repeat in repeats]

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
        if self._repeat is None:
            self._judge(len(self._jobs()))
        elif not (self._results and self._results[0].passed):
            self._judge(self._repeat + 1)
        self._has_returned = True
        return min(self._results, key=lambda result: result.repeat)

    def _judge(self, wanted: int) -> None:
        """End the test unless there are this many attempts, and all passed."""
        __tracebackhide__ = True
        attempts = Attempts(self.case.case_id, self._earlier + self._results)
        if attempts.has_failed:
            if reason := self._why_left_to_gate(attempts):
                pytest.xfail(f"{reason}: {one_line(explain(attempts)[0])}")
            pytest.fail(describe_failure(self.case, attempts), pytrace=False)
        if len(attempts.results) < wanted:
            pytest.skip(f"The run was stopped. {one_line(self.runner.stopped or '')}")
        if self.runner.suite.collect:
            pytest.skip("The answer was collected, and not scored.")

    def _why_left_to_gate(self, attempts: Attempts) -> str | None:
        suite = self.runner.suite
        if self.case.must_pass:
            return None
        if suite.baseline:
            return "left to the comparison with the baseline"
        if suite.min_pass_rate is not None:
            return f"counted against min_pass_rate {suite.min_pass_rate:g}"
        if suite.min_metrics and all(map(is_left_to_metrics, attempts.results)):
            return "counted against min_metrics"
        return None
