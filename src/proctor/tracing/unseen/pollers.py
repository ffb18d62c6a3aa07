"""Tells a thread that only polls from one that may yet call a model or a tool, by all that its code can reach."""

import dis
import inspect
import io
import logging
import pathlib
import re
import threading
import traceback
from collections import deque
from collections.abc import Container, Iterator
from types import BuiltinMethodType, CodeType, FrameType, FunctionType, MethodType, ModuleType

_INERT_MODULES = {
    *("builtins", "collections", "copy", "datetime", "gc", "glob", "hashlib", "io", "_io", "itertools", "json"),
    *("logging", "math", "pathlib", "psutil", "random", "re", "resource", "statistics", "time", "_thread"),
    *("posixpath", "ntpath", "genericpath", "loguru", "structlog"),
}
"""Nothing in them calls a model, or any code that it was not handed."""
_INERT_NAMES = {
    "os": r"(?!system|popen|exec|fork|startfile|\w*spawn)\w+",
    "sys": r"stderr|stdout|path",
    "shutil": r"disk_usage",
    **dict.fromkeys(("httpx", "httpx2", "requests"), r"get|head|post|close|headers|exceptions|\w+(Error|Exception)"),
}
"""What may be used of other modules, and of their objects."""
_REACHES_ANYTHING = {"eval", "exec", "getattr", "globals", "vars", "__import__", "__dict__"}
_HEARTBEAT = re.compile(r".*/(heart_?beat|healthz?|ping|keep-?alive|metrics)/?")
_INERT_TYPES = (threading.Event, logging.Logger, pathlib.PurePath, io.IOBase)
_MOST_VALUES = 2000
_MISSING = object()


def only_polls(frame: FrameType, tools: Container[str]) -> bool:
    """`frame` is the thread's innermost. `tools` are names of functions that do work whatever they hold."""
    frames, reach = list(_own_frames(frame)), _Reach(tools)
    try:
        return bool(frames) and all(map(reach.is_inert_frame, frames))
    except (RuntimeError, ValueError):  # Something changed meanwhile, is nested too deeply, or is still unbound.
        return False


def _own_frames(innermost: FrameType) -> Iterator[FrameType]:
    """Each counts, since nothing but the stack may hold a job that was taken off a list."""
    for frame, _ in reversed(list(traceback.walk_stack(innermost))):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in _INERT_MODULES or package in _INERT_NAMES:
            return
        if package not in ("threading", "proctor") or frame.f_code is threading.Timer.run.__code__:
            yield frame


class _Reach:
    def __init__(self, tools: Container[str]) -> None:
        self._tools = tools
        self._seen: dict[tuple[int, frozenset[str]], object] = {}
        self._names: frozenset[str] = frozenset()
        """Every global and attribute that the code so far names. Any of it may be handed any of the values."""

    def is_inert_frame(self, frame: FrameType) -> bool:
        """What a function names may be looked up on a value that was passed before, so those are gone over again."""
        if frame.f_code.co_name in self._tools:
            return False
        while True:
            known = self._names
            if not self._is_inert_body(frame.f_code, frame.f_globals, list(frame.f_locals.values())):
                return False
            if known == self._names:
                return True

    def _is_inert_body(self, code: CodeType, variables: dict[str, object], values: list[object]) -> bool:
        steps = list(_instructions(code))
        names = {step.argval for step in steps if step.opcode in dis.hasname}
        imports = {step.argval for step in steps if step.opname == "IMPORT_NAME"}
        if names & _REACHES_ANYTHING or not imports <= _INERT_MODULES:
            return False
        used = [variables.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"]
        if "post" in names and not _posts_a_heartbeat(steps, [*values, *used]):
            return False
        self._names |= names
        return all(map(self._is_inert, [*values, *used]))

    def _is_inert(self, value: object) -> bool:
        if isinstance(value, (str, bytes, int, float, *_INERT_TYPES)) or (id(value), self._names) in self._seen:
            return True
        self._seen[id(value), self._names] = value
        if len(self._seen) > _MOST_VALUES:
            return False
        if isinstance(value, dict | list | tuple | set | frozenset | deque):
            return all(map(self._is_inert, list(value.values() if isinstance(value, dict) else value)))
        if isinstance(value, MethodType):
            return self._is_inert(value.__self__) and self._is_inert(value.__func__)
        if isinstance(value, BuiltinMethodType) and isinstance(value.__self__, dict | list | set):
            return self._is_inert(value.__self__)
        if isinstance(value, Iterator):  # Such as a model's stream.
            return False
        package = _package_of(value)
        if callable(value) and getattr(value, "__name__", "") == "post" and "post" not in self._names:
            return False
        if allowed := _INERT_NAMES.get(package):
            names = [getattr(value, "__name__", "")] if callable(value) else dict(self._attributes(value))
            return all(re.fullmatch(allowed, name) for name in names)
        if package in _INERT_MODULES:
            return True
        if isinstance(value, FunctionType):
            return self._is_inert_function(value)
        if callable(value):
            return False
        return all(self._is_inert(each) for _, each in self._attributes(value))

    def _is_inert_function(self, function: FunctionType) -> bool:
        if function.__name__ in self._tools:
            return False
        held = [cell.cell_contents for cell in function.__closure__ or ()]
        defaults = [function.__defaults__, function.__kwdefaults__]
        return self._is_inert_body(function.__code__, function.__globals__, [*held, *defaults])

    def _attributes(self, value: object) -> Iterator[tuple[str, object]]:
        """Those that are named, or that Python calls by itself. No code of the value's runs."""
        for name in (*self._names, "__getattr__", "__enter__", "__exit__", "__next__"):
            found = inspect.getattr_static(value, name, _MISSING)
            if found is not _MISSING and (name in self._names or _package_of(value) not in _INERT_NAMES):
                yield name, _behind(found, value)


def _posts_a_heartbeat(steps: list[dis.Instruction], values: list[object]) -> bool:
    """Whether the code has one `post`, and names the address of a heartbeat."""
    texts = [each for each in (*values, *(step.argval for step in steps)) if isinstance(each, str)]
    posts = sum(step.argval == "post" for step in steps)
    return posts == 1 and any(map(_HEARTBEAT.fullmatch, texts))


def _behind(attribute: object, owner: object) -> object:
    if isinstance(attribute, property):
        return attribute.fget
    if inspect.ismemberdescriptor(attribute):
        return getattr(owner, attribute.__name__, None)
    return attribute.__func__ if isinstance(attribute, staticmethod | classmethod) else attribute


def _package_of(value: object) -> str:
    if isinstance(value, ModuleType):
        module = value.__name__
    elif inspect.isroutine(value) or isinstance(value, type):
        module = getattr(value, "__module__", None) or ""
    else:
        module = type(value).__module__
    return "os" if module in ("posix", "nt") else module.partition(".")[0]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)
