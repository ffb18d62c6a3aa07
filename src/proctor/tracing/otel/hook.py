"""Hears of every span that starts in an attempt. It adds no provider or processor, so the user's own are untouched."""

import functools
import re
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from ..._util.import_hooks import when_imported
from ..private import redirect_proxy_tracers
from ..recorder import Recorder, current
from ..unseen.signs import Signs, noting_faults

if TYPE_CHECKING:
    from .spans import OtelSpans, SpanRecord

_LANGCHAIN = re.compile(r"langchain|langgraph|langsmith")
"""LangChain's callbacks have told us all that the instrumentations with such a scope know."""
_recorders: "WeakKeyDictionary[object, Recorder]" = WeakKeyDictionary()
"""By span. One may end in another context than it began in."""


def install() -> None:
    when_imported("opentelemetry.sdk.trace", _watch_spans)
    when_imported("opentelemetry.trace", lambda api: redirect_proxy_tracers(api, _spare_tracer))


def _watch_spans(sdk: ModuleType) -> None:
    start, end, start_span = sdk.Span.start, sdk.Span.end, sdk.Tracer.start_span

    @functools.wraps(start)
    def start_and_report(span: Any, *args: object, **kwargs: object) -> None:
        start(span, *args, **kwargs)
        if (recorder := current.get()) and recorder.sees_requests:
            _recorders[span] = recorder
            _report(recorder, span, has_ended=False)

    @functools.wraps(end)
    def end_and_report(span: Any, *args: object, **kwargs: object) -> None:
        end(span, *args, **kwargs)
        if recorder := _recorders.pop(span, None):
            _report(recorder, span, has_ended=True)

    @functools.wraps(start_span)
    def notice_sampling(*args: object, **kwargs: object) -> object:
        span = start_span(*args, **kwargs)
        if (recorder := current.get()) and not span.is_recording():
            recorder.source(Signs).has_dropped_spans = True
        return span

    sdk.Span.start, sdk.Span.end, sdk.Tracer.start_span = start_and_report, end_and_report, notice_sampling


def _report(recorder: Recorder, span: Any, *, has_ended: bool) -> None:
    with recorder.lock, noting_faults(recorder):
        if not recorder.is_closed:
            spans = recorder.source(_live_spans)
            (spans.end if has_ended else spans.start)(_as_record(span))


def _live_spans(recorder: Recorder) -> "OtelSpans":
    from opentelemetry.trace import get_current_span

    from .spans import OtelSpans

    spans = OtelSpans(recorder)
    recorder.enclosing_finders += (lambda: spans.tool_around(get_current_span().get_span_context().span_id),)
    return spans


def _as_record(span: Any) -> "SpanRecord":
    from .conventions import error_of, kind_of
    from .spans import SpanRecord

    scope = span.instrumentation_scope.name if span.instrumentation_scope else ""
    attributes = span.attributes or {}
    kind = None if _LANGCHAIN.search(scope) else kind_of(attributes)
    error = None if span.status.is_ok else error_of(span.status.description, attributes)
    parent_id = span.parent and span.parent.span_id
    return SpanRecord(span.get_span_context().span_id, parent_id, span.name, scope, attributes, kind, error)


def _spare_tracer(scope: str) -> object:
    """For an agent that is instrumented, in a process that has no provider. Its spans go nowhere but to us."""
    if current.get() is None:
        return None
    from .spans import INSTRUMENTATIONS

    provider = _spare_provider() if INSTRUMENTATIONS.match(scope) else None
    return provider and provider.get_tracer(scope)


@functools.cache
def _spare_provider() -> Any:
    if find_spec("opentelemetry.sdk") is None:
        return None
    from opentelemetry.sdk.trace import TracerProvider, sampling

    return TracerProvider(sampling.ALWAYS_ON, shutdown_on_exit=False)
