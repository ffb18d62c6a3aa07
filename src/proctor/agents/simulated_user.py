"""A chat model that plays a user with a goal."""

from collections.abc import Sequence
from typing import Any

from ..model.answers import answer_text

MAX_TURNS = 10
DONE = "[DONE]"
_INSTRUCTIONS = """You are playing a person who is talking to an assistant. Your goal:

{goal}

Write only this person's next message. Keep it short and natural, and never play the assistant.
Once the goal is reached, or clearly cannot be, reply with {done} and nothing else."""


async def next_message(model: Any, goal: str, exchanges: Sequence[tuple[Any, Any]]) -> str | None:
    """What the user says next, or None when they have finished."""
    messages = [("system", _INSTRUCTIONS.format(goal=goal, done=DONE)), ("user", "Hello, how can I help?")]
    for said, answered in exchanges:  # From where this model sits, the agent is the one who asks.
        messages += [("assistant", answer_text(said)), ("user", answer_text(answered) or "(no reply)")]
    reply = answer_text(await model.ainvoke(messages)).strip()
    return None if DONE in reply or not reply else reply
