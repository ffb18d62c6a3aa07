"""Stand-ins for the two models, which decide from their prompts by the words in them."""

import json

from handbook import words
from langchain_core.messages import BaseMessage, ToolMessage

from proctor.testing import ScriptedChatModel, tool_call

_GUESS = "That is usually included at no charge."


def _sentences(text: str) -> list[str]:
    return [f"{sentence.strip()}." for sentence in text.split(".") if sentence.strip()]


def _answer(messages: list[BaseMessage]) -> object:
    """Searches, and then quotes the sentences that fit the question. Like a real model, it guesses if none does."""
    question = next(message.text for message in messages if message.type == "human")
    if not isinstance(messages[-1], ToolMessage):
        return tool_call("search_help", query=question)
    fitting = [each for each in _sentences(messages[-1].text) if len(words(each) & words(question)) > 1]
    return " ".join(fitting) or _GUESS


def _check_claims(messages: list[BaseMessage]) -> str:
    """Each sentence is a claim, and a passage supports it if it has all its words."""
    record = json.loads(messages[-1].text)
    claims = []
    for claim in _sentences(record["answer"]):
        numbers = [each["number"] for each in record["passages"] if words(claim) <= words(each["text"])]
        claims.append({"claim": claim, "passages": numbers})
    return json.dumps({"claims": claims})


model = ScriptedChatModel(_answer, note="Scripted models answered and judged, and their prices are illustrative.")
judge = ScriptedChatModel(_check_claims)
