"""How a field of a case is declared. Its checks, its reader in files and its JSON Schema all follow from that."""

import math
from collections.abc import Iterable, Mapping, Set
from typing import Any, Literal, NamedTuple, get_args

from msgspec import Struct, structs

from .._util.errors import ProctorError

Kind = Literal[
    "value",
    "values",
    "options",
    "text",
    "texts",
    "names",
    "sources",
    "tool_calls",
    "route",
    "mocks",
    "mapping",
    "boolean",
    "count",
    "number",
    "dollars",
    "approval",
    "reference",
    "turns",
    "scorers",
    "thresholds",
]
NUMBER_KINDS = ("count", "number", "dollars")


class Field(NamedTuple):
    """The annotation on each field of `TestCase` and `Turn`."""

    kind: Kind
    description: str
    short_name: str = ""
    """What files call it, if not by its own name."""
    is_label: bool = False
    """It describes the case, and is no part of what the case asks or checks."""
    is_positive: bool = False
    """For a number: 0 is not allowed."""


def fields_of(record: type[Struct]) -> dict[str, Field]:
    declared = {}
    for each in structs.fields(record):
        field: Field = get_args(each.type)[1]
        declared[each.name] = field._replace(short_name=field.short_name or each.name)
    return declared


def as_tuple(value: object) -> tuple[Any, ...]:
    """For a field that holds several values, and may be given one, or None."""
    if value is None:
        return ()
    if isinstance(value, Set):  # Sorted, so that the case is the same in every process.
        return tuple(sorted(value, key=repr))
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
        return tuple(value)
    return (value,)


def checked_texts(name: str, value: object) -> tuple[str, ...]:
    texts = value if type(value) is tuple else as_tuple(value)
    if not all(isinstance(text, str) and text for text in texts):
        raise ProctorError(f"{name} must be text or a list of texts, none of them empty, not {value!r}.")
    return texts


def checked_limit(field: Field, limit: object) -> float | None:
    """As its declared type: a timeout of 5 is read back from disk as 5.0, and must not look edited then."""
    if limit is None:
        return None
    is_whole = field.kind == "count"
    if isinstance(limit, int | float) and not isinstance(limit, bool) and not (is_whole and isinstance(limit, float)):
        is_in_range = 0 < limit < math.inf or (limit == 0 and not field.is_positive)
        if is_in_range:
            return int(limit) if is_whole else float(limit)
    kind = "a whole number" if is_whole else "a number"
    floor = "above 0" if field.is_positive else "of 0 or more"
    raise ProctorError(f"{field.short_name} must be {kind} {floor}, not {limit!r}.")
