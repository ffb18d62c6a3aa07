"""Calls that the agent reports itself, as a source of spans."""

from collections.abc import Mapping

from .._util.errors import ProctorError
from .._util.values import as_text, plain
from ..model.result import AgentOutput, reported
from ..model.trace import ModelCall, ToolCall, Usage
from .recorder import Recorder, Stop, current
from .validation import as_count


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

    Cache counts are parts of `input_tokens`. Outside an evaluation this does nothing.
    """
    recorder = current.get()
    if recorder is None:
        return
    usage = None
    if input_tokens is not None and output_tokens is not None:
        usage = Usage(input_tokens, output_tokens, cache_read, cache_write, reasoning=reasoning)
    if recorder.playback and recorder.playback.is_offline:
        recorder.cancel("error", "A model call made outside LangChain cannot be replayed.")
    _record(recorder, ModelCall(name=model or "", provider=provider, usage=usage))


def record_tool_call(
    name: str, args: Mapping[str, object] | None = None, output: object = None, *, error: str | None = None
) -> None:
    """Add a finished tool call to the running case. Outside an evaluation this does nothing."""
    recorder = current.get()
    if recorder is None:
        return
    call = _tool_call((name, args))
    call.output = plain(output)
    if error:
        call.status, call.error = "failed", as_text(error)
    _record(recorder, call)


def record_output(recorder: Recorder, output: AgentOutput) -> int | None:
    """Add what an AgentOutput reports beyond this turn's trace, and return its count of steps."""
    seen = [span for span in recorder.spans if span.turn == recorder.turn]
    if output.tool_calls and not any(isinstance(span, ToolCall) for span in seen):
        for call in output.tool_calls:
            recorder.record(_tool_call(call))
    usage = _usage_beyond(output, [span for span in seen if isinstance(span, ModelCall)])
    if usage is not None:
        recorder.record(ModelCall(name=output.model or "", usage=usage, source="reported"))
    if reported(output.steps) is None:
        return None
    return as_count(output.steps)


def _record(recorder: Recorder, call: ModelCall | ToolCall) -> None:
    with recorder.lock:
        if not recorder.is_closed:
            recorder.record(call)
            recorder.check_budgets()
    if recorder.stopped:
        raise Stop(recorder.stopped.reason)


def _usage_beyond(output: AgentOutput, seen: list[ModelCall]) -> Usage | None:
    if reported(output.tokens) is None and output.input_tokens is None and output.output_tokens is None:
        return None
    sent = as_count(output.input_tokens or 0)
    received = as_count(output.output_tokens or 0)
    total = max(as_count(output.tokens or 0), sent + received)
    if not seen:
        return Usage(sent, received, other_tokens=total - sent - received)
    unseen = total - sum(call.usage.total for call in seen if call.usage)
    return Usage(other_tokens=unseen) if unseen > 0 else None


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
