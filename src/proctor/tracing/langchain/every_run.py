"""Also keeps the runs that are no spans, and the inputs of chains, for a scorer that asks for LangSmith's `run`."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import var_child_runnable_config

from ..._util.classes import class_names
from ..._util.values import as_text, describe_error
from ...model.trace import AnySpan, Runnable
from ..recorder import Recorder
from .handler import TraceHandler


class EveryRunHandler(TraceHandler):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__(recorder)
        assert recorder.runnables is not None
        self._runnables = recorder.runnables
        self._positions: dict[UUID | None, int] = {}

    def on_chain_start(self, serialized: object, inputs: object, **event: Any) -> None:
        super().on_chain_start(serialized, inputs, **event)
        with self._recorder.lock:
            self._add(event, self._nodes.get(event["run_id"])).input = self._values.pack(inputs)

    def on_chain_end(self, outputs: object, **event: Any) -> None:
        super().on_chain_end(outputs, **event)
        with self._recorder.lock:
            if (runnable := self._end(event)) and runnable.span is None:
                runnable.output = self._values.pack(outputs)

    def on_chain_error(self, error: BaseException, **event: Any) -> None:
        super().on_chain_error(error, **event)
        with self._recorder.lock:
            if (runnable := self._end(event)) and "GraphBubbleUp" not in class_names(error):
                runnable.error = describe_error(error)

    def on_chat_model_start(self, serialized: object, messages: list[list[BaseMessage]], **event: Any) -> None:
        super().on_chat_model_start(serialized, messages, **event)
        self._add_call(event, "llm")

    def on_llm_start(self, serialized: object, prompts: list[str], **event: Any) -> None:
        super().on_llm_start(serialized, prompts, **event)
        self._add_call(event, "llm")

    def on_tool_start(self, serialized: dict[str, Any] | None, input_str: str, **event: Any) -> None:
        super().on_tool_start(serialized, input_str, **event)
        self._add_call(event, "tool")

    def on_retriever_start(self, serialized: object, query: str, **event: Any) -> None:
        super().on_retriever_start(serialized, query, **event)
        self._add_call(event, "retriever")

    def _add_call(self, event: Mapping[str, Any], run_type: str) -> None:
        with self._recorder.lock:
            self._add(event, self.span_around(event["run_id"])).run_type = run_type

    def _add(self, event: Mapping[str, Any], span: AnySpan | None) -> Runnable:
        runnable = Runnable(
            name=as_text(event.get("name") or "Unnamed"),
            parent=self._parent(event),
            span=span.id if span else None,
            run_type=as_text(event.get("run_type") or "chain"),
            tags=tuple(map(as_text, event.get("tags") or ())),
            turn=self._recorder.turn,
            start_ms=self._recorder.elapsed_ms(),
        )
        self._positions[event["run_id"]] = len(self._runnables)
        self._runnables.append(runnable)
        return runnable

    def _parent(self, event: Mapping[str, Any]) -> int | None:
        """`with_fallbacks` gives its tries its own parent. LangSmith goes by the context, which has them inside it."""
        named = self._positions.get(event.get("parent_run_id"))
        callbacks = (var_child_runnable_config.get() or {}).get("callbacks")
        around = self._positions.get(getattr(callbacks, "parent_run_id", None))
        return around if around is not None and self._runnables[around].parent == named else named

    def _end(self, event: Mapping[str, Any]) -> Runnable | None:
        if (position := self._positions.get(event["run_id"])) is None:
            return None
        runnable = self._runnables[position]
        runnable.end_ms = self._recorder.elapsed_ms()
        if event.get("inputs") is not None:  # A stream's is known only now.
            runnable.input = self._values.pack(event["inputs"])
        return runnable
