"""Runs one attempt and scores it: for sync and async agents, in any process."""

import functools
import math
import time
from collections.abc import Awaitable, Callable
from contextvars import Context
from time import perf_counter
from typing import Any, Protocol

from msgspec import UNSET
from msgspec.structs import replace

from ..agents import simulated_user
from ..failures import classify
from ..model.copies import copy_containers, private_copy
from ..model.result import NOTHING, AgentOutput, CaseResult, Score, Spend
from ..model.values import describe_error, shorten, structured_type
from ..scorers.binding import BadScore, BoundScorer, unused_name
from ..scorers.evidence import Evidence
from ..scorers.panel import combine
from ..tracing.manual import add_output
from ..tracing.recorder import Recorder, Stop, current
from .jobs import Job, Outcome
from .plan import Plan
from .stored import restore
from .verdict import conclude, measure, unanswered


class Worker(Protocol):
    """Runs users' code for an attempt, on a thread or on the event loop."""

    context: Context
    """What every attempt's context starts as."""
    passes_on: tuple[type[BaseException], ...]
    """Exceptions that are meant for the run, and are not the agent's failure."""

    async def call(self, context: Context, function: Callable[..., Any], *args: Any) -> Any: ...
    async def wait(self, context: Context, awaitable: Awaitable[Any]) -> Any: ...
    async def score(self, context: Context, scorer: BoundScorer, function: Callable[[], Any]) -> Any: ...
    def scoring(self, job: Job, draft: CaseResult) -> None: ...


class Attempt:
    """It is the agent's Session too. A watchdog on another thread may end it at `deadline`, by calling `expire`."""

    deadline = math.inf
    approve: Any = None
    memory: Any = None
    _steps: int | None = None
    _expired = False
    _draft: CaseResult | None = None
    _aside: Recorder | None = None
    """Traces the scorer or the simulated user that is running, apart from the agent."""
    _scoring: tuple[int | None, str] | None = None
    """The turn and the name of the latest scorer that might hang or crash."""
    _judge_spend = _user_spend = NOTHING

    def __init__(self, job: Job, plan: Plan, worker: Worker) -> None:
        self.job, self.case, self._plan, self._worker = job, job.case, plan, worker
        self.exchanges: list[tuple[Any, Any]] = []
        self._scores: dict[str, list[tuple[int | None, Score]]] = {}
        self._started_at = time.time()
        self._timeout = job.timeout(plan.settings) or math.inf
        self.recorder = Recorder(plan.prices, job.case, plan.playback(job, "agent"))
        self._context = self._context_for(self.recorder)

    def call(self, function: Callable[..., Any], *args: Any) -> Awaitable[Any]:
        return self._worker.call(self._context, function, *args)

    def wait(self, awaitable: Awaitable[Any]) -> Awaitable[Any]:
        return self._worker.wait(self._context, awaitable)

    async def run(self) -> Outcome:
        error = None
        if (draft := self.job.stored) is None:
            try:
                await self._converse()
            except self._worker.passes_on:
                raise
            except BaseException as caught:  # sys.exit() and Stop included.
                error = caught
            self.deadline = math.inf
            error = error or self.recorder.model_failure
            draft = self._describe(error)
        else:
            draft = restore(draft, self._plan.prices if self._plan.agent is None else None)
            self._judge_spend = draft.judge_spend
        if not draft.answered:
            return self._without_answer(draft, error)
        self._draft = draft
        whole = Evidence(draft.actual_output, self.case, draft.trace, draft.conversation)
        for turn, scorer, evidence in self._plan.panel.tasks(whole):
            await self._score(turn, scorer, evidence, draft)
        return Outcome(self._conclude(draft))

    def expire(self) -> Outcome:
        """The outcome as of now, for an attempt whose worker will not come back in time."""
        self._expired = True
        waited_for = self._aside
        if waited_for:
            waited_for.stopped = "timeout", "Timed out."
        limit = f"{self.job.scorer_timeout(self._plan.settings) or 0:g} s. Raise scorer_timeout if it needs longer."
        if self._draft:
            turn, name = self._scoring or (None, "scorer")
            self._scores.setdefault(name, []).append((turn, Score(None, False, f"it did not finish within {limit}")))
            self._judge_spend += self._spent_aside()
            return Outcome(self._conclude(self._draft))
        if waited_for:
            self._user_spend += self._spent_aside()
            self.recorder.stopped = "error", f"The simulated user did not reply within {limit}"
        return Outcome(self._describe(None))

    # The agent's part

    async def _converse(self) -> None:
        case = self.case
        if case.turns:
            for turn in case.turns:
                if not await self._say(turn.input_data, case.approve if turn.approve is None else turn.approve):
                    return
        elif case.goal:
            for number in range(case.max_turns or simulated_user.MAX_TURNS):
                opens = number == 0 and case.input_data is not UNSET
                message = case.input_data if opens else await self._ask_user(case.goal)
                if (message is None and not opens) or not await self._say(message, case.approve):
                    break
            if not self.exchanges:
                self.recorder.stop("error", "The simulated user ended the conversation before it began.")
        else:
            await self._say(case.input_data, case.approve)

    async def _say(self, message: Any, approve: Any) -> bool:
        """Take one turn, and tell whether the conversation can go on."""
        recorder, agent = self.recorder, self._plan.agent
        assert agent
        recorder.turn, self.approve = len(self.exchanges), approve
        self.deadline = recorder.origin + self._timeout
        answer = await agent.respond(private_copy(message), self)
        if isinstance(answer, AgentOutput):
            if (steps := add_output(recorder, answer)) is not None:
                self._steps = (self._steps or 0) + steps
            answer = answer.result
        self.exchanges.append((message, answer))
        return not (recorder.stopped or recorder.paused or recorder.model_failure)

    async def _ask_user(self, goal: str) -> str | None:
        began = perf_counter()
        context = self._begin_aside(f"user:{len(self.exchanges)}")
        try:
            asking = simulated_user.next_message(self._plan.user_model, goal, self.exchanges)
            message: str | None = await self._worker.wait(context, asking)
        except (Exception, Stop) as error:
            self.recorder.stop("error", f"The simulated user failed: {describe_error(error)}")
        finally:
            self._user_spend += self._spent_aside()
            self.recorder.origin += perf_counter() - began  # The user's time is not the agent's.
        return message

    def _describe(self, error: BaseException | None) -> CaseResult:
        """What the agent did, before any scoring."""
        recorder, case = self.recorder, self.case
        latency_ms = recorder.now_ms()
        if not recorder.stopped and (self._expired or latency_ms > self._timeout * 1000):
            recorder.stopped = "timeout", f"Timed out after {self._timeout:g} s."
        answer = self.exchanges[-1][1] if self.exchanges else None
        draft = CaseResult(
            case.case_id,
            False,
            0.0,
            answer,
            self._steps or 0,
            None,
            latency_ms,
            None,
            category=case.category,
            repeat=self.job.repeat,
            started_at=self._started_at,
            steps_known=self._steps is not None,
            confirmation=self.job.confirmation,
        )
        measure(draft, recorder.close())
        if type(answer) is not str:
            # The agent may go on to change an object that it has returned.
            draft.actual_output, draft.output_type = copy_containers(answer), structured_type(answer)
        if case.is_conversation:
            draft.conversation, draft.user_spend = tuple(self.exchanges), self._user_spend
        if recorder.stopped:
            return unanswered(draft, *recorder.stopped)
        if error is not None:
            status: Any = "over_budget" if type(error).__name__ == "GraphRecursionError" else "error"
            return unanswered(replace(draft, traceback=_traceback(error)), status, describe_error(error))
        if recorder.paused:
            reason = f"The agent paused at {recorder.paused}. The case can answer it with `approve`."
            return unanswered(draft, "interrupted", reason)
        return draft

    def _without_answer(self, result: CaseResult, error: BaseException | None) -> Outcome:
        failure = classify(error) if error is not None and result.status == "error" else None
        tool_ran = result.trace.tools_hidden or any(call.executions for call in result.tool_calls)
        if failure and failure.passing and tool_ran and not self._plan.settings.tools_safe_to_repeat:
            result.error = f"{result.error} (Not tried again, because a tool may have run. See tools_safe_to_repeat.)"
            failure = replace(failure, repeatable=False)
        return Outcome(result, failure)

    # The scorers' part

    async def _score(self, turn: int | None, scorer: BoundScorer, evidence: Evidence, draft: CaseResult) -> None:
        try:
            if self._expired or (arguments := scorer.arguments(evidence)) is None:
                return
            args, kwargs = arguments
            if scorer.instant:
                returned = scorer.function(*args, **kwargs)
            else:
                if self._scoring is None:
                    self._worker.scoring(self.job, draft)
                self._scoring = turn, scorer.name
                context = self._begin_aside(f"scorer:{scorer.name}:{turn}")
                try:
                    function = functools.partial(scorer.function, *args, **kwargs)
                    returned = await self._worker.score(context, scorer, function)
                finally:
                    self._judge_spend += self._spent_aside()
            scores = scorer.read(returned, evidence)
        except self._worker.passes_on:
            raise
        except BaseException as error:
            reason = str(error) if isinstance(error, BadScore | Stop) else describe_error(error)
            scores = {scorer.name: Score(None, False, reason)}
        for name, score in scores.items():
            if name in self._scores and self._scores[name][-1][0] == turn:  # Two evaluators chose one key.
                name = unused_name(name, [key for key, parts in self._scores.items() if parts[-1][0] == turn])
            self._scores.setdefault(name, []).append((turn, score))

    def _conclude(self, draft: CaseResult) -> CaseResult:
        thresholds = self.case.thresholds
        if thresholds or self.case.turns:
            scores = {name: combine(parts, (thresholds or {}).get(name)) for name, parts in list(self._scores.items())}
        else:
            scores = {name: parts[0][1] for name, parts in list(self._scores.items())}
        result = conclude(draft, self.case, scores)
        if self._judge_spend != NOTHING:  # Otherwise it stays the shared default, which is not written to disk.
            result.judge_spend = self._judge_spend
        return result

    def _begin_aside(self, role: str) -> Context:
        plan = self._plan
        recorder = self._aside = Recorder(plan.prices, None, plan.playback(self.job, role))
        self.deadline = recorder.origin + (self.job.scorer_timeout(plan.settings) or math.inf)
        return self._context_for(recorder)

    def _spent_aside(self) -> Spend:
        self.deadline = math.inf
        recorder, self._aside = self._aside, None
        return Spend.of(recorder.close().model_calls if recorder else ())

    def _context_for(self, recorder: Recorder) -> Context:
        context = self._worker.context.copy()
        context.run(current.set, recorder)
        return context


def _traceback(error: BaseException) -> str:
    """The last frames, without our own."""
    import traceback
    from pathlib import Path

    ours = str(Path(__file__).parents[1])
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(ours)]
    return shorten("".join(traceback.format_list(frames[-8:])), 4000)
