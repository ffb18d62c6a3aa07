"""The JSON Schema of a case, for completion and checking in editors. It holds no `$ref`, so it can be embedded."""

import copy
from typing import Any

from .fields import READERS, SHORT_NAMES, TURN_KEYS


def _field(description: str, *forms: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, **({"anyOf": [*forms, {"type": "null"}]} if forms else {})}


def _one_or_more(item: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [item, {"type": "array", "items": item}]}


def _with_long_names(properties: dict[str, Any]) -> dict[str, Any]:
    return properties | {name: properties[short] for name, short in SHORT_NAMES.items() if short in properties}


_TEXT = {"type": ["string", "number", "boolean"]}
_NAME = {"type": "string", "minLength": 1}
_MAPPING = {"type": "object"}
_COUNT = {"type": "integer", "minimum": 0}
_AMOUNT = {"type": "number", "minimum": 0}
_CALL = {
    "type": "object",
    "properties": {
        "name": _NAME,
        "args": _field("The arguments that must match. Leave it out to accept any.", _MAPPING),
        "index": _field("The position of the call, counted from 0.", _COUNT),
    },
    "anyOf": [{"required": [key]} for key in ("name", "tool", "tool_name")],
}
_FIELDS = {
    "id": _field("Unique in the suite. Made from the content if left out.", _TEXT),
    "input": _field("What the agent is given."),
    "expected": _field("The right answer. null is a value; leave the key out to expect nothing."),
    "category": _field("The group that the case is reported in.", _TEXT),
    "metadata": _field("Anything else to keep with the case.", _MAPPING),
    "tools": _field("The expected tool calls. An empty list means none.", _one_or_more({"anyOf": [_NAME, _CALL]})),
    "forbidden_tools": _field("Tools that must not be called.", _one_or_more(_NAME)),
    "contains": _field("Text that the answer must hold, in any letter case.", _one_or_more(_TEXT)),
    "not_contains": _field("Text that the answer must not hold.", _one_or_more(_TEXT)),
    "max_steps": _field("The most model calls and tool calls, together.", _COUNT),
    "baseline_steps": _field("The steps that an efficient agent needs.", _COUNT),
    "max_tokens": _field("The most tokens, input and output together.", _COUNT),
    "max_cost_usd": _field("The highest cost, in US dollars.", _AMOUNT),
    "max_latency_ms": _field("The longest time that passes, in milliseconds.", _AMOUNT),
    "max_tool_calls": _field("The most tool calls.", _COUNT),
    "timeout": _field("Seconds after which the attempt is given up.", {"type": "number", "exclusiveMinimum": 0}),
    "must_pass": _field(
        "The run fails if this case does, whatever the pass rate.", {"enum": [True, False, "yes", "no"]}
    ),
    "approve": _field("The reply to an approval interrupt: true, false, or the value to resume with."),
    "goal": _field("What a simulated user wants. The input, if any, is that user's first message.", _NAME),
    "max_turns": _field("The most messages that the simulated user sends.", {"type": "integer", "minimum": 1}),
    "state": _field("The initial state of the graph or the served session.", _MAPPING),
    "scorers": _field("Built-in scorers for this case alone.", _one_or_more({"type": ["string", "object"]})),
    "thresholds": _field(
        "By scorer name, the mean over turns that passes.",
        {"type": "object", "additionalProperties": {**_AMOUNT, "maximum": 1}},
    ),
    "unchecked": _field("Criteria that cannot be checked. Reports name them.", _one_or_more(_TEXT)),
}


def case_schema() -> dict[str, Any]:
    turn = {
        "type": "object",
        "properties": _with_long_names({key: _FIELDS[key] for key in TURN_KEYS}),
        "anyOf": [{"required": ["input"]}, {"required": ["input_data"]}],
        "additionalProperties": False,
    }
    turns = _field("The user's messages, in place of an input.", {"type": "array", "items": {"anyOf": [_TEXT, turn]}})
    fields = {**_FIELDS, "turns": turns}
    properties = {short: fields[short] for short in (SHORT_NAMES.get(name, name) for name in READERS)}
    # No key is required: `fields` or a common name such as `question` can supply the input.
    schema = {
        "type": "object",
        "description": "Other keys become metadata.",
        "properties": _with_long_names(properties),
    }
    return copy.deepcopy(schema)
