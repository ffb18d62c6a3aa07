"""The one LangChain callback handler. It builds the trace, and it is the switch that stops an agent."""

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar, cast
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from ..failures import class_names
from ..model.answers import content_text
from ..model.trace import Message, ModelCall, Node, Retrieval, ToolCall
from ..model.values import describe_error, plain, show
from .model_run import ModelRun
from .recorder import AnySpan, Recorder, Stop
from .replies import requested_calls, to_message, trailing_messages
from .requests import OpenRequests, take_answer

_Method = TypeVar("_Method", bound=Callable[..., None])
_Metadata = dict[str, Any] | None
# A chat model that wraps another shows as two sibling runs; only the context tells that one is inside the other.
_latest_model: ContextVar[ModelRun | None] = ContextVar("proctor_latest_model", default=None)


def _event(*, starts_work: bool = False) -> Callable[[_Method], _Method]:
    """Take the lock, ignore events after the attempt has ended, and own up to our failures: LangChain hides them."""

    def decorate(method: _Method) -> _Method:
        @functools.wraps(method)
        def handle(self: "TraceHandler", *args: Any, **kwargs: Any) -> None:
            recorder = self._recorder
            if starts_work and recorder.stopped:
                raise Stop(recorder.stopped[1])
            if recorder.closed:
                return
            with recorder.lock:
                try:
                    method(self, *args, **kwargs)
                except Exception as error:
                    recorder.tools_hidden = True
                    recorder.note(f"The trace is incomplete: {method.__name__} failed with {describe_error(error)}")

        return cast(_Method, handle)

    return decorate


class TraceHandler(BaseCallbackHandler):
    run_inline = True

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._enclosing: dict[UUID | None, AnySpan | None] = {}
        """For each open run, its own span or the nearest one around it."""
        self._nodes: dict[UUID, Node] = {}
        self._models: dict[UUID, ModelRun] = {}
        self._requests = OpenRequests()
        self._converted: dict[int, tuple[BaseMessage, Any, Message]] = {}
        self._last_model: ModelRun | None = None

    def _open(self, span: AnySpan, run_id: UUID, parent_run_id: UUID | None, metadata: _Metadata) -> None:
        parent = self._enclosing.get(parent_run_id)
        span.parent, span.depth = parent.id if parent else None, _depth_inside(parent)
        span.agent = plain((metadata or {}).get("lc_agent_name"))
        span.start_ms = self._recorder.now_ms()
        self._enclosing[run_id] = span

    def _finish(self, run_id: UUID, error: BaseException | None = None) -> Any:
        span = self._enclosing.pop(run_id, None)
        if span is not None:
            span.end_ms = self._recorder.now_ms()
            if error is not None and "GraphBubbleUp" not in class_names(error):  # Hand-offs and interrupts.
                span.error = describe_error(error)
        return span

    # Chains and graph nodes

    @_event(starts_work=True)
    def on_chain_start(
        self, serialized: Any, inputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **event: Any
    ) -> None:
        name, metadata, parent = event.get("name"), event.get("metadata"), self._enclosing.get(parent_run_id)
        if parent_run_id is None and (inputs is None or type(inputs).__name__ == "Command"):
            self._recorder.paused = None  # The graph is being resumed.
        is_node = name and metadata and metadata.get("langgraph_node") == name and name != "__start__"
        if is_node and not (isinstance(parent, Node) and parent.name == name):
            node = self._nodes[run_id] = Node(name=plain(name))
            self._open(node, run_id, parent_run_id, metadata)
            self._recorder.add(node)
        else:
            self._enclosing[run_id] = parent

    @_event()
    def on_chain_end(self, outputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **_: Any) -> None:
        last = self._last_model
        if (node := self._nodes.pop(run_id, None)) is None:
            self._enclosing.pop(run_id, None)
            if parent_run_id is None and last and isinstance(outputs, dict):
                self._check_author(outputs)
            return
        self._finish(run_id)
        if node.name == "model" and not node.depth and last and last.call.parent == node.id:
            self._recorder.model_failure = last.error
        if self._requests.calls:
            # Only a structured-output schema is answered by the model's own node.
            self._settle(trailing_messages(outputs), node.depth, are_schemas=node.name == "model")

    @_event()
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if "GraphInterrupt" in class_names(error):
            asked = [getattr(interrupt, "value", interrupt) for interrupt in (error.args or [()])[0]]
            self._recorder.paused = show(asked[0]) if asked else "a breakpoint"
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
    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **event: Any) -> None:
        if self._requests.calls:  # A hand-written loop shows its tools' results only in the next prompt.
            depth = _depth_inside(self._enclosing.get(event.get("parent_run_id")))
            self._settle(trailing_messages(messages[0]), depth)
        self._start_model([self._convert(message) for message in messages[0]], **event)

    @_event(starts_work=True)
    def on_llm_start(self, serialized: Any, prompts: list[str], **event: Any) -> None:
        self._start_model([{"role": "user", "content": prompts[0]}], **event)

    def _start_model(
        self, prompt: list[Message], run_id: UUID, parent_run_id: UUID | None = None, **event: Any
    ) -> None:
        recorder, outer = self._recorder, _latest_model.get()
        if recorder.playback:
            recorder.playback.check_call(recorder)
        run = ModelRun(prompt, event)
        if outer and outer.is_waiting and run.is_single:
            if outer.inner:
                recorder.admit(tool=False)
            outer.inner.append(run)
        else:
            recorder.admit(tool=False)
            _latest_model.set(run)
        self._open(run.call, run_id, parent_run_id, event.get("metadata"))
        recorder.add(run.call)
        self._models[run_id] = run

    def _convert(self, message: BaseMessage) -> Message:
        known = self._converted.get(id(message))
        if known is None or known[1] is not message.content:
            known = self._converted[id(message)] = message, message.content, to_message(message)
        return known[2]

    def on_llm_new_token(self, token: Any = "", *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        if self._recorder.stopped and self._recorder.closed:
            raise Stop(self._recorder.stopped[1])
        if run := self._models.get(run_id):
            run.see_chunk(chunk)

    @_event()
    def on_llm_end(self, response: Any, *, run_id: UUID, **_: Any) -> None:
        if (run := self._models.pop(run_id, None)) is None:
            return
        self._finish(run_id)
        message = run.read_result(response, self._recorder.note)
        speaker = self._account_for(run)
        if message is None or run.wants_schema or (speaker is not run and speaker.asked_for_tools):
            return
        for call in requested_calls(message):
            run.asked_for_tools = True
            self._add_request(call, speaker.call)

    @_event()
    def on_llm_error(self, error: BaseException, *, run_id: UUID, response: Any = None, **_: Any) -> None:
        if run := self._models.pop(run_id, None):
            self._finish(run_id, error)
            run.read_error(error, response)
            self._account_for(run)

    def _account_for(self, run: ModelRun) -> ModelRun:
        """Charge a finished run, and return the run that stands for it in the trace."""
        self._last_model = run
        if run.only_relays:
            self._recorder.discard(run.call)
            return run.inner[-1]
        if run.inner:
            self._recorder.count(tool=False)
        if run.error is None:
            self._recorder.model_failure = None
        self._recorder.charge(run.call)
        return run

    # Tools

    def _add_request(self, call: ToolCall, model: ModelCall) -> None:
        recorder = self._recorder
        call.requested_by, call.parent, call.depth, call.agent = model.id, model.parent, model.depth, model.agent
        call.start_ms = call.end_ms = recorder.now_ms()
        recorder.add(call)
        if call.status == "not_run":
            self._requests.calls.append(call)
            return
        recorder.count(tool=True)
        if call.provider_side:
            recorder.note("Fees for tools that the provider runs are not in the cost.")

    def _settle(self, messages: Sequence[BaseMessage], depth: int, *, are_schemas: bool = False) -> None:
        """Take in results that no tool run produced: an unknown tool, a refusal, or middleware's own answer."""
        for message in messages:
            if isinstance(message, ToolMessage) and (call := self._requests.for_message(message, depth)):
                self._requests.close(call)
                take_answer(call, message)
                if not call.executions and are_schemas:
                    self._recorder.discard(call)
                elif not call.executions:
                    self._recorder.count(tool=True)

    @_event(starts_work=True)
    def on_tool_start(
        self, serialized: Any, input_str: str, *, run_id: UUID, parent_run_id: UUID | None = None, **event: Any
    ) -> None:
        name, inputs = (serialized or {}).get("name") or event.get("name") or "?", event.get("inputs")
        args = {"input": input_str} if inputs is None else plain(inputs)
        depth = _depth_inside(self._enclosing.get(parent_run_id))
        call = self._requests.for_run(name, event.get("tool_call_id"), args, depth)
        if call is None or not call.executions:
            self._recorder.admit(tool=True)
        if call is None:
            call = ToolCall(name=name, args=args, call_id=event.get("tool_call_id"), executions=0)
            self._recorder.add(call)
        elif inputs is not None and name == call.name and args != call.args:
            call.executed_args = args
        first_start = call.start_ms if call.executions else None
        self._open(call, run_id, parent_run_id, event.get("metadata"))
        call.start_ms = first_start or call.start_ms
        call.status, call.end_ms, call.executions = "ok", None, call.executions + 1
        call.error = "There is no such tool." if name == "invalid_tool" else None

    @_event()
    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        if call := self._finish(run_id):
            self._requests.close(call)
            if call.error:
                call.status = "failed"
            else:
                messages = trailing_messages(output) if type(output).__name__ == "Command" else None
                take_answer(call, messages[-1] if messages else output)

    @_event()
    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if call := self._finish(run_id, error):
            if "GraphInterrupt" in class_names(error):
                call.status = "interrupted"
            elif call.error:
                call.status = "failed"

    # Retrievers

    @_event(starts_work=True)
    def on_retriever_start(
        self, serialized: Any, query: str, *, run_id: UUID, parent_run_id: UUID | None = None, **event: Any
    ) -> None:
        retrieval = Retrieval(name=event.get("name") or "retriever", query=content_text(query))
        self._open(retrieval, run_id, parent_run_id, event.get("metadata"))
        self._recorder.add(retrieval)
        self._recorder.note("Embedding requests fire no callbacks, so their cost is excluded.")

    @_event()
    def on_retriever_end(self, documents: Any, *, run_id: UUID, **_: Any) -> None:
        if retrieval := self._finish(run_id):
            retrieval.output = plain(documents)

    @_event()
    def on_retriever_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._finish(run_id, error)


def _depth_inside(span: AnySpan | None) -> int:
    return 0 if span is None else span.depth + isinstance(span, ToolCall)
