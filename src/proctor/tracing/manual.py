"""For calls that LangChain cannot see, such as those of a provider's own SDK."""

from collections.abc import Mapping
from typing import Any

from ..model.errors import ProctorError
from ..model.result import AgentOutput, reported
from ..model.trace import ModelCall, ToolCall, Usage
from ..model.values import plain
from .recorder import Recorder, Stop, current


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
    if (recorder := current.get()) is None:
        return
    usage = None
    if input_tokens is not None and output_tokens is not None:
        usage = Usage(*map(_count, (input_tokens, output_tokens, cache_read, cache_write, 0, reasoning)))
    if recorder.playback and recorder.playback.offline:
        recorder.stopped = recorder.stopped or ("error", "A model call made outside LangChain cannot be replayed.")
    _record(recorder, ModelCall(name=model or "", provider=provider, usage=usage))


def record_tool_call(
    name: str, args: Mapping[str, Any] | None = None, output: Any = None, *, error: str | None = None
) -> None:
    """Add a finished tool call to the running case. Outside an evaluation this does nothing."""
    if (recorder := current.get()) is not None:
        call = _tool_call({"name": name, "args": args})
        call.output, call.error, call.status = plain(output), plain(error), "failed" if error else "ok"
        _record(recorder, call)


def add_finished(recorder: Recorder, call: ModelCall | ToolCall) -> None:
    """Add a call that has already happened, and so cannot be refused."""
    with recorder.lock:
        call.start_ms = call.end_ms = recorder.now_ms()
        recorder.add(call)
        if isinstance(call, ModelCall):
            recorder.charge(call)


def add_output(recorder: Recorder, output: AgentOutput) -> int | None:
    """Add what an AgentOutput reports beyond this turn's trace, and return its count of steps."""
    seen = [span for span in recorder.spans if span.turn == recorder.turn]
    if output.tool_calls and not any(isinstance(span, ToolCall) for span in seen):
        for call in output.tool_calls:
            add_finished(recorder, _tool_call(call))
    usage = _usage(output)
    models = [span for span in seen if isinstance(span, ModelCall)]
    if usage is not None and models:
        beyond = usage.total - sum(call.usage.total for call in models if call.usage)
        usage = Usage(other_tokens=beyond) if beyond > 0 else None
    if usage is not None:
        add_finished(recorder, ModelCall(name=output.model or "", usage=usage, source="reported"))
    return None if reported(output.steps) is None else _count(output.steps)


def _record(recorder: Recorder, call: ModelCall | ToolCall) -> None:
    with recorder.lock:
        if not recorder.closed:
            add_finished(recorder, call)
            recorder.count(tool=isinstance(call, ToolCall))
            recorder.check_spent()
    if recorder.stopped:
        raise Stop(recorder.stopped[1])


def _usage(output: AgentOutput) -> Usage | None:
    if reported(output.tokens) is None and output.input_tokens is None and output.output_tokens is None:
        return None
    sent, received = _count(output.input_tokens or 0), _count(output.output_tokens or 0)
    return Usage(sent, received, other_tokens=max(0, _count(output.tokens or 0) - sent - received))


def _count(value: Any) -> int:
    count = plain(value)
    if not isinstance(count, int | float) or count < 0 or count != int(count):
        raise ProctorError(f"Steps and tokens must be whole numbers of 0 or more, not {value!r}.")
    return int(count)


def _tool_call(call: Any) -> ToolCall:
    if isinstance(call, str):
        name, args = call, None
    elif isinstance(call, Mapping):
        name, args = call.get("name", ""), call.get("args", call.get("arguments"))
    elif isinstance(call, tuple) and len(call) == 2:
        name, args = call
    else:
        name, args = getattr(call, "name", ""), getattr(call, "args", None)
    args = plain(args or {})
    if not (name and isinstance(name, str) and isinstance(args, dict)):
        raise ProctorError(f'A reported tool call is a name or {{"name": ..., "args": {{...}}}}, not {call!r}.')
    return ToolCall(name=plain(name), args=args)
