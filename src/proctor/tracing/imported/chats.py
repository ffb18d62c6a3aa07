"""A logged conversation as a trace: each of the assistant's messages is a model call."""

import contextlib
import math
import re
from datetime import UTC, datetime
from typing import Any

from msgspec import UNSET

from ..._util.values import as_text, shorten, show
from ...model.trace import Message
from ..pricing import Prices
from .account import UNFINISHED, Account, ImportedTrace, final_answer, said, without_credentials
from .messages import fields_of, is_response, model_call, read_message, read_reply, role_of

_LISTS = ("messages", "traj", "conversation")
_IDS = ("id", "trace_id", "conversation_id")
_READ = frozenset((*_LISTS, "id", "request", "response", "system", "tools", "functions", "usage", "error"))
_OTHER_CALLS = re.compile(r"(tool|function)s?_?(call|use)|steps$", re.IGNORECASE)
_HANG_UP = "###STOP###"
"""What simulated users say in place of a last message."""


def read_chat(logged: Any, prices: Prices) -> ImportedTrace:
    record = {"messages": logged} if isinstance(logged, list) else logged
    if isinstance(record, dict) and isinstance(record.get("request"), dict):
        record = {**record["request"], **record}
    messages = _messages_in(record)
    account = Account(prices)
    imported = ImportedTrace(
        id=next((str(record[key]) for key in _IDS if record.get(key) not in (None, "")), ""),
        metadata=without_credentials({key: value for key, value in record.items() if key not in _READ}),
        started_at=_seconds(record.get("timestamp") or record.get("created_at")),
    )
    if isinstance(latency := record.get("latency_ms"), int | float) and 0 <= latency < math.inf:
        imported.latency_ms = float(latency)
    turns = _follow(messages, record, account)
    for key, value in record.items():
        if value and isinstance(value, list | dict) and _OTHER_CALLS.search(key):
            account.hide_tools(f"The log's `{key}` is not read")
    if not turns:
        raise ValueError("this conversation has no message from the user")
    if len(turns) > 1 and turns[-1][1] is UNSET and as_text(turns[-1][0]).rstrip().endswith(_HANG_UP):
        turns.pop()
    if record.get("error") or record.get("status") in ("error", "failed"):
        imported.error = shorten(as_text(record.get("error") or "The log says that it failed."), 2000)
    elif turns[-1][1] is UNSET:
        imported.error = UNFINISHED
    imported.turns = [(question, "" if answer is UNSET else answer) for question, answer in turns]
    return account.result(imported)


def _messages_in(record: Any) -> list[Any]:
    found = (record.get(key) for key in _LISTS) if isinstance(record, dict) else ()
    messages = next((each for each in found if isinstance(each, list)), None)
    if messages is None:
        raise ValueError(f"{show(record, 80)} has neither `messages`, as a chat log has, nor OTLP's `resourceSpans`")
    if system := record.get("system"):
        messages = [{"role": "system", "content": system}, *messages]
    if not (response := record.get("response")):
        return messages
    reply = {"role": "assistant", "content": response} if isinstance(response, str) else response
    last = messages[-1] if messages else None
    if role_of(last) == "assistant" and read_reply(last).message == read_reply(reply).message:
        return messages if isinstance(response, str) else [*messages[:-1], reply]
    return [*messages, reply]


def _follow(messages: list[Any], record: dict[str, Any], account: Account) -> list[tuple[object, object]]:
    """Trace the messages, and return each turn's input and answer."""
    turns: list[tuple[object, object]] = []
    history: list[Message] = []
    offered = record.get("tools") or record.get("functions") or []
    is_reply = [role_of(each) == "assistant" or is_response(each) for each in messages]
    last_reply = max((at for at, each in enumerate(is_reply) if each), default=None)
    awaited = 0
    for at, logged in enumerate(messages):
        if is_reply[at]:
            if at == last_reply and record.get("usage") and not fields_of(logged).get("usage"):
                # A total for the conversation cannot be told from the last request's, so earlier calls stay unknown.
                logged = {**fields_of(logged), "usage": record["usage"]}
            reply = read_reply(logged)
            call = model_call(reply, list(history), None if reply.model else record.get("model"))
            account.add_model_call(call, reply.tool_calls, offered, 0.0)
            awaited += len(reply.tool_calls)
            history.append(reply.message or {"role": "assistant", "content": ""})
            if turns:
                turns[-1] = turns[-1][0], final_answer(history[-1], account)
            continue
        for message in read_message(logged):
            if message["role"] == "tool":
                account.read_results([message])
                awaited -= 1
                if awaited < 0:
                    account.mark_gap("A tool's result is there without its call")
                if turns and not history[-1].get("tool_calls") and history[-1]["role"] == "assistant":
                    turns[-1] = turns[-1][0], UNSET
            elif message["role"] == "user":
                _add_input(turns, said(message), follows_user=bool(turns) and history[-1]["role"] == "user")
                account.begin_turn(len(turns) - 1)
            history.append(message)
    return turns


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
