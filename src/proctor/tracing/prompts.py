"""Keeps each message of a trace's prompts once."""

from ..model.trace import AnySpan, Message, ModelCall


def share_prompts(spans: tuple[AnySpan, ...]) -> None:
    """Each prompt repeats the one before it, so a trace that kept them whole would grow quadratically."""
    latest: dict[object, tuple[int, list[Message]]] = {}
    for call in spans:
        if not isinstance(call, ModelCall):
            continue
        speaker = call.depth, call.agent, call.source
        earlier_id, earlier_prompt = latest.get(speaker, (0, []))
        latest[speaker] = call.id, call.messages
        if shared := _common_length(earlier_prompt, call.messages):
            call.extends = earlier_id, shared
            call.messages = call.messages[shared:]


def _common_length(one: list[Message], other: list[Message]) -> int:
    length = min(len(one), len(other))
    if one[:length] == other[:length]:
        return length
    return next(index for index in range(length) if one[index] != other[index])
