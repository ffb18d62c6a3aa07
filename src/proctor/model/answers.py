"""Finds the text in an answer that is a chat message or a graph's state."""

from typing import Any

from .values import as_text, plain


def content_text(content: Any) -> str:
    """The text of a message's content, without reasoning, and without commentary if a final answer is marked."""
    if not isinstance(content, list):
        return as_text(content)
    blocks: list[Any] = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
    texts = [block for block in blocks if isinstance(block, dict) and block.get("type") in ("text", "output_text")]
    final = [block for block in texts if "final_answer" in (block.get("phase"), block.get("extras", {}).get("phase"))]
    return "".join(block.get("text", "") for block in final or texts)


def unwrap(answer: Any) -> Any:
    """Plain data for `answer`. Of a state only the last message counts, or the question would pass for the reply."""
    data = plain(answer)
    if not isinstance(data, dict):
        return data
    messages = data.get("messages")
    last = messages[-1] if isinstance(messages, list) and messages else None
    if is_from_user(last):
        return {key: value for key, value in data.items() if key != "messages"}
    if isinstance(last, dict) and _is_message(last):
        structured = data.get("structured_response")
        return content_text(last["content"]) if structured is None else structured
    return content_text(data["content"]) if _is_message(data) else data


def answer_text(answer: Any) -> str:
    return answer if type(answer) is str else as_text(unwrap(answer))


def is_from_user(message: Any) -> bool:
    fields = message if isinstance(message, dict) else getattr(message, "__dict__", {})
    return fields.get("type") == "human" or fields.get("role") == "user"


def _is_message(data: Any) -> bool:
    return (
        isinstance(data, dict)
        and "content" in data
        and ("response_metadata" in data or data.get("role") == "assistant")
    )
