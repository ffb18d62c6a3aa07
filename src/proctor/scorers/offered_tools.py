"""Compares a case's forbidden names with the tools that the model was offered. A misspelt one could never fail."""

import functools
import re
from collections.abc import Iterator, Set
from typing import Any

from ..model.case import TestCase
from ..model.expectations import Expectations
from ..model.trace import Trace

_TOOL_LISTS = ("tools", "functions", "toolConfig", "functionDeclarations", "function_declarations")
_TOOLS = ("function", "custom", "toolSpec")


def misspelt_name(case: TestCase, trace: Trace) -> str | None:
    """An error message if a forbidden name is not a tool, but is close to one that the case does not mention."""
    if not case.forbidden_tools:
        return None
    return misspelling(case, offered_names(trace))


def misspelling(wanted: Expectations, tools: Set[str], other_names: Set[str] = frozenset()) -> str | None:
    """`other_names` may be those of tools too."""
    others = tools - {*wanted.forbidden_tools, *(call.name for call in wanted.tools or ())}
    for name in wanted.forbidden_tools:
        is_known = name in tools or name in other_names
        if not is_known and (near := sorted(other for other in others if is_near(name, other))):
            return f"it forbids {name!r}, and the agent has no such tool. Did you mean {near[0]!r}?"
    return None


def offered_names(trace: Trace) -> set[str]:
    offered = {tool["name"] for tool in _offered(trace)}
    return offered | {call.name for call in trace.tool_calls if call.executions} | set(trace.known_tools)


def required_arguments(trace: Trace) -> dict[str, set[str]]:
    """By the tool's name, those that were required each time it was offered."""
    found: dict[str, set[str]] = {}
    for tool in _offered(trace):
        schema = tool.get("parameters") or tool.get("input_schema")
        # A strict schema must list every argument, those with a default too.
        listed = schema.get("required") if isinstance(schema, dict) and not tool.get("strict") else None
        names = set(map(str, listed)) if isinstance(listed, list) else set()
        found[tool["name"]] = found.get(tool["name"], names) & names
    return found


def names_in_request(parameters: object) -> Iterator[str]:
    return (tool["name"] for tool in _tools_in(parameters))


def _offered(trace: Trace) -> Iterator[dict[str, Any]]:
    parameters = {repr(call.parameters): call.parameters for call in trace.model_calls if call.parameters is not None}
    return (tool for packed in parameters.values() for tool in _tools_in(trace.value(packed)))


def _tools_in(value: object, is_tool: bool = False) -> Iterator[dict[str, Any]]:
    """From a request's parameters, in any provider's form."""
    if isinstance(value, list):
        for item in value:
            yield from _tools_in(item, is_tool)
    elif isinstance(value, dict):
        if is_tool and isinstance(value.get("name"), str):
            yield value
        for key in (*_TOOL_LISTS, *_TOOLS):
            if key in value:
                yield from _tools_in(value[key], is_tool=True)


@functools.lru_cache(maxsize=4096)
def is_near(name: str, tool: str) -> bool:
    """One has all the words of the other, or they are a typing mistake or two apart."""
    from rapidfuzz.distance import OSA

    words, tools_words = _words(name), _words(tool)
    if words and tools_words and (set(words) <= set(tools_words) or set(tools_words) <= set(words)):
        return True
    one, other = "".join(words), "".join(tools_words)
    return OSA.distance(one, other) <= min(2, len(other) // 5)


def _words(name: str) -> list[str]:
    parts = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z\d])(?=[A-Z])", " ", name))
    return [part.casefold().removesuffix("s") for part in parts]
