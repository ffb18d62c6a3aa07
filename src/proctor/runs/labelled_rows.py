"""Reads a dataset for a calibration: each case also holds an answer, and a label that says whether it is right."""

import json

from .._util.errors import ProctorError
from .._util.values import as_text, show
from ..engine.verdict import add_trace
from ..model.case import TestCase
from ..model.label import Label, LabelledAttempt
from ..model.result import AgentOutput, CaseResult
from ..tracing.manual import record_output
from ..tracing.pricing.prices import Prices
from ..tracing.recorder import Recorder

_LABELS = {
    **dict.fromkeys(("true", "1", "1.0", "yes", "y", "pass", "passed", "good", "correct"), True),
    **dict.fromkeys(("false", "0", "0.0", "no", "n", "fail", "failed", "bad", "incorrect", "wrong"), False),
}


def labelled_attempt(case: TestCase) -> LabelledAttempt:
    label = Label(_label(case))
    return LabelledAttempt(_without_label(case), _answer(case), label)


def _without_label(case: TestCase) -> TestCase:
    """The scorer must not see it."""
    return case.replace(metadata={key: value for key, value in case.metadata.items() if key != "label"})


def _label(case: TestCase) -> bool:
    label = _LABELS.get(as_text(case.metadata.get("label")).strip().lower())
    if label is None:
        found = show(case.metadata["label"]) if "label" in case.metadata else "nothing"
        raise ProctorError(f"Case {case.case_id!r} needs a `label` of pass or fail, and has {found}.")
    return label


def _answer(case: TestCase) -> CaseResult:
    tools = case.metadata.get("actual_tools")
    if "actual" not in case.metadata and tools is None:
        raise ProctorError(f"Case {case.case_id!r} needs the answer to score as `actual`, or calls as `actual_tools`.")
    if isinstance(tools, str):
        tools = _parse_tools(tools)
    recorder = Recorder(Prices())
    record_output(recorder, AgentOutput(None, tool_calls=tools))
    result = CaseResult(case.case_id, False, 0.0, case.metadata.get("actual", ""), 0, None, 0.0, None)
    add_trace(result, recorder.close())
    return result


def _parse_tools(text: str) -> list[object]:
    if not text.lstrip().startswith("["):
        return list(text.replace(",", " ").split())
    try:
        return list(json.loads(text))
    except ValueError as error:
        raise ProctorError(f"actual_tools must be names or a JSON list, not {show(text)} ({error}).") from None
