"""The one LangChain callback handler. It reports each event to the recorder, which may stop the agent."""

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar, cast
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables.config import var_child_runnable_config

from ..._util.classes import class_names
from ..._util.values import as_text, describe_error, plain, show
from ...model.answers import content_text
from ...model.trace import AnySpan, Message, ModelCall, Node, Retrieval, ToolCall
from ..claims import Claim, current_claim
from ..private import close_waiting_callbacks
from ..recorder import Recorder, Stop, depth_inside
from ..retrieval import retrievals
from ..spans.kept_values import value_table
from ..spans.parameters import pack_parameters
from ..tools.running import current_tool_run
from ..unseen import strays
from ..wire.tools import WireTools
from .model_run import ModelRun, replayed_runs
from .node_runs import NodeRuns
from .prompt_cache import PromptCache
from .replies import requested_calls, trailing_messages
from .tool_requests import OpenRequests, take_answer

_Method = TypeVar("_Method", bound=Callable[..., None])
_Metadata = dict[str, Any] | None
_CALLS = ("on_chat_model_start", "on_llm_start", "on_tool_start")
# A chat model that wraps another shows as two sibling runs; only the context tells that one is inside the other.
_latest_model: ContextVar[ModelRun | None] = ContextVar("proctor_latest_model", default=None)


def _event(*, starts_work: bool = False) -> Callable[[_Method], _Method]:
    """Take the lock, ignore events after the attempt has ended, and note our own errors, which LangChain would hide."""

    def decorate(method: _Method) -> _Method:
        @functools.wraps(method)
        def handle(self: "TraceHandler", *args: object, **kwargs: object) -> None:
            recorder = self._recorder
            if starts_work and recorder.stopped:
                close_waiting_callbacks()
                raise Stop(recorder.stopped.reason)
            if recorder.is_closed:
                if method.__name__ in _CALLS:
                    strays.add()
                return
            with recorder.lock:
                try:
                    method(self, *args, **kwargs)
                except Stop:
                    close_waiting_callbacks()
                    raise
                except Exception as error:
                    cause = f"{method.__name__} failed with {describe_error(error)}"
                    recorder.mark_tools_hidden(f"The trace is incomplete: {cause}")
                    if recorder.guard:  # A tool that must not run could now go unnoticed.
                        recorder.stop("error", f"The agent's tools can no longer be guarded: {cause}")

        return cast(_Method, handle)

    return decorate


class TraceHandler(BaseCallbackHandler):
    run_inline = True

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._values = value_table(recorder)
        self._enclosing: dict[UUID | None, AnySpan | None] = {}
        """For each open run, its own span or the nearest one around it."""
        self._nodes: dict[UUID, Node] = {}
        self._node_runs = NodeRuns()
        self._models: dict[UUID, ModelRun] = {}
        self._requests = OpenRequests()
        self.prompts = recorder.source(PromptCache)
        self._last_model: ModelRun | None = None
        recorder.enclosing_finders += (self._find_enclosing,)

    def span_around(self, run_id: UUID) -> AnySpan | None:
        return self._enclosing.get(run_id)

    def _find_enclosing(self) -> AnySpan | None:
        callbacks = (var_child_runnable_config.get() or {}).get("callbacks")
        return self._enclosing.get(getattr(callbacks, "parent_run_id", None))

    def _start(
        self,
        span: AnySpan,
        run_id: UUID,
        parent_run_id: UUID | None,
        metadata: _Metadata,
        instead_of: ModelCall | None = None,
    ) -> None:
        self._recorder.start(span, instead_of=instead_of)
        parent = self._enclosing.get(parent_run_id)
        agent_name = (metadata or {}).get("lc_agent_name")
        span.parent = parent.id if parent else None
        span.depth = depth_inside(parent)
        span.agent = None if agent_name is None else as_text(agent_name)
        self._enclosing[run_id] = span

    def _finish(self, run_id: UUID, error: BaseException | None = None) -> AnySpan | None:
        span = self._enclosing.pop(run_id, None)
        if span is not None:
            _note_error(span, error)
            self._recorder.finish(span)
        return span

    # Chains and graph nodes

    @_event(starts_work=True)
    def on_chain_start(
        self, serialized: object, inputs: object, *, run_id: UUID, parent_run_id: UUID | None = None, **event: Any
    ) -> None:
        name, metadata, parent = event.get("name"), event.get("metadata"), self._enclosing.get(parent_run_id)
        if parent_run_id is None and (inputs is None or type(inputs).__name__ == "Command"):
            self._recorder.paused_at = None  # The graph is being resumed.
        is_node = name and metadata and metadata.get("langgraph_node") == name and name != "__start__"
        if is_node and metadata and not self._node_runs.is_part_of(parent, metadata):
            node = self._nodes[run_id] = Node(name=plain(name))
            self._start(node, run_id, parent_run_id, metadata)
            self._node_runs.place(node, parent_run_id, metadata, is_called=parent_run_id in self._nodes)
        else:
            self._enclosing[run_id] = parent
            self._recorder.has_chains = True

    @_event()
    def on_chain_end(self, outputs: object, *, run_id: UUID, parent_run_id: UUID | None = None, **_: object) -> None:
        last = self._last_model
        if (node := self._nodes.pop(run_id, None)) is None:
            self._enclosing.pop(run_id, None)
            if parent_run_id is None and last and isinstance(outputs, dict):
                self._check_author(outputs)
            return
        self._finish(run_id)
        node.output = self._values.pack(outputs)
        if node.name == "model" and not node.depth and last and last.call.parent == node.id:
            self._recorder.model_failure = last.error
        if self._requests.calls:
            # Only a structured-output schema is answered by the model's own node.
            self._read_tool_results(trailing_messages(outputs), node.depth, are_schemas=node.name == "model")

    @_event()
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: object) -> None:
        if "GraphInterrupt" in class_names(error):
            asked = [getattr(interrupt, "value", interrupt) for interrupt in (error.args or [()])[0]]
            self._recorder.paused_at = show(asked[0]) if asked else "a breakpoint"
        if self._nodes.pop(run_id, None):
            self._finish(run_id, error)
        else:
            self._enclosing.pop(run_id, None)

    def _check_author(self, state: dict[str, Any]) -> None:
        for message in trailing_messages(state):
            if isinstance(message, AIMessage):
                calls = (span for span in reversed(self._recorder.spans) if isinstance(span, ModelCall))
                text = content_text(message.content)
                if not any(call.output and content_text(call.output["content"]) == text for call in calls):
                    self._recorder.note("The final message came from the graph or its middleware, not from a model.")

    # Models

    @_event(starts_work=True)
    def on_chat_model_start(self, serialized: object, messages: list[list[BaseMessage]], **event: Any) -> None:
        if self._requests.calls:  # A hand-written loop shows its tools' results only in the next prompt.
            depth = depth_inside(self._enclosing.get(event.get("parent_run_id")))
            self._read_tool_results(trailing_messages(messages[0]), depth)
        self._start_model(self.prompts.for_trace(messages[0]), **event)

    @_event(starts_work=True)
    def on_llm_start(self, serialized: object, prompts: list[str], **event: Any) -> None:
        self._start_model([{"role": "user", "content": prompts[0]}], **event)

    def _start_model(
        self, prompt: list[Message], run_id: UUID, parent_run_id: UUID | None = None, **event: Any
    ) -> None:
        run = ModelRun(prompt, event, _claim_for(event.get("batch_size", 1)))
        if run.parameters:
            run.call.parameters = pack_parameters(run.parameters, self._values)
        outer = _latest_model.get()
        if outer and outer.is_waiting and run.is_single:
            self._start(run.call, run_id, parent_run_id, event.get("metadata"), instead_of=outer.call)
            outer.inner.append(run)
        else:
            self._start(run.call, run_id, parent_run_id, event.get("metadata"))
            _latest_model.set(run)
        self._models[run_id] = run

    def on_llm_new_token(self, token: object = "", *, run_id: UUID, chunk: object = None, **_: object) -> None:
        if self._recorder.stopped and self._recorder.is_closed:
            raise Stop(self._recorder.stopped.reason)
        if run := self._models.get(run_id):
            run.see_chunk(chunk)

    @_event()
    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: object) -> None:
        if (run := self._models.pop(run_id, None)) is None:
            return
        message = run.read_result(response, self._recorder.note)
        speaker = self._finish_model(run, run_id)
        if run.wants_schema or (speaker is not run and speaker.asked_for_tools):
            return
        calls = requested_calls(message) if message else []
        for call in calls:
            run.asked_for_tools = True
            self._recorder.add_request(call, speaker.call)
            if call.status == "not_run":
                self._requests.calls.append(call)
        self._recorder.check_requests(calls)
        if run.seen and not run.asked_for_tools:  # A custom model may keep them to itself.
            run.seen.add_tools(speaker.call)

    @_event()
    def on_llm_error(
        self, error: BaseException, *, run_id: UUID, response: LLMResult | None = None, **_: object
    ) -> None:
        if run := self._models.pop(run_id, None):
            run.read_error(error, response)
            self._finish_model(run, run_id)

    def _finish_model(self, run: ModelRun, run_id: UUID) -> ModelRun:
        """Return the run that stands for this one in the trace: itself, or the inner run that it only relayed."""
        self._last_model = run
        if self._recorder.playback and (ms := self._recorder.source(replayed_runs).pop(run_id, None)) is not None:
            run.call.replayed, run.call.recorded_ms = True, ms
        if run.only_relays:
            del self._enclosing[run_id]
            self._recorder.discard(run.call)
            return run.inner[-1]
        if run.error is None:
            self._recorder.model_failure = None
        self._finish(run_id, run.error)
        return run

    # Tools

    def _read_tool_results(self, messages: Sequence[BaseMessage], depth: int, *, are_schemas: bool = False) -> None:
        """Take in results that no tool run produced: an unknown tool, a refusal, or middleware's own answer."""
        for message in messages:
            if isinstance(message, ToolMessage) and (call := self._requests.for_message(message, depth)):
                self._requests.close(call)
                take_answer(call, message)
                if not call.executions and are_schemas:
                    self._recorder.discard(call)
                elif not call.executions:
                    self._recorder.record(call)

    @_event(starts_work=True)
    def on_tool_start(
        self, serialized: _Metadata, input_str: str, *, run_id: UUID, parent_run_id: UUID | None = None, **event: Any
    ) -> None:
        name = (serialized or {}).get("name") or event.get("name") or "?"
        inputs, call_id = event.get("inputs"), event.get("tool_call_id")
        args = {"input": input_str} if inputs is None else plain(inputs)
        depth = depth_inside(self._enclosing.get(parent_run_id))
        request = self._requests.for_run(name, call_id, args, depth)
        request = request or self._recorder.source(WireTools).join(name, call_id, args, has_ended=False)
        if request and request.name != name and (guard := self._recorder.guard) and guard.may_stop(name):
            request = None  # A reviewer or middleware has turned it into a call of another tool.
        call = request or ToolCall(name=name, args=args, call_id=call_id, executions=0)
        self._start(call, run_id, parent_run_id, event.get("metadata"))
        if request and inputs is not None and name == request.name and args != request.args:
            call.executed_args = args
        if tool_run := current_tool_run.get():
            tool_run.call = call
        call.status, call.is_rejected = "ok", False
        call.executions += 1
        call.error = "There is no such tool." if name == "invalid_tool" else None

    @_event()
    def on_tool_end(self, output: object, *, run_id: UUID, **_: object) -> None:
        call = self._finish(run_id)
        if isinstance(call, ToolCall):
            self._requests.close(call)
            if call.error:
                call.status = "failed"
            else:
                messages = trailing_messages(output) if type(output).__name__ == "Command" else None
                answer = messages[-1] if messages else output
                take_answer(call, answer)
                found = answer.artifact if isinstance(answer, ToolMessage) else answer
                if call.status == "ok" and not isinstance(found, str | None):
                    retrievals.add_from_tool(self._recorder, call, found, is_artifact=found is not answer)

    @_event()
    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: object) -> None:
        call = self._finish(run_id, error)
        if isinstance(call, ToolCall):
            if "GraphInterrupt" in class_names(error):
                call.status = "interrupted"
            elif call.error:
                call.status = "failed"

    # Retrievers

    @_event(starts_work=True)
    def on_retriever_start(
        self, serialized: object, query: str, *, run_id: UUID, parent_run_id: UUID | None = None, **event: Any
    ) -> None:
        retrieval = Retrieval(name=event.get("name") or "retriever", query=content_text(query))
        self._start(retrieval, run_id, parent_run_id, event.get("metadata"))
        retrievals.enter(self._recorder, retrieval)

    @_event()
    def on_retriever_end(self, documents: object, *, run_id: UUID, **_: object) -> None:
        retrieval = self._finish(run_id)
        if isinstance(retrieval, Retrieval):
            retrieval.output = retrievals.stored_documents(documents)

    @_event()
    def on_retriever_error(self, error: BaseException, *, run_id: UUID, **_: object) -> None:
        self._finish(run_id, error)


class StrayHandler(BaseCallbackHandler):
    """For LangChain calls that belong to no attempt."""

    run_inline = True

    def _add(self, *_: object, **__: object) -> None:
        strays.add()

    on_chat_model_start = on_llm_start = on_tool_start = _add


def _claim_for(batch_size: int) -> Claim:
    claim = current_claim.get()
    if not (claim and claim.unstarted and claim.size == batch_size):
        claim = Claim(batch_size)
        current_claim.set(claim)
    claim.unstarted -= 1
    return claim


def _note_error(span: AnySpan, error: BaseException | None) -> None:
    if error is not None and "GraphBubbleUp" not in class_names(error):  # LangGraph raises hand-offs and interrupts.
        span.error = describe_error(error)
