"""Decides what became of the tool calls that had no result yet when an attempt was stopped."""

from collections.abc import Iterable, Sequence

from ...model.trace import AnySpan, ModelCall, Node, ToolCall

_CUT_OFF = "The run was stopped while its sub-agent was at work."


def settle(pending: Iterable[ToolCall], spans: Sequence[AnySpan]) -> None:
    """A call was blocked, unless models have worked since. A graph may hand a call to a sub-agent, and run no tool."""
    by_id: dict[int | None, AnySpan] = {span.id: span for span in spans}
    latest_work = _latest_work(by_id)
    for call in pending:
        asker = by_id.get(call.parent)
        work = latest_work.get(asker.parent if isinstance(asker, Node) else call.parent)
        if work is None or work.id < call.id:
            call.status = "blocked"
        elif work.error or work.end_ms is None:
            call.status, call.error, call.executions = "failed", _CUT_OFF, 1


def _latest_work(by_id: dict[int | None, AnySpan]) -> dict[int | None, AnySpan]:
    """By the id of a span, its last child that is a model call or has one inside it, other than in a tool."""
    latest: dict[int | None, AnySpan] = {}
    for call in by_id.values():
        span: AnySpan | None = call if isinstance(call, ModelCall) else None
        while span and not isinstance(span, ToolCall):
            if span.id >= latest.get(span.parent, span).id:
                latest[span.parent] = span
            span = by_id.get(span.parent)
    return latest
