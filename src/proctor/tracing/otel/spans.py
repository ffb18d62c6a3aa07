"""Puts what an attempt's OpenTelemetry spans show, and no other source has, into its trace."""

import re
from typing import TYPE_CHECKING, NamedTuple

from opentelemetry import trace

from ...model.trace import AnySpan, ModelCall, ToolCall
from ..claims import current_claim
from ..recorder import Recorder, depth_inside
from ..unseen import Signs
from ..wire.tools import WireTools
from . import conventions

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import Span

INSTRUMENTATIONS = re.compile(r"(openinference|opentelemetry)\.instrumentation\.|pydantic-ai|gcp\.vertex\.agent")
"""The scopes of libraries that give each tool run a span. Someone's own agent span promises no such thing."""
_LANGCHAIN = re.compile(r"langchain|langgraph|langsmith")


class _Place(NamedTuple):
    """Where a span stands."""

    tool: ToolCall | None
    """The nearest around it, or itself."""
    agent: str | None
    is_tools_own: bool = False
    first_id: int | None = None
    """Of whatever joins the trace while it is open. None if it is within a call that LangChain reports."""


_NOWHERE = _Place(None, None)


class OtelSpans:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._signs = recorder.source(Signs)
        self._tools = recorder.source(WireTools)
        self._places: dict[int, _Place] = {}
        recorder.enclosing_finders += (self._find_enclosing,)

    def start(self, span: "Span") -> None:
        """Raises Stop if it is a tool that must not run."""
        around = self._places.get(span.parent.span_id, _NOWHERE) if span.parent else _NOWHERE
        attributes = span.attributes or {}
        claim = current_claim.get()
        first_id = None if claim and claim.is_open else self._recorder.next_id
        place = _Place(around.tool, conventions.agent_name(attributes) or around.agent, first_id=first_id)
        if _is_ours(span) and conventions.kind_of(attributes) == "tool":
            place = self._start_tool(span, place, has_ended=False)
        self._places[span.get_span_context().span_id] = place

    def end(self, span: "Span") -> None:
        place = self._places.get(span.get_span_context().span_id)
        attributes = span.attributes or {}
        kind = conventions.kind_of(attributes)
        if place is None or kind is None or not _is_ours(span):
            return
        if kind == "tool" or (kind == "agent" and INSTRUMENTATIONS.match(_scope(span))):
            self._signs.has_tool_spans = True
        if kind == "tool":
            if not place.is_tools_own:  # Some say what a span is only after starting it.
                place = self._start_tool(span, place, has_ended=True)
            if place.is_tools_own and place.tool:
                self._finish_tool(span, place.tool)
        elif kind != "agent" and place.first_id is not None and not self._has_model_call_since(place.first_id):
            self._record_model(span, place)

    def _find_enclosing(self) -> AnySpan | None:
        return self._places.get(trace.get_current_span().get_span_context().span_id, _NOWHERE).tool

    def _start_tool(self, span: "Span", place: _Place, *, has_ended: bool) -> _Place:
        attributes = span.attributes or {}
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

    def _finish_tool(self, span: "Span", call: ToolCall) -> None:
        attributes = span.attributes or {}
        call.name = conventions.tool_name(span.name, attributes)
        call.args = call.args or conventions.tool_arguments(attributes)
        call.executions = 1
        if call.output is None:
            call.output = conventions.tool_result(attributes)
        if error := _error(span):
            call.status, call.error = "failed", error
        self._recorder.finish(call)

    def _has_model_call_since(self, first_id: int) -> bool:
        return any(isinstance(span, ModelCall) and span.id >= first_id for span in reversed(self._recorder.spans))

    def _record_model(self, span: "Span", place: _Place) -> None:
        call = conventions.model_call(span.attributes or {})
        call.error, call.agent, call.depth = _error(span), place.agent, depth_inside(place.tool)
        call.parent = place.tool.id if place.tool else None
        self._recorder.record(call)
        self._signs.wire_replies += call.is_step and not call.error


def _scope(span: "Span") -> str:
    return span.instrumentation_scope.name if span.instrumentation_scope else ""


def _is_ours(span: "Span") -> bool:
    """Whether it is ours to read. LangChain's callbacks have told us all that its instrumentations know."""
    return not _LANGCHAIN.search(_scope(span))


def _error(span: "Span") -> str | None:
    if span.status.status_code is trace.StatusCode.ERROR:
        return span.status.description or str((span.attributes or {}).get("error.type", "It failed."))
    return None
