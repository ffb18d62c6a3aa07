"""One attempt: the agent, and then the scorers. It is the same for sync and async agents, in any process."""

import math
import os
import sys
from collections.abc import Awaitable
from time import perf_counter
from typing import Protocol

from msgspec.structs import replace

from .._util.failures import Failure, classify
from ..model.result import NO_TRACE, CaseResult
from ..tracing.recorder import Recorder, Stop
from .conversation import Conversation
from .jobs import Job, JobQueue, Outcome
from .loaded import LoadedRun
from .restore import restore
from .scoring import FixtureAccess, Scoring
from .verdict import not_repeated, tool_may_have_run
from .workers import Worker

_forks: list[None] = []
"""Grows in the copy that a fork makes. It is quicker to look at than the process id."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forks.append(None))


class _Stage(Protocol):
    @property
    def deadline(self) -> float: ...

    def expire(self) -> CaseResult: ...


class Attempt:
    """A watchdog on another thread ends it at its `deadline`, by calling `expire`."""

    delay = 0.0
    """The seconds of this stage for which other cases have blocked the event loop."""
    _stage: _Stage | None = None
    recorder: Recorder | None = None
    """The agent's, once it has a trace."""
    _fixture_access: FixtureAccess | None = None
    has_fixture = False
    has_asked_for_tool = False

    def __init__(self, job: Job, run: LoadedRun, worker: Worker, queue: JobQueue) -> None:
        self.job = job
        self.worker = worker
        self._run = run
        self._queue = queue
        self._stored = job.stored

    @property
    def deadline(self) -> float:
        stage = self._stage
        return stage.deadline if stage else math.inf

    async def run(self) -> Outcome:
        job, run = self.job, self._run
        depth = len(_forks)
        if self._stored is None:
            assert run.agent
            recorder = Recorder(run.prices, job.case, run.playback(job, "agent"), self)
            conversation = self._stage = Conversation(run.agent, recorder, job, run, self.worker)
            result = await self._converse(conversation)
            if len(_forks) != depth:
                _end_fork(conversation.error)
            if result.trace is not NO_TRACE:
                self.recorder = recorder
            if not result.answered:
                return self._with_fault(self._without_answer(result, conversation))
        else:
            result = restore(self._stored, job.case, run.prices if run.agent is None else None)
            if not result.answered:
                return Outcome(result)
        self.delay = 0.0
        scoring = self._stage = Scoring(result, job, run, self.worker, self._queue.on_answer, self._fixture_access)
        outcome = Outcome(await scoring.run(), None, scoring.has_set_up_error)
        if len(_forks) != depth:
            _end_fork(None)
        return self._with_fault(outcome) if run.is_recording else outcome

    def expire(self) -> Outcome | None:
        """The outcome as of now, for an attempt whose worker will not come back. None if it had not begun."""
        stage = self._stage
        return Outcome(stage.expire()) if stage else None

    def was_held_up(self) -> bool:
        """Whether it would have been in time, had other cases not blocked the event loop."""
        return bool(self.delay) and perf_counter() < self.deadline + self.delay

    def wind_up(self, outcome: Outcome | None) -> None:
        """After `expire`, for one that `has_fixture`: wait for the tear-down, and add any failure to `outcome`."""

    def on_tool(self) -> None:
        if not self.has_asked_for_tool:
            self.has_asked_for_tool = True
            self._queue.on_tool(self.job)

    def _converse(self, conversation: Conversation) -> Awaitable[CaseResult]:
        return conversation.run()

    def _without_answer(self, result: CaseResult, conversation: Conversation) -> Outcome:
        error = conversation.error
        if error is None or result.status != "error":
            return Outcome(result)
        if isinstance(error, Stop):
            failure = _set_up_failure(error.__context__)
        else:
            failure = conversation.recorder.provider_failure or classify(error)
        if failure:  # Outside a model call, a server's error or a lost connection may be the agent's own crash.
            is_refusal = failure.kind in ("rate_limit", "set_up")
            result.is_blameless = is_refusal or any(call.error for call in result.trace.model_calls)
        if failure and failure.is_transient and tool_may_have_run(result) and not self._run.spec.tools_safe_to_repeat:
            result.error = not_repeated(result.error or "")
            failure = replace(failure, is_safe_to_retry=False)
        return Outcome(result, failure)

    def _with_fault(self, outcome: Outcome) -> Outcome:
        """A live call goes on without the recording. A replayed one cannot, and that says nothing about the agent."""
        outcome.fault = self._run.recording_fault
        if outcome.fault and self._run.spec.replay:
            outcome.is_void = outcome.result.status in ("error", "scorer_error")
        return outcome


def _set_up_failure(error: BaseException | None) -> Failure | None:
    """For what made us stop the agent, such as the simulated user's wrong key."""
    failure = classify(error) if error else None
    return failure if failure and failure.kind == "set_up" else None


def _end_fork(error: BaseException | None) -> None:
    """The user's code forked, and this is the copy. It must end as it would have, and report nothing."""
    code = int(error is not None)
    if isinstance(error, SystemExit):
        code = error.code if isinstance(error.code, int) else int(error.code is not None)
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    os._exit(code)
