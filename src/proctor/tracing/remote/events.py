"""Tells the LangChain handler of each of a server's events, as the callback that it came from."""

import re
from contextvars import Context
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, Generation, LLMResult

from ..._util.failures import Failure, classify
from ...model.trace import AnySpan, ModelCall, ToolCall
from ..langchain.handler import TraceHandler
from ..langchain.hook import handler_for
from ..recorder import Recorder
from .authors import KnownReplies, KnownTexts, only_repeats, reads_as_answer
from .objects import as_error, as_message, revive

_MODELS = ("chat_model", "llm")
_SCHEMA_PARSERS = ("PydanticToolsParser", "JsonOutputKeyToolsParser")
_LIBRARY_NODES = re.compile(
    r"__start__|tools|(HumanInTheLoop|ModelCallLimit|ToolCallLimit|PII|Summarization|TodoList|PatchToolCalls)Middleware.*"
)
_Event = dict[str, Any]


class EventReader:
    """`parent_run_id` is the local run that the remote one is a part of."""

    has_begun = False
    has_ended = False
    has_failed = False
    has_called_model = False
    has_undeclared_code = False
    """A node or a tool has run that the user has not declared harmless."""
    unexplained_node: str | None = None
    """The first that gave a reply which no model call explains."""

    def __init__(self, recorder: Recorder, parent_run_id: UUID | None, graph_name: str) -> None:
        self.unexplained_work: set[str] = set()
        """The nodes and tools whose results no reported call explains."""
        self._recorder = recorder
        self._graph_name = graph_name
        self._handler = handler_for(recorder)
        self._parent_run_id = parent_run_id
        self._open: dict[str, str | None] = {}
        """The runs that have started and not ended, each with the id of its tool call."""
        self._around_models: set[str] = set()
        self._around_calls: set[str] = set()
        """The runs with a model, a tool or a retriever inside."""
        self._model_calls: dict[UUID, AnySpan] = {}
        self._reply_ids: set[str] = set()
        self._requested: set[str | None] = set()
        self._replies = KnownReplies()
        self._texts = KnownTexts()
        self._model_failures: dict[str, Failure | None] = {}
        """By the name of the error."""

    def read(self, event: _Event) -> None:
        with self._recorder.unguarded():
            self._read(event)

    def _read(self, event: _Event) -> None:
        kind, _, stage = event["event"].removeprefix("on_").rpartition("_")
        if stage == "start":
            # The handler takes model calls that overlap in one context to be one inside the other.
            Context().run(self._start, kind, event)
        elif event["run_id"] not in self._open:
            return
        elif stage == "end":
            self._end(kind, event)
        elif stage == "error":
            self._fail(kind, event)
        elif kind == "chat_model" and (usage := event["data"]["chunk"].get("usage_metadata")):
            chunk = ChatGenerationChunk(message=AIMessageChunk(content="", usage_metadata=usage))
            self._handler.on_llm_new_token(run_id=UUID(event["run_id"]), chunk=chunk)
        if stage in ("end", "error"):
            del self._open[event["run_id"]]
            if not event["parent_ids"]:
                self.has_ended = True

    def leave_requests_open(self) -> None:
        """For a run that was not seen to its end. Nothing here kept its tools from running, so none is `blocked`."""
        for call in self._requests_not_run():
            call.is_unobserved = True
            self._recorder.record(call)

    def _requests_not_run(self) -> list[ToolCall]:
        calls = (span for span in self._recorder.spans if isinstance(span, ToolCall))
        return [call for call in calls if call.status == "not_run" and call.call_id in self._requested]

    def _place(self, event: _Event) -> dict[str, Any]:
        """The server leaves out runs that are tagged as hidden, so a run's parent may be unknown."""
        parents = (UUID(each) for each in reversed(event["parent_ids"]) if each in self._open)
        return {
            "run_id": UUID(event["run_id"]),
            "parent_run_id": next(parents, self._parent_run_id),
            "name": event["name"],
            "metadata": event["metadata"],
        }

    def _start(self, kind: str, event: _Event) -> None:
        handler, place, given = self._handler, self._place(event), event["data"].get("input")
        call_id = None
        self.has_begun = self.has_begun or not event["parent_ids"]
        if kind in (*_MODELS, "tool", "retriever"):
            self._around_calls.update(event["parent_ids"])
        if kind in _MODELS:
            self.has_called_model = True
            self._around_models.update(event["parent_ids"])
        is_node = event["parent_ids"] and event["metadata"].get("langgraph_node") == event["name"] != "__start__"
        if (is_node or kind == "tool") and self._unless_harmless(event["name"]):
            self.has_undeclared_code = True
        if kind == "chat_model":
            prompts = [list(map(as_message, prompt)) for prompt in given["messages"]]
            with self._recorder.lock:
                handler.on_chat_model_start(None, prompts, **place)
                self._model_calls[place["run_id"]] = self._recorder.spans[-1]
        elif kind == "llm":
            handler.on_llm_start(None, given["prompts"], **place)
        elif kind == "tool":
            call_id = event["metadata"].get("lc_tool_call_id")
            if any(self._open.get(each) == call_id for each in event["parent_ids"]):  # Inherited from an outer tool.
                call_id = None
            inputs = given if isinstance(given, dict) else None
            handler.on_tool_start(None, given, inputs=inputs, tool_call_id=call_id, **place)
        elif kind == "retriever":
            handler.on_retriever_start(None, given["query"], **place)
            if embedder := event["metadata"].get("ls_embedding_provider"):
                self._recorder.record(ModelCall(name=str(embedder), source="embedding"))
                self._recorder.note("A retriever on the server embedded its query, and no event gives those tokens.")
        else:
            handler.on_chain_start(None, {}, **place)
        self._open[event["run_id"]] = call_id

    def _end(self, kind: str, event: _Event) -> None:
        handler, place, output = self._handler, self._place(event), event["data"].get("output")
        is_node = event["metadata"].get("langgraph_node") == event["name"]
        if kind != "chain" or is_node or event["name"].endswith("Parser"):  # An inner node is judged by itself.
            self._texts.add(event["parent_ids"], output)
        if kind == "chat_model":
            self._end_chat_model(output, place["run_id"])
        elif kind == "llm":
            first = output["generations"][0][0]
            generation = Generation(text=first["text"], generation_info=first.get("generation_info"))
            handler.on_llm_end(LLMResult(generations=[[generation]], llm_output=output.get("llm_output")), **place)
        elif kind == "tool":
            result = output.get("content", output) if isinstance(output, dict) else output
            if reads_as_answer(event["name"], event["data"].get("input"), result):
                self._check_work(event)
            handler.on_tool_end(revive(output), **place)
        elif kind == "retriever":
            handler.on_retriever_end(revive(output), **place)
        elif is_node or not event["parent_ids"]:
            self._check_authors(event)
            handler.on_chain_end(revive(output), **place)
        else:
            handler.on_chain_end(None, **place)
            if event["name"] in _SCHEMA_PARSERS and isinstance(output, dict):
                self._drop_schema_calls(event["data"]["input"])

    def _end_chat_model(self, output: dict[str, Any], run_id: UUID) -> None:
        message = as_message(output)
        self._replies.add(output)
        if isinstance(message, AIMessage):
            self._requested.update(call["id"] for call in message.tool_calls)
        # LangChain puts the run's id in a reply that has none, so another run's shows a model that wraps another.
        call = self._model_calls.pop(run_id)
        if message.id in self._reply_ids:
            self._recorder.discard(call)
            return
        if message.id and str(run_id) in message.id:
            self._reply_ids.add(message.id)
        self._handler.on_llm_end(LLMResult(generations=[[ChatGeneration(message=message)]]), run_id=run_id)

    def _drop_schema_calls(self, reply: dict[str, Any]) -> None:
        """Events do not say that a model was asked for structured output, which may come as a tool call."""
        ids = {call["id"] for call in reply["tool_calls"] if not self._recorder.case_names_tool(call["name"])}
        for call in self._requests_not_run():
            if call.call_id in ids:
                self._recorder.discard(call)

    def _check_authors(self, event: _Event) -> None:
        if not event["parent_ids"]:
            return
        self._replies.add(event["data"].get("input"))
        output = event["data"].get("output")
        if not self._replies.explain(output, has_called_model=event["run_id"] in self._around_models):
            self.unexplained_node = self.unexplained_node or self._unless_harmless(event["name"])
        self._replies.add(output)
        given = event["data"].get("input")
        if _LIBRARY_NODES.fullmatch(event["name"]) or only_repeats(output, given):
            return
        self._check_work(event)
        if not (_is_agents_model_node(event) or self._texts.explain(event["run_id"], given, output)):
            self._doubt_work(event["name"])

    def _check_work(self, event: _Event) -> None:
        if event["run_id"] not in self._around_calls:
            self._doubt_work(event["name"])

    def _doubt_work(self, name: str) -> None:
        if self._unless_harmless(name):
            self.unexplained_work.add(name)

    def _unless_harmless(self, name: str) -> str | None:
        outside = self._recorder.outside
        return None if outside and outside.is_harmless(name, self._graph_name) else name

    def _fail(self, kind: str, event: _Event) -> None:
        error = as_error(event["data"].get("error"))
        if kind in _MODELS:
            self._model_failures[type(error).__name__] = classify(error)
        report_error(self._handler, kind, error, UUID(event["run_id"]))
        if not event["parent_ids"]:
            self.has_failed = True
            self._recorder.provider_failure = self._model_failures.get(type(error).__name__)


def _is_agents_model_node(event: _Event) -> bool:
    """That of create_agent, which words a tool's message itself when the answer is structured."""
    return bool(event["name"] == "model" and event["metadata"].get("ls_integration") == "langchain_create_agent")


def report_error(handler: TraceHandler, kind: str, error: Exception, run_id: UUID) -> None:
    """Through the callback for that kind of run."""
    if kind in _MODELS:
        handler.on_llm_error(error, run_id=run_id)
    elif kind == "tool":
        handler.on_tool_error(error, run_id=run_id)
    elif kind == "retriever":
        handler.on_retriever_error(error, run_id=run_id)
    else:
        handler.on_chain_error(error, run_id=run_id)
