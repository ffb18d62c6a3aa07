"""The `memory` of a classic chain or AgentExecutor, which is fresh for each attempt."""

from typing import Any

from langchain_core.chat_history import BaseChatMessageHistory, InMemoryChatMessageHistory

from ..._util.classes import class_names
from .parts import replaced


def has_memory(part: Any) -> bool:
    is_chain = {"Chain", "Runnable"} <= class_names(part)
    return is_chain and isinstance(getattr(part.memory, "chat_memory", None), BaseChatMessageHistory)


def with_fresh_memory(part: Any) -> Any:
    """It starts with what the chain's own memory holds. One in a database is read, and never written to."""
    if not has_memory(part):
        return part
    history = part.memory.chat_memory
    if isinstance(history, InMemoryChatMessageHistory):
        fresh = replaced(history, messages=[*history.messages])
    else:
        fresh = InMemoryChatMessageHistory(messages=history.messages)
    return replaced(part, memory=replaced(part.memory, chat_memory=fresh))
