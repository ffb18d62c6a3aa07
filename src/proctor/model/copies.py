"""Agents and scorers may change what they are given. A case, a later repeat or a result must not see that."""

from copy import deepcopy
from typing import Any


def private_copy(value: Any) -> Any:
    if type(value) is str:
        return value
    try:
        return deepcopy(value)
    except Exception:  # It holds something like a connection, which can only be shared.
        return copy_containers(value)


def copy_containers(value: Any) -> Any:
    """New lists and dicts around the same objects, which may be large, or equal only to themselves."""
    try:
        return _copy(value)
    except RecursionError:
        return value


def _copy(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if type(value) is list else value
