"""One model call in progress: works out its names and its usage from what LangChain reports."""

from collections.abc import Callable, Mapping
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult

from ..._util.classes import class_names
from ..._util.error_replies import http_status
from ..._util.values import plain
from ...model.trace import Message, ModelCall, Usage
from ..claims import Claim, Seen
from ..pricing.sellers import SELF_HOSTED
from ..wire.formats.usage import read_openai_usage
from .replies import billed_cost, read_usage, to_message

_SETTINGS = ("ls_model_type", "ls_temperature", "ls_max_tokens", "ls_stop")
_TRUNCATED = ("length", "max_tokens", "MAX_TOKENS", "max_output_tokens")
_CUT_OFF = {"APITimeoutError", "TimeoutError", "TimeoutException", "ReadError", "RemoteProtocolError"}


def replayed_runs(recorder: object) -> dict[UUID, float]:
    """An attempt's open model runs that a recording has answered, and the milliseconds that each took then."""
    return {}


class ModelRun:
    error: BaseException | None = None
    message_id: str | None = None
    asked_for_tools = False
    seen: Seen | None = None
    """The request that it made, once it has ended."""
    _streamed = False
    _has_ended = False

    def __init__(self, prompt: list[Message], event: dict[str, Any], claim: Claim) -> None:
        metadata, parameters = event.get("metadata") or {}, event.get("invocation_params") or {}
        self.call = ModelCall(
            name=str(metadata.get("ls_model_name") or parameters.get("model") or parameters.get("model_name") or ""),
            provider=plain(metadata.get("ls_provider")),
            source=plain(metadata.get("lc_source")),
            messages=prompt,
        )
        self.parameters = {**parameters, **{name: metadata[name] for name in _SETTINGS if name in metadata}}
        structured = (event.get("options") or {}).get("ls_structured_output_format") or {}
        self.wants_schema = structured.get("kwargs", {}).get("method") == "function_calling"
        self.is_single = event.get("batch_size", 1) == 1
        self.inner: list[ModelRun] = []
        """Calls that this model made in order to answer."""
        self._chunk_usages: list[Usage] = []
        self._claim = claim

    @property
    def is_waiting(self) -> bool:
        """Its caller is still blocked on it, so another call from the same context must be its own."""
        return not self._has_ended and self.is_single and not self._streamed

    @property
    def only_relays(self) -> bool:
        """It passes on what an inner model said, and made no request of its own."""
        if not self.inner:
            return False
        usage, last = self.call.usage, self.inner[-1]
        return not (usage and usage.total) or usage == last.call.usage or self.message_id == last.message_id

    def see_chunk(self, chunk: object) -> None:
        self._streamed = True
        if self.is_single:
            self._claim.is_open = False
        usage = read_usage(getattr(getattr(chunk, "message", None), "usage_metadata", None))
        if usage and usage.input_tokens:
            self._chunk_usages.append(usage)

    def read_result(self, result: LLMResult, note: Callable[[str], None]) -> AIMessage | None:
        self._has_ended = True
        # With n > 1 every generation repeats the usage of the whole request, so only the first is read.
        call, generation = self.call, result.generations[0][0]
        message = getattr(generation, "message", None)
        details = {**(result.llm_output or {}), **(generation.generation_info or {})}
        details.update(getattr(message, "response_metadata", {}))
        self._read_details(details)
        call.output = to_message(message) if message else {"role": "assistant", "content": generation.text}
        self.message_id = getattr(message, "id", None) or str(id(self))
        metadata = getattr(message, "usage_metadata", None) or {}
        call.cached = metadata.get("total_cost") == 0  # How LangChain marks a cache hit.
        call.usage = Usage() if call.cached else read_usage(metadata) or read_openai_usage(details.get("token_usage"))

        if len(self._chunk_usages) > 1:
            note("Several chunks of a stream carried input tokens. Where they repeat, only the last one is counted.")
            if len({usage.input_tokens for usage in self._chunk_usages}) == 1:
                call.usage = self._chunk_usages[-1]
        self._take_from_wire(generation.text)
        if call.usage is None and not self.inner:
            note("A model reported no usage, so its tokens are unknown. If it streams, set stream_usage=True on it.")
        if call.finish_reason in _TRUNCATED:
            note("A reply was truncated by the model's output limit.")
        return message if isinstance(message, AIMessage) else None

    def read_error(self, error: BaseException, result: LLMResult | None) -> None:
        """A refused request costs nothing, and a reply that could not be parsed costs what it says.

        For one that was cut off on the way, the provider may have charged anything.
        """
        self.error = error
        self._has_ended = True
        self._read_failure(error, result)
        self._take_from_wire(None)

    def _read_failure(self, error: BaseException, result: LLMResult | None) -> None:
        for generations in result.generations if result else ():
            for generation in generations:
                body = getattr(getattr(generation, "message", None), "response_metadata", {}).get("body")
                if isinstance(body, Mapping) and (usage := read_openai_usage(body.get("usage"))):
                    self._read_details(body)
                    self.call.usage = usage
                    return
        cut_off = not isinstance(error, Exception) or _CUT_OFF & (class_names(error) | class_names(error.__cause__))
        answered = hasattr(error, "response") and http_status(error) is None
        if not (self._streamed or cut_off or answered):
            self.call.usage = Usage()

    def _take_from_wire(self, text: str | None) -> None:
        """The provider's own figures, unless the model adds some of its own to them."""
        self.seen = self._claim.take(text)
        if self.seen is None:
            return
        call, wire = self.call, self.seen.call
        if wire.usage is None:
            if self.error and wire.source is None:  # It was cut off, whatever the error is called.
                call.usage = None
        elif call.usage is None or wire.usage.total >= call.usage.total or self._claim.requests > 1:
            call.usage = wire.usage
        if not call.name:  # Then LangChain has made the provider's name up from the class's.
            call.name, call.provider = wire.name, wire.provider
        elif wire.provider == SELF_HOSTED:
            call.provider = SELF_HOSTED
        call.model, call.tier = call.model or wire.model, call.tier or wire.tier
        call.host, call.replayed, call.recorded_ms = wire.host, wire.replayed, wire.recorded_ms
        if wire.billed_usd is not None:
            call.billed_usd = wire.billed_usd

    def _read_details(self, details: Mapping[str, Any]) -> None:
        call = self.call
        call.model = _text(details.get("model_name") or details.get("model"))
        call.billed_usd = billed_cost(details)
        incomplete = (details.get("incomplete_details") or {}).get("reason")
        call.finish_reason = _text(details.get("finish_reason") or details.get("stop_reason") or incomplete)
        if details.get("service_tier") not in ("default", "auto", "standard"):
            call.tier = _text(details.get("service_tier"))


def _text(value: object) -> str | None:
    return None if value is None else str(plain(value))
