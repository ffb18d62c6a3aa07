"""A trace's spans as LangSmith's child runs: what a push uploads, and what an evaluator finds in `child_runs`."""

from collections.abc import Iterator

from msgspec import Struct

from .._util.values import plain
from ..model.trace import AnySpan, Message, ModelCall, Node, Retrieval, ToolCall, Trace

Data = dict[str, object]


class ChildRun(Struct):
    """Its values are plain data, and are not yet masked."""

    span: AnySpan
    name: str
    run_type: str = "chain"
    inputs: Data = {}
    outputs: Data | None = None
    error: str | None = None
    metadata: Data = {}
    extra: Data = {}
    """What goes beside the metadata."""


def child_runs(trace: Trace) -> Iterator[ChildRun]:
    """One for each span, in the same order."""
    prompts = trace.prompts()
    for span in trace.spans:
        run = ChildRun(span, span.name or "unnamed", error=span.error)
        if isinstance(span, ModelCall):
            _describe_model_call(run, span, prompts[span.id])
            _describe_parameters(run, trace.value(span.parameters))
        elif isinstance(span, Node) and span.output is not None:
            run.outputs = as_dict(trace.value(span.output), "output")
        elif isinstance(span, ToolCall):
            _describe_tool_call(run, span)
        elif isinstance(span, Retrieval):
            run.run_type = "retriever"
            run.inputs = {"query": span.query}
            run.outputs = as_dict(span.output, "documents")
        run.metadata = without_none({"agent_name": span.agent, "turn": span.turn or None, **run.metadata})
        yield run


def as_dict(value: object, key: str) -> Data:
    """LangSmith holds only objects, so any other value goes under `key`. A dict is left as it is."""
    data = value if isinstance(value, dict) else plain(value)
    return data if isinstance(data, dict) else {key: data}


def without_none(data: Data) -> Data:
    return {key: value for key, value in data.items() if value is not None}


def _describe_model_call(run: ChildRun, call: ModelCall, prompt: list[Message]) -> None:
    run.name = call.name or call.model or "model"
    run.run_type = "llm"
    run.inputs = {"messages": prompt}
    if call.output:
        run.outputs = {"choices": [without_none({"message": call.output, "finish_reason": call.finish_reason})]}
    run.metadata = {
        "ls_provider": call.provider,
        "ls_model_name": call.model or call.name or None,
        "usage_metadata": _usage_metadata(call) or None,
        "priced_as": call.priced_as,
        "replayed": call.replayed or None,
    }


def _describe_parameters(run: ChildRun, parameters: Data | None) -> None:
    """LangSmith's playground reads `invocation_params`, and its filters the `ls_` entries."""
    if parameters:
        run.extra = {"invocation_params": {key: value for key, value in parameters.items() if key[:3] != "ls_"}}
        run.metadata |= {key: value for key, value in parameters.items() if key[:3] == "ls_"}


def _usage_metadata(call: ModelCall) -> Data:
    metadata: Data = {"total_cost": call.cost_usd}
    if call.cost_usd is not None and call.output_cost_usd is not None:
        metadata["input_cost"] = round(call.cost_usd - call.output_cost_usd, 15)
        metadata["output_cost"] = call.output_cost_usd
    if usage := call.usage:
        metadata |= {
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "total_tokens": usage.total,
            "input_token_details": {"cache_read": usage.cache_read, "cache_creation": usage.cache_write},
            "output_token_details": {"reasoning": usage.reasoning},
        }
    return without_none(metadata)


def _describe_tool_call(run: ChildRun, call: ToolCall) -> None:
    run.run_type = "tool"
    run.inputs = call.args
    if call.output is not None:
        run.outputs = as_dict(call.output, "output")
    if call.status != "ok" and not (call.status == "not_run" and call.is_unobserved):
        run.error = call.error or call.status
    run.metadata = {"status": call.status, "tool_call_id": call.call_id}
    if call.mocked:
        run.metadata["mocked"] = True
