"""Runs a scorer over answers that have been labelled, to learn how far it can be trusted."""

import os
from collections.abc import Iterable
from typing import Any

from .analysis.calibration import Calibration, Labelled, calibration
from .datasets import load_cases
from .model.case import TestCase
from .model.errors import ProctorError
from .model.report import RunInfo
from .model.result import AgentOutput, CaseResult
from .model.values import as_text, show
from .pricing import Prices
from .run import Run
from .suite import Suite
from .tracing.manual import add_output
from .tracing.recorder import Recorder

_LABELS = {
    **dict.fromkeys(("true", "1", "1.0", "yes", "y", "pass", "passed", "good", "correct"), True),
    **dict.fromkeys(("false", "0", "0.0", "no", "n", "fail", "failed", "bad", "incorrect", "wrong"), False),
}


def calibrate(cases: Iterable[TestCase] | str | os.PathLike[str], scorer: Any, **settings: Any) -> Calibration:
    """Each case's metadata holds the agent's answer as `actual`, any `actual_tools`, and the verdict as `label`.

    In a file these are simply three more columns. `settings` are those of a suite, such as `concurrency`.
    """
    suite = Suite.parse({**settings, "scorers": [scorer]}, "Options")
    cases = load_cases(cases, fields=suite.fields or None) if isinstance(cases, str | os.PathLike) else list(cases)
    if not cases:
        raise ProctorError("There are no labelled answers.")
    labels, answers = [_label(case) for case in cases], [_answer(case) for case in cases]
    # The scorer is what is on trial, so it must not see the label.
    blind = [case.replace(metadata={k: v for k, v in case.metadata.items() if k != "label"}) for case in cases]
    run = Run(suite.recipe(), blind)
    run.answers = answers.__getitem__
    report = run.start(RunInfo())
    if report.partial:
        raise ProctorError(report.stopped or "The calibration did not finish.")
    judged = [_verdict(result, label, scorer) for result, label in zip(report.case_results, labels, strict=True)]
    if all(each.score is None for each in judged):
        raise ProctorError(f"The scorer scored none of the answers: {judged[0].reason}")
    return calibration(judged)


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
    recorder = Recorder(Prices())
    add_output(recorder, AgentOutput(None, tool_calls=_calls(tools)))
    return CaseResult(
        case.case_id, False, 0.0, case.metadata.get("actual", ""), 0, None, 0.0, None, trace=recorder.close()
    )


def _calls(tools: Any) -> Any:
    if not isinstance(tools, str):
        return tools
    import json

    try:
        return json.loads(tools) if tools.lstrip().startswith("[") else tools.replace(",", " ").split()
    except ValueError as error:
        raise ProctorError(f"actual_tools must be names or a JSON list, not {show(tools)} ({error}).") from None


def _verdict(result: CaseResult, label: bool, scorer: Any) -> Labelled:
    """The scorer's own verdict, without the checks that the case brings along."""
    name = next(iter(scorer)) if isinstance(scorer, dict) else getattr(scorer, "name", scorer)
    scores = [score for key, score in result.scores.items() if key == name or key not in ("trajectory", "keyword")]
    if not scores or scores[0].value is None:
        return Labelled(result.case_id, label, False, None, scores[0].reason if scores else "it does not apply")
    return Labelled(result.case_id, label, bool(scores[0].passed), scores[0].value, scores[0].reason)
