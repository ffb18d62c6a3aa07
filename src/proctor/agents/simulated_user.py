"""A chat model that plays a user with a goal."""

from typing import TYPE_CHECKING

from .._util.values import as_text
from ..model.answers import extract_answer
from ..model.thinking import without_thinking
from ..model.trace import Message

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

MAX_TURNS = 10
DONE = "[DONE]"
_INSTRUCTIONS = """You are playing a person who is talking to an assistant. Your goal:

{goal}

Write only this person's next message. Keep it short and natural, and never play the assistant.
Once the goal is reached, or clearly cannot be, reply with {done} and nothing else."""


async def next_message(model: "BaseChatModel", goal: str, history: list[Message]) -> str | None:
    """What the user says next, or None when they have finished."""
    messages = [("system", _INSTRUCTIONS.format(goal=goal, done=DONE)), ("user", "Hello, how can I help?")]
    for message in history:
        # The roles are swapped, since this model writes the user's side.
        if message["role"] == "user":
            messages.append(("assistant", as_text(message["content"])))
        else:
            messages.append(("user", message["content"] or "(no reply)"))
    reply = await model.ainvoke(messages)
    text = as_text(without_thinking(extract_answer(reply))).strip()  # Its thinking would give the goal away.
    if DONE in text or not text:
        return None
    return text
