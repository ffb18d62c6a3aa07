"""A LangChain runnable as an agent: a chain, a chat model, `create_agent`, or any LangGraph graph."""

import sys
import uuid
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, Literal

from msgspec import UNSET

from ..._util.classes import class_names
from ..._util.copies import private_copy
from ..._util.errors import ProctorError, unknown
from ..._util.values import describe_error, show
from ...model.answers import fields_in
from ...model.case import TestCase
from ...model.states import Fields
from ...model.trace import AnySpan, Message, Node
from ...tracing.remote.cleanup import new_thread_id
from ...tracing.remote.hook import REMOTE_MODULE
from ..fixture import using_fixture
from ..protocol import MAX_RESUMES, Agent, Session, has_several_turns
from .call_style import prefers_invoke
from .called_graphs import GraphMemory
from .context import FixtureContext, context_from, has_bound_context
from .inputs import InputShape
from .interrupts import can_resume, resume_input
from .memory import has_memory, with_fresh_memory
from .outputs import OutputShape, adds_to_input
from .parts import fields_of, is_graph, layers, parts_of, replaced, unbound, with_parts

if TYPE_CHECKING:
    import asyncio

    from langgraph.types import Interrupt

_CALL_STYLES = ("auto", "invoke", "ainvoke")
_KEYS_OF_ONE_TURN = {"structured_response", "jump_to"}


class GraphThread:
    """One attempt's conversation with the runnable."""

    def __init__(self, runnable: Any, config: dict[str, Any]) -> None:
        self.runnable = runnable
        self.config = config
        self.options: dict[str, Any] = {}
        self.fixture: FixtureContext | None = None
        self.state: Any = None
        """The output of the last turn."""
        self.calls = 0

    def invoke(self, given: object) -> Any:
        return self.runnable.invoke(*self._arguments(given), **self.options)

    def ainvoke(self, given: object) -> Any:
        return self.runnable.ainvoke(*self._arguments(given), **self.options)

    def _arguments(self, given: object) -> tuple[object, ...]:
        return (given, self.config) if self.config else (given,)


class LangChainAgent(Agent):
    """A runnable with options. One that is passed as an agent by itself is wrapped in this, with the defaults.

    `to_input` turns a case's input into the runnable's, and `to_answer` its output into the answer.
    `config` and `context` are values, or functions of the case. With no `context`, a graph gets the fixture as one.
    `call="auto"` uses `ainvoke`, and `invoke` if that turns out to be unsupported before a model or a tool has run.
    A graph has a fresh store for each attempt. With `share_store`, all attempts use the one it was compiled with.
    """

    takes_state = True
    _has_connected = False
    _configurable: Mapping[str, object] = {}

    def __init__(
        self,
        runnable: Any,
        *,
        to_input: Callable[[Any], Any] | None = None,
        to_answer: Callable[[Any], Any] | None = None,
        config: Mapping[str, Any] | Callable[[TestCase], Mapping[str, Any]] | None = None,
        context: object = None,
        call: Literal["auto", "invoke", "ainvoke"] = "auto",
        share_store: bool = False,
    ) -> None:
        if call not in _CALL_STYLES:
            raise unknown("call style", call, _CALL_STYLES)
        if not hasattr(runnable, "invoke"):
            raise ProctorError(f"LangChainAgent needs a runnable, not a {type(runnable).__name__}.")
        parts = list(parts_of(runnable))
        self._has_memory = any(map(has_memory, parts))
        self._has_cache = any(map(_has_cache, parts))
        self._stand_ins: dict[int, Callable[[], object]] = {}
        if any(map(is_graph, parts)) and not share_store:
            from .store import stand_ins, with_fresh_stores

            runnable = with_fresh_stores(runnable)
            self._stand_ins = stand_ins(runnable)
        self._runnable, self._to_input, self._to_answer = runnable, to_input, to_answer
        self._config, self._context = config, context
        self._shares_store = share_store
        core = unbound(runnable)
        self._graph: Any = core if is_graph(core) else None
        self._shape = InputShape(runnable)
        self._keeps_history = self._has_memory or bool(self._shape.session_keys)
        self._output = OutputShape(None if to_answer else self._graph)
        self._adds_to_input = not to_answer and adds_to_input(core)
        self._has_breakpoints = bool(self._graph and (core.interrupt_before_nodes or core.interrupt_after_nodes))
        self.has_final_state = bool(self._graph)
        self._may_fall_back = call == "auto"
        self.is_async = call == "ainvoke" or (call == "auto" and not prefers_invoke(core))
        self._use_ainvoke = self.is_async
        self.returns_whole_output = to_answer is None
        self.name = getattr(runnable, "name", None) or type(core).__name__

    def with_configurable(self, values: Mapping[str, object]) -> Agent:
        if not hasattr(self._runnable, "get_graph") or "BaseLanguageModel" in class_names(unbound(self._runnable)):
            return super().with_configurable(values)
        other: LangChainAgent = replaced(self, _configurable=values)
        return other

    def connect(self, loop: "asyncio.AbstractEventLoop | None") -> Agent:
        """A graph may have nodes that are graphs on a server."""
        if REMOTE_MODULE in sys.modules and not self._has_connected:
            from .servers import find_schemas, remote_graphs_in

            for remote in remote_graphs_in(self._runnable):
                find_schemas(remote, loop)
            self._has_connected = True
        return self

    def prepare(self) -> None:
        """Values that are meant for the context must make one, or the graph would run without them."""
        schema = getattr(self._graph, "context_schema", None)
        if not (self._configurable and schema) or self._context is not None or has_bound_context(self._runnable):
            return
        try:
            context_from(self._configurable, schema)
        except (TypeError, ValueError) as error:
            if self._configurable.keys() & fields_of(schema):
                raise ProctorError(f"configurable does not fit the graph's context: {describe_error(error)}") from None

    @property
    def output_keys(self) -> Collection[str]:  # type: ignore[override]
        return self._output.keys

    def is_state(self, keys: Collection[str]) -> bool:
        return self._adds_to_input or (self._output.is_state and set(keys) <= set(self._output.keys))

    def possible_answers(self, case: TestCase) -> Fields:
        if self._to_input or len(self._output.possible_answers(())) < 2:
            return ()
        return self._output.possible_answers([*fields_in(self._first_input(case)), *(case.state or ())])

    def checks_inputs(self) -> bool:
        return bool(self._shape.keys) and not self._to_input

    def check(self, case: TestCase) -> None:
        shape = self._shape
        takes_messages = shape.is_model or shape.has_messages or "chat_history" in shape.keys
        if has_several_turns(case) and not (self._keeps_history or self._graph or takes_messages):
            raise ProctorError(
                "the runnable takes no messages, so it cannot follow a conversation. "
                "Wrap it in a function with a `history` parameter."
            )
        if self.checks_inputs():
            for message in case.inputs or [""]:
                shape.build(message, [], case.key_of_input)
        if case.state and not self._to_input:
            shape.with_state(self._first_input(case), case.state)

    async def respond(self, message: object, session: Session) -> object:
        with using_fixture(session.fixture):
            thread = session.memory = session.memory or self._start(session)
            given = self._input(message, thread, session)
        output = await self._invoke(given, thread, session)
        for _ in range(MAX_RESUMES):
            interrupts = await self._interrupts(output, thread, session)
            if interrupts is None or not can_resume(interrupts, session.approve):
                break
            output = await self._invoke(resume_input(interrupts, session.approve), thread, session)
        state = thread.state = output.value if "GraphOutput" in class_names(output) else output
        if self._graph:
            waiting_for = show(interrupts[0].value) if interrupts else "a breakpoint"
            session.recorder.paused_at = None if interrupts is None else waiting_for
            session.final_state = state
        if thread.fixture:
            thread.fixture.write_back()
        if self._to_answer and interrupts is None:
            with using_fixture(session.fixture):
                return self._to_answer(output)
        if isinstance(state, Mapping) and state.get("structured_response", UNSET) is None:
            session.recorder.note("structured_response is None: the model answered in prose.")
        return output

    def _start(self, session: Session) -> GraphThread:
        case = session.case
        config = dict((self._config(case) if callable(self._config) else self._config) or {})
        config["configurable"] = {
            **self._session_ids(),
            **config.get("configurable", {}),
            **private_copy(self._configurable),
            "thread_id": new_thread_id(session.recorder),
        }
        if not hasattr(self._runnable, "get_graph"):  # Not one of LangChain's own, so it may not take a config.
            return GraphThread(self._runnable, {})
        thread = GraphThread(self._runnable, config)
        self._isolate(thread, session)
        self._set_context(thread, session)
        if thread.runnable is self._graph and self._needs_checkpointer(case):
            from langgraph.checkpoint.memory import InMemorySaver

            thread.runnable = self._graph.copy({"checkpointer": InMemorySaver()})
        return thread

    def _isolate(self, thread: GraphThread, session: Session) -> None:
        """Give the attempt a store, a chain's memory and a node cache that no other attempt has used."""
        if self._shares_store:
            session.recorder.source(GraphMemory).shares_stores = True
        elif self._stand_ins:
            session.recorder.source(GraphMemory).stand_ins = self._stand_ins
        if self._has_memory:
            thread.runnable = with_parts(thread.runnable, with_fresh_memory)
        if self._has_cache:  # A hit would hide the node's calls from every attempt but the first.
            from .private import fresh_cache

            thread.config["configurable"].update(fresh_cache())

    def _set_context(self, thread: GraphThread, session: Session) -> None:
        if self._context is None and self._graph and session.fixture is not UNSET:
            schema = getattr(self._graph, "context_schema", None)
            thread.fixture = FixtureContext(session.fixture, schema, session.recorder)
            context = thread.fixture.value
        else:
            context = self._context(session.case) if callable(self._context) else self._context
            if context is None:
                context = self._default_context(session)
        if context is not None:
            thread.options["context"] = context

    def _needs_checkpointer(self, case: TestCase) -> bool:
        if not is_graph(self._graph) or self._graph.checkpointer:
            return False
        may_resume = case.approve is not None or any(turn.approve is not None for turn in case.turns)
        return may_resume or self._has_breakpoints or self._forgets_state(case)

    def _session_ids(self) -> dict[str, str]:
        """For a RunnableWithMessageHistory, unless it has been bound to a session."""
        if not self._shape.session_keys:
            return {}
        configs = (vars(layer).get("config", {}) for layer in layers(self._runnable))
        bound = {key for config in configs for key in config.get("configurable", ())}
        return {key: str(uuid.uuid4()) for key in self._shape.session_keys if key not in bound}

    def _default_context(self, session: Session) -> object:
        if not is_graph(self._graph) or has_bound_context(self._runnable):
            return None
        try:
            return context_from(self._configurable, self._graph.context_schema)
        except (TypeError, ValueError):
            session.recorder.note("The graph ran with no context, because a field of its context has no default.")
            return None

    def _forgets_state(self, case: TestCase) -> bool:
        """Whether handing the last turn's output back to the graph would not restore its state."""
        if not has_several_turns(case):
            return False
        builder = getattr(self._graph, "builder", None)
        if builder is None:
            return self._shape.takes_previous
        handed_back = set(self._shape.keys).intersection(fields_of(builder.output_schema))
        return not builder.channels.keys() <= handed_back | _KEYS_OF_ONE_TURN

    def _history(self, session: Session) -> list[Message]:
        """The earlier turns, for a runnable that does not keep them itself."""
        shape = self._shape
        is_forgetful_entrypoint = shape.is_model and not shape.takes_previous
        if self._keeps_history or (self._graph and not is_forgetful_entrypoint):
            return []
        return session.history()

    def _first_input(self, case: TestCase) -> object:
        """A simulated user's first message is not known yet, so an empty text stands in for it."""
        message = case.inputs[0] if case.inputs else ""
        return self._shape.build(message, [], case.key_of_input)

    def _input(self, message: object, thread: GraphThread, session: Session) -> object:
        if self._to_input:
            given = self._to_input(message)
        else:
            given = self._shape.build(message, self._history(session), session.case.key_of_input)
            given = self._shape.with_question(given, message, session.case.state or ())
        if session.case.state and not (self._graph and session.exchanges):  # A graph carries its state on by itself.
            return self._shape.with_state(given, private_copy(session.case.state))
        if not isinstance(given, Mapping) or thread.state is None:
            return given
        if not self._graph or getattr(thread.runnable, "checkpointer", None):
            return given
        # With no checkpointer the graph forgets, so the last turn's state is handed back to it.
        state = {key: value for key, value in dict(thread.state).items() if key != "structured_response"}
        if "messages" in state and "messages" in given:
            return {**state, **given, "messages": [*state["messages"], *given["messages"]]}
        return {**state, **given}

    async def _invoke(self, given: object, thread: GraphThread, session: Session) -> Any:
        thread.calls += 1
        if self._use_ainvoke:
            before = len(session.recorder.spans)
            try:
                return await session.wait(thread.ainvoke(given))
            except NotImplementedError as error:
                spans = session.recorder.spans[before:]
                called_nothing = all(isinstance(span, Node) for span in spans)
                if not (self._may_fall_back and called_nothing and "async" in str(error).lower()):
                    raise
                self._use_ainvoke = False
                given = self._undo_call(given, spans, thread, session)
        return await session.call(thread.invoke, given)

    def _undo_call(self, given: object, spans: list[AnySpan], thread: GraphThread, session: Session) -> object:
        """Get ready to repeat a call that `ainvoke` could not finish, and return the input for that."""
        is_first_call = thread.calls == 1
        if is_first_call and thread.config:  # A checkpointer may have saved the input, so start on a new thread.
            thread.config["configurable"]["thread_id"] = new_thread_id(session.recorder)
        if is_first_call or not _has_checkpointer(thread.runnable):
            _discard(spans, session)
            return given
        if not self._graph:
            remedy = 'Pass LangChainAgent(runnable, call="invoke").'
            raise ProctorError(f"A part of {self.name} cannot be called with ainvoke. {remedy}")
        # A new thread would lose the conversation, so the graph goes on from its last checkpoint.
        _discard([span for span in spans if span.error], session)
        return None

    async def _interrupts(self, output: object, thread: GraphThread, session: Session) -> list["Interrupt"] | None:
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


def _has_cache(part: Any) -> bool:
    if not is_graph(part):
        return False
    graphs = [part, *(graph for _, graph in part.get_subgraphs(recurse=True))]
    return any(getattr(graph, "cache", None) is not None for graph in graphs)


def _has_checkpointer(runnable: Any) -> bool:
    return any(is_graph(part) and part.checkpointer for part in parts_of(runnable))


def _discard(spans: list[AnySpan], session: Session) -> None:
    for span in spans:
        session.recorder.discard(span)
