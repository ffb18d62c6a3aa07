"""A function that builds a graph, in any of the forms that LangGraph's server accepts."""

import contextlib
import inspect
import re
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Mapping
from typing import TYPE_CHECKING, Any

from .._util.classes import class_names, name_of
from .._util.copies import private_copy
from .._util.errors import ProctorError
from .._util.imports import describe_failure
from .protocol import Agent, Session
from .sdks import is_sdk_agent, sdk_adapter

if TYPE_CHECKING:
    import asyncio

    from .._util.held import Held
    from .langchain.store import AttemptStore

BUILD_SECONDS = 120.0
_GRAPH_CLASSES = {"Runnable", "StateGraph"}
_CONTEXT_MANAGERS = {"_GeneratorContextManager", "AbstractAsyncContextManager"}
_GRAPH_TYPE = re.compile(r"\b(Compiled(State)?Graph|StateGraph|Pregel|Runnable)\b")
_BUILDS = re.compile(r"compile|create_\w*(agent|supervisor|swarm)|\w*graph|Agent")
_RUNS = re.compile(r"a?(invoke|stream|batch)|run|run_sync")


def is_factory(function: Callable[..., object]) -> bool:
    """Whether its signature or its code shows that it builds the agent, and so must not be given a question."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return False
    parameters = list(signature.parameters.values())
    if not parameters:
        return True
    if any(map(_is_runtime, parameters)):
        return len(parameters) <= 2
    if "RunnableConfig" in str(parameters[0].annotation):
        return len(parameters) == 1
    if [parameter.name for parameter in parameters] != ["config"]:
        return False
    inner = inspect.unwrap(function)  # An agent's input may be called `config` too.
    return _yields(inner) or bool(_GRAPH_TYPE.search(str(signature))) or _only_builds(inner)


def check_is_answer(output: object) -> None:
    """Raise ProctorError for what a factory returns. Its repr would pass any check for what must be absent."""
    if type(output) in (dict, list, int, float, bool):
        return
    if inspect.isgenerator(output) or inspect.isasyncgen(output):
        raise ProctorError("The agent returned a generator, which is no answer. Read it to its end, and return that.")
    if _is_built(output) or inspect.isfunction(output) or class_names(output) & _CONTEXT_MANAGERS:
        raise ProctorError(
            f"The agent returned a {type(output).__name__}, which is no answer. If it builds the agent, pass what it "
            "returns, or let it take either nothing or `config: RunnableConfig`."
        )


class GraphFactory(Agent):
    """A placeholder until `build` makes the agent. The factory gets `options` as its config's `configurable`."""

    is_async = True
    _configurable: Mapping[str, object] | None = None

    def __init__(
        self,
        function: Callable[..., object],
        options: Mapping[str, object] | None = None,
        store: "AttemptStore | None" = None,
        adapt: Callable[[Any], Agent] | None = None,
    ) -> None:
        self.name = name_of(function)
        self._function = function
        self._options = options or {}
        self._store = store
        self._adapt = adapt
        self._held: Held[object] | None = None
        self._agent: Agent | None = None
        self._lock = threading.Lock()

    def with_configurable(self, values: Mapping[str, object]) -> Agent:
        other = GraphFactory(self._function, {**self._options, **values}, self._store, self._adapt)
        other.name, other._configurable = self.name, values
        return other

    def build(self, loop: "asyncio.AbstractEventLoop | None") -> Agent:
        """Builds once, and again if the cases move to another event loop, since connections belong to one loop."""
        from .._util.loop import shared_loop

        loop = loop or shared_loop()
        with self._lock:
            if self._agent and (self._held is None or self._held.is_open_on(loop)):
                return self._agent
            self.close()
            try:
                agent = self._adapter(self._open(self._call(), loop))
                self._agent = agent.with_configurable(self._configurable) if self._configurable else agent
            except (Exception, SystemExit) as error:
                self.close()
                raise ProctorError(f"Cannot build the agent with {self.name}: {describe_failure(error)}") from None
            return self._agent

    def close(self) -> None:
        held, self._held, self._agent = self._held, None, None
        if held:
            held.close()

    async def respond(self, message: object, session: Session) -> object:
        raise ProctorError(f"The graph of {self.name} has not been built.")

    def _open(self, made: object, loop: "asyncio.AbstractEventLoop") -> object:
        from .._util.held import Held

        if _is_built(made):
            return made
        self._held = Held(_opened(made), loop)
        weakref.finalize(self, self._held.release)
        return self._held.wait(BUILD_SECONDS)

    def _call(self) -> object:
        arguments = {}
        for parameter in inspect.signature(self._function).parameters.values():
            if _is_runtime(parameter):
                arguments[parameter] = self._runtime()
            elif parameter.kind is not parameter.VAR_KEYWORD:
                arguments[parameter] = {"configurable": private_copy(dict(self._options)), "metadata": {}}
        if len(arguments) > 1 + any(map(_is_runtime, arguments)):
            raise ProctorError("a graph factory takes nothing, a RunnableConfig, a ServerRuntime, or one of each.")
        keywords = {each.name: arguments.pop(each) for each in list(arguments) if each.kind is each.KEYWORD_ONLY}
        return self._function(*arguments.values(), **keywords)

    def _runtime(self) -> object:
        from langgraph.store.memory import InMemoryStore

        from .langchain.private import server_runtime
        from .langchain.store import AttemptStore

        self._store = self._store or AttemptStore(InMemoryStore())
        return server_runtime(self._store)

    def _adapter(self, built: Any) -> Agent:
        if not _is_built(built):
            raise ProctorError(
                f"it returned a {type(built).__name__}, which is no graph. "
                "If it is the agent itself, it must take the input as its one required argument."
            )
        if adapter := sdk_adapter(built):
            return adapter
        from .langchain.runnable import LangChainAgent

        if "StateGraph" in class_names(built):
            built = built.compile()
        if self._store and "Pregel" in class_names(built):
            from .langchain.store import with_fresh_stores

            built = with_fresh_stores(built, self._store)
        return (self._adapt or LangChainAgent)(built)


@contextlib.asynccontextmanager
async def _opened(made: Any) -> AsyncIterator[object]:
    """The graph in an awaitable, a context manager or a generator, sync or async."""
    if inspect.isawaitable(made):
        made = await made
    if inspect.isasyncgen(made):
        made = contextlib.asynccontextmanager(lambda generator: generator)(made)
    elif inspect.isgenerator(made):
        made = contextlib.contextmanager(lambda generator: generator)(made)
    async with contextlib.AsyncExitStack() as stack:
        if _is_built(made):
            yield made
        elif isinstance(made, contextlib.AbstractAsyncContextManager):
            yield await stack.enter_async_context(made)
        elif isinstance(made, contextlib.AbstractContextManager):
            yield stack.enter_context(made)
        else:
            yield made


def _is_built(value: object) -> bool:
    return bool(class_names(value) & _GRAPH_CLASSES) or is_sdk_agent(value)


def _only_builds(function: object) -> bool:
    """Its code names a graph or a way to build one, and no way to run one."""
    names = function.__code__.co_names if inspect.isfunction(function) else ()
    return any(map(_BUILDS.fullmatch, names)) and not any(map(_RUNS.fullmatch, names))


def _is_runtime(parameter: inspect.Parameter) -> bool:
    return "ServerRuntime" in str(parameter.annotation) or "_ExecutionRuntime" in str(parameter.annotation)


def _yields(function: object) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
