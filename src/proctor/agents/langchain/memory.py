"""The `memory` of a classic chain or AgentExecutor, which is fresh for each attempt."""

from typing import Any

from langchain_core.chat_history import InMemoryChatMessageHistory

from ..._util.classes import class_names
from .parts import replaced


def has_memory(part: Any) -> bool:
    """One in this process. Only its owner can reset a database."""
    is_chain = {"Chain", "Runnable"} <= class_names(part)
    return is_chain and isinstance(getattr(part.memory, "chat_memory", None), InMemoryChatMessageHistory)


def with_fresh_memory(part: Any) -> Any:
    """It starts with what the chain's own memory holds."""
    if not has_memory(part):
        return part
    history = part.memory.chat_memory
    return replaced(part, memory=replaced(part.memory, chat_memory=replaced(history, messages=[*history.messages])))
