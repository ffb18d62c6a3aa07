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
        return _copy(value, {})
    except RecursionError:  # A cycle.
        return value


def _copy(value: Any, copies: dict[int, Any]) -> Any:
    if type(value) is not dict and type(value) is not list:
        return value
    if id(value) not in copies:
        if type(value) is dict:
            copies[id(value)] = {key: _copy(item, copies) for key, item in value.items()}
        else:
            copies[id(value)] = [_copy(item, copies) for item in value]
    return copies[id(value)]
