"""Puts what an attempt's OpenTelemetry spans show, and no other source has, into its trace."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...model.trace import ModelCall, Retrieval, ToolCall
from ..claims import current_claim
from ..recorder import Recorder, depth_inside
from ..unseen.signs import Signs
from ..wire.tools import WireTools
from . import conventions

INSTRUMENTATIONS = re.compile(r"(openinference|opentelemetry)\.instrumentation\.|pydantic-ai|gcp\.vertex\.agent")
"""The scopes of libraries that give each tool run a span. Someone's own agent span promises no such thing."""


class SpanRecord(NamedTuple):
    """A span as it is now, from the SDK or from a file."""

    id: object
    parent_id: object
    name: str
    scope: str
    attributes: conventions.Attributes
    kind: conventions.Kind | None
    error: str | None


class _Place(NamedTuple):
    """Where a span stands."""

    tool: ToolCall | None
    """The nearest around it, or itself."""
    agent: str | None
    is_tools_own: bool = False
    first_id: int | None = None
    """Of whatever joins the trace while it is open. None if it is within a call that LangChain reports."""
    parent_id: object = None


_NOWHERE = _Place(None, None)


class OtelSpans:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._signs = recorder.source(Signs)
        self._tools = recorder.source(WireTools)
        self._places: dict[object, _Place] = {}
        self._spans_of_calls: dict[int, SpanRecord] = {}
        """By the id of each model call that only a span has shown."""

    def start(self, span: SpanRecord) -> None:
        """Raises Stop if it is a tool that must not run."""
        around = self._places.get(span.parent_id, _NOWHERE)
        claim = current_claim.get()
        first_id = None if claim and claim.is_open else self._recorder.next_id
        agent = conventions.agent_name(span.attributes) or around.agent
        place = _Place(around.tool, agent, first_id=first_id, parent_id=span.parent_id)
        if span.kind == "tool":
            place = self._start_tool(span, place, has_ended=False)
        self._places[span.id] = place

    def end(self, span: SpanRecord) -> None:
        place, kind = self._places.get(span.id), span.kind
        if place is None or kind in (None, "retrieval"):
            return
        if kind == "tool" or (kind == "agent" and INSTRUMENTATIONS.match(span.scope)):
            self._signs.has_tool_spans = True
        if kind == "tool":
            if not place.is_tools_own:  # Some say what a span is only after starting it.
                place = self._start_tool(span, place, has_ended=True)
            if place.is_tools_own and place.tool:
                self._finish_tool(span, place.tool)
        elif kind != "agent" and place.first_id is not None:
            call = conventions.model_call(span.attributes)
            since = (each for each in self._recorder.spans_since(place.first_id) if isinstance(each, ModelCall))
            if not any(self._is_same_call(span, call, other) for other in since):
                self._record_model(span, call)

    def tool_around(self, span_id: object) -> ToolCall | None:
        return self._places.get(span_id, _NOWHERE).tool

    def place(self, call: ModelCall | Retrieval, span: SpanRecord) -> None:
        """Give the call that a started span stands for its parent, its agent and its error."""
        tool, agent = self._places[span.id][:2]
        call.error, call.agent, call.depth = span.error, agent, depth_inside(tool)
        call.parent = tool.id if tool else None

    def _start_tool(self, span: SpanRecord, place: _Place, *, has_ended: bool) -> _Place:
        attributes = span.attributes
        name = conventions.tool_name(span.name, attributes)
        around = place.tool or self._recorder.find_enclosing()
        if self._tools.is_answer(name) or (isinstance(around, ToolCall) and around.name == name):
            return place  # The second: two libraries describe one run.
        call_id, args = conventions.tool_call_id(attributes), conventions.tool_arguments(attributes)
        call = self._tools.join(name, call_id, args, has_ended=False, joins_running=False)
        call = call or ToolCall(name=name, args=args, call_id=call_id, status="not_run", executions=0)
        call.parent, call.depth = around.id if around else None, depth_inside(around)
        call.agent = place.agent or call.agent
        if has_ended:
            self._recorder.add(call)
        else:
            self._recorder.start(call)
            self._tools.expect_other_source(call)
        call.status, call.executions = "ok", 1
        return place._replace(tool=call, is_tools_own=True)

    def _finish_tool(self, span: SpanRecord, call: ToolCall) -> None:
        attributes = span.attributes
        call.name = conventions.tool_name(span.name, attributes)
        call.args = call.args or conventions.tool_arguments(attributes)
        call.executions = 1
        if call.output is None:
            call.output = conventions.tool_result(attributes)
        if span.error:
            call.status, call.error = "failed", span.error
        self._recorder.finish(call)

    def _is_same_call(self, span: SpanRecord, call: ModelCall, other: ModelCall) -> bool:
        """`other` joined the trace while the span was open. It may also be a call that was made side by side."""
        other_span = self._spans_of_calls.get(other.id)
        if other_span is None:  # Another source has seen it.
            return not _plainly_differ(call, other)
        if span.id in self._ancestors(other_span) or other_span.id in self._ancestors(span):
            return True
        return span.scope != other_span.scope and call.usage in (None, other.usage)

    def _ancestors(self, span: SpanRecord) -> Iterator[object]:
        span_id = span.parent_id
        while span_id in self._places:
            yield span_id
            span_id = self._places[span_id].parent_id

    def _record_model(self, span: SpanRecord, call: ModelCall) -> None:
        self.place(call, span)
        self._recorder.record(call)
        self._spans_of_calls[call.id] = span
        del self._signs.local_runs[-1:]
        self._signs.wire_replies += call.is_step and not call.error


def _plainly_differ(call: ModelCall, other: ModelCall) -> bool:
    """By both the model and the output's length, since a framework may use an alias, or count tokens itself."""
    names = [name.lower() for name in (call.name, call.model) if name]
    other_names = [name.lower() for name in (other.name, other.model) if name]
    if not (call.usage and names and other_names):
        return False
    if any(one in another or another in one for one in names for another in other_names):
        return False
    return other.usage is None or other.usage.output_tokens != call.usage.output_tokens
