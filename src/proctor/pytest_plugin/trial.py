"""One case as one test: how its attempts become the test's outcome, and the test's outcome part of the run."""

from typing import TYPE_CHECKING, Any

import pytest
from msgspec import UNSET

from ..engine.jobs import Job
from ..engine.verdict import conclude, lost
from ..model.case import TestCase
from ..model.errors import ProctorError
from ..model.result import CaseResult, Score
from ..model.values import describe_error, show, to_json
from ..render.cases import Attempts, account
from ..render.figures import one_line, visible
from .runner import Runner, Source
from .storage import Entry

if TYPE_CHECKING:
    import asyncio

TRIAL = pytest.StashKey["Trial"]()


def trial_of(item: pytest.Item) -> "Trial":
    if TRIAL not in item.stash:
        pytest.fail("This fixture needs cases. Mark the test with @pytest.mark.proctor(cases).", pytrace=False)
    return item.stash[TRIAL]


class Trial:
    runner: Runner

    def __init__(self, item: pytest.Item, source: Source, case: TestCase) -> None:
        self.source, self.case, self._item = source, case, item
        self._reset()

    def _reset(self) -> None:
        self.was_called = self._has_returned = False
        self._results: list[CaseResult] = []

    def evaluate(self, agent: Any = None) -> CaseResult:
        __tracebackhide__ = True
        self._run(agent)
        return self._decide()

    async def aevaluate(self, agent: Any = None) -> CaseResult:
        __tracebackhide__ = True
        from contextvars import copy_context

        from .. import loop

        running = loop.borrow_running_loop()
        await running.run_in_executor(loop.executor, copy_context().run, self._run, agent, running)
        return self._decide()

    def _run(self, agent: Any, loop: "asyncio.AbstractEventLoop | None" = None) -> None:
        __tracebackhide__ = True
        if self.was_called:
            pytest.fail("A test evaluates its case once. Set `repeats` for more attempts.", pytrace=False)
        self.was_called = True
        if self.runner.guards.stopped:
            return
        try:
            assert isinstance(self._item.parent, pytest.Collector)
            self.runner.load(agent, self._item.parent)
            self.runner.run(self.case, self._results, loop)
        except ProctorError as error:
            raise pytest.fail.Exception(visible(str(error)), pytrace=False) from None

    def _decide(self) -> CaseResult:
        __tracebackhide__ = True
        attempts = Attempts(self.case.case_id, [result for result in self._results if not result.confirmation])
        if not attempts.passed:
            if excuse := self._excuse():
                pytest.xfail(f"{excuse}: {one_line(account(attempts)[0])}")
            pytest.fail(self._explain(attempts), pytrace=False)
        if len(attempts.results) < self.runner.suite.repeats:
            pytest.skip(f"The run was stopped. {one_line(self.runner.guards.stopped or '')}")
        self._has_returned = True
        return min(attempts.results, key=lambda result: result.repeat)

    def _excuse(self) -> str | None:
        """Why a failure is left to the suite's gate, if it is."""
        suite = self.runner.suite
        if self.case.must_pass or self.runner.has_flipped(self.case, self._results):
            return None
        if suite.baseline:
            return "no regression from the baseline"
        return None if suite.min_pass_rate is None else f"counted against min_pass_rate {suite.min_pass_rate:g}"

    def _explain(self, attempts: Attempts) -> str:
        lines = account(attempts)
        asked = [turn.input_data for turn in self.case.turns] or [self.case.input_data]
        lines += [f"input: {one_line(show(message, 300), 400)}" for message in asked if message is not UNSET]
        if len(attempts.results) > 1:
            lines.append(f"{attempts.passes} of {len(attempts.results)} attempts passed.")
        if self.runner.has_flipped(self.case, self._results):
            lines.append(f"It passed every baseline attempt, and none of {len(self._results)} now.")
        if traceback := attempts.typical.traceback:
            lines.append(visible(traceback, 4000).rstrip())
        return "\n".join(lines)

    def entry(self, error: BaseException | None) -> str:
        """What the run is told of this test, which `error` ended if anything did."""
        runner, results = self.runner, self._results
        is_skipped = isinstance(error, pytest.skip.Exception | pytest.xfail.Exception)
        if error and not is_skipped:
            if self._has_returned:
                failed = {"test": Score(0.0, False, describe_error(error))}
                results = [conclude(result, self.case, result.scores | failed) for result in results]
            elif not self.was_called:
                results = self._errors(f"The test ended before the agent was called: {describe_error(error)}")
        entry = Entry(
            runner.label,
            self.case.case_id,
            [result.storable() for result in results],
            is_left_out=is_skipped and not self.was_called,
            stopped=runner.guards.stopped,
            opening=runner.opening() if results else None,
        )
        self._reset()  # Frees the traces, and lets another plugin run the test again.
        return to_json(entry).decode()

    def _errors(self, reason: str) -> list[CaseResult]:
        return [lost(Job(repeat, self.case, repeat), "error", reason) for repeat in range(self.runner.suite.repeats)]
