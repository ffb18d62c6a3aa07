"""A LangChain runnable as an agent: a chain, a chat model, `create_agent`, or any LangGraph graph."""

import functools
import uuid
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from msgspec import UNSET

from ..._util.classes import class_names
from ..._util.copies import private_copy
from ..._util.errors import ProctorError, unknown
from ..._util.values import show
from ...model.case import TestCase
from ...model.trace import Node
from ..protocol import MAX_RESUMES, Agent, Session
from .call_style import prefers_invoke
from .inputs import InputShape, as_messages, is_graph, unbound

if TYPE_CHECKING:
    from langgraph.types import Interrupt

_CALL_STYLES = ("auto", "invoke", "ainvoke")


class _Thread:
    """One attempt's conversation with the runnable."""

    def __init__(self, runnable: Any, config: dict[str, Any], options: dict[str, Any]) -> None:
        self.runnable = runnable
        self.config = config
        self.options = options
        self.state: Any = None


class LangChainAgent(Agent):
    """Only needed when something has to be spelled out; a bare runnable is wrapped in one with the defaults.

    `to_input` turns a case's input into the runnable's, and `to_answer` its output into the answer.
    `config` and `context` are values, or functions of the case.
    `call="auto"` uses `ainvoke`, and `invoke` if that turns out to be unsupported before anything has run.
    """

    takes_state = True

    def __init__(
        self,
        runnable: Any,
        *,
        to_input: Callable[[Any], Any] | None = None,
        to_answer: Callable[[Any], Any] | None = None,
        config: Mapping[str, Any] | Callable[[TestCase], Mapping[str, Any]] | None = None,
        context: object = None,
        call: Literal["auto", "invoke", "ainvoke"] = "auto",
    ) -> None:
        if call not in _CALL_STYLES:
            raise unknown("call style", call, _CALL_STYLES)
        if not hasattr(runnable, "invoke"):
            raise ProctorError(f"LangChainAgent needs a runnable, not a {type(runnable).__name__}.")
        self._runnable, self._to_input, self._to_answer = runnable, to_input, to_answer
        self._config, self._context = config, context
        core = unbound(runnable)
        self._graph: Any = core if is_graph(core) else None
        self._shape = InputShape(runnable)
        self._has_breakpoints = bool(self._graph and (core.interrupt_before_nodes or core.interrupt_after_nodes))
        self._may_fall_back = call == "auto"
        self.is_async = call == "ainvoke" or (call == "auto" and not prefers_invoke(core))
        self._use_ainvoke = self.is_async
        self.returns_whole_output = to_answer is None
        self.name = getattr(runnable, "name", None) or type(core).__name__

    def checks_inputs(self) -> bool:
        return bool(self._shape.keys) and not self._to_input

    def check(self, case: TestCase) -> None:
        shape = self._shape
        remembers = self._graph or shape.is_model or shape.has_messages or "chat_history" in shape.keys
        if (len(case.turns) > 1 or case.goal) and not remembers:
            raise ProctorError(
                "the runnable takes no messages, so it cannot follow a conversation. "
                "Wrap it in a function with a `history` parameter."
            )
        if self.checks_inputs():
            for message in case.inputs or [""]:
                shape.build(message, [])
        if case.state and not self._to_input:
            self._with_state(shape.build((case.inputs or [""])[0], []), case.state)

    async def respond(self, message: object, session: Session) -> object:
        thread = session.memory = session.memory or self._start(session)
        output = await self._invoke(self._input(message, thread, session), thread, session)
        for _ in range(MAX_RESUMES):
            interrupts = await self._interrupts(output, thread, session)
            if interrupts is None or session.approve is None or (not interrupts and not session.approve):
                break
            output = await self._invoke(_resume(interrupts, session.approve), thread, session)
        if self._graph:
            waiting_for = show(interrupts[0].value) if interrupts else "a breakpoint"
            session.recorder.set_paused_at(None if interrupts is None else waiting_for)
        state = thread.state = output.value if "GraphOutput" in class_names(output) else output
        if self._to_answer and interrupts is None:
            return self._to_answer(output)
        if isinstance(state, Mapping) and state.get("structured_response", UNSET) is None:
            session.recorder.note("structured_response is None: the model answered in prose.")
        return output

    def _start(self, session: Session) -> _Thread:
        case, runnable = session.case, self._runnable
        config = dict((self._config(case) if callable(self._config) else self._config) or {})
        config["configurable"] = {**config.get("configurable", {}), "thread_id": str(uuid.uuid4())}
        if not hasattr(runnable, "get_graph"):  # Not one of LangChain's own, so it may not take a config.
            return _Thread(runnable, {}, {})
        context = self._context(case) if callable(self._context) else self._context
        may_resume = case.approve is not None or any(turn.approve is not None for turn in case.turns)
        if runnable is self._graph and not runnable.checkpointer and (may_resume or self._has_breakpoints):
            from langgraph.checkpoint.memory import InMemorySaver

            runnable = runnable.copy({"checkpointer": InMemorySaver()})
        return _Thread(runnable, config, {} if context is None else {"context": context})

    def _input(self, message: object, thread: _Thread, session: Session) -> object:
        history = [] if self._graph else session.history()
        given = self._to_input(message) if self._to_input else self._shape.build(message, history)
        if session.case.state and not (self._graph and session.exchanges):  # A graph carries its state on by itself.
            return self._with_state(given, private_copy(session.case.state))
        if not isinstance(given, Mapping) or thread.state is None:
            return given
        if not self._graph or getattr(thread.runnable, "checkpointer", None):
            return given
        # With no checkpointer the graph forgets, so the last turn's state is handed back to it.
        state = {key: value for key, value in dict(thread.state).items() if key != "structured_response"}
        if "messages" in state and "messages" in given:
            return {**state, **given, "messages": [*state["messages"], *given["messages"]]}
        return {**state, **given}

    def _with_state(self, given: object, state: Mapping[str, object]) -> dict[str, object]:
        """Refuses a state that the runnable would drop, wholly or in part."""
        if not isinstance(given, Mapping):
            raise ProctorError("it has a `state`, and the runnable takes no mapping to put that in. Remove it.")
        if self._shape.keys and (dropped := [key for key in state if key not in self._shape.keys]):
            raise ProctorError(f"its `state` has {dropped}, and the agent takes the keys {self._shape.keys}.")
        merged = {**state, **given}
        for key in state.keys() & given.keys():
            if key != "messages":
                raise ProctorError(f"{key!r} is in both its `state` and its input. Keep one.")
            if state[key]:
                merged[key] = [*as_messages(state[key]), *as_messages(given[key])]
        return merged

    async def _invoke(self, given: object, thread: _Thread, session: Session) -> Any:
        arguments = (given, thread.config) if thread.config else (given,)
        if self._use_ainvoke:
            before = len(session.recorder.spans)
            try:
                return await session.wait(thread.runnable.ainvoke(*arguments, **thread.options))
            except NotImplementedError as error:
                new_spans = session.recorder.spans[before:]
                nothing_ran = all(isinstance(span, Node) for span in new_spans)
                if not (self._may_fall_back and nothing_ran and "async" in str(error).lower()):
                    raise
                for span in new_spans:
                    session.recorder.discard(span)
                self._use_ainvoke = False
                thread.config["configurable"]["thread_id"] = str(uuid.uuid4())
        return await session.call(functools.partial(thread.runnable.invoke, *arguments, **thread.options))

    async def _interrupts(self, output: object, thread: _Thread, session: Session) -> list["Interrupt"] | None:
        """What the graph is waiting for: None if it has finished, and an empty list at a breakpoint."""
        found = output.get("__interrupt__") if isinstance(output, Mapping) else getattr(output, "interrupts", None)
        if found and self._graph:
            return list(found)
        if not self._has_breakpoints:
            return None
        if self._use_ainvoke:
            snapshot = await session.wait(thread.runnable.aget_state(thread.config))
        else:
            snapshot = await session.call(thread.runnable.get_state, thread.config)
        return [] if snapshot.next else None


def _resume(interrupts: list["Interrupt"], approve: object) -> object:
    from langgraph.types import Command

    if not interrupts:
        return None
    return Command(resume={interrupt.id: _decision(interrupt.value, approve) for interrupt in interrupts})


def _decision(request: object, approve: object) -> object:
    """True and False are put in the words of LangChain's approval middleware, when it is the one that asks."""
    if not (isinstance(approve, bool) and isinstance(request, Mapping)):
        return private_copy(approve)
    decision = {"type": "approve" if approve else "reject"}
    if "action_requests" in request:
        return {"decisions": [decision] * len(request["action_requests"])}
    return decision if request.get("type") == "tool_approval" else approve
