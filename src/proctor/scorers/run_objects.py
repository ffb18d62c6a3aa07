"""An attempt as the SDK's own Run and Example, for an evaluator that asks for `run` or `example`."""

import uuid
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, cast

from langsmith.schemas import Example, Run

from .._util.values import plain
from ..model.shared_values import Unavailable
from ..model.trace import TRACEABLE_NOTE, ModelCall, Node, Retrieval, Runnable, Span, Trace
from ..render.langsmith_runs import ChildRun, Data, child_runs
from .evidence import Evidence
from .objects import rebuild

_NO_ID = uuid.UUID(int=0)
"""For the experiment, and for a local case's dataset: neither need exist while an attempt is scored."""


class _UnknownChildren(Unavailable):
    reason = (
        "it reads `child_runs`, which would lack the @traceable functions that the agent called. "
        "Have each call `record_tool_call` with its own name, or take the decorator off."
    )


class _ChildrenNotKept(Unavailable):
    reason = (
        "it reads `child_runs`, and LangChain's chains were not kept, since no scorer of the run asked for `run`. "
        "Run the agent again with this one, or have it read `trace`."
    )


def as_run(evidence: Evidence, inputs: Data, outputs: Data, example_id: uuid.UUID) -> Run:
    result, trace = evidence.result, evidence.trace
    latency_ms = sum(call.recorded_ms for call in trace.model_calls)  # A replay takes as long as its recording.
    started_at = 0.0
    if result:
        latency_ms += result.latency_ms
        started_at = result.started_at
    start = datetime.fromtimestamp(started_at, UTC)
    root = _new_run(None, start, latency_ms, name="agent", run_type="chain", inputs=inputs, outputs=outputs)
    root.reference_example_id = example_id

    _Tree(root, evidence, latency_ms).grow()
    _add_up_usage(root)
    if _has_untraced_functions(trace):
        root.child_runs = cast(list[Run], _UnknownChildren())
    elif _lacks_chains(trace):
        root.child_runs = cast(list[Run], _ChildrenNotKept())
    return root


def as_example(origin: Mapping[str, object], example_id: uuid.UUID, **content: Any) -> Example:
    version = datetime.fromtimestamp(0, UTC)
    if "version" in origin:
        version = datetime.fromisoformat(str(origin["version"]))
    return Example.model_construct(
        id=example_id,
        dataset_id=uuid.UUID(str(origin.get("dataset_id", _NO_ID))),
        created_at=version,
        modified_at=version,
        attachments={},
        **content,
    )


def _has_untraced_functions(trace: Trace) -> bool:
    ran = {note.removeprefix(TRACEABLE_NOTE) for note in trace.notes if note.startswith(TRACEABLE_NOTE)}
    return bool(ran - {span.name for span in trace.spans})


def _lacks_chains(trace: Trace) -> bool:
    """A run that Proctor 0.1 stored does not say so, but every node is in a graph."""
    return trace.runnables is None or (not trace.runnables and any(isinstance(span, Node) for span in trace.spans))


class _Tree:
    """LangChain's runs stand as it nested them. Any other span goes into the one that encloses it."""

    def __init__(self, root: Run, evidence: Evidence, latency_ms: float) -> None:
        self._root, self._trace, self._latency_ms = root, evidence.trace, latency_ms
        self._children = {child.span.id: child for child in child_runs(evidence.trace)}
        self._by_span: dict[int | None, Run] = {}

    def grow(self) -> None:
        runs: list[Run] = []
        for each in self._trace.runnables or ():
            parent = self._root if each.parent is None else runs[each.parent]
            if each.span in self._children:
                run = self._by_span[each.span] = self._from_span(self._children[each.span], parent)
            elif each.span is not None:  # A model that only passed on what another said.
                run = parent
            else:
                outputs = self._as_data(each.output, "output")
                run = self._add(parent, each, name=each.name, run_type=each.run_type, outputs=outputs, error=each.error)
            if run is not parent:
                run.tags = list(each.tags)
                run.inputs = run.inputs or self._as_data(each.input, "input")
            runs.append(run)
        for span in self._trace.spans:
            self._run_of(span.id)

    def _run_of(self, span_id: int | None) -> Run:
        """A trace lists a tool call before the node that encloses it, so a parent is made when it is first needed."""
        if span_id not in self._children:
            return self._root
        if span_id not in self._by_span:
            self._by_span[span_id] = self._root  # Ends a cycle of parents.
            child = self._children[span_id]
            self._by_span[span_id] = self._from_span(child, self._run_of(child.span.parent))
        return self._by_span[span_id]

    def _from_span(self, child: ChildRun, parent: Run) -> Run:
        span = child.span
        outputs = plain(child.outputs) or {}
        if isinstance(span, Node):
            outputs = self._as_data(span.output, "output")
        elif isinstance(span, Retrieval) and isinstance(span.output, list):
            outputs = {"documents": [_document(item) for item in outputs["documents"]]}
        run = self._add(parent, span, name=child.name, run_type=child.run_type, outputs=outputs, error=child.error)
        run.inputs = plain(child.inputs)
        run.extra = plain({"metadata": child.metadata, **child.extra})
        if isinstance(span, ModelCall) and span.usage:
            run.prompt_tokens = span.usage.input_tokens
            run.completion_tokens = span.usage.output_tokens
            run.total_tokens = span.usage.total
        return run

    def _add(self, parent: Run, timed: Span | Runnable, **fields: Any) -> Run:
        start = self._root.start_time + timedelta(milliseconds=timed.start_ms)
        end_ms = self._latency_ms if timed.end_ms is None else timed.end_ms
        run = _new_run(parent, start, end_ms - timed.start_ms, inputs={}, **fields)
        assert parent.child_runs is not None
        parent.child_runs.append(run)
        return run

    def _as_data(self, packed: object, key: str) -> Data:
        if packed is None:
            return {}
        value = self._trace.value(packed, rebuild)
        return value if type(value) is dict else {key: value}


def _document(item: object) -> object:
    if isinstance(item, dict) and "page_content" in item:
        return rebuild("langchain_core.documents.base:Document", item)
    return item


def _new_run(parent: Run | None, start: datetime, duration_ms: float, **fields: Any) -> Run:
    """Validation would copy `outputs`, and lose its class."""
    run_id = uuid.uuid4()
    order = f"{start:%Y%m%dT%H%M%S%fZ}{run_id}"
    run = Run.model_construct(
        id=run_id,
        trace_id=run_id,
        session_id=_NO_ID,
        dotted_order=order,
        start_time=start,
        end_time=start + timedelta(milliseconds=duration_ms),
        status="error" if fields.get("error") else "success",
        extra={"metadata": {}},
        tags=[],
        child_runs=[],
        **fields,
    )
    if parent:
        run.trace_id = parent.trace_id
        run.parent_run_id = parent.id
        run.dotted_order = f"{parent.dotted_order}.{order}"
    return run


def _add_up_usage(run: Run) -> list[Run]:
    """Give each run the tokens of the model calls within it, if all are known. Returns those calls."""
    calls = [call for child in run.child_runs or () for call in _add_up_usage(child)]
    if run.run_type == "llm":
        return [run, *calls]
    if calls and all(call.total_tokens is not None for call in calls):
        run.prompt_tokens = sum(call.prompt_tokens or 0 for call in calls)
        run.completion_tokens = sum(call.completion_tokens or 0 for call in calls)
        run.total_tokens = sum(call.total_tokens or 0 for call in calls)
    return calls
