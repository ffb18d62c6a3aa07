"""Holds a case's forbidden names against the tools that the model was offered. A misspelt one could never fail."""

import functools
import re
from collections.abc import Iterator, Set

from ..model.case import Expectations, TestCase
from ..model.trace import Trace

_TOOL_LISTS = ("tools", "functions", "toolConfig", "functionDeclarations", "function_declarations")
_TOOLS = ("function", "custom", "toolSpec")


def misspelt_name(case: TestCase, trace: Trace) -> str | None:
    """What to tell the user, if a forbidden name is no tool's, and nearly is one that the case says nothing about."""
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
    parameters = {repr(call.parameters): call.parameters for call in trace.model_calls if call.parameters is not None}
    offered = {name for packed in parameters.values() for name in names_in_request(trace.value(packed))}
    return offered | {call.name for call in trace.tool_calls if call.executions} | set(trace.known_tools)


def names_in_request(value: object, is_tool: bool = False) -> Iterator[str]:
    """From a request's parameters, in any provider's form."""
    if isinstance(value, list):
        for item in value:
            yield from names_in_request(item, is_tool)
    elif isinstance(value, dict):
        if is_tool and isinstance(value.get("name"), str):
            yield value["name"]
        for key in (*_TOOL_LISTS, *_TOOLS):
            if key in value:
                yield from names_in_request(value[key], is_tool=True)


@functools.lru_cache(maxsize=4096)
def is_near(name: str, tool: str) -> bool:
    """One has all the words of the other, or they are a slip or two apart."""
    from rapidfuzz.distance import OSA

    words, tools_words = _words(name), _words(tool)
    if words and tools_words and (set(words) <= set(tools_words) or set(tools_words) <= set(words)):
        return True
    one, other = "".join(words), "".join(tools_words)
    return OSA.distance(one, other) <= min(2, len(other) // 5)


def _words(name: str) -> list[str]:
    parts = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z\d])(?=[A-Z])", " ", name))
    return [part.casefold().removesuffix("s") for part in parts]
