"""What an agent had to go on: the documents that it retrieved, and the results of its tools."""

from collections.abc import Iterator
from typing import NamedTuple

from .._util.values import as_text, plain, show_call
from ..model.answers import content_text
from ..model.case import TestCase
from ..model.texts import texts_in
from ..model.trace import Retrieval, ToolCall, Trace
from .folding import fold


class Passage(NamedTuple):
    origin: str
    """A document's source, or the tool call."""
    text: str


def passages_of(trace: Trace, case: TestCase) -> list[Passage]:
    """Each text once, without those that only repeat the question or the words of one of the agent's models."""
    documents = [passage for retrieval in trace.retrievals for passage in _documents(retrieval)]
    written = _written_inside_tools(trace)
    results = [result for call in trace.tool_calls if (result := _result(call))]
    results = [each for each in results if fold(each.text) not in written and _adds_to(each, documents)]
    documents = [each for each in documents if not any(each.text in result.text for result in results)]
    asked = {fold(text) for text in texts_in(plain(case.inputs))}
    kept = [each for each in (*documents, *results) if fold(each.text) not in asked]
    return list(dict.fromkeys(kept))


def _written_inside_tools(trace: Trace) -> set[str]:
    """A sub-agent's reply is a claim too. What it had to go on is in the trace beside it."""
    replies = (call.output["content"] for call in trace.model_calls if call.depth and call.output)
    return {fold(content_text(reply)) for reply in replies if reply}


def _documents(retrieval: Retrieval) -> Iterator[Passage]:
    if isinstance(retrieval.output, str):
        yield Passage(retrieval.name, retrieval.output)
    for document in retrieval.documents:
        if document.text.strip():
            yield Passage(document.source or document.id or retrieval.name, document.text)


def _result(call: ToolCall) -> Passage | None:
    """None for one that says nothing but what the tool was given, as a tool for notes or a final answer does."""
    output = call.error if call.output is None else call.output
    given = {fold(text) for text in texts_in(call.args)}
    if output is None or output == call.args or fold(as_text(output)) in {"", *given}:
        return None
    return Passage(show_call(call.name, call.args), as_text(output))


def _adds_to(result: Passage, documents: list[Passage]) -> bool:
    """A retriever's tool returns nothing but its documents' texts."""
    rest = result.text
    for document in sorted(documents, key=lambda each: len(each.text), reverse=True):
        rest = rest.replace(document.text, "")
    return bool(rest.strip())
