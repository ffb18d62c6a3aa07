"""Lets evaluators that were written for LangSmith, openevals and agentevals work as scorers."""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from msgspec import UNSET

from .._util.copies import copy_containers
from .._util.errors import ProctorError
from .._util.values import as_text, plain
from ..model.answers import extract_answer
from ..model.case import TestCase
from ..model.shared_values import NotKept, Unavailable, holds_objects
from ..model.thinking import without_thinking
from ..model.trace import Message, ToolCall, Trace
from ..render.langsmith_outputs import Outputs, lists_whole
from ..render.langsmith_runs import Data, as_dict
from .evidence import Evidence
from .objects import rebuild
from .private import prompt_of_judge

if TYPE_CHECKING:
    from uuid import UUID

    from langsmith.schemas import Example, Run

ORIGIN = "langsmith"
"""The key of a pulled case's metadata that names its example, and holds its data where the case differs from it."""


class on_messages:  # It is used like a function.
    """Gives `evaluator` the agent's messages as `outputs`, in place of its answer.

    `reference_outputs` is the expected value if that is messages, and is otherwise made from the expected tool calls.
    """

    def __init__(self, evaluator: Callable[..., object]) -> None:
        self.evaluator = evaluator


def prompt_has_context(evaluator: object) -> bool:
    """openevals' judges take their prompt's variables as `**kwargs`, so their signatures do not tell."""
    prompt = prompt_of_judge(evaluator)
    if isinstance(prompt, str):
        return "{context" in prompt
    if callable(prompt):
        return "context" in inspect.signature(prompt).parameters
    return "context" in getattr(prompt, "input_variables", ())


def origin(case: TestCase) -> Mapping[str, Any]:
    """Empty unless the case was pulled from LangSmith."""
    found = case.metadata.get(ORIGIN)
    return found if isinstance(found, Mapping) and "example_id" in found else {}


def own_metadata(case: TestCase) -> Data:
    return {key: value for key, value in case.metadata.items() if key != ORIGIN or not origin(case)}


def inputs(evidence: Evidence) -> Data:
    return as_dict(origin(evidence.case).get("inputs", evidence.input), "input")


def outputs(evidence: Evidence) -> Data:
    output = without_thinking(evidence.output)
    answer = as_dict(output, "output")
    packed = evidence.trace.outputs[-1] if evidence.trace.outputs else None
    if packed is None:
        return answer
    if evidence.result and not evidence.result.is_extracted:
        return _state_from_function(evidence.trace, packed, output)
    whole = without_thinking(evidence.trace.value(packed, rebuild))
    if not (evidence.result and evidence.result.answer_path):
        with contextlib.suppress(NotKept):  # From the kept copy, so that a rescore sees the same objects.
            answer = _filled(_as_outputs(extract_answer(whole)), answer)
    whole = _filled(_as_outputs(whole), answer)
    if lists_whole(answer, origin(evidence.case).get("inputs", evidence.input), _reference(evidence)):
        return Outputs(whole, answer)
    return Outputs(answer, whole)


def _state_from_function(trace: Trace, packed: object, returned: object) -> Data:
    """Once it has been stored, what a function returned is plain data."""
    if holds_objects(returned):
        return _as_outputs(returned)
    return _filled(_as_outputs(without_thinking(trace.value(packed, rebuild))), as_dict(returned, "output"))


def _as_outputs(value: object) -> Data:
    """Like `as_dict`, but a value that goes under `output` stays the object that it is."""
    if issubclass(type(value), Unavailable):
        return {"output": value}
    if isinstance(value, dict):
        return value
    data = plain(value)
    return data if isinstance(data, dict) else {"output": value}


def _filled(kept: Data, answer: Data) -> Data:
    """The answer is never cut, so it has some of what the kept copy lacks."""
    return {key: answer.get(key, value) if type(value) is Unavailable else value for key, value in kept.items()}


def reference_outputs(evidence: Evidence) -> object:
    expected = origin(evidence.case).get("outputs", evidence.expected)
    if expected is UNSET:
        return {} if origin(evidence.case) else UNSET
    return as_dict(expected, "output")


def run(evidence: Evidence) -> "Run":
    from .run_objects import as_run

    given = copy_containers(inputs(evidence))
    return as_run(evidence, given, copy_containers(outputs(evidence)), _example_id(evidence.case))


def example(evidence: Evidence) -> "Example":
    from .run_objects import as_example

    case = evidence.case
    return as_example(
        origin(case),
        _example_id(case),
        inputs=copy_containers(inputs(evidence)),
        outputs=copy_containers(_reference(evidence)),
        metadata=plain(own_metadata(case)),
    )


def _reference(evidence: Evidence) -> Data:
    reference = reference_outputs(evidence)
    return reference if isinstance(reference, dict) else {}


def _example_id(case: TestCase) -> "UUID":
    import uuid

    if pulled_id := origin(case).get("example_id"):
        return uuid.UUID(pulled_id)
    return uuid.uuid5(uuid.NAMESPACE_OID, case.case_id)


def messages(evidence: Evidence) -> list[Message]:
    """The exchange as the top-level agent had it, without the system prompt, which references do not hold."""
    returned = _messages_in(without_thinking(evidence.output))
    if any(message.get("tool_calls") for message in returned):  # its own account is fuller than ours
        return returned
    if evidence.trace.tools_hidden:
        raise ProctorError("the agent made tool calls that the trace does not hold, so its messages are not known")
    made = [call for call in evidence.trace.tool_calls if not call.depth]
    results = {index: call.error or as_text(call.output) for index, call in enumerate(made)}
    return _transcript(evidence, made, results, as_text(evidence.answer))


def reference_messages(evidence: Evidence) -> object:
    if held := _messages_in(evidence.expected) or _messages_in(reference_outputs(evidence)):
        return held
    if evidence.case.tools is None:
        return UNSET
    wanted = [ToolCall(name=call.name, args=call.args or {}) for call in evidence.case.tools]
    return _transcript(evidence, wanted, {}, "" if evidence.expected is UNSET else as_text(evidence.expected))


def _messages_in(value: object) -> list[Message]:
    """A list of messages, or a state that holds one, in OpenAI's form. Empty for anything else."""
    data = plain(value)
    held = data.get("messages") if isinstance(data, dict) else data
    return list(map(_with_role, held)) if isinstance(held, list) and all(map(_is_message, held)) else []


def _is_message(item: object) -> bool:
    return isinstance(item, dict) and ("role" in item or {"type", "content"} <= item.keys())


def _with_role(message: dict[str, Any]) -> Any:
    if "role" in message:
        return message
    from langchain_core.messages import convert_to_openai_messages

    return convert_to_openai_messages([message])[0]


def _transcript(evidence: Evidence, calls: list[ToolCall], results: dict[int, str], answer: str) -> list[Message]:
    transcript = _messages_in(evidence.input) or [{"role": "user", "content": as_text(extract_answer(evidence.input))}]
    request: Message = {}
    for index, call in enumerate(calls):
        if not index or call.requested_by is None or call.requested_by != calls[index - 1].requested_by:
            request = {"role": "assistant", "content": "", "tool_calls": []}
            transcript.append(request)
        function = {"name": call.name, "arguments": as_text(call.args)}
        request["tool_calls"].append({"id": f"call_{index}", "type": "function", "function": function})
        transcript.append({"role": "tool", "tool_call_id": f"call_{index}", "content": results.get(index, "")})
    return [*transcript, {"role": "assistant", "content": answer}]


PARAMETERS: dict[str, Callable[[Evidence], object]] = {
    "inputs": inputs,
    "outputs": outputs,
    "reference_outputs": reference_outputs,
    "run": run,
    "root_run": run,
    "example": example,
    "attachments": lambda evidence: {},
}
MESSAGE_PARAMETERS = {**PARAMETERS, "outputs": messages, "reference_outputs": reference_messages}
