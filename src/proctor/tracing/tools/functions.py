"""Stops code that calls the function from which a guarded tool was made.

Any code may hold that function, so no wrapper could take its place. Its code is exchanged instead, and only while the
agent of an attempt that guards the tool may be running.
"""

import functools
import inspect
import sys
import threading
from collections import Counter
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, TypeGuard

from ..._util.values import plain
from ..recorder import Recorder, current
from .guard import ToolGuard
from .running import current_tool_run

_lock = threading.Lock()
_users: Counter[FunctionType] = Counter()


def watch(recorder: Recorder, name: str, function: object) -> None:
    """Until the agent has ended. Outside an attempt that guards the tool, the function does what it did before."""
    if not _can_divert(function) or (recorder.is_closed and not _was_abandoned(recorder)):
        return
    recorder.source(_names).setdefault(function, set()).add(name)
    with _lock:
        _users[function] += 1
        if _users[function] == 1:
            _divert(function)
    recorder.on_close(functools.partial(_restore, recorder, function))


def _can_divert(function: object) -> TypeGuard[FunctionType]:
    """A function of the standard library, such as `json.dumps`, has many callers who do not mean the tool."""
    if type(function) is not FunctionType or inspect.isgeneratorfunction(function):
        return False
    module = function.__globals__.get("__name__", "")
    return not inspect.isasyncgenfunction(function) and module.partition(".")[0] not in sys.stdlib_module_names


def _was_abandoned(recorder: Recorder) -> bool:
    """Its agent may be running still, and nothing tells when it ends."""
    return recorder.stopped is not None and recorder.stopped.status == "timeout"


def _names(recorder: Recorder) -> dict[FunctionType, set[str]]:
    """Of the guarded tools, by function."""
    return {}


def _divert(function: FunctionType) -> None:
    code = function.__code__
    original = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, function.__closure__)
    original.__kwdefaults__, original.__annotations__ = function.__kwdefaults__, function.__annotations__
    vars(original).update(vars(function))

    def call_checked(*args: object, **kwargs: object) -> object:
        _check(function, {"input": args, **kwargs} if args else kwargs)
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
            function.__code__ = vars(function)["__wrapped__"].__code__
            original = vars(function).pop("__wrapped__")
            if hasattr(original, "__wrapped__"):
                vars(function)["__wrapped__"] = original.__wrapped__


def _code_that_calls(target: Callable[..., object], like: CodeType) -> CodeType:
    template = _template(len(like.co_freevars), is_async=bool(like.co_flags & inspect.CO_COROUTINE))
    constants = tuple(target if constant == "TARGET" else constant for constant in template.co_consts)
    return template.replace(co_consts=constants, co_name=like.co_name)


@functools.cache
def _template(cells: int, *, is_async: bool) -> CodeType:
    """New code must have as many free variables as the function has cells."""
    names = "".join(f"cell_{number}, " for number in range(cells))
    define, wait = ("async def", "await") if is_async else ("def", "")
    source = f"""
def enclosing({names}):
    {define} call(*args, **kwargs):
        lambda: ({names})
        target = "TARGET"
        return {wait} target(*args, **kwargs)
    return call
"""
    namespace: dict[str, Any] = {}
    exec(compile(source, __file__, "exec"), namespace)
    code: CodeType = namespace["enclosing"](*range(cells)).__code__
    return code


def _check(function: FunctionType, arguments: dict[str, object]) -> None:
    recorder, run = current.get(), current_tool_run.get()
    if recorder is None or not isinstance(guard := recorder.guard, ToolGuard) or (run and function in run.functions):
        return
    for name in recorder.source(_names).get(function, ()):
        # Another tool may use it as a helper. That is no call of this tool, but it would run what a mock stands for.
        if guard.has_mock(name) if run else guard.keeps_from_running(name):
            guard.stop_direct_call(name, plain(arguments))
