"""What every source of retrievals shares: each is counted once, as whatever had the last word returned it."""

from collections.abc import Iterable, Mapping
from contextvars import ContextVar

from ..._util.values import as_text, plain
from ...model.documents import RetrievedDocument, Stored, stored_document
from ...model.trace import AnySpan, Retrieval, ToolCall
from ..recorder import Recorder

# A retriever need not pass its callbacks on to those that it wraps. Only the context tells that they are inside it.
_outermost: ContextVar[tuple[Recorder, Retrieval] | None] = ContextVar("proctor_retrieval", default=None)
_QUERY_KEYS = ("query", "question", "q", "input")


def is_retrieving(recorder: Recorder) -> bool:
    """Whether the calling code runs inside a retrieval."""
    outer = _outermost.get()
    return outer is not None and outer[0] is recorder and outer[1].end_ms is None


def enter(recorder: Recorder, retrieval: Retrieval) -> None:
    """For one that has just started, in the context of the code that makes it."""
    if is_retrieving(recorder):
        retrieval.is_candidate = True
    else:
        _outermost.set((recorder, retrieval))


def stored_documents(found: object) -> object:
    """A retriever's result. What is not a document is kept as it is."""
    if not isinstance(found, list | tuple):
        return plain(found)
    return [stored_document(item) or plain(item) for item in found]


def add_reported(recorder: Recorder, retrieval: Retrieval) -> None:
    """The agent's own account replaces what was seen of the same search, such as candidates that it then reranked."""
    reported = recorder.source(_reported)
    for span in recorder.spans:
        if span.id in reported or not isinstance(span, Retrieval) or span.is_candidate or span.turn != recorder.turn:
            continue
        span.is_candidate = span.query == retrieval.query or _share_a_document(span.documents, retrieval.documents)
    retrieval.is_candidate = is_retrieving(recorder)
    recorder.place(retrieval)
    recorder.record(retrieval)
    reported.add(retrieval.id)


def add_from_tool(recorder: Recorder, call: ToolCall, result: object, *, is_artifact: bool) -> None:
    """If a tool's artifact or result is documents, they replace those that were retrieved inside the tool."""
    documents = _documents_in(result, is_artifact)
    if documents is None:
        return
    inner = [span for span in _inside(call, recorder.spans) if isinstance(span, Retrieval) and not span.is_candidate]
    if not (documents or inner):
        return
    retrieval = Retrieval(name=call.name, query=_query_of(call), output=documents)
    if len(inner) == 1 and _identities(inner[0].documents) == _identities(retrieval.documents):
        return
    for span in inner:
        span.is_candidate = True
    retrieval.parent, retrieval.depth, retrieval.agent = call.id, call.depth + 1, call.agent
    retrieval.is_candidate = is_retrieving(recorder)
    recorder.record(retrieval)


def _reported(recorder: Recorder) -> set[int]:
    return set()


def _share_a_document(seen: list[RetrievedDocument], reported: list[RetrievedDocument]) -> bool:
    texts = {each.text for each in reported if each.text}
    names = [name for each in reported if (name := each.id or each.source)]
    return any(each.text in texts or any(map(each.is_named, names)) for each in seen)


def _identities(documents: list[RetrievedDocument]) -> list[tuple[str | None, str | None, str]]:
    return [(each.id, each.source, each.text) for each in documents]


def _documents_in(result: object, is_artifact: bool) -> list[Stored] | None:
    """A tool may give anything. Only in an artifact do rows with a name and a text pass for documents."""
    if isinstance(result, Mapping):
        result = next((result[key] for key in ("documents", "docs") if key in result), result)
    items = result if isinstance(result, list | tuple) else [result]
    documents = []
    for item in items:
        is_document = _is_langchains(item)
        stored = stored_document(item) if is_document or is_artifact else None
        if stored is None or not (is_document or _has_name_and_text(RetrievedDocument.of(stored))):
            return None
        documents.append(stored)
    return documents


def _is_langchains(item: object) -> bool:
    item = item[0] if isinstance(item, tuple | list) and item else item
    return "page_content" in item if isinstance(item, Mapping) else hasattr(item, "page_content")


def _has_name_and_text(document: RetrievedDocument) -> bool:
    return bool(document.text and (document.id or document.source))


def _inside(call: ToolCall, spans: list[AnySpan]) -> Iterable[AnySpan]:
    parents = {span.id: span.parent for span in spans}
    for span in spans:
        parent = span.parent if span.depth > call.depth else None
        while parent is not None and parent != call.id:
            parent = parents.get(parent)
        if parent is not None:
            yield span


def _query_of(call: ToolCall) -> str:
    values = [call.args[key] for key in _QUERY_KEYS if key in call.args] or list(call.args.values())
    return as_text(values[0] if len(values) == 1 else call.args)
