"""A fixture as a graph's context."""

import dataclasses
from typing import Any

from ..._util.values import describe_error
from ...tracing.recorder import Recorder


class FixtureContext:
    """LangGraph makes a new object of a dict, and what tools then did to that would never reach the fixture."""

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
