"""Turns the JSON of a server's events back into the objects that LangChain's callbacks were given."""

import re
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage, messages_from_dict

from ..._util.values import as_text

_MESSAGE_TYPES = ("human", "ai", "system", "tool", "function", "chat", "AIMessageChunk")
_COMMAND_KEYS = {"graph", "update", "resume", "goto"}
_STATUSES = {
    400: "BadRequest|InvalidRequest|ContextOverflow",
    401: "Authentication",
    403: "PermissionDenied",
    429: "RateLimit",
    500: "InternalServer|Overloaded|ServiceUnavailable",
}
"""The server gives an error's class, and withholds most messages."""


class RemoteError(Exception):
    """Raised on the server. With a `response` and no `status_code`, a model call may have been charged for."""

    response = None
    status_code: int | None = None


class GraphBubbleUp(Exception):
    """Has the name of LangGraph's class, which need not be installed."""


class GraphInterrupt(GraphBubbleUp):
    pass


def revive(data: Any) -> Any:
    if isinstance(data, list):
        return [revive(item) for item in data]
    if not isinstance(data, dict):
        return data
    if data.get("type") in _MESSAGE_TYPES and "response_metadata" in data:
        return as_message(data)
    if data.get("type") == "Document" and "page_content" in data:
        return Document(**data)
    revived = {key: revive(value) for key, value in data.items()}
    if data.keys() != _COMMAND_KEYS:
        return revived
    from langgraph.types import Command

    return Command(**revived)


def as_message(data: dict[str, Any]) -> BaseMessage:
    return messages_from_dict([{"type": data["type"], "data": data}])[0]


def as_error(data: object) -> Exception:
    """An exception with the name that it had on the server, since errors are told apart by their names."""
    fields = data if isinstance(data, dict) else {"message": data}
    name = as_text(fields.get("error"))
    if name == "GraphInterrupt":
        return GraphInterrupt()
    if name == "ParentCommand":
        return GraphBubbleUp()
    message = as_text(fields.get("message", ""))
    if "error" not in fields or not name.isidentifier():
        return RemoteError(message)
    status = next((status for status, names in _STATUSES.items() if re.search(names, name)), None)
    kind: type[RemoteError] = type(name, (RemoteError,), {"status_code": status})
    return kind(message)
