"""A graph's runtime context, made from the setting `configurable` or from a fixture."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ..._util.copies import private_copy
from ..._util.values import describe_error
from ...tracing.recorder import Recorder
from .parts import fields_of, layers


def has_bound_context(runnable: Any) -> bool:
    """Whether it was given one with `bind(context=...)`."""
    return any("context" in vars(layer).get("kwargs", ()) for layer in layers(runnable))


def context_from(configurable: Mapping[str, object], schema: Any) -> object:
    """As LangGraph's server makes it: from the values that the schema declares, and the schema's defaults."""
    values = private_copy(dict(configurable))
    if schema is None:
        return values or None
    declared = fields_of(schema) if values else ()
    return schema(**{key: value for key, value in values.items() if key in declared})


class FixtureContext:
    """Builds the context from a dict fixture. If LangGraph did, changes that tools make would not reach the dict."""

    def __init__(self, fixture: Any, schema: Any, recorder: Recorder) -> None:
        self.value = self._fixture = fixture
        self._fields: dict[str, object] = {}
        is_record = dataclasses.is_dataclass(schema) or hasattr(schema, "model_fields")
        if not (is_record and isinstance(fixture, dict)):
            return
        remedy = f"Have it return a {schema.__name__}, or give LangChainAgent a `context`."
        try:
            self.value = schema(**fixture)
        except Exception as error:
            recorder.stop("error", f"The fixture does not fit the graph's context: {describe_error(error)}. {remedy}")
        self._fields = {name: getattr(self.value, name) for name in fixture if hasattr(self.value, name)}
        for name, item in self._fields.items():
            if item is not fixture[name] and type(item).__hash__ is None:
                recorder.stop("error", f"The fixture is a dict, and the graph would get a copy of {name!r}. {remedy}")

    def write_back(self) -> None:
        """Give the dict each field that has been assigned to."""
        for name, item in self._fields.items():
            if (now := getattr(self.value, name)) is not item:
                self._fixture[name] = self._fields[name] = now
