"""Calls that the agent reports itself, as a source of spans."""

from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Integral

from .._util.errors import ProctorError
from .._util.values import as_text, plain, show
from ..model.documents import Stored, stored_document
from ..model.result import AgentOutput, reported
from ..model.trace import ModelCall, Retrieval, ToolCall, Usage
from .recorder import Recorder, Stop, current
from .retrieval.retrievals import add_reported
from .spans.validation import as_count, validate
from .wire.tools import WireTools

_LONGEST_ID = 300


def record_model_call(
    model: str | None = None,
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    *,
    cache_read: int = 0,
    cache_write: int = 0,
    reasoning: int = 0,
    provider: str | None = None,
) -> None:
    """Add a finished model call to the running case, and stop the agent if that breaks a budget.

    Cache counts are parts of `input_tokens`. A call that was seen on the wire counts once.
    Outside an evaluation this does nothing.
    """
    recorder = current.get()
    if recorder is None:
        return
    usage = None
    if input_tokens is not None and output_tokens is not None:
        usage = Usage(input_tokens, output_tokens, cache_read, cache_write, reasoning=reasoning)
    recorder.has_reported_spend = True
    call = ModelCall(name=model or "", provider=provider, usage=usage)
    validate(call)
    if _join_request(recorder, call):
        _record(recorder, None)
        return
    if recorder.playback and recorder.playback.is_offline:
        recorder.cancel("error", "A model call that Proctor did not see being made cannot be replayed.")
    _record(recorder, call)


def record_tool_call(
    name: str, args: Mapping[str, object] | None = None, output: object = None, *, error: str | None = None
) -> None:
    """Add a finished tool call to the running case. Outside an evaluation this does nothing."""
    recorder = current.get()
    if recorder is None:
        return
    recorder.shows_tool_runs = True
    call = _tool_call((name, args))
    with recorder.lock:
        call = recorder.source(WireTools).join(call.name, None, call.args, has_ended=True) or call
    call.output, call.status, call.error, call.executions = plain(output), "ok", None, 1
    if error:
        call.status, call.error = "failed", as_text(error)
    _record(recorder, call)


def record_retrieval(query: str, documents: Iterable[object], *, name: str = "retriever") -> None:
    """Add a finished search to the running case, with the best document first. Outside an evaluation this does nothing.

    A document is LangChain's, a mapping or object with any of `id`, `source`, `text` and `score`, or a bare id
    or text.
    """
    recorder = current.get()
    if recorder is None:
        return
    is_single = isinstance(documents, str | Mapping) or hasattr(documents, "page_content")
    if is_single or not isinstance(documents, Iterable):
        raise ProctorError(f"record_retrieval takes a query and a list of documents, not {show(documents, 60)}.")
    retrieval = Retrieval(name=name, query=as_text(query), output=list(map(_document, documents)))
    with recorder.lock:
        if not recorder.is_closed:
            add_reported(recorder, retrieval)


def record_output(recorder: Recorder, output: AgentOutput) -> int | None:
    """Add what an AgentOutput reports beyond this turn's trace, and return its count of steps."""
    seen = [span for span in recorder.spans if span.turn == recorder.turn]
    if output.tool_calls is not None:
        recorder.shows_tool_runs = True
        traced = Counter(span.name for span in seen if isinstance(span, ToolCall))
        for call in map(_tool_call, output.tool_calls):
            traced[call.name] -= 1
            if traced[call.name] < 0:
                call.is_unobserved = True
                recorder.record(call)
    if reported(output.tokens) is not None or output.input_tokens is not None or output.output_tokens is not None:
        _record_totals(recorder, output, [span for span in seen if isinstance(span, ModelCall)])
    if reported(output.steps) is None:
        return None
    return as_count(output.steps)


def _join_request(recorder: Recorder, report: ModelCall) -> bool:
    """Whether the call is one that was seen on the wire. If that showed no usage, it takes the reported one."""
    with recorder.lock:
        joined = recorder.source(_joined_ids)
        for call in reversed(recorder.spans):
            if isinstance(call, ModelCall) and call.host and call.id not in joined and _may_be_same(call, report):
                joined.add(call.id)
                if call.usage is None and report.usage:
                    call.usage, call.model = report.usage, call.model or report.name
                    recorder.charge_late(call)
                return True
    return False


def _joined_ids(recorder: Recorder) -> set[int]:
    return set()


def _may_be_same(seen: ModelCall, report: ModelCall) -> bool:
    """By the output, since providers differ on whether cached tokens are input."""
    if seen.error or seen.end_ms is None:
        return False
    if seen.usage and report.usage:
        return seen.usage.output_tokens - report.usage.output_tokens in (0, seen.usage.reasoning)
    return seen.source != "embedding"


def _record(recorder: Recorder, call: ModelCall | ToolCall | None) -> None:
    with recorder.lock:
        if not recorder.is_closed:
            if call:
                recorder.record(call)
            recorder.check_budgets()
    if recorder.stopped:
        raise Stop(recorder.stopped.reason)


def _record_totals(recorder: Recorder, output: AgentOutput, seen: list[ModelCall]) -> None:
    recorder.has_reported_spend = True
    sent = as_count(output.input_tokens or 0)
    received = as_count(output.output_tokens or 0)
    total = max(as_count(output.tokens or 0), sent + received)
    seen = [call for call in seen if call.source != "embedding"]
    known = sum(call.usage.total for call in seen if call.usage)
    if seen and total <= known:
        return
    for call in seen:
        if call.usage is None and call.host and not call.error:  # The total holds its tokens.
            call.usage = Usage()
            recorder.charge_late(call)
    usage = Usage(other_tokens=total - known) if known else Usage(sent, received, other_tokens=total - sent - received)
    recorder.record(ModelCall(name=output.model or "", usage=usage, source="reported"))


def _document(item: object) -> Stored:
    if isinstance(item, str | Integral):  # With spaces in it, it may be an id or a text.
        text = as_text(item)
        is_short = len(text) < _LONGEST_ID
        item = {"id": text if is_short else None, "text": None if is_short and len(text.split()) < 2 else text}
    document = stored_document(item)
    if document is None:
        raise ProctorError(f'A reported document is an id or {{"id": ..., "text": ...}}, not {show(item, 60)}.')
    return document


def _tool_call(call: object) -> ToolCall:
    if isinstance(call, str):
        name, args = call, None
    elif isinstance(call, Mapping):
        name, args = call.get("name", ""), call.get("args", call.get("arguments"))
    elif isinstance(call, tuple) and len(call) == 2:
        name, args = call
    else:
        name, args = getattr(call, "name", ""), getattr(call, "args", None)
    arguments = plain(args or {})
    if not (name and isinstance(name, str) and isinstance(arguments, dict)):
        raise ProctorError(f'A reported tool call is a name or {{"name": ..., "args": {{...}}}}, not {call!r}.')
    return ToolCall(name=name, args=arguments)
