"""Everything that relies on LangChain's internals. tests/test_private_names.py fails when one of them moves."""

import functools
import inspect
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from langchain_core.language_models import BaseChatModel, BaseLanguageModel, BaseLLM
from langchain_core.outputs import ChatResult

Model = BaseLanguageModel[Any]
_STAND_IN = "_proctor_stand_in"


class Invocation(NamedTuple):
    model: Model
    prompt: Sequence[Any]
    """A chat model's messages, or a text-completion model's batch of texts."""
    stop: list[str] | None
    options: dict[str, Any]
    run_ids: list[uuid.UUID]
    run_manager: Any = None
    wants_events: bool = False
    """The model streams events of its own, in place of chunks."""


class Interceptor(Protocol):
    """Stands between LangChain and a model's own code, which `proceed` runs."""

    @property
    def skips_cache(self) -> bool: ...
    def generate(self, invocation: Invocation, proceed: Callable[[], Any]) -> Any: ...
    async def agenerate(self, invocation: Invocation, proceed: Callable[[], Awaitable[Any]]) -> Any: ...
    def stream(self, invocation: Invocation, proceed: Callable[[], Iterator[Any]]) -> Iterator[Any]: ...
    def astream(self, invocation: Invocation, proceed: Callable[[], AsyncIterator[Any]]) -> AsyncIterator[Any]: ...
    def see_cache_hit(self, invocation: Invocation, result: ChatResult) -> None: ...


def intercept_models(choose: Callable[[], Interceptor | None]) -> None:
    """From now on, ask `choose` at each call of any model.

    Every way to a model's `_generate` or `_stream` leads through one of these methods of the base classes. They are
    run on a copy of the model in which those two are replaced, so callbacks and events come from LangChain as usual.
    """
    entries: dict[type, list[str]] = {
        BaseChatModel: ["stream", "astream", "_generate_with_cache", "_agenerate_with_cache"],
        BaseLLM: ["stream", "astream", "generate", "agenerate", "_generate_helper", "_agenerate_helper"],
    }
    if hasattr(BaseChatModel, "_iter_v2_events"):  # Not in the first releases of 1.x.
        entries[BaseChatModel] += ["_iter_v2_events", "_aiter_v2_events"]
    for owner, names in entries.items():
        for name in names:
            setattr(owner, name, _intercepted(getattr(owner, name), choose))


def _intercepted(entry: Callable[..., Any], choose: Callable[[], Interceptor | None]) -> Callable[..., Any]:
    signature = inspect.signature(entry)

    def prepare(interceptor: Interceptor, *args: Any, **kwargs: Any) -> tuple["_StandIn", inspect.BoundArguments]:
        bound = signature.bind(*args, **kwargs)
        stand_in = _StandIn(interceptor, bound.arguments["self"], _run_ids(bound.arguments))
        bound.arguments["self"] = stand_in.copy
        return stand_in, bound

    def enter(*args: Any, **kwargs: Any) -> Any:
        if (interceptor := choose()) is None:
            return entry(*args, **kwargs)
        stand_in, bound = prepare(interceptor, *args, **kwargs)
        return stand_in.passing_on(entry(*bound.args, **bound.kwargs), bound.arguments)

    async def enter_async(*args: Any, **kwargs: Any) -> Any:
        if (interceptor := choose()) is None:
            return await entry(*args, **kwargs)
        stand_in, bound = prepare(interceptor, *args, **kwargs)
        return stand_in.passing_on(await entry(*bound.args, **bound.kwargs), bound.arguments)

    return functools.wraps(entry)(enter_async if inspect.iscoroutinefunction(entry) else enter)


def _run_ids(arguments: dict[str, Any]) -> list[uuid.UUID]:
    if "input" in arguments:  # A stream's run has not begun, so its id is chosen here.
        config = arguments.get("config") or {}
        arguments["config"] = {**config, "run_id": config.get("run_id") or _new_run_id()}
        return [arguments["config"]["run_id"]]
    managers = arguments.get("run_managers") or [arguments.get("run_manager")]
    return [manager.run_id for manager in managers if manager]


def _new_run_id() -> uuid.UUID:
    from langsmith import uuid7

    return uuid7()


class _StandIn:
    def __init__(self, interceptor: Interceptor, model: Any, run_ids: list[uuid.UUID]) -> None:
        outer = vars(model).get(_STAND_IN)
        self.model: Any = outer.model if outer else model
        self._outer: _StandIn | None = outer
        self._interceptor = interceptor
        self._run_ids = run_ids
        self.was_asked = False
        _ = self.model._serialized  # It is slow to make, and is kept by the object that makes it.
        self.copy = self.model.model_copy()
        replaced = vars(self.copy)
        replaced[_STAND_IN] = self
        replaced["_generate"] = self._method("_generate", interceptor.generate)
        replaced["_agenerate"] = self._method("_agenerate", interceptor.agenerate)
        for name, intercept in (("_stream", interceptor.stream), ("_astream", interceptor.astream)):
            replaced[name] = self._method(name, intercept)
            if getattr(self.model, native := f"{name}_chat_model_events", None):
                replaced[native] = self._method(native, intercept)
        # A text-completion model's cache answers part of a batch, and tells nobody which.
        if interceptor.skips_cache or isinstance(model, BaseLLM):
            replaced["cache"] = False

    def passing_on(self, result: Any, arguments: dict[str, Any]) -> Any:
        if isinstance(result, ChatResult) and not self.was_asked:
            asked = arguments["messages"], arguments.get("stop"), arguments.get("kwargs", {})
            self._interceptor.see_cache_hit(Invocation(self.model, *asked, self._run_ids), result)
        return result

    def _method(self, name: str, intercept: Callable[[Invocation, Any], Any]) -> Callable[..., Any]:
        def method(prompt: Any, stop: list[str] | None = None, run_manager: Any = None, **options: Any) -> Any:
            self.was_asked = True
            if self._outer:
                self._outer.was_asked = True
            own, arguments = getattr(self.model, name), {"stop": stop, **options}
            if run_manager and ("stream" in name or _takes_run_manager(getattr(own, "__func__", own))):
                arguments["run_manager"] = run_manager
            texts = [prompt] if isinstance(prompt, str) else prompt
            asked = Invocation(self.model, texts, stop, options, self._run_ids, run_manager, name.endswith("events"))
            return intercept(asked, functools.partial(own, prompt, **arguments))

        return method


@functools.lru_cache(maxsize=256)
def _takes_run_manager(function: Callable[..., object]) -> bool:
    return "run_manager" in inspect.signature(function).parameters


def identifying_parameters(model: Model) -> dict[str, Any]:
    return dict(model._identifying_params)


def reported_name(invocation: Invocation) -> str | None:
    model: Any = invocation.model
    name = model._get_ls_params(stop=invocation.stop, **invocation.options).get("ls_model_name")
    return name if isinstance(name, str) else None


def cache_key(invocation: Invocation) -> str:
    """How LangChain describes a model and its options to a cache."""
    model: Any = invocation.model
    if isinstance(model, BaseChatModel):
        return model._get_llm_string(stop=invocation.stop, **invocation.options)
    return str(sorted({**getattr(model, "_dict_for_compat", model.dict)(), "stop": invocation.stop}.items()))


def has_sync_only_tool_middleware(node: object) -> bool:
    """Whether a graph's tool node has a middleware with `wrap_tool_call` and no async twin."""
    return _holds_async_stub(getattr(node, "_awrap_tool_call", None))


def _holds_async_stub(wrapper: object) -> bool:
    if getattr(wrapper, "__qualname__", None) == "AgentMiddleware.awrap_tool_call":
        return True
    if inspect.isfunction(wrapper) and "_chain_async_tool_call_wrappers" in wrapper.__qualname__:
        return any(map(_holds_async_stub, inspect.getclosurevars(wrapper).nonlocals.values()))
    return False
