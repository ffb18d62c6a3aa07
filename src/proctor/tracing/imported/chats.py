"""A logged conversation as a trace: each of the assistant's messages is a model call."""

import contextlib
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from msgspec import UNSET

from ..._util.values import as_text, shorten
from ...model.trace import Message, ToolCall
from ..otel.conventions import parsed
from ..pricing.prices import Prices
from .messages import fields_of, input_of, is_reply, is_response, model_call, read_message, read_reply
from .recorder import (
    NO_QUESTION,
    RESULT_WITHOUT_CALL,
    UNFINISHED,
    WRONG_SHAPE,
    ImportedTrace,
    ImportRecorder,
    without_credentials,
)
from .records import Chat, unwrap

_IDS = ("id", "trace_id", "conversation_id")
_READ = ("id", "tools", "functions", "error")
_SCHEMAS = ("response_format", "output_config")
_OTHER_CALLS = re.compile(r"(tool|function)s?_?(call|use|output|result|invocation)|steps$", re.IGNORECASE)
_FAILED = re.compile(r"[45]\d\d\b|.*(error|fail|time.?out|timed.out|cancel|abort)", re.IGNORECASE)
_HANG_UP = "###STOP###"
"""What simulated users say in place of a last message."""


def chat_id(chat: Chat) -> str:
    return next((str(chat.fields[key]) for key in _IDS if chat.fields.get(key) not in (None, "")), "")


def has_tool_calls(records: Iterable[object]) -> bool:
    """Whether any holds one, which shows that whatever wrote them keeps tool calls."""
    for record in records:
        with contextlib.suppress(*WRONG_SHAPE):
            if any(is_reply(each) and read_reply(each).tool_calls for each in unwrap(record).messages):
                return True
    return False


def read_chat(chat: Chat, prices: Prices, keeps_calls: Callable[[], bool] = lambda: True) -> ImportedTrace:
    """`keeps_calls` says whether its file shows tool calls at all. If not, a conversation with none proves nothing."""
    record = chat.fields
    if not chat.messages:
        raise ValueError("this conversation has no message from the user")
    recorder = ImportRecorder(prices)
    imported = ImportedTrace(
        id=chat_id(chat),
        metadata=without_credentials({key: value for key, value in record.items() if key not in _READ}),
        started_at=_seconds(record.get("timestamp") or record.get("created_at")),
    )
    turns = _follow(chat, recorder)
    latency = None if chat.is_request and len(recorder.steps()) > 1 else record.get("latency_ms")
    if isinstance(latency, int | float) and 0 <= latency < math.inf:
        imported.latency_ms = float(latency)
    for key in _unread_calls(chat):
        recorder.hide_tools(f"The log's `{key}` is not read")
    if (record.get("tools") or record.get("functions")) and not (recorder.has_tool_calls() or keeps_calls()):
        recorder.mark_tools_hidden(
            "No conversation in this file has a tool call, so they may have been left out of the log. "
            "Import it in one file with conversations that have some, or log each request with its response."
        )
    if len(turns) > 1 and turns[-1][1] is UNSET and as_text(turns[-1][0]).rstrip().endswith(_HANG_UP):
        turns.pop()
    imported.error = _why_unanswered(record, turns)
    imported.turns = [(question, "" if answer is UNSET else answer) for question, answer in turns] or [(None, None)]
    return recorder.result(imported)


def is_read_in_full(chat: Chat) -> bool:
    """Whether its messages say all that matters of it, so that a later request can stand for it."""
    return not (_failure(chat.fields) or any(_keys_of_calls(chat.fields, _SCHEMAS)))


def _failure(record: dict[str, Any]) -> str | None:
    if error := record.get("error"):
        return shorten(as_text(error), 2000)
    statuses = (str(record.get(key)) for key in ("status", "status_code"))
    return next((f"The log gives the status {shorten(each, 80)}." for each in statuses if _FAILED.match(each)), None)


def _why_unanswered(record: dict[str, Any], turns: list[tuple[object, object]]) -> str | None:
    if failure := _failure(record):
        return failure
    if not turns:
        return NO_QUESTION
    if turns[-1][1] is UNSET:
        return UNFINISHED
    return "The last reply has no text, so the log does not hold the answer." if turns[-1][1] == "" else None


def _unread_calls(chat: Chat) -> Iterator[str]:
    """The keys that tell of tool calls outside the places where they are read."""
    yield from _keys_of_calls(chat.fields, _SCHEMAS)
    for logged in filter(is_reply, chat.messages):
        replies = [each.get("message") for each in logged.get("choices", ())] if is_response(logged) else [logged]
        for reply in replies:
            fields = fields_of(reply)
            fields = {**(fields.get("additional_kwargs") or {}), **fields}
            if fields.get("annotations"):  # They cite what the provider's own tools found.
                yield "annotations"
            if fields.get("recipient") not in (None, "all", "user"):
                yield "recipient"
            read = ("tool_calls", "invalid_tool_calls", "tool_call_chunks", "function_call", "additional_kwargs")
            yield from _keys_of_calls(fields, (*read, "usage"))


def _keys_of_calls(fields: Mapping[str, Any], read: tuple[str, ...] = ()) -> Iterator[str]:
    for key, value in fields.items():
        if key in read or not (value and isinstance(value, list | dict)):
            continue
        if _OTHER_CALLS.search(key):
            yield key
        elif isinstance(value, dict):
            yield from _keys_of_calls(value)


def _follow(chat: Chat, recorder: ImportRecorder) -> list[tuple[object, object]]:
    """Trace the messages, and return each turn's input and answer."""
    turns: list[tuple[object, object]] = []
    history: list[Message] = []
    offered = chat.fields.get("tools") or chat.fields.get("functions") or []
    offered = parsed(offered) if isinstance(offered, str) else offered
    awaited: list[ToolCall] = []
    for logged in chat.messages:
        if is_reply(logged):
            reply = read_reply(logged)
            if offered and _ends_on_text_reply(history):
                recorder.hide_tools("One of the assistant's messages follows another")
            call = model_call(reply, list(history), None if reply.model else chat.fields.get("model"))
            recorder.add_model_call(call, reply.tool_calls, offered, 0.0)
            awaited = [*(each for each in awaited if each.call_id), *reply.tool_calls]
            history.append(reply.message or {"role": "assistant", "content": ""})
            if turns:
                turns[-1] = turns[-1][0], recorder.answer_of(history[-1])
            continue
        messages = read_message(logged)
        for message in messages:
            if message["role"] == "tool":
                _add_result(message, awaited, recorder)
                if turns and _ends_on_text_reply(history):  # A result follows it, so it was not the answer.
                    turns[-1] = turns[-1][0], UNSET
            elif message["role"] == "user" and len(messages) == 1:  # Text beside a tool's result begins no turn.
                _add_input(turns, input_of(message), follows_user=bool(turns) and history[-1]["role"] == "user")
                recorder.begin_turn(len(turns) - 1)
            history.append(message)
    return turns


def _ends_on_text_reply(history: list[Message]) -> bool:
    return bool(history) and history[-1]["role"] == "assistant" and not history[-1].get("tool_calls")


def _add_result(message: Message, awaited: list[ToolCall], recorder: ImportRecorder) -> None:
    """Where neither calls nor results have ids, they go by their order."""
    if not awaited:
        recorder.mark_gap(RESULT_WITHOUT_CALL)
    elif not (call := awaited.pop(0)).call_id and not message.get("tool_call_id"):
        message.setdefault("name", call.name)
    recorder.read_results([message])


def _add_input(turns: list[tuple[object, object]], given: object, *, follows_user: bool) -> None:
    """Texts that a user sends one after the other are one input."""
    if follows_user and isinstance(given, str) and isinstance(turns[-1][0], str):
        given = f"{turns.pop()[0]}\n{given}"
    turns.append((given, UNSET))


def _seconds(time: object) -> float:
    """Since the epoch, or 0 if it is not known."""
    if isinstance(time, int | float) and 0 < time < 1e13:
        return time / 1000 if time > 1e10 else float(time)
    with contextlib.suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(str(time))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return 0.0
