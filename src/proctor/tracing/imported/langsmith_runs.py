"""Tells the LangChain handler of each run in a LangSmith trace, as the callback that it came from."""

import re
from contextvars import Context
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, Generation, LLMResult
from msgspec import UNSET, Struct

from ..._util.values import shorten
from ..langchain.hook import handler_for
from ..langchain.replies import read_usage, requested_calls
from ..pricing.prices import Prices
from ..recorder import depth_inside
from ..remote.events import report_error
from ..remote.objects import as_error, as_message
from ..wire.formats.base import WireReply
from .messages import fields_of, model_call, read_message, read_reply, role_of
from .recorder import UNFINISHED, WRONG_SHAPE, ImportedTrace, ImportRecorder, without_credentials
from .trees import add_exchange, events

_NOT_THE_USERS = ("ls_", "lc_", "langgraph_", "LANGSMITH_", "LANGCHAIN_")


class TracedRun(Struct):
    """Its fields are those that are asked of LangSmith."""

    id: str
    trace_id: str
    start_time: datetime
    end_time: datetime | None = None
    name: str | None = None
    run_type: str | None = None
    status: str | None = None
    error: str | None = None
    inputs: dict[str, Any] | None = None
    outputs: dict[str, Any] | None = None
    extra: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    tags: list[str] | None = None
    parent_run_ids: list[str] | None = None

    def __post_init__(self) -> None:
        self.run_type = (self.run_type or "chain").lower()

    @property
    def parent_id(self) -> str | None:
        return self.parent_run_ids[-1] if self.parent_run_ids else None

    @property
    def parent_uuid(self) -> UUID | None:
        return UUID(self.parent_id) if self.parent_id else None

    @property
    def start(self) -> float:
        return _seconds(self.start_time)

    @property
    def end(self) -> float | None:
        return _seconds(self.end_time) if self.end_time else None

    @property
    def details(self) -> dict[str, Any]:
        return {**((self.extra or {}).get("metadata") or {}), **(self.metadata or {})}


def read_runs(runs: list[TracedRun], root: TracedRun, prices: Prices) -> ImportedTrace:
    recorder = ImportRecorder(prices)
    recorder.runnables = []
    reader = _Reader(recorder, _wrappers(runs))
    for now_ms, run, has_ended in events(runs):
        recorder.now_ms = now_ms
        try:
            # The handler takes model calls that overlap in one context to be one inside the other.
            Context().run(reader.end if has_ended else reader.start, run)
        except WRONG_SHAPE:
            recorder.mark_gap("A run's inputs or outputs are hidden, or in a form that is not known")
    ids = {run.id for run in runs}
    if any(run.parent_id not in ids for run in runs if run is not root):
        recorder.mark_gap("A run's parent is not in LangSmith")
    if not all(run.end for run in runs):
        recorder.mark_gap("A run has not ended")
    if not root.inputs:
        recorder.hide_tools("The trace's inputs are hidden")

    metadata = {key: value for key, value in root.details.items() if not key.startswith(_NOT_THE_USERS)}
    imported = ImportedTrace(root.id, started_at=root.start, error=_why_unanswered(root, recorder))
    imported.metadata = without_credentials(metadata | ({"tags": root.tags} if root.tags else {}))
    imported.latency_ms = root.end and round(max(0.0, root.end - root.start) * 1000, 3)
    imported.is_graph = any("langgraph_node" in run.details for run in runs if run.parent_id == root.id)
    given: object = root.inputs or UNSET
    output = _returned(root) if root.outputs and root.run_type == "chain" else UNSET
    if root.run_type == "llm":
        given = UNSET
    elif output is UNSET:
        imported.error = imported.error or "The trace's outputs are hidden, or are not an agent's."
    add_exchange(imported, recorder, given, output)
    return recorder.result(imported)


class _Reader:
    def __init__(self, recorder: ImportRecorder, wrappers: set[str | None]) -> None:
        self._recorder = recorder
        self._handler = handler_for(recorder)
        self._wrappers = wrappers

    def start(self, run: TracedRun) -> None:
        handler, kind, inputs, extra = self._handler, self._kind(run), run.inputs or {}, run.extra or {}
        place: dict[str, Any] = {
            "run_id": UUID(run.id),
            "parent_run_id": run.parent_uuid,
            "name": run.name,
            "metadata": run.details,
        }
        if kind == "llm":
            place |= {key: extra.get(key) for key in ("invocation_params", "options")}
            self._recorder.see_tools((place["invocation_params"] or {}).get("tools") or (), ())
            if "prompts" in inputs:
                handler.on_llm_start(None, inputs["prompts"], **place)
            else:
                handler.on_chat_model_start(None, _revive(inputs.get("messages") or [[]]), **place)
        elif kind == "tool":
            text = inputs.get("input", "")
            handler.on_tool_start(None, text, inputs=inputs, tool_call_id=extra.get("tool_call_id"), **place)
        elif kind == "retriever":
            handler.on_retriever_start(None, inputs.get("query") or next(iter(inputs.values()), ""), **place)
        else:
            handler.on_chain_start(None, inputs, run_type=run.run_type, **place)
        if kind in ("llm", "sdk") and not inputs:
            self._recorder.hide_tools("The trace's inputs are hidden")
        if kind in ("sdk", "embedding"):
            self._add_sdk_call(run)

    def end(self, run: TracedRun) -> None:
        handler, kind, run_id = self._handler, self._kind(run), UUID(run.id)
        if run.error:
            name = re.match(r"\w+(?=[(:])", run.error)
            error = as_error({"error": name[0], "message": _reason(run)} if name else _reason(run))
            report_error(handler, kind, error, run_id)
        elif kind == "llm":
            handler.on_llm_end(self._result(run), run_id=run_id)
        elif kind == "tool":
            handler.on_tool_end(_revive(_returned(run)), run_id=run_id)
        elif kind == "retriever":
            handler.on_retriever_end(_revive((run.outputs or {}).get("documents", _returned(run))), run_id=run_id)
        else:
            handler.on_chain_end(_revive(_returned(run)), run_id=run_id, parent_run_id=run.parent_uuid)

    def _kind(self, run: TracedRun) -> str:
        """`sdk` is a model call that was traced outside LangChain, such as by `wrap_openai`."""
        if run.id in self._wrappers:
            return "chain"
        is_langchains = "generations" in (run.outputs or {}) or "batch_size" in (run.extra or {})
        return "sdk" if run.run_type == "llm" and not is_langchains else run.run_type or "chain"

    def _result(self, run: TracedRun) -> LLMResult:
        outputs = run.outputs or {}
        first = outputs["generations"][0][0]
        generation: Generation = Generation(text=first.get("text") or "", generation_info=first.get("generation_info"))
        if first.get("message"):
            message = AIMessage(**{**fields_of(first["message"]), "type": "ai"})
            generation = ChatGeneration(message=message, generation_info=first.get("generation_info"))
            self._recorder.see_tools((), requested_calls(message))
        return LLMResult(generations=[[generation]], llm_output=outputs.get("llm_output"))

    def _add_sdk_call(self, run: TracedRun) -> None:
        recorder, inputs, details = self._recorder, run.inputs or {}, run.details
        is_model = run.run_type == "llm"
        reply = read_reply(_returned(run)) if is_model and run.outputs and not run.error else WireReply()
        sent = inputs.get("messages") or inputs.get("input") or []
        sent = [("user", sent)] if isinstance(sent, str) else sent
        prompt = [message for each in sent if is_model and role_of(each) for message in read_message(each)]
        call = model_call(reply, prompt, details.get("ls_model_name") or inputs.get("model"))
        if call.usage is None:
            call.usage = read_usage((run.outputs or {}).get("usage_metadata") or details.get("usage_metadata"))
        call.provider = details.get("ls_provider")
        call.error = _reason(run) if run.error else None
        call.source = None if is_model else "embedding"
        around = self._handler.span_around(UUID(run.id))
        call.parent = around.id if around else None
        call.depth = depth_inside(around)
        recorder.read_results(prompt)
        end_ms = recorder.now_ms + max(0.0, (run.end or 0) - run.start) * 1000
        recorder.add_model_call(call, reply.tool_calls, inputs.get("tools") or [], round(end_ms, 3))


def _wrappers(runs: list[TracedRun]) -> set[str | None]:
    """The model runs that only pass on what another said, which is their child or names itself in their reply."""
    models = {run.id: run for run in runs if run.run_type == "llm"}
    found: set[str | None] = set()
    for run in models.values():
        author = re.search(r"[0-9a-f-]{36}", _reply_id(run))
        if author and author[0] != run.id and author[0] in models:
            found.add(run.id)
        if outer := models.get(run.parent_id or ""):
            usage, inner_usage = (read_usage(each.details.get("usage_metadata")) for each in (outer, run))
            if usage is None or (inner_usage and usage.total == inner_usage.total):
                found.add(outer.id)
    return found


def _reply_id(run: TracedRun) -> str:
    try:
        return str(fields_of((run.outputs or {})["generations"][0][0]["message"])["id"])
    except WRONG_SHAPE:
        return ""


def _why_unanswered(root: TracedRun, recorder: ImportRecorder) -> str | None:
    status = (root.status or "").upper()
    if recorder.paused_at or status == "INTERRUPTED" or "__interrupt__" in (root.outputs or {}):
        return "The agent paused, so the trace has no answer."
    if root.error or recorder.model_failure:
        return _reason(root) if root.error else str(recorder.model_failure)
    return UNFINISHED if root.end is None or status in ("PENDING", "CANCELLED", "ERROR") else None


def _returned(run: TracedRun) -> Any:
    """The SDK puts a value that is no mapping into one."""
    outputs = run.outputs or {}
    return outputs["output"] if outputs.keys() == {"output"} else run.outputs


def _revive(data: Any) -> Any:
    """With LangChain's messages as objects, and a Command as its update."""
    if isinstance(data, list):
        return list(map(_revive, data))
    if not isinstance(data, dict):
        return data
    fields = dict(fields_of(data))
    if role_of(fields) and "role" not in fields:
        return as_message(fields)
    if "update" in fields and fields.keys() <= {"graph", "update", "resume", "goto"}:
        return _revive(fields["update"])
    return {key: _revive(value) for key, value in fields.items()}


def _reason(run: TracedRun) -> str:
    return shorten((run.error or "").partition("Traceback (most recent call last)")[0].strip() or "It failed.", 2000)


def _seconds(time: datetime) -> float:
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
