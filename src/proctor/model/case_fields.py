"""How a field of a case is declared. Its checks, its reader in files and its JSON Schema all follow from that."""

from typing import Literal, NamedTuple, get_args

from msgspec import Struct, structs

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
