"""A mock, ready to answer calls."""

import builtins
import contextlib
import copy
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from ..._util.classes import is_async
from ..._util.copies import private_copy
from ..._util.errors import ProctorError
from ..._util.imports import import_object
from ..._util.values import describe_error
from ...model.mocks import MockSpecs


class Mock:
    """Attempts share it, so it counts nothing itself."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self.times: int | None = spec.get("times")
        self.result = spec.get("returns")
        self.error = _load_error(spec["raises"]) if "raises" in spec else None
        self.function = _load_function(spec["function"]) if "function" in spec else None
        self.is_async = is_async(self.function)

    def bind(self, args: tuple[object, ...], offered: Mapping[str, object], call_id: str | None) -> Callable[[], Any]:
        """What answers one call. Raises TypeError if a function asks for an argument that the call lacks."""
        function = self.function
        if function is None:
            return self._raise if self.error else lambda: private_copy(self.result)
        signature = inspect.signature(function)
        parameters = signature.parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        keywords = {name: value for name, value in offered.items() if takes_all or name in parameters}
        if "tool_call_id" in parameters:
            keywords.setdefault("tool_call_id", call_id)
        bound = signature.bind(*(args if parameters else ()), **keywords)
        return lambda: function(*bound.args, **bound.kwargs)

    def _raise(self) -> NoReturn:
        error = self.error
        assert error
        with contextlib.suppress(Exception):  # A shared one would gather every attempt's traceback.
            error = copy.copy(error)
        raise error.with_traceback(None)


def load_mocks(specs: MockSpecs) -> dict[str, Mock]:
    mocks = {}
    for name, spec in specs.items():
        try:
            mocks[name] = Mock(spec)
        except ProctorError as error:
            raise ProctorError(f"The mock of {name}: {error}") from None
    return mocks


def _load_function(given: object) -> Callable[..., object]:
    function = _import(given, "function") if isinstance(given, str) else given
    if not callable(function):
        raise ProctorError(f"{given} is a {type(function).__name__}, which cannot be called. Name a function.")
    return function


def _load_error(given: object) -> Exception:
    """From an exception, its class, or text such as `TimeoutError` and `httpx:ConnectError: no route`."""
    if isinstance(given, Exception):
        return given
    kind, message = given, ""
    if isinstance(given, str):
        name, _, message = given.partition(": ")
        kind = _error_class(name)
    if not (isinstance(kind, type) and issubclass(kind, Exception)):
        raise ProctorError(
            f"{given!r} names no exception. Write TimeoutError, 'ToolException: Out of stock' or module:Class."
        )
    try:
        return kind(message or kind.__name__)
    except Exception as error:
        problem = f"a {kind.__name__} cannot be made from a message ({describe_error(error)})."
        raise ProctorError(f"{problem} Raise it in a function instead.") from None


def _error_class(name: str) -> object:
    if name == "ToolException":
        name = "langchain_core.tools:ToolException"
    if re.fullmatch(r"\w+(\.\w+)+", name):
        name = ":".join(name.rsplit(".", 1))
    if ":" in name or name.startswith("<"):
        return _import(name, "exception")
    return getattr(builtins, name, None)


def _import(reference: str, what: str) -> object:
    if reference.startswith("<"):
        raise ProctorError(f"the {what} {reference} cannot be imported. Pass it again from Python.")
    return import_object(reference, what)
