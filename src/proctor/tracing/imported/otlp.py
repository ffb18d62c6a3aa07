"""OTLP's JSON form: reads its spans, and makes a trace of those that belong together."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import UNSET, Struct

from ..otel import content, conventions
from ..otel.spans import OtelSpans, SpanRecord
from ..pricing.prices import Prices
from .recorder import UNFINISHED, ImportedTrace, ImportRecorder
from .trees import add_exchange, events

_HAS_REMOTE_PARENT = 0x200
_HIDDEN = "__REDACTED__"
_INPUTS = ("input.value", "traceloop.entity.input")
_OUTPUTS = ("output.value", "traceloop.entity.output", "final_result")
_FRAMEWORKS = ("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind", *_INPUTS, *_OUTPUTS)
_KEPT = ("session.id", "gen_ai.conversation.id", "user.id")
_TOOL_WORK = re.compile(r"gen_ai\.tool\.(?!definitions)|ai\.toolCall\.")
_WORK = re.compile(rf"gen_ai\.(usage|request)\.|llm\.token_count\.|{_TOOL_WORK.pattern}")


class ExportedSpan(Struct):
    id: str
    parent_id: str | None
    name: str
    scope: str
    start: float
    end: float | None
    attributes: dict[str, Any]
    error: str | None
    is_entry: bool
    """It has no parent, or one in the service that called this one."""
    has_lost_attributes: bool

    def as_record(self) -> SpanRecord:
        kind = conventions.kind_of(self.attributes)
        return SpanRecord(self.id, self.parent_id, self.name, self.scope, self.attributes, kind, self.error)


def spans_in(export: dict[str, Any]) -> Iterator[tuple[str, ExportedSpan]]:
    """Each after the id of its trace."""
    for resource in export["resourceSpans"]:
        for group in resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans") or ():
            scope = (group.get("scope") or {}).get("name", "")
            for span in group.get("spans", ()):
                yield span["traceId"].lower(), _read_span(span, scope)


def _read_span(span: dict[str, Any], scope: str) -> ExportedSpan:
    given = _mapping(span.get("attributes", ()))
    attributes = {key: value for key, value in given.items() if value != _HIDDEN}
    status = span.get("status") or {}
    has_failed = status.get("code") in (2, "STATUS_CODE_ERROR")
    parent_id = (span.get("parentSpanId") or "").lower() or None
    return ExportedSpan(
        id=span["spanId"].lower(),
        parent_id=parent_id,
        name=span.get("name", ""),
        scope=scope,
        start=int(span["startTimeUnixNano"]) / 1e9,
        end=int(span.get("endTimeUnixNano") or 0) / 1e9 or None,
        attributes=attributes,
        error=conventions.error_of(status.get("message"), attributes) if has_failed else None,
        is_entry=parent_id is None or bool(span.get("flags", 0) & _HAS_REMOTE_PARENT),
        has_lost_attributes=bool(int(span.get("droppedAttributesCount") or 0)) or len(attributes) < len(given),
    )


def _mapping(pairs: Any) -> dict[str, Any]:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in pairs}


def _value(typed: dict[str, Any]) -> object:
    kind, value = next(iter(typed.items()), (None, None))
    if kind == "arrayValue":
        return [_value(item) for item in typed[kind].get("values", ())]
    if kind == "kvlistValue":
        return _mapping(typed[kind].get("values", ()))
    return int(typed[kind]) if kind == "intValue" else value


def read_spans(spans: list[ExportedSpan], prices: Prices) -> ImportedTrace | None:
    """None for a trace with no sign of an agent, such as a health check's."""
    records = {span.id: span.as_record() for span in spans}
    unread = [each for each in records.values() if not each.kind and any(map(_WORK.match, each.attributes))]
    if not (unread or any(record.kind for record in records.values())):
        return None
    recorder, imported = ImportRecorder(prices), ImportedTrace()
    ordered = _follow(spans, records, recorder)
    tops = [span for span in ordered if span.parent_id not in records]
    lineages = [_lineage(record, records) for record in records.values() if record.kind in ("model", "tool")]
    if _hide_calls(unread, lineages, records):
        recorder.mark_gap("A span tells of a call in a convention that is not known")
    if len(tops) > 1 or not tops[0].is_entry:
        recorder.mark_gap("A span's parent is not in the files")
    if any(span.has_lost_attributes for span in spans):
        recorder.mark_gap("A span's attributes were dropped or hidden")

    root = next((span for span in tops if span.is_entry), None)
    # An application's own spans, such as a web server's, may be around the agent's.
    around_all = tops
    if lineages:
        around_all = [span for span in ordered if all(records[span.id] in lineage for lineage in lineages)]
    outer = next((span for span in around_all if any(key in span.attributes for key in _FRAMEWORKS)), root or tops[0])
    imported.started_at = ordered[0].start
    imported.metadata = {key: span.attributes[key] for span in ordered for key in _KEPT if key in span.attributes}
    imported.is_graph = "lang" in outer.scope and outer.name == "LangGraph"
    if root and root.end and all(span.end for span in spans):
        imported.latency_ms = round(max(0.0, root.end - root.start) * 1000, 3)
        imported.error = root.error or outer.error
    else:
        imported.error = UNFINISHED
    is_agent = records[outer.id].kind in (None, "agent")
    given, output = (_given(outer), _side(outer, _OUTPUTS, "output")) if is_agent else (UNSET, UNSET)
    add_exchange(imported, recorder, given, output)
    return recorder.result(imported)


def _hide_calls(unread: list[SpanRecord], lineages: list[list[SpanRecord]], records: dict[str, SpanRecord]) -> bool:
    """Whether spans in unknown conventions stand for further calls. One in or around a known model call does not."""
    around_calls = {record.id for lineage in lineages for record in lineage}
    for record in unread:
        is_apart = record.id not in around_calls and not _nearest_model(record, records)
        if is_apart or any(map(_TOOL_WORK.match, record.attributes)):
            return True
    return False


def _follow(spans: list[ExportedSpan], records: dict[str, SpanRecord], recorder: ImportRecorder) -> list[ExportedSpan]:
    """Trace the spans, and return them in the order in which they began."""
    live, ordered = OtelSpans(recorder), []
    timeline = list(events(spans))
    models = (record for record in records.values() if record.kind == "model")
    wrappers = {_nearest_model(record, records) for record in models}  # Two libraries describe one call.
    for now_ms, span, has_ended in timeline:
        record = records[span.id]
        recorder.now_ms = now_ms
        end_ms = round(now_ms + max(0.0, (span.end or 0) - span.start) * 1000, 3)
        if has_ended:
            if record.kind in ("tool", "agent"):
                live.end(record)
            continue
        ordered.append(span)
        live.start(record)
        if record.kind in ("model", "embedding") and span.id not in wrappers:
            _add_model_call(record, live, recorder, end_ms)
        elif record.kind == "retrieval":
            retrieval = content.retrieval(span.name, span.attributes)
            retrieval.is_candidate = any(each.kind == "retrieval" for each in _lineage(record, records)[1:])
            live.place(retrieval, record)
            recorder.record(retrieval)
            retrieval.end_ms = end_ms
    return ordered


def _add_model_call(record: SpanRecord, live: OtelSpans, recorder: ImportRecorder, end_ms: float) -> None:
    attributes = record.attributes
    call = conventions.model_call(attributes)
    provider = conventions.first(attributes, "gen_ai.provider.name", "llm.provider", "gen_ai.system", "llm.system")
    call.provider = None if provider is None else str(provider)
    call.messages = content.prompt(attributes)
    call.output, requests = content.reply(attributes)
    live.place(call, record)
    recorder.read_results(call.messages)
    recorder.add_model_call(call, requests, content.offered_tools(attributes), end_ms)


def _lineage(record: SpanRecord, records: dict[str, SpanRecord]) -> list[SpanRecord]:
    """It and its ancestors, the nearest first."""
    lineage = [record]
    while parent := records.get(str(lineage[-1].parent_id)):
        lineage.append(parent)
    return lineage


def _nearest_model(record: SpanRecord, records: dict[str, SpanRecord]) -> object:
    """The id of the model span around it, unless a tool stands between them."""
    around = next((each for each in _lineage(record, records)[1:] if each.kind in ("model", "tool")), None)
    return around.id if around and around.kind == "model" else None


def _given(span: ExportedSpan) -> object:
    given = _side(span, _INPUTS, "input")
    if isinstance(given, dict) and span.scope.endswith("smolagents"):  # It lists every argument of `run`.
        return given.get("task", given)
    return given


def _side(span: ExportedSpan, names: tuple[str, ...], side: str) -> object:
    """The span's `input` or `output`, from the first attribute of these names or else from its messages."""
    attributes = span.attributes
    name = next((name for name in names if name in attributes), None)
    if name is None:
        return (content.prompt(attributes) if side == "input" else content.reply(attributes)[0]) or UNSET
    value, parsed = attributes[name], conventions.parsed(attributes[name])
    if attributes.get(f"{side}.mime_type") == "application/json" or name.startswith("traceloop"):
        return UNSET if parsed == value and isinstance(value, str) else parsed  # The SDK has cut it short.
    return parsed if isinstance(parsed, dict | list) else value
