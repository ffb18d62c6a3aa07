"""Embeddings from OpenAI and compatible servers, Google, Ollama, Cohere and Bedrock. The vectors are never parsed."""

from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

from ....model.trace import Message, Usage
from .base import WireFormat, WireReply, WireRequest
from .bodies import ANY, Object, decode, model_name, split_fields, split_object, text_or_none
from .chat import as_texts, read_text
from .messages import build_message, read_parts
from .usage import count, read_billed_usd, settled

_INPUT_KEYS = (
    "input",
    "inputs",
    "texts",
    "prompt",
    "inputText",
    "requests",
    "content",
    "instances",
    "images",
    "inputImage",
    "singleEmbeddingParams",
)


class _Statistics(Struct):
    statistics: Object | None = None


class _Prediction(Struct):
    embeddings: _Statistics | None = None


class _Reply(Struct):
    data: Raw = Raw()
    embedding: Raw = Raw()
    embeddings: Raw = Raw()
    embeddingsByType: Raw = Raw()
    predictions: list[_Prediction] | None = None
    id: Any = None
    model: Any = None
    error: Any = None
    usage: Any = None
    usageMetadata: Any = None
    meta: Object | None = None
    prompt_eval_count: int | None = None
    inputTextTokenCount: int | None = None


_REPLY = Decoder(_Reply)


class Embeddings(WireFormat):
    is_embedding = True

    def _read_request(self, path: str, body: bytes) -> WireRequest:
        fields = split_object(body)
        texts, settings = split_fields(fields, next((key for key in _INPUT_KEYS if fields.get(key)), "input"))
        model = model_name(settings, path).removeprefix("models/")
        if texts is None or not (model or path.endswith("/v1/embeddings")):
            raise ValueError("the request has no input for a model")
        return WireRequest(model, as_texts(texts), settings)

    def _read_message(self, message: bytes) -> list[Message]:
        value = decode(message, ANY)
        if not isinstance(value, dict):
            return [read_text(message)]
        content = value.get("content") or value.get("text") or value
        if isinstance(content, dict) and "value" in content:  # Amazon Nova.
            content = content["value"]
        elif isinstance(content, dict) and "parts" in content:
            content = [part.get("text", {"type": "media", **part}) for part in content["parts"]]
        return [build_message("user", read_parts(content))]

    def _read_reply(self, body: bytes, content_type: str) -> WireReply:
        reply = decode(body, _REPLY)
        vectors = reply.data or reply.embedding or reply.embeddings or reply.embeddingsByType or reply.predictions
        if not (vectors or reply.error):
            raise ValueError("the reply has no embeddings")
        return WireReply(
            model=text_or_none(reply.model),
            id=text_or_none(reply.id),
            usage=settled(Usage(_tokens(reply))),
            billed_usd=read_billed_usd(reply.usage),
            error=reply.error,
        )


def _tokens(reply: _Reply) -> int:
    predicted = (each.embeddings.statistics for each in reply.predictions or () if each.embeddings)
    return max(
        count(reply.usage, "prompt_tokens", "input_tokens", "total_tokens"),
        count(reply.usageMetadata, "promptTokenCount", "totalTokenCount"),
        count((reply.meta or {}).get("billed_units"), "input_tokens"),
        sum(count(statistics, "token_count") for statistics in predicted),
        reply.prompt_eval_count or 0,
        reply.inputTextTokenCount or 0,
    )
