"""The JSON Schema of suite files, for completion and checking in editors."""

import json

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from ..model.case import CASE_FIELDS, TURN_FIELDS
from ..model.case_fields import Field, Kind
from .suite import Suite


def _ref(name: str) -> JsonSchemaValue:
    return {"$ref": f"#/$defs/{name}"}


def _one_or_more(item: JsonSchemaValue) -> JsonSchemaValue:
    return {"anyOf": [item, {"type": ["array", "null"], "items": item}]}


_LONGEST_LINE = 240
_SCALARS = ["string", "number", "boolean"]
_NUMBER = {"type": ["number", "null"], "minimum": 0}
_KINDS: dict[Kind, JsonSchemaValue] = {
    "value": {},
    "values": {},
    "options": {"type": ["array", "object", "null"], "items": {"type": _SCALARS}},
    "approval": {},
    "reference": {"type": ["string", "null"]},
    "text": {"type": [*_SCALARS, "null"]},
    "texts": {"type": [*_SCALARS, "array", "null"], "items": {"type": _SCALARS}},
    "names": {"type": ["string", "array", "null"], "items": {"type": "string"}},
    "sources": {"type": [*_SCALARS, "array", "null"], "items": {"type": [*_SCALARS, "object"]}},
    "tool_calls": _one_or_more(_ref("ToolCall")),
    "route": {"type": ["string", "array", "null"], "items": {"type": "string"}},
    "mocks": {"type": ["object", "null"], "additionalProperties": _ref("Mock")},
    "mapping": {"type": ["object", "null"]},
    "boolean": {"enum": [True, False, "yes", "no", None]},
    "count": {"type": ["integer", "null"], "minimum": 0},
    "number": _NUMBER,
    "dollars": _NUMBER,
    "turns": {"type": ["array", "null"], "items": _ref("Turn")},
    "scorers": _one_or_more(_ref("ScorerSpec")),
    "thresholds": {"type": ["object", "null"], "additionalProperties": {"type": "number", "minimum": 0, "maximum": 1}},
}
_TOOL_CALL = {
    "description": "A tool's name, or its name with the arguments that must match and its position from 0.",
    "type": ["string", "object"],
    "properties": {
        "name": {"type": "string"},
        "args": _KINDS["mapping"],
        "index": _KINDS["count"],
        "succeeded": _KINDS["boolean"],
        "agent": {"type": ["string", "null"]},
    },
    "anyOf": [{"required": [key]} for key in ("name", "tool", "tool_name")],
}
_MOCK = {
    "description": "A reference to a function, or one of returns, raises and function, for the first `times` calls.",
    "type": ["string", "object"],
    "properties": {
        "returns": {},
        "raises": {"type": "string"},
        "function": {"type": "string"},
        "times": {"type": "integer", "minimum": 1},
    },
    "additionalProperties": False,
}


class _Compact(GenerateJsonSchema):
    """Leaves out what tells an editor nothing: titles that repeat the key, and empty defaults."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return super().default_schema(schema) if schema.get("default") else self.generate_inner(schema["schema"])

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        inner = self.generate_inner(schema["schema"])
        return {**inner, "type": [inner["type"], "null"]}


def suite_schema() -> JsonSchemaValue:
    schema = Suite.model_json_schema(schema_generator=_Compact)
    properties = schema["properties"]
    for name in Suite.internal_fields:
        del properties[name]
    for name, setting in properties.items():
        if setting.get("type") == "array":  # A list of one may be written as the one.
            properties[name] = {"description": setting["description"], **_one_or_more(setting["items"])}
    for alias, name in Suite.aliases.items():
        properties[alias] = {"$ref": f"#/properties/{name}"}
    properties["cases"] = {
        "description": "A list, or a dataset's path.",
        "type": ["string", "array"],
        "items": _ref("Case"),
    }
    properties["mock_tools"] |= _KINDS["mocks"]
    properties["$schema"] = {"type": "string"}
    definitions = {**schema.pop("$defs"), "Case": _case(), "Turn": _turn(), "ToolCall": _TOOL_CALL, "Mock": _MOCK}
    return {"$schema": _Compact.schema_dialect, **schema, "required": ["cases"], "$defs": definitions}


def _case() -> JsonSchemaValue:
    """No key is required: `fields` or a common name such as `question` can supply the input."""
    properties = {}
    for name, field in CASE_FIELDS.items():
        properties[name] = _same_as(field)
        properties[field.short_name] = {"description": field.description, **_KINDS[field.kind]}
        if field.is_positive:
            properties[field.short_name]["exclusiveMinimum"] = 0
    return {"type": "object", "description": "Other keys become metadata.", "properties": properties}


def _turn() -> JsonSchemaValue:
    properties = {key: _same_as(field) for name, field in TURN_FIELDS.items() for key in (field.short_name, name)}
    return {
        "type": [*_SCALARS, "object"],
        "properties": properties,
        "anyOf": [{"required": ["input"]}, {"required": ["input_data"]}],
        "additionalProperties": False,
    }


def _same_as(field: Field) -> JsonSchemaValue:
    return _ref(f"Case/properties/{field.short_name}")


def schema_text() -> str:
    """With one line for each setting and each field."""
    return _format(suite_schema(), indent="") + "\n"


def _format(value: object, indent: str) -> str:
    if not isinstance(value, dict) or len(json.dumps(value)) < _LONGEST_LINE:
        return json.dumps(value)
    inner = indent + "  "
    members = [f"{inner}{json.dumps(key)}: {_format(item, inner)}" for key, item in value.items()]
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"
