"""What every provider's wire format is read into."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from ....model.trace import Message, ToolCall, Usage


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

    @abstractmethod
    def read_request(self, path: str, body: bytes) -> WireRequest: ...

    @abstractmethod
    def read_message(self, message: bytes) -> list[Message]:
        """One of a request's messages in OpenAI's form.

        Each tool result is a message of its own, with the role `tool`. It has `tool_call_id`, or `name` where the
        format has no ids, and `status: "error"` if it is marked as a failure.
        """

    @abstractmethod
    def read_reply(self, body: bytes, content_type: str) -> WireReply:
        """The decompressed body of a successful response. A stream may be cut off at any byte."""
