"""One attempt: the agent, and then the scorers. It is the same for sync and async agents, in any process."""

import math

from msgspec.structs import replace

from .._util.failures import classify
from ..model.result import CaseResult
from ..tracing.recorder import Recorder
from .conversation import Conversation
from .jobs import Job, Outcome
from .loaded import LoadedRun
from .restore import restore
from .scoring import OnAnswer, Scoring
from .workers import Worker


class Attempt:
    """A watchdog on another thread ends it at its `deadline`, by calling `expire`."""

    _stage: Conversation | Scoring | None = None

    def __init__(self, job: Job, run: LoadedRun, worker: Worker, on_answer: OnAnswer) -> None:
        self.job = job
        self.worker = worker
        self._run = run
        self._on_answer = on_answer

    @property
    def deadline(self) -> float:
        stage = self._stage
        return stage.deadline if stage else math.inf

    async def run(self) -> Outcome:
        job, run = self.job, self._run
        if job.stored is None:
            assert run.agent
            recorder = Recorder(run.prices, job.case, run.playback(job, "agent"))
            conversation = self._stage = Conversation(run.agent, recorder, job, run, self.worker)
            result = await conversation.run()
            if not result.answered:
                return self._without_answer(result, conversation.error)
        else:
            result = restore(job.stored, job.case, run.prices if run.agent is None else None)
            if not result.answered:
                return Outcome(result)
        scoring = self._stage = Scoring(result, job, run, self.worker, self._on_answer)
        return Outcome(await scoring.run())

    def expire(self) -> Outcome | None:
        """The outcome as of now, for an attempt whose worker will not come back. None if it had not begun."""
        stage = self._stage
        return Outcome(stage.expire()) if stage else None

    def _without_answer(self, result: CaseResult, error: BaseException | None) -> Outcome:
        if error is None or result.status != "error":
            return Outcome(result)
        failure = classify(error)
        tool_may_have_run = result.trace.tools_hidden or any(call.executions for call in result.tool_calls)
        if failure and failure.is_transient and tool_may_have_run and not self._run.spec.tools_safe_to_repeat:
            result.error = f"{result.error} (Not tried again, because a tool may have run. See tools_safe_to_repeat.)"
            failure = replace(failure, is_safe_to_retry=False)
        return Outcome(result, failure)
