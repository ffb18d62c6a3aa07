"""A LangChain model's result, stream or error as plain data, and back."""

import functools
import operator
import sys
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessageChunk, message_chunk_to_message, messages_from_dict
from langchain_core.outputs import (
    ChatGeneration,
    ChatGenerationChunk,
    ChatResult,
    Generation,
    GenerationChunk,
    LLMResult,
)

from ..._util.split_secrets import splits_a_secret
from ..._util.values import is_plain, plain, scrub
from ..replay.playback import Reply

_Stored = dict[str, Any]


def dump_result(result: ChatResult | LLMResult) -> Reply:
    batch: Sequence[Sequence[Generation]] = (
        [result.generations] if isinstance(result, ChatResult) else result.generations
    )
    return {"generations": [list(map(dump_part, each)) for each in batch], "output": plain(result.llm_output)}


def dump_part(part: Generation | dict[str, Any]) -> _Stored:
    """A generation, a chunk of one, or an event."""
    if isinstance(part, dict):
        return {"event": plain(part)}
    stored: _Stored = {"info": plain(part.generation_info)} if part.generation_info else {}
    if not isinstance(part, ChatGeneration):
        return {"text": part.text, **stored}
    fields = {name: value for name, value in vars(part.message).items() if value or name == "content"}
    return {"message": {name: plain(value) for name, value in fields.items()}, **stored}


def dump_stream(parts: list[_Stored]) -> Reply:
    """The text is kept whole, and each chunk has its length. It is then stored once, though the next prompt has it."""
    if splits_a_secret(parts):
        return _dump_joined(parts)
    texts = []
    for part in parts:
        holder, field = _place_of_text(part)
        if isinstance(holder.get(field), str):
            texts.append(scrub(holder[field]))  # Now, since a mask changes the length.
            holder[field] = len(texts[-1])
    return {"chunks": parts, "text": "".join(texts)}


def load_result(reply: Reply, *, is_chat: bool) -> ChatResult | LLMResult:
    batch: Any
    if "chunks" in reply:
        first, *others = load_stream(reply)
        whole = first + others if is_chat else sum(others, first)
        batch = [[_as_generation(whole)]]
    else:
        batch = [list(map(_load_part, generations)) for generations in reply["generations"]]
    if is_chat:
        return ChatResult(generations=batch[0], llm_output=reply.get("output"))
    return LLMResult(generations=batch, llm_output=reply.get("output"))


def load_stream(reply: Reply) -> list[Any]:
    """A reply that was not streamed when it was recorded comes as one chunk."""
    if "chunks" not in reply:
        generation = reply["generations"][0][0]
        info = {**(reply["output"] or {}), **(generation.get("info") or {})}
        return [_load_chunk({**generation, "info": info})]
    start = 0
    chunks = []
    for part in reply["chunks"]:
        holder, field = _place_of_text(part)
        if isinstance(length := holder.get(field), int):
            holder[field] = reply["text"][start : start + length]
            start += length
        chunks.append(_load_chunk(part))
    return chunks


def dump_error(error: BaseException) -> _Stored:
    return {
        "classes": [[each.__module__, each.__name__] for each in type(error).__mro__],
        "text": plain(error),
        "attributes": {name: plain(value) for name, value in vars(error).items() if is_plain(value)},
    }


def load_error(stored: _Stored) -> Exception:
    """An `except` clause for the original catches it. Nothing is imported for it, and no constructor is called."""
    text = str(stored["text"])
    members = {"__str__": lambda _: text, "__init__": lambda _: None}
    for module, name in stored["classes"]:
        base = getattr(sys.modules.get(module), name, None)
        if isinstance(base, type) and issubclass(base, Exception):
            try:
                error: Exception = type(stored["classes"][0][1], (base,), members)()
            except TypeError:  # It cannot be subclassed.
                continue
            error.args = (text,)
            vars(error).update(stored["attributes"])
            return error
    raise ValueError("a recorded error has no class")


def _place_of_text(part: _Stored) -> tuple[_Stored, str]:
    return (part["message"], "content") if "message" in part else (part, "text")


def _load_part(stored: _Stored) -> Generation:
    if "message" not in stored:
        return Generation(text=stored["text"], generation_info=stored.get("info"))
    (message,) = messages_from_dict([{"type": stored["message"]["type"], "data": stored["message"]}])
    return ChatGeneration(message=message, generation_info=stored.get("info"))


def _load_chunk(stored: _Stored) -> Any:
    if "event" in stored:
        return stored["event"]
    if "message" not in stored:
        return GenerationChunk(text=stored["text"], generation_info=stored.get("info"))
    fields = {name: value for name, value in stored["message"].items() if name != "type"}
    return ChatGenerationChunk(message=AIMessageChunk(**fields), generation_info=stored.get("info"))


def _as_generation(chunk: ChatGenerationChunk | GenerationChunk) -> Generation:
    if isinstance(chunk, GenerationChunk):
        return Generation(text=chunk.text, generation_info=chunk.generation_info)
    return ChatGeneration(message=message_chunk_to_message(chunk.message), generation_info=chunk.generation_info)


def _dump_joined(parts: list[_Stored]) -> Reply:
    """Only text that is whole can be masked. Events cannot be joined, but their last ones repeat each block whole."""
    if "event" in parts[0]:
        return {"chunks": [part for part in parts if "delta" not in part["event"]], "text": ""}
    whole = functools.reduce(operator.add, map(_load_chunk, parts))
    return {"generations": [[dump_part(_as_generation(whole))]], "output": None}
