"""The body of a reply to `POST /responses`, and the answer and the calls that it holds."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ...model.answers import content_text
from ...model.trace import ModelCall, ToolCall, Usage
from ...tracing.recorder import Recorder

_Count = Annotated[int, Meta(ge=0)] | None
_ASKS_FOR_TOOLS = ("tool_calls", "tool_use", "function_call")
# Gemini's STOP is left out, since it ends a request for tools as well.
_ASKS_FOR_NONE = ("stop", "end_turn", "stop_sequence", "length", "max_tokens")
_STRUCTURED_RESULT = "Returning structured response:"
_KNOWN_ITEMS = ("message", "tool_call", "tool_result", "agent_metadata")


class Tokens(Struct, rename="camel"):
    input_tokens: _Count = None
    output_tokens: _Count = None
    total_tokens: _Count = None


class Item(Struct, rename="camel"):
    type: str
    agent: str | None = None
    content: Any = None
    id: str | None = None
    call_id: str | None = None
    name: str = ""
    arguments: dict[str, Any] | None = None
    output: Any = None
    model: str | None = None
    provider: str | None = None
    finish_reason: str | None = None
    usage: Tokens | None = None


class Action(Struct):
    type: str = ""
    id: str = ""
    name: Any = None
    action: Any = None
    message: Any = None


class Response(Struct, rename="camel", dict=True):
    status: str
    session_id: str | None = None
    output_text: str | None = None
    output: list[dict[str, Any]] = []
    result: Any = None
    usage: Tokens | None = None
    required_action: Action | None = None
    error: Any = None

    def __post_init__(self) -> None:
        # An item of a type that is new to us may use these field names for anything.
        items = msgspec.convert([item for item in self.output if item.get("type") in _KNOWN_ITEMS], list[Item])
        self.shows_tools = bool(_only("tool_call", items))
        # LangChain may get a structured answer by offering its schema as a tool. That is no part of the trajectory.
        schemas = {
            item.name for item in items if isinstance(item.output, str) and item.output.startswith(_STRUCTURED_RESULT)
        }
        self.items = [item for item in items if not (item.name and item.name in schemas)]


def answer_of(response: Response, *, wants_structure: bool) -> object:
    """The structured result, or else the text, without what the agent said on the way to its last tool."""
    rounds = _rounds(response.items)
    text = _text_of(rounds[-1]) or response.output_text or ""
    result = response.result
    if isinstance(result, Mapping) and result.get("structured_response") is not None:
        return result["structured_response"]
    # Beside a reply in prose, `result` is only the rest of a graph's state.
    is_the_answer = wants_structure or not text.strip() or _is_json_of(text, result)
    return result if result is not None and is_the_answer else text


def _is_json_of(text: str, result: object) -> bool:
    try:
        written = msgspec.json.decode(text)
    except msgspec.DecodeError:
        return False
    if isinstance(written, dict) and isinstance(result, dict):  # A schema may have filled in defaults.
        return written.keys() <= result.keys()
    return bool(written == result)


def add_calls(recorder: Recorder, response: Response) -> None:
    """Add a completed response's model and tool calls to the trace."""
    reports = _only("agent_metadata", response.items)
    rounds = _rounds(response.items)
    waiting: list[ToolCall] = []
    for items in rounds:
        models = [_model_call(item) for item in _only("agent_metadata", items)]
        if not models and len(reports) < len(rounds):
            models = [_unreported_call(response, is_last=items is rounds[-1])]
        if models and (text := _text_of(items)):
            models[-1].output = {"role": "assistant", "content": text}
        for model in models:
            _add(recorder, model)
        for item in _only("tool_call", items):
            call = ToolCall(name=item.name or "?", args=item.arguments or {}, call_id=item.id, agent=item.agent)
            call.requested_by = models[-1].id if models else None
            _add(recorder, call)
            waiting.append(call)
        for item in _only("tool_result", items):
            _take_result(recorder, item, waiting)
    if not response.shows_tools and (not reports or _suggests_tools(reports)):
        _hide_tools(recorder)


def _rounds(items: list[Item]) -> list[list[Item]]:
    """Split after each batch of tool results, where a model has to be asked again."""
    rounds: list[list[Item]] = [items[:1]]
    for previous, item in pairwise(items):
        if previous.type == "tool_result" and item.type != "tool_result":
            rounds.append([])
        rounds[-1].append(item)
    return rounds


def _only(kind: str, items: list[Item]) -> list[Item]:
    return [item for item in items if item.type == kind]


def _text_of(items: list[Item]) -> str:
    return "".join(content_text(item.content or "") for item in _only("message", items))


def _model_call(item: Item) -> ModelCall:
    return ModelCall(
        name=item.model or "",
        model=item.model,
        provider=item.provider,
        agent=item.agent,
        finish_reason=item.finish_reason,
        usage=_usage(item.usage),
    )


def _unreported_call(response: Response, *, is_last: bool) -> ModelCall:
    """The call that must have led to a round. Where no call is listed, the response's total is all there is."""
    call = ModelCall(name="an unnamed model")
    if not _only("agent_metadata", response.items):
        total = _usage(response.usage)
        call.usage = total if is_last or total is None else Usage()
        if not response.shows_tools:
            call.source = "reported"  # Nothing shows how many steps there were.
    return call


def _usage(tokens: Tokens | None) -> Usage | None:
    if tokens is None or tokens.input_tokens is None or tokens.output_tokens is None:
        return None
    return Usage(tokens.input_tokens, tokens.output_tokens).reconciled(tokens.total_tokens)


def _add(recorder: Recorder, call: ModelCall | ToolCall) -> None:
    recorder.record(call)
    if isinstance(call, ModelCall) and call.usage is None:
        recorder.note("The served agent gave no usage for a model call, so its tokens are unknown.")


def _take_result(recorder: Recorder, item: Item, waiting: list[ToolCall]) -> None:
    for at, call in enumerate(waiting):
        has_ids = call.call_id and item.call_id
        is_match = call.call_id == item.call_id if has_ids else call.name == item.name
        if is_match:
            waiting.pop(at).output = item.output
            return
    _hide_tools(recorder)


def _suggests_tools(reports: list[Item]) -> bool:
    """Whether a model asked for tools, or an agent went back to its model with no sign that it had not."""
    if any(report.finish_reason in _ASKS_FOR_TOOLS for report in reports):
        return True
    return any(one.agent == then.agent and one.finish_reason not in _ASKS_FOR_NONE for one, then in pairwise(reports))


def _hide_tools(recorder: Recorder) -> None:
    remedy = "In Harnest, set OutputPolicy(tool_activity=True), and keep agent_metadata on."
    recorder.mark_tools_hidden(f"The served agent seems to hide its tool calls. {remedy}")
