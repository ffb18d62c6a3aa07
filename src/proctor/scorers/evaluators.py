"""Lets evaluators that were written for LangSmith, openevals and agentevals work as scorers."""

from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from msgspec import UNSET

from ..model.answers import answer_text
from ..model.case import TestCase
from ..model.errors import ProctorError
from ..model.trace import Message, ModelCall, Retrieval, ToolCall
from ..model.values import as_text, plain
from .evidence import Evidence

ORIGIN = "langsmith"
"""The key of a pulled case's metadata that names its example, and holds its data where the case differs from it."""
_RUN_TYPES = {ModelCall: "llm", ToolCall: "tool", Retrieval: "retriever"}


class on_messages:  # It is used like a function.
    """Gives `evaluator` the agent's messages as `outputs`, in place of its answer.

    `reference_outputs` is the expected value if that is messages, and is otherwise made from the expected tool calls.
    """

    def __init__(self, evaluator: Callable[..., Any]) -> None:
        self.evaluator = evaluator


def origin(case: TestCase) -> Mapping[str, Any]:
    """Empty unless the case was pulled from LangSmith."""
    found = case.metadata.get(ORIGIN)
    return found if isinstance(found, Mapping) and "example_id" in found else {}


def own_metadata(case: TestCase) -> dict[str, Any]:
    return {key: value for key, value in case.metadata.items() if key != ORIGIN or not origin(case)}


def as_dict(value: Any, key: str) -> dict[str, Any]:
    """What a dict holds is left as it is, LangChain's messages for one, as `evaluate` leaves it."""
    data = value if isinstance(value, dict) else plain(value)
    return data if isinstance(data, dict) else {key: data}


def inputs(evidence: Evidence) -> dict[str, Any]:
    return as_dict(origin(evidence.case).get("inputs", evidence.input), "input")


def outputs(evidence: Evidence) -> dict[str, Any]:
    return as_dict(evidence.actual, "output")


def reference_outputs(evidence: Evidence) -> Any:
    expected = origin(evidence.case).get("outputs", evidence.expected)
    return UNSET if expected is UNSET else as_dict(expected, "output")


def run(evidence: Evidence) -> SimpleNamespace:
    root = _run("agent", "chain", inputs(evidence), outputs(evidence), None)
    runs: dict[int | None, SimpleNamespace] = {}
    prompts = evidence.trace.prompts()
    for span in evidence.trace.spans:
        given = {"messages": prompts[span.id]} if span.id in prompts else getattr(span, "args", {})
        output = as_dict(getattr(span, "output", {}), "output")
        runs[span.id] = _run(span.name, _RUN_TYPES.get(type(span), "chain"), plain(given), output, span.error)
    for span in evidence.trace.spans:
        runs.get(span.parent, root).child_runs.append(runs[span.id])
    return root


def _run(name: str, run_type: str, given: Any, output: Any, error: str | None) -> SimpleNamespace:
    import uuid

    return SimpleNamespace(
        id=uuid.uuid4(), name=name, run_type=run_type, inputs=given, outputs=output, error=error, child_runs=[]
    )


def example(evidence: Evidence) -> SimpleNamespace:
    import uuid

    pulled_id = origin(evidence.case).get("example_id")
    return SimpleNamespace(
        id=uuid.UUID(pulled_id) if pulled_id else uuid.uuid5(uuid.NAMESPACE_OID, evidence.case.case_id),
        inputs=inputs(evidence),
        outputs=reference_outputs(evidence) or {},
        metadata=plain(own_metadata(evidence.case)),
        attachments={},
    )


def messages(evidence: Evidence) -> list[Message]:
    """The exchange as the top-level agent had it, without the system prompt, which references do not hold."""
    returned = _messages_in(evidence.actual)
    if any(message.get("tool_calls") for message in returned):  # its own account is fuller than ours
        return returned
    if evidence.trace.tools_hidden:
        raise ProctorError("the agent made tool calls that the trace does not hold, so its messages are not known")
    made = [call for call in evidence.trace.tool_calls if not call.depth]
    results = {index: call.error or as_text(call.output) for index, call in enumerate(made)}
    return _transcript(evidence, made, results, answer_text(evidence.actual))


def reference_messages(evidence: Evidence) -> Any:
    if held := _messages_in(evidence.expected) or _messages_in(reference_outputs(evidence)):
        return held
    if evidence.case.tools is None:
        return UNSET
    wanted = [ToolCall(name=call.name, args=call.args or {}) for call in evidence.case.tools]
    return _transcript(evidence, wanted, {}, "" if evidence.expected is UNSET else as_text(evidence.expected))


def _messages_in(value: Any) -> list[Message]:
    """A list of messages, or a state that holds one, in OpenAI's form. Empty for anything else."""
    data = plain(value)
    held = data.get("messages") if isinstance(data, dict) else data
    return list(map(_with_role, held)) if isinstance(held, list) and all(map(_is_message, held)) else []


def _is_message(item: Any) -> bool:
    return isinstance(item, dict) and ("role" in item or {"type", "content"} <= item.keys())


def _with_role(message: dict[str, Any]) -> Any:
    if "role" in message:
        return message
    from langchain_core.messages import convert_to_openai_messages

    return convert_to_openai_messages([message])[0]


def _transcript(evidence: Evidence, calls: list[ToolCall], results: dict[int, str], answer: str) -> list[Message]:
    transcript = _messages_in(evidence.input) or [{"role": "user", "content": answer_text(evidence.input)}]
    request: Message = {}
    for index, call in enumerate(calls):
        if not index or call.requested_by is None or call.requested_by != calls[index - 1].requested_by:
            request = {"role": "assistant", "content": "", "tool_calls": []}
            transcript.append(request)
        function = {"name": call.name, "arguments": as_text(call.args)}
        request["tool_calls"].append({"id": f"call_{index}", "type": "function", "function": function})
        transcript.append({"role": "tool", "tool_call_id": f"call_{index}", "content": results.get(index, "")})
    return [*transcript, {"role": "assistant", "content": answer}]


PARAMETERS: dict[str, Callable[[Evidence], Any]] = {
    "inputs": inputs,
    "outputs": outputs,
    "reference_outputs": reference_outputs,
    "run": run,
    "root_run": run,
    "example": example,
    "attachments": lambda evidence: {},
}
MESSAGE_PARAMETERS = {**PARAMETERS, "outputs": messages, "reference_outputs": reference_messages}


def feedback(returned: Any) -> list[Mapping[str, Any]] | None:
    """An evaluator's results, each with some of `key`, `score`, `value` and `comment`. None for other values."""
    if isinstance(returned, str) and returned:
        return [{"value": returned}]
    data = plain(returned)
    results = data.get("results", [data]) if isinstance(data, dict) else data
    if isinstance(results, list) and results and all(isinstance(item, dict) for item in results):
        return results if all(item.keys() & {"score", "value", "comment"} for item in results) else None
    return None
