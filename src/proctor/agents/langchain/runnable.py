"""A LangChain runnable as an agent: a chain, a chat model, `create_agent`, or any LangGraph graph."""

import functools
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
from ...model.trace import Message, Node
from ...tracing.remote.cleanup import new_thread_id
from ...tracing.remote.hook import REMOTE_MODULE
from ..fixture import using_fixture
from ..protocol import MAX_RESUMES, Agent, Session
from .call_style import prefers_invoke
from .called_graphs import GraphMemory
from .fixture_context import FixtureContext
from .inputs import InputShape, as_messages, fields_of, is_graph, layers, unbound
from .memory import has_memory, with_fresh_memory
from .outputs import OutputShape, adds_to_input
from .parts import parts_of, replaced, with_parts

if TYPE_CHECKING:
    import asyncio

    from langgraph.types import Interrupt

_CALL_STYLES = ("auto", "invoke", "ainvoke")
_KEYS_OF_ONE_TURN = {"structured_response", "jump_to"}


class GraphThread:
    """One attempt's conversation with the runnable."""

    def __init__(
        self, runnable: Any, config: dict[str, Any], options: dict[str, Any], fixture: FixtureContext | None = None
    ) -> None:
        self.fixture = fixture
        self.runnable = runnable
        self.config = config
        self.options = options
        self.state: Any = None


class LangChainAgent(Agent):
    """Only needed when something has to be spelled out; a bare runnable is wrapped in one with the defaults.

    `to_input` turns a case's input into the runnable's, and `to_answer` its output into the answer.
    `config` and `context` are values, or functions of the case. With no `context`, a graph gets the fixture as one.
    `call="auto"` uses `ainvoke`, and `invoke` if that turns out to be unsupported before anything has run.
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
        if not (self._configurable and schema) or self._context is not None or self._has_bound_context():
            return
        try:
            self._made_context()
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
        given = self._shape.build((case.inputs or [""])[0], [], case.key_of_input)
        return self._output.possible_answers([*fields_in(given), *(case.state or ())])

    def checks_inputs(self) -> bool:
        return bool(self._shape.keys) and not self._to_input

    def check(self, case: TestCase) -> None:
        shape = self._shape
        takes_messages = shape.is_model or shape.has_messages or "chat_history" in shape.keys
        if _has_several_turns(case) and not (self._keeps_history or self._graph or takes_messages):
            raise ProctorError(
                "the runnable takes no messages, so it cannot follow a conversation. "
                "Wrap it in a function with a `history` parameter."
            )
        if self.checks_inputs():
            for message in case.inputs or [""]:
                shape.build(message, [], case.key_of_input)
        if case.state and not self._to_input:
            self._with_state(shape.build((case.inputs or [""])[0], [], case.key_of_input), case.state)

    async def respond(self, message: object, session: Session) -> object:
        with using_fixture(session.fixture):
            thread = session.memory = session.memory or self._start(session)
            given = self._input(message, thread, session)
        output = await self._invoke(given, thread, session)
        for _ in range(MAX_RESUMES):
            interrupts = await self._interrupts(output, thread, session)
            if interrupts is None or session.approve is None or (not interrupts and not session.approve):
                break
            output = await self._invoke(_resume(interrupts, session.approve), thread, session)
        if self._graph:
            waiting_for = show(interrupts[0].value) if interrupts else "a breakpoint"
            session.recorder.set_paused_at(None if interrupts is None else waiting_for)
        state = thread.state = output.value if "GraphOutput" in class_names(output) else output
        if self._graph:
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
        case, runnable = session.case, self._runnable
        config = dict((self._config(case) if callable(self._config) else self._config) or {})
        config["configurable"] = {**self._session_ids(), **config.get("configurable", {})}
        config["configurable"].update(private_copy(self._configurable))
        config["configurable"]["thread_id"] = new_thread_id(session.recorder)
        if not hasattr(runnable, "get_graph"):  # Not one of LangChain's own, so it may not take a config.
            return GraphThread(runnable, {}, {})
        if self._shares_store:
            session.recorder.source(GraphMemory).shares_stores = True
        elif self._stand_ins:
            session.recorder.source(GraphMemory).stand_ins = self._stand_ins
        if self._has_memory:
            runnable = with_parts(runnable, with_fresh_memory)
        if self._has_cache:  # A hit would hide the node's calls from every attempt but the first.
            from .private import fresh_cache

            config["configurable"].update(fresh_cache())
        context = self._context(case) if callable(self._context) else self._context
        if context is None:
            context = self._default_context(session)
        fixture = None
        if self._context is None and self._graph and session.fixture is not UNSET:
            fixture = FixtureContext(session.fixture, getattr(self._graph, "context_schema", None), session.recorder)
            context = fixture.value
        may_resume = case.approve is not None or any(turn.approve is not None for turn in case.turns)
        needs_checkpointer = may_resume or self._has_breakpoints or self._forgets_state(case)
        if runnable is self._graph and is_graph(runnable) and not runnable.checkpointer and needs_checkpointer:
            from langgraph.checkpoint.memory import InMemorySaver

            runnable = runnable.copy({"checkpointer": InMemorySaver()})
        return GraphThread(runnable, config, {} if context is None else {"context": context}, fixture)

    def _session_ids(self) -> dict[str, str]:
        """For a RunnableWithMessageHistory, unless it has been bound to a session."""
        if not self._shape.session_keys:
            return {}
        configs = (vars(layer).get("config", {}) for layer in layers(self._runnable))
        bound = {key for config in configs for key in config.get("configurable", ())}
        return {key: str(uuid.uuid4()) for key in self._shape.session_keys if key not in bound}

    def _default_context(self, session: Session) -> object:
        """As LangGraph's server makes it: of the `configurable` values that its schema declares, and its defaults."""
        if not is_graph(self._graph) or self._has_bound_context():
            return None
        try:
            return self._made_context()
        except (TypeError, ValueError):
            session.recorder.note("The graph ran with no context, because a field of its context has no default.")
            return None

    def _has_bound_context(self) -> bool:
        return any("context" in vars(layer).get("kwargs", ()) for layer in layers(self._runnable))

    def _made_context(self) -> object:
        schema, values = self._graph.context_schema, private_copy(dict(self._configurable))
        if schema is None:
            return values or None
        declared = fields_of(schema) if values else ()
        return schema(**{key: value for key, value in values.items() if key in declared})

    def _forgets_state(self, case: TestCase) -> bool:
        """Whether handing the last turn's output back to the graph would not restore its state."""
        if not _has_several_turns(case):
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

    def _input(self, message: object, thread: GraphThread, session: Session) -> object:
        if self._to_input:
            given = self._to_input(message)
        else:
            given = self._shape.build(message, self._history(session), session.case.key_of_input)
            given = self._shape.with_question(given, message, session.case.state or ())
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

    async def _invoke(self, given: object, thread: GraphThread, session: Session) -> Any:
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
                thread.config["configurable"]["thread_id"] = new_thread_id(session.recorder)
        return await session.call(functools.partial(thread.runnable.invoke, *arguments, **thread.options))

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


def _has_several_turns(case: TestCase) -> bool:
    return len(case.turns) > 1 or bool(case.goal)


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
