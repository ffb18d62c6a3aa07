"""One request to a model and its response, from the moment that a hook sees it."""

import contextlib
import re
from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Protocol

from ..._util.classes import class_names
from ..._util.failures import Failure, classify_reply
from ..._util.values import as_text, describe_error, shorten
from ...model.trace import ModelCall, Usage
from ..pricing.sellers import SELF_HOSTED, is_self_hosted
from ..recorder import Recorder, Stop
from ..replay.misses import TIMED_OUT_BEFORE
from ..replay.playback import TIMED_OUT, Lookup, Playback
from ..unseen.signs import noting_faults
from . import recorded
from .formats.base import WireFormat, WireReply, WireRequest
from .http import Canned, Outgoing, decompressor, json_or, was_never_sent
from .recognition import FREE, UNREAD, UnreadFormat

_OLLAMA_PATHS = ("/api/chat", "/api/generate", "/api/embed", "/api/embeddings")
_ASKS_FOR_TOOL = re.compile(
    rb'"(?:tool_calls": ?\[ ?\{|(?:functionCall|toolUse|function_call)": ?\{|(?:tool_use|function_call)"[,}]'
    rb'|call_id": ?")'
)
_OVERLAP = 32
"""A chunk may end anywhere, so this many bytes before it are searched with it."""


class Listener(Protocol):
    """What a hook tells about a response. `feed` and `end` may raise Stop. Nothing raises anything else."""

    canned: Canned | None
    """If set, the hook sends nothing, and gives this in place of the server's response."""

    wants_rest: bool
    """If set by `feed`, the hook reads the stream to its end before the agent gets that chunk."""

    def begin(self, status: int, headers: Mapping[str, str]) -> None: ...

    def feed(self, chunk: bytes, *, is_decompressed: bool = False) -> None: ...

    def end(self) -> None:
        """The body has been read to its end."""

    def close(self) -> None:
        """The agent has let go of the response, perhaps before its end."""

    def fail(self, error: BaseException) -> None: ...


class RoundTrip:
    """Fills in `call` and `reply`, and then calls `on_end`, once."""

    canned: Canned | None = None
    wants_rest = False
    guards_tools = False
    """Whether a request for a tool may have to be stopped. Some clients run it before the stream has ended."""
    failure: Failure | None = None
    reply = WireReply()
    lost_tries = 0
    """Earlier tries of this request, for which the provider may have charged anything."""
    _lookup: Lookup | None = None
    _was_never_sent = False
    _status = 0
    _decompress: Callable[[bytes], bytes] | None = None
    _is_compressed = False
    _is_over = False
    _tail = b""

    def __init__(
        self,
        recorder: Recorder,
        outgoing: Outgoing,
        wire_format: WireFormat,
        request: WireRequest,
        on_end: Callable[["RoundTrip"], None],
    ) -> None:
        self.call = ModelCall(name=request.model, host=outgoing.host)
        if outgoing.path.endswith(_OLLAMA_PATHS):
            self.call.provider = "ollama"  # Its models have no price, whatever they are called.
        if wire_format.is_embedding:
            self.call.source = "embedding"
        elif wire_format is UNREAD:
            self.call.source = "reported"
        self.outgoing = outgoing
        self.format = wire_format
        self.request = request
        self._recorder = recorder
        self._on_end = on_end
        self._headers: dict[str, str] = {}
        self._chunks: list[bytes] = []

    def look_up(self, playback: Playback) -> None:
        """Take the response from the recording if it is there. In a replay, raise Stop if it is not."""
        request = recorded.describe(self.outgoing, self.request, is_read=not isinstance(self.format, UnreadFormat))
        lookup = playback.find(request, is_shared=self.format.is_embedding or self.format is FREE)
        if lookup.reply == TIMED_OUT:
            self._recorder.stop("timeout", TIMED_OUT_BEFORE)
        if lookup.reply is not None:
            try:
                self.canned = recorded.from_reply(lookup.reply)
                if self.canned.given_up_after is None:  # Otherwise the agent waits again.
                    self.call.recorded_ms = float(lookup.reply["ms"])
                self.lost_tries = int(lookup.reply.get("lost_tries", 0))
                self._was_never_sent = "never_sent" in lookup.reply
            except (LookupError, TypeError, ValueError) as error:
                playback.report_damage(error)
            else:
                self.call.replayed = True
                return
        if playback.is_offline:
            self.call.usage = Usage()
            self._recorder.stop("error", playback.explain_miss(request), "replay_miss")
        self._lookup = lookup

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self._status = status
        self._headers = {name.lower(): value for name, value in headers.items()}
        self._is_compressed = self._headers.get("content-encoding", "identity") != "identity"

    def feed(self, chunk: bytes, *, is_decompressed: bool = False) -> None:
        if self._is_over:
            return
        if self._is_compressed and not is_decompressed:
            chunk = self._decompressed(chunk)
        self._chunks.append(chunk)
        if self.guards_tools and not self.wants_rest:
            latest = self._tail + chunk
            self.wants_rest = bool(_ASKS_FOR_TOOL.search(latest))
            self._tail = latest[-_OVERLAP:]

    def _decompressed(self, chunk: bytes) -> bytes:
        with noting_faults(self._recorder):
            self._decompress = self._decompress or decompressor(self._headers["content-encoding"].lower())
            return self._decompress(chunk)
        self._is_compressed = False
        return b""

    def end(self) -> None:
        self._finish(None)

    def close(self) -> None:
        if self._is_over:
            return
        with contextlib.suppress(Stop):  # This may be a finalizer. The agent's next call raises it again.
            self._finish(None)

    def fail(self, error: BaseException) -> None:
        with contextlib.suppress(Stop):
            self._finish(None if isinstance(error, GeneratorExit) else error)

    def _finish(self, error: BaseException | None) -> None:
        with self._recorder.lock:
            if self._is_over:
                return
            self._is_over = True
        with noting_faults(self._recorder):
            body = b"".join(self._chunks)
            self._chunks.clear()
            try:
                self._read(body, error)
                if self._lookup and (error is None or isinstance(error, Exception) or self._is_given_up(error)):
                    self._keep(self._lookup, body, error)
            finally:
                self._on_end(self)

    def _is_given_up(self, error: BaseException | None) -> bool:
        """Whether the agent cancelled it, and not the end of its attempt."""
        return "CancelledError" in class_names(error) and not (self._recorder.stopped or self._recorder.is_closed)

    def _read(self, body: bytes, error: BaseException | None) -> None:
        call, status = self.call, self._status
        if status >= 300:
            call.usage = Usage()
            self._read_error(json_or(body, body.decode(errors="replace")))
        elif status:
            self._read_reply(body, is_cut=error is not None)
        elif was_never_sent(error) or self._was_never_sent:
            call.usage = Usage()
        if error is not None and call.error is None:
            call.error = describe_error(error)
            self.failure = Failure("connection") if isinstance(error, Exception) else None

    def _read_reply(self, body: bytes, *, is_cut: bool) -> None:
        call = self.call
        try:
            reply = self.reply = self.format.read_reply(body, self._headers.get("content-type", ""))
        except ValueError:
            if body and not (is_cut or self.format.is_embedding):
                self._recorder.mark_tools_hidden(
                    f"A reply from {call.host} could not be read, and may have asked for tools."
                )
            return
        call.model, call.output, call.usage = reply.model, reply.message, reply.usage
        call.finish_reason, call.tier, call.billed_usd = reply.finish_reason, reply.tier, reply.billed_usd
        if is_self_hosted(self._headers.get("server", ""), body):
            call.provider = SELF_HOSTED
        if reply.error is not None:
            self._read_error(reply.error)

    def _read_error(self, error: object) -> None:
        self.call.error = f"HTTP {self._status}: {shorten(as_text(error), 500)}"
        self.failure = classify_reply(self._status, self._headers, error)

    def _keep(self, lookup: Lookup, body: bytes, error: BaseException | None) -> None:
        is_timeout = any("Timeout" in name for name in class_names(error))
        response = Canned(self._status, self._headers, [body], error is not None, is_timeout)
        if self._is_given_up(error):
            response = response._replace(is_timeout=True, given_up_after=round(perf_counter() - lookup.began, 3))
        if reply := recorded.to_reply(response, self.reply):
            if not self._status and self.call.usage is not None:
                reply["never_sent"] = True
            if self.lost_tries and not self.call.error:
                reply["lost_tries"] = self.lost_tries
            lookup.keep(reply, is_failure=self.call.error is not None)
        else:
            self._recorder.note("A model call was not recorded, because its streamed reply holds a secret.")
