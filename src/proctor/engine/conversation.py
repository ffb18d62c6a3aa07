"""The first half of an attempt: calls the agent, turn by turn, and describes what it did."""

import itertools
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from msgspec import UNSET

from .._util.copies import copy_containers, private_copy
from .._util.imports import PACKAGE_FOLDER
from .._util.values import as_text, describe_error, shorten, structured_type
from ..agents import simulated_user
from ..agents.factories import check_is_answer
from ..agents.protocol import Agent
from ..model.answers import extract_answer, fields_in, payload
from ..model.final_state import IN_TRACE
from ..model.result import NO_TRACE, NOTHING, AgentOutput, CaseResult, FailedTurn
from ..model.shared_values import holds_objects
from ..model.states import Fields, answer_fields, answer_in, is_plain_answer, pick
from ..model.trace import Message
from ..tracing.manual import record_output
from ..tracing.programs.compiled import SHORTEST_START_MS, note_compiled_starts
from ..tracing.recorder import Recorder, Stop
from ..tracing.spans.kept_values import value_table, with_values
from ..tracing.tools.hooks import direct_tools
from ..tracing.unseen import children, strays
from ..tracing.unseen.signs import Signs, note_earlier_program, note_shared_program
from .helpers import HelperCall, context_for
from .jobs import Job
from .loaded import LoadedRun
from .tool_rules import judge_stopped
from .verdict import add_trace, unanswered
from .workers import Worker

T = TypeVar("T")


class Conversation:
    """The agent's `Session`. A case with one input is a conversation of one turn."""

    approve: object = None
    memory: Any = None
    fixture: object = UNSET
    final_state: object = UNSET
    error: BaseException | None = None
    """What the agent raised."""
    _reported_steps: int | None = None
    _user_call: HelperCall | None = None
    _user_spend = NOTHING
    _has_expired = False
    _open_turn: FailedTurn | None = None
    """The turn of a conversation that has begun and not ended well."""
    _whole_outputs: tuple[object, ...] = ()
    _answer_fields: tuple[Fields | None, ...] = ()

    def __init__(self, agent: Agent, recorder: Recorder, job: Job, run: LoadedRun, worker: Worker) -> None:
        self.case = job.case
        self.recorder = recorder
        self.exchanges: list[tuple[object, object]] = []
        self._agent = agent
        self._job = job
        self._run = run
        self._worker = worker
        self._context = context_for(self.recorder, worker)
        self._timeout = run.spec.timeout_for(job.case) or math.inf
        self._started_at = time.time()
        self._strays_before = strays.count
        self._children_before = len(children.found)
        self._readings = run.outside.earlier.take_readings() if run.outside.earlier else None
        recorder.sees_requests = agent.is_recordable
        if run.keeps_runnables or (job.case.scorers and run.scorers.reads_run_of(job.case)):
            recorder.runnables = []
        recorder.outside = run.outside

    @property
    def deadline(self) -> float:
        if user_call := self._user_call:
            return user_call.deadline
        return self.recorder.latest_deadline(self._timeout)

    @property
    def _extracts_answers(self) -> bool:
        agent = self._agent
        return agent.returns_whole_output or agent.returns_answer or self._run.spec.answer_path is not None

    def history(self) -> list[Message]:
        history: list[Message] = []
        for (message, output), names in itertools.zip_longest(self.exchanges, self._answer_fields):
            answer = answer_in(output, names, self._extracts_answers)
            history.append({"role": "user", "content": private_copy(message)})
            history.append({"role": "assistant", "content": as_text(answer)})
        return history

    def call(self, function: Callable[..., T], *args: object) -> Awaitable[T]:
        return self._worker.call(self._context, function, *args)

    def wait(self, awaitable: Awaitable[T]) -> Awaitable[T]:
        return self._worker.wait(self._context, awaitable)

    async def run(self) -> CaseResult:
        """The result, not yet scored."""
        case = self.case
        try:
            self._run.tool_rules.attach(self.recorder, self._agent, case, self._run.reads)
            if case.turns:
                await self._follow_turns()
            elif case.goal:
                await self._follow_simulated_user(case.goal)
            else:
                await self._take_turn(case.question, case.approve)
        except self._worker.propagated:
            raise
        except BaseException as error:  # sys.exit() and Stop included.
            self.error = error
        self.error = self.error or self.recorder.model_failure
        self.recorder.has_answered = self.error is None
        return self._result()

    def expire(self) -> CaseResult:
        """The result as of now, when the deadline has passed. Called from another thread."""
        self._has_expired = True
        if user_call := self._user_call:
            self.recorder.cancel("error", f"The simulated user did not reply within {user_call.expire()}")
            self._user_spend += user_call.close()
        return self._result()

    async def _follow_turns(self) -> None:
        for turn in self.case.turns:
            approve = self.case.approve if turn.approve is None else turn.approve
            await self._converse(turn.input_data, approve)
            if self._has_ended():
                return

    async def _follow_simulated_user(self, goal: str) -> None:
        case = self.case
        if case.input_data is not UNSET:
            await self._converse(case.input_data, case.approve)
        while len(self.exchanges) < (case.max_turns or simulated_user.MAX_TURNS) and not self._has_ended():
            message = await self._ask_user(goal)
            if message is None:
                break
            await self._converse(message, case.approve)
        if not self.exchanges:
            self.recorder.stop("error", "The simulated user ended the conversation before it began.")

    def _has_ended(self) -> bool:
        recorder = self.recorder
        return bool(recorder.stopped or recorder.paused_at or recorder.model_failure)

    async def _converse(self, message: object, approve: object) -> None:
        self._open_turn = FailedTurn(len(self.exchanges) + 1, message)
        await self._take_turn(message, approve)
        if not self._has_ended():
            self._open_turn = None

    async def _take_turn(self, message: object, approve: object) -> None:
        self.approve = approve
        self.recorder.question = message
        if self.exchanges:
            self.recorder.begin_turn(len(self.exchanges))
        output = await self._agent.respond(private_copy(message), self)
        if type(output) is not str and isinstance(output, AgentOutput):  # The first test is only for speed.
            self.recorder.own_accounts += ((self.recorder.turn, output),)
            steps = record_output(self.recorder, output)
            if steps is not None:
                self._reported_steps = (self._reported_steps or 0) + steps
            output = output.result
        if type(output) is not str or self._run.spec.answer_path:
            output = self._result_of_turn(message, output)
        self.exchanges.append((message, output))

    def _result_of_turn(self, message: object, output: object) -> object:
        if not self._extracts_answers and is_plain_answer(output):
            return self._keep_whole(output, output)
        check_is_answer(output)
        path = self._run.spec.answer_path
        if path and not self._has_ended():
            return self._keep_whole(output, pick(output, path))
        agent = self._agent
        if agent.returns_answer:
            return self._keep_whole(output, output)
        state = payload(output)
        is_state = agent.is_state(fields_in(state).keys())
        direct = self.recorder.source(direct_tools)
        names = answer_fields(state, message, self.case.state, is_state, agent.output_keys, direct)
        if names is not None:
            skipped = (None,) * (len(self.exchanges) - len(self._answer_fields))
            self._answer_fields += (*skipped, names)
        if not self._extracts_answers:
            return self._keep_whole(output, output)
        answer = extract_answer(output)
        return self._keep_whole(output, answer if names is None or isinstance(answer, str) else state)

    def _keep_whole(self, output: object, result: object) -> object:
        """Return the turn's result. What that leaves out, or would lose when stored, is kept for evaluators."""
        if (result is not output and not isinstance(output, str)) or holds_objects(output):
            with self.recorder.lock:
                packed = value_table(self.recorder).pack(output)
            skipped = (None,) * (len(self.exchanges) - len(self._whole_outputs))
            self._whole_outputs += (*skipped, packed)
        return result

    async def _ask_user(self, goal: str) -> str | None:
        assert self._run.user_model
        began = time.perf_counter()
        call = self._user_call = HelperCall(f"user:{len(self.exchanges)}", self._job, self._run, self._worker)
        try:
            asking = simulated_user.next_message(self._run.user_model, goal, self.history())
            return await self._worker.wait(call.context, asking)
        except (Exception, Stop) as error:
            self.recorder.stop("error", f"The simulated user failed: {describe_error(error)}", call.cause)
        finally:
            self._user_spend += call.close()
            self.recorder.exclude_time(time.perf_counter() - began)
            self._user_call = None

    def _result(self) -> CaseResult:
        recorder = self.recorder
        latency_ms = recorder.elapsed_ms()
        is_late = recorder.deadline(self._timeout) < time.perf_counter()
        if is_late or self._has_expired:
            recorder.cancel("timeout", f"Timed out after {self._timeout:g} s.")
            if is_late and recorder.playback:
                recorder.playback.keep_timeout()
        output = self.exchanges[-1][1] if self.exchanges else None
        result = CaseResult(self.case.case_id, False, 0.0, output, 0, None, latency_ms, None, "failed")
        result.category = self.case.category
        result.repeat = self._job.repeat
        result.confirmation = self._job.confirmation
        result.started_at = self._started_at
        if self._reported_steps is not None:
            result.steps_taken = self._reported_steps
            result.steps_known = result.steps_reported = True
        if strays.count != self._strays_before and recorder.sees_requests:
            recorder.source(Signs).has_strays = True
        if self._run.outside.programs:
            note_shared_program(recorder, self._run.outside)
        if self._readings:
            note_earlier_program(recorder, self._run.outside, self._readings)
        if latency_ms > SHORTEST_START_MS:
            note_compiled_starts(recorder, self._run.outside, self._children_before)
        trace = recorder.close()
        if trace is not NO_TRACE or self._whole_outputs or recorder.has_chains:
            add_trace(result, with_values(trace, recorder, self._for_each_turn(self._whole_outputs)))
            result.is_extracted = bool(self._whole_outputs) and self._extracts_answers
            result.answer_path = self._run.spec.answer_path
        if type(output) is not str:
            result.actual_output = copy_containers(output)  # The agent may go on to change what it has returned.
            result.output_type = structured_type(output)
            result.is_extracted = self._extracts_answers
        if self._answer_fields:
            result.answer_fields = self._for_each_turn(self._answer_fields)
        if self.final_state is not UNSET and self._agent.returns_whole_output:
            result.state = IN_TRACE
        if self.case.is_conversation:
            result.conversation = tuple(self.exchanges)
            result.failed_turn = self._open_turn
            result.user_spend = self._user_spend
            result.is_extracted = self._extracts_answers
        return self._with_status(result)

    def _for_each_turn(self, kept: tuple[T | None, ...]) -> tuple[T | None, ...]:
        return kept and kept + (None,) * (len(self.exchanges) - len(kept))

    def _with_status(self, result: CaseResult) -> CaseResult:
        if stopped := self.recorder.stopped:
            return judge_stopped(unanswered(result, stopped.status, stopped.reason, stopped.cause), self.case)
        if (error := self.error) is not None:
            result.traceback = own_traceback(error)
            is_looping = type(error).__name__ == "GraphRecursionError"
            return unanswered(result, "over_budget" if is_looping else "error", describe_error(error))
        if request := self.recorder.paused_at:
            reason = f"The agent paused at {request}. The case can answer it with `approve`."
            return unanswered(result, "interrupted", reason)
        return result


def own_traceback(error: BaseException) -> str:
    """The last frames, without our own."""
    import traceback

    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(str(PACKAGE_FOLDER))]
    return shorten("".join(traceback.format_list(theirs[-8:])), 4000)
