"""Mocks as users write them. They stay data until the process that runs the agent loads them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._util import secrets
from .._util.classes import placeholder_for
from .._util.errors import ProctorError, unknown
from .._util.imports import reference_to, relative_to
from .._util.values import plain, show

MockSpecs = dict[str, dict[str, Any]]
"""By the tool's name, one of `returns`, `raises` and `function`, and perhaps `times`."""

_ACTIONS = ("returns", "raises", "function")
_FORMS = "Write {returns: VALUE}, {raises: TimeoutError}, a function, or a reference such as mocks.py:get_order."


def checked_mocks(given: object) -> MockSpecs:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) and name for name in given):
        raise ProctorError(f"mock_tools maps each tool's name to its mock, and cannot be {show(given, 60)}.")
    mocks = {}
    for name, mock in given.items():
        try:
            mocks[str(name)] = _checked(mock)
        except ProctorError as error:
            raise ProctorError(f"the mock of {name}: {error}") from None
    secrets.read_options(list(mocks.values()))
    return mocks


def stored_mocks(mocks: MockSpecs) -> MockSpecs:
    """As plain data. Code that could not be imported again is stored as `<its name>`."""
    return {name: {key: _stored(key, value) for key, value in mock.items()} for name, mock in mocks.items()}


def mocks_relative_to(folder: Path, mocks: MockSpecs) -> MockSpecs:
    """Mocks that were written in `folder`, with their files as seen from the working directory."""
    return {name: {key: _located(folder, key, value) for key, value in mock.items()} for name, mock in mocks.items()}


def _checked(mock: object) -> dict[str, Any]:
    if callable(mock) or isinstance(mock, str):
        mock = {"function": mock}
    if not isinstance(mock, Mapping):
        raise ProctorError(f"{show(mock, 60)} is not a mock. {_FORMS}")
    for key in mock:
        if key not in (*_ACTIONS, "times"):
            raise ProctorError(f"{unknown('key', key, (*_ACTIONS, 'times'))} A result goes under returns.")
    if sum(key in mock for key in _ACTIONS) != 1:
        raise ProctorError("it needs exactly one of returns, raises and function.")
    if "times" in mock and not (type(mock["times"]) is int and mock["times"] > 0):
        raise ProctorError(f"times must be a whole number above 0, not {show(mock['times'], 60)}.")
    if "function" in mock and not _is_function(mock["function"]):
        raise ProctorError(f"{show(mock['function'], 60)} is not a function. {_FORMS}")
    if "raises" in mock and not (_is_error(mock["raises"]) or isinstance(mock["raises"], str)):
        raise ProctorError(f"raises must be an exception, or the name of one, not {show(mock['raises'], 60)}.")
    return dict(mock)


def _is_function(value: object) -> bool:
    if isinstance(value, str):
        return ":" in value or value.startswith("<")
    return callable(value) and not _is_error(value)


def _is_error(value: object) -> bool:
    return issubclass(value if isinstance(value, type) else type(value), Exception)


def _stored(key: str, value: object) -> object:
    if key not in ("raises", "function") or isinstance(value, str):
        return plain(value)
    if isinstance(value, Exception):
        return f"{_stored(key, type(value))}: {value}"
    return (reference_to(value) or placeholder_for(value)).removeprefix("builtins:")


def _located(folder: Path, key: str, value: object) -> object:
    if key == "returns" or not isinstance(value, str):
        return value
    reference, separator, message = value.partition(": ")
    return relative_to(folder, reference) + separator + message
