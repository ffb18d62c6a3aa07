"""A graph on a LangGraph server as an agent."""

import asyncio
from collections.abc import Mapping
from typing import Any

from langgraph.pregel.remote import RemoteException, RemoteGraph
from langgraph.types import Interrupt

from ..._util.errors import ProctorError
from ...tracing.remote.objects import as_error
from ...tracing.remote.run import RemoteRun
from ...tracing.remote.schemas import Schemas
from ...tracing.remote.work import RemoteWork
from ..protocol import Agent, Session
from .parts import unbound
from .runnable import GraphThread, LangChainAgent
from .servers import find_schemas


class RemoteGraphAgent(LangChainAgent):
    """Takes the options of LangChainAgent. The server keeps the state, in a thread that is new for each attempt."""

    is_recordable = False
    allows_fixture = False
    _schemas: Schemas | None = None

    def __init__(self, runnable: Any, **options: Any) -> None:
        remote = unbound(runnable)
        if not isinstance(remote, RemoteGraph):
            raise ProctorError(f"RemoteGraphAgent needs a RemoteGraph, not a {type(remote).__name__}.")
        if remote.client is None and remote.sync_client is None:
            raise ProctorError(f"The RemoteGraph {remote.name} has no server. Give it a `url`.")
        super().__init__(runnable, **{"call": "invoke" if remote.client is None else "ainvoke", **options})
        self._graph = remote
        self.has_final_state = True

    def with_configurable(self, values: Mapping[str, object]) -> Agent:
        """The server builds the graph's context from these values."""
        if self._context is not None:
            raise ProctorError("A LangGraph server does not take both a context and configurable. Keep one.")
        return super().with_configurable(values)

    def connect(self, loop: asyncio.AbstractEventLoop | None) -> Agent:
        if self._schemas:
            return self
        schemas = find_schemas(self._graph, loop)
        # We read the output by its keys, so events are worth having even if they bring the whole state.
        self._schemas = Schemas(output=[], state=[]) if schemas.inner_keys is None else schemas
        state = ["messages"] if schemas.state is None else [key for key in schemas.state if key != "__end__"]
        self._shape.keys = state if schemas.input is None else schemas.input
        if not self._to_answer and schemas.state is not None:
            self._output.keys = state if schemas.output is None else schemas.output
            self._output.is_state = bool(state) and set(self._output.keys) == set(state)
        return self

    def _start(self, session: Session) -> GraphThread:
        if self._schemas:
            session.recorder.source(RemoteWork).schemas[self._graph] = self._schemas
        return super()._start(session)

    def _input(self, message: object, thread: GraphThread, session: Session) -> object:
        thread.state = None  # The server has it, so it is not handed back.
        return super()._input(message, thread, session)

    async def _invoke(self, given: object, thread: GraphThread, session: Session) -> Any:
        try:
            output = await super()._invoke(given, thread, session)
        except RemoteException as error:
            raise as_error(error.args[0]) from None
        run = _latest_run(session)
        if run.events.has_begun:
            is_cut = not run.events.has_ended
        else:
            is_cut = output is None and not run.is_paused
        if is_cut:
            raise ConnectionError(f"The stream of {self.name} ended before its run had. It may have been cancelled.")
        return output

    async def _interrupts(self, output: object, thread: GraphThread, session: Session) -> list[Interrupt] | None:
        run = _latest_run(session)
        return [Interrupt(each.get("value"), each["id"]) for each in run.interrupts] if run.is_paused else None


def _latest_run(session: Session) -> RemoteRun:
    run = session.recorder.source(RemoteWork).runs[-1]
    assert isinstance(run, RemoteRun)
    return run
