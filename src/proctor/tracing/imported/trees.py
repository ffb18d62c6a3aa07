"""What OpenTelemetry's spans and LangSmith's runs share: their order, and where the question and the answer are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, Protocol, TypeVar

from msgspec import UNSET

from ...model.answers import extract_answer, fields_in, payload, structured_field
from ...model.states import answer_fields
from ...model.trace import Message, ModelCall, ToolCall
from .messages import input_of, is_reply, read_message, read_reply, role_of
from .recorder import NO_QUESTION, WRONG_SHAPE, ImportedTrace, ImportRecorder

_NO_ANSWER = "The trace does not show which text is the answer. Record the output of its outermost span."


class Timed(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def parent_id(self) -> str | None: ...
    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float | None: ...


T = TypeVar("T", bound=Timed)


def events(spans: Sequence[T]) -> Iterator[tuple[float, T, bool]]:
    """The time in ms, a span, and whether it ends or starts. Where clocks disagree, a child stays in its parent."""
    ids = {span.id for span in spans}
    children: defaultdict[str | None, list[T]] = defaultdict(list)
    for span in sorted(spans, key=lambda span: span.start):
        children[span.parent_id if span.parent_id in ids else None].append(span)
    ordered: list[tuple[float, T, bool]] = []

    def visit(span: T, earliest: float) -> float:
        start = max(span.start, earliest)
        ordered.append((start, span, False))
        end = max([start, span.end or start, *(visit(child, start) for child in children[span.id])])
        ordered.append((end, span, True))
        return end

    for top in children[None]:
        visit(top, 0.0)
    if len(ordered) < 2 * len(spans):
        raise ValueError("a span is its own ancestor")
    origin = ordered[0][0]
    for _, span, has_ended in sorted(ordered, key=itemgetter(0)):
        if time := span.end if has_ended else span.start:
            yield round(max(0.0, time - origin) * 1000, 3), span, has_ended


def add_exchange(imported: ImportedTrace, recorder: ImportRecorder, given: object, output: object) -> None:
    """`given` and `output` are those of the outermost span. For one that is UNSET, the model calls must tell."""
    calls = [call for call in recorder.steps() if not call.depth]
    question = _question(calls[0].messages if given is UNSET and calls else given)
    answer = _last_reply(calls, recorder) if output is UNSET else _answer_in(output, recorder)
    if question is UNSET or answer is UNSET:
        imported.error = imported.error or (NO_QUESTION if question is UNSET else _NO_ANSWER)
    elif not imported.error and not isinstance(output, str) and output is not UNSET:
        recorder.whole_output = output
        state = payload(output)
        imported.answer_fields = answer_fields(state, given, None, imported.is_graph)
        if imported.answer_fields is not None:
            answer = state
    imported.turns = [(None if question is UNSET else question, None if imported.error else answer)]


def _messages_in(value: Any) -> list[Message] | None:
    """None if it is not a conversation that can be read."""
    items = value.get("messages") if isinstance(value, dict) else value
    try:
        if isinstance(items, list) and any(map(role_of, items)):
            return [message for item in items for message in read_message(item)]
    except WRONG_SHAPE:
        pass
    return None


def _question(given: Any) -> object:
    if isinstance(given, dict) and len(given) == 1 and isinstance(text := next(iter(given.values())), str):
        return text
    messages = _messages_in(given)
    if messages is None:
        return UNSET if given == [] else given
    if isinstance(given, dict) and len(given) > 1:
        return given
    spoken = [message for message in messages if message["role"] != "system"]
    if len(spoken) == 1 and spoken[0]["role"] == "user":
        return input_of(spoken[0])
    return {"messages": spoken} if spoken else UNSET


def _answer_in(output: object, recorder: ImportRecorder) -> object:
    if is_reply(output):
        return recorder.answer_of(read_reply(output).message or {"content": ""})
    if role_of(output):
        return UNSET
    messages = _messages_in(output) or []
    asked_at = max((at for at, message in enumerate(messages) if message["role"] == "user"), default=-1)
    latest = messages[asked_at + 1 :]
    replies = [message for message in latest if message["role"] == "assistant"]
    for message in latest:
        recorder.read_results([message])
    if len(replies) > len(recorder.steps()):
        recorder.mark_gap("The output has more replies than the trace has model calls")
    if structured_field(fields_in(output)) or not messages:
        return extract_answer(output)
    if not latest:  # The graph added no message, so only another key can hold its answer.
        return (isinstance(output, dict) and extract_answer(output)) or UNSET
    return recorder.answer_of(latest[-1]) if latest[-1]["role"] == "assistant" else UNSET


def _last_reply(calls: list[ModelCall], recorder: ImportRecorder) -> object:
    """The last reply, if it goes on from the first prompt. A call with a prompt of its own may be a judge's."""
    if not calls or (last := calls[-1]).error or last.output is None:
        return UNSET
    if last is not calls[0] and not _continues(last, calls[0]):
        return UNSET
    if any(isinstance(span, ToolCall) and span.id > last.id and not span.provider_side for span in recorder.spans):
        return UNSET  # What the agent made of that tool's result is not known.
    return recorder.answer_of(last.output)


def _continues(call: ModelCall, first: ModelCall) -> bool:
    """Whether its prompt has a history, and no other question than the first call's."""
    has_history = any(message["role"] in ("assistant", "tool") for message in call.messages)
    return has_history and _latest_question(call) in (None, _latest_question(first))


def _latest_question(call: ModelCall) -> Message | None:
    return next((message for message in reversed(call.messages) if message["role"] == "user"), None)
