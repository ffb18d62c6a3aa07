"""Stops code that calls the function from which a guarded tool was made.

Any code may hold that function, so no wrapper could take its place. Its code is exchanged instead, and only while the
agent of an attempt that guards the tool may be running.
"""

import functools
import inspect
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple, TypeGuard
from weakref import WeakSet

from ..._util.values import is_plain, plain
from ..recorder import Recorder, current
from .guard import ToolGuard
from .running import current_tool_run

_lock = threading.Lock()
_users: Counter[FunctionType] = Counter()
_originals: WeakSet[FunctionType] = WeakSet()
"""The copies that hold the code of diverted functions."""

_KINDS = inspect.CO_COROUTINE | inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_PASSING_ON = {
    0: "return target(*args, **kwargs)",
    inspect.CO_COROUTINE: "return await target(*args, **kwargs)",
    inspect.CO_GENERATOR: "return (yield from target(*args, **kwargs))",
    inspect.CO_ASYNC_GENERATOR: """items = target(*args, **kwargs)
        try:
            async for item in items:
                yield item
        finally:
            await items.aclose()""",
}


class _Body(NamedTuple):
    """A function, and what a method or a partial has bound to it."""

    function: object
    args: tuple[object, ...] = ()
    keywords: Mapping[str, object] = {}

    def layers(self) -> Iterator["_Body"]:
        """Each function that a call passes through: those of decorators, then the one that they wrap."""
        outer, args, keywords = self
        if isinstance(outer, MethodType):
            outer = functools.partial(outer.__func__, outer.__self__)
        if isinstance(outer, functools.partial):
            yield from _Body(outer.func, outer.args + args, {**outer.keywords, **keywords}).layers()
            return
        if type(outer) is FunctionType:
            if outer not in _originals:
                yield self
        elif type(method := inspect.getattr_static(type(outer), "__call__", None)) is FunctionType:
            yield from _Body(method, (outer, *args), keywords).layers()
        if (inner := getattr(outer, "__dict__", {}).get("__wrapped__")) is not None:
            yield from _Body(inner, args, keywords).layers()

    def is_called_with(self, args: tuple[object, ...], keywords: Mapping[str, object]) -> bool:
        """With another object or other values bound, the same function is not this tool."""
        if not (self.args or self.keywords):
            return True
        assert callable(self.function)
        names = list(inspect.signature(self.function).parameters)
        bound = {**dict(zip(names, self.args, strict=False)), **self.keywords}
        given = {**dict(zip(names, args, strict=False)), **keywords}
        return all(_is_same(given.get(name, value), value) for name, value in bound.items())


def _is_same(given: object, bound: object) -> bool:
    return given is bound or (is_plain(given) and is_plain(bound) and given == bound)


def watch(recorder: Recorder, name: str, made_from: object) -> None:
    """Until the agent has ended. Outside an attempt that guards the tool, the function does what it did before."""
    for body in list(_Body(made_from).layers()):
        _watch_layer(recorder, name, body)


def _watch_layer(recorder: Recorder, name: str, body: _Body) -> None:
    function = body.function
    if not _can_divert(function) or (recorder.is_closed and not _was_abandoned(recorder)):
        return
    recorder.source(_tools).setdefault(function, []).append((name, body))
    with _lock:
        _users[function] += 1
        if _users[function] == 1:
            _divert(function)
    recorder.on_close(functools.partial(_restore, recorder, function))


def _can_divert(function: object) -> TypeGuard[FunctionType]:
    """A function of the standard library, such as `json.dumps`, has many callers who do not mean the tool."""
    if type(function) is not FunctionType:
        return False
    module = function.__globals__.get("__name__", "")
    return module.partition(".")[0] not in sys.stdlib_module_names


def _was_abandoned(recorder: Recorder) -> bool:
    """Its agent may be running still, and nothing tells when it ends."""
    return recorder.stopped is not None and recorder.stopped.status == "timeout"


def _tools(recorder: Recorder) -> dict[FunctionType, list[tuple[str, _Body]]]:
    """The name and the body of each guarded tool, by function."""
    return {}


def _divert(function: FunctionType) -> None:
    code = function.__code__
    original = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, function.__closure__)
    original.__kwdefaults__, original.__annotations__ = function.__kwdefaults__, function.__annotations__
    vars(original).update(vars(function))
    _originals.add(original)

    def call_checked(*args: object, **kwargs: object) -> object:
        _check(function, args, kwargs)
        return original(*args, **kwargs)

    vars(function)["__wrapped__"] = original  # LangChain reads its signature at every call.
    function.__code__ = _code_that_calls(call_checked, code)


def _restore(recorder: Recorder, function: FunctionType) -> None:
    if _was_abandoned(recorder):
        return
    with _lock:
        _users[function] -= 1
        if not _users[function]:
            del _users[function]
            original = vars(function)["__wrapped__"]
            function.__code__ = original.__code__
            if hasattr(original, "__wrapped__"):
                vars(function)["__wrapped__"] = original.__wrapped__
            else:
                del vars(function)["__wrapped__"]


def _code_that_calls(target: Callable[..., object], like: CodeType) -> CodeType:
    template = _template(len(like.co_freevars), like.co_flags & _KINDS)
    constants = tuple(target if constant == "TARGET" else constant for constant in template.co_consts)
    return template.replace(co_consts=constants, co_name=like.co_name)


@functools.cache
def _template(cells: int, kind: int) -> CodeType:
    """New code must have as many free variables as the function has cells, and be of its kind."""
    names = "".join(f"cell_{number}, " for number in range(cells))
    define = "async def" if kind in (inspect.CO_COROUTINE, inspect.CO_ASYNC_GENERATOR) else "def"
    source = f"""
def enclosing({names}):
    {define} call(*args, **kwargs):
        lambda: ({names})
        target = "TARGET"
        {_PASSING_ON[kind]}
    return call
"""
    namespace: dict[str, Any] = {}
    exec(compile(source, __file__, "exec"), namespace)
    code: CodeType = namespace["enclosing"](*range(cells)).__code__
    return code


def _check(function: FunctionType, args: tuple[object, ...], keywords: dict[str, object]) -> None:
    recorder, run = current.get(), current_tool_run.get()
    if recorder is None or not isinstance(guard := recorder.guard, ToolGuard):
        return
    running = (body for each in run.functions for body in _Body(each).layers()) if run else ()
    # A tool's arguments may override the keywords of its partial.
    if any(body.function is function and _Body(function, body.args).is_called_with(args, keywords) for body in running):
        return
    for name, body in recorder.source(_tools).get(function, ()):
        # Another tool may use it as a helper. That is no call of this tool, but it would run what a mock stands for.
        is_guarded = guard.has_mock(name) if run else guard.keeps_from_running(name)
        if is_guarded and body.is_called_with(args, keywords):
            own_args = args[len(body.args) :]
            own_keywords = {key: value for key, value in keywords.items() if key not in body.keywords}
            guard.stop_direct_call(name, plain({"input": own_args, **own_keywords} if own_args else own_keywords))
