"""What every provider's wire format is read into."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from msgspec import DecodeError, Struct

from ....model.trace import Message, ToolCall, Usage

_WRONG_SHAPE = (DecodeError, ArithmeticError, AttributeError, LookupError, TypeError, RecursionError)


class WireRequest(Struct):
    model: str
    """From the body or the path. Empty if it is in neither."""
    messages: Sequence[bytes]
    """The JSON of each message as it was sent, a system prompt first. For embeddings, each text.

    A prompt repeats the one before it, so they are left unparsed until one turns out to be new.
    """
    settings: dict[str, Any]
    """The rest of the body."""
    tools: Sequence[str] = ()
    """The names of the tools on offer, the provider's own included."""


class WireReply(Struct):
    model: str | None = None
    id: str | None = None
    message: Message | None = None
    """In OpenAI's form, without the model's thinking."""
    tool_calls: Sequence[ToolCall] = ()
    """As `not_run` with no executions, or `invalid`, or `provider_side` with their results."""
    usage: Usage | None = None
    """None if it is missing, or if the stream ended before the final count."""
    billed_usd: float | None = None
    finish_reason: str | None = None
    tier: str | None = None
    error: object = None
    """An error that came with HTTP 200, in the body or the stream, as the provider sent it."""


class WireFormat(ABC):
    """Each method raises ValueError for bytes that are not in this format."""

    is_embedding = False

    def read_request(self, path: str, body: bytes) -> WireRequest:
        try:
            return self._read_request(path, body)
        except _WRONG_SHAPE as error:
            raise ValueError(f"not a request in this format: {error!r}") from error

    def read_message(self, message: bytes) -> list[Message]:
        """One of a request's messages in OpenAI's form.

        Each tool result is a message of its own, with the role `tool`. It has `tool_call_id`, `name` or both,
        and `status: "error"` if it is marked as a failure.
        """
        try:
            return self._read_message(message)
        except _WRONG_SHAPE as error:
            raise ValueError(f"not a message in this format: {error!r}") from error

    def read_reply(self, body: bytes, content_type: str) -> WireReply:
        """The decompressed body of a successful response. A stream may be cut off at any byte after its first event."""
        try:
            return self._read_reply(body, content_type)
        except _WRONG_SHAPE as error:
            raise ValueError(f"not a reply in this format: {error!r}") from error

    @abstractmethod
    def _read_request(self, path: str, body: bytes) -> WireRequest: ...

    @abstractmethod
    def _read_message(self, message: bytes) -> list[Message]: ...

    @abstractmethod
    def _read_reply(self, body: bytes, content_type: str) -> WireReply: ...
