"""An attempt as the SDK's own Run and Example, for an evaluator that asks for `run` or `example`."""

import uuid
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, cast

from langsmith.schemas import Example, Run

from .._util.values import plain
from ..model.shared_values import Unavailable
from ..model.trace import TRACEABLE_NOTE, ModelCall, Node, Retrieval, Trace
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

    children = {child.span.id: child for child in child_runs(trace)}
    runs: dict[int | None, Run] = {}

    def run_of(span_id: int | None) -> Run:
        """A trace lists a tool call before the node that encloses it, so a parent is made when it is first needed."""
        if span_id not in children:
            return root
        if span_id not in runs:
            runs[span_id] = root  # Ends a cycle of parents.
            child = children[span_id]
            runs[span_id] = _child_run(child, run_of(child.span.parent), evidence, start, latency_ms)
        return runs[span_id]

    for span in trace.spans:
        siblings = run_of(span.parent).child_runs
        assert siblings is not None
        siblings.append(run_of(span.id))
    _add_up_usage(root)
    if _has_untraced_functions(trace):
        root.child_runs = cast(list[Run], _UnknownChildren())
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


def _child_run(child: ChildRun, parent: Run, evidence: Evidence, began: datetime, latency_ms: float) -> Run:
    span = child.span
    outputs = plain(child.outputs) or {}
    if isinstance(span, Node) and span.output is not None:
        outputs = _node_outputs(evidence.trace, span)
    elif isinstance(span, Retrieval) and isinstance(span.output, list):
        outputs = {"documents": [_document(item) for item in outputs["documents"]]}
    end_ms = latency_ms if span.end_ms is None else span.end_ms
    run = _new_run(
        parent,
        began + timedelta(milliseconds=span.start_ms),
        end_ms - span.start_ms,
        name=child.name,
        run_type=child.run_type,
        inputs=plain(child.inputs),
        outputs=outputs,
        error=child.error,
    )
    run.extra = plain({"metadata": child.metadata, **child.extra})
    if isinstance(span, ModelCall) and span.usage:
        run.prompt_tokens = span.usage.input_tokens
        run.completion_tokens = span.usage.output_tokens
        run.total_tokens = span.usage.total
    return run


def _node_outputs(trace: Trace, node: Node) -> Data:
    returned = trace.value(node.output, rebuild)
    return returned if type(returned) is dict else {"output": returned}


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
