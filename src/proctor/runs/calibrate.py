"""Runs a scorer over answers that have been labelled, to learn how far it can be trusted."""

import json
import os
from pathlib import Path

from msgspec.structs import replace

from .._util.errors import ProctorError
from .._util.imports import is_file_reference
from .._util.values import as_text, show
from ..analysis.calibration import Calibration, Labelled, calibration
from ..config.cases import CaseSource
from ..config.loading import load_suite
from ..config.scorers import ScorerSpec
from ..config.suite import Suite
from ..engine.verdict import add_trace
from ..model.case import TestCase
from ..model.result import AgentOutput, CaseResult, group_by_case
from ..scorers.choice import ChoiceScorer
from ..scorers.text import KeywordScorer
from ..scorers.trajectory import TrajectoryScorer
from ..tracing.manual import record_output
from ..tracing.pricing import Prices
from ..tracing.recorder import Recorder
from .lifecycle import Run
from .rescore import check_no_agent_settings

_LABELS = {
    **dict.fromkeys(("true", "1", "1.0", "yes", "y", "pass", "passed", "good", "correct"), True),
    **dict.fromkeys(("false", "0", "0.0", "no", "n", "fail", "failed", "bad", "incorrect", "wrong"), False),
}
_FROM_SUITE_FILE = (
    "replay_ignore",
    "pricing",
    "pass_threshold",
    "judge_model",
    "timeout",
    "scorer_timeout",
    "concurrency",
    "source",
)
_GATE_SETTINGS = {"baseline", "min_pass_rate", "metrics", "min_metrics", "max_cost_growth", "push", "fail_fast"}
_EXPECTATION_SCORERS = (TrajectoryScorer, KeywordScorer)


def calibrate(cases: CaseSource, scorer: object, **settings: object) -> Calibration:
    """Each case's metadata holds the agent's answer as `actual`, any `actual_tools`, and the verdict as `label`.

    In a file these are simply three more columns. A bare name such as "judge" takes its options from a suite file or
    from a case, as it would in a run. `settings` are those of a suite, such as `concurrency`.
    """
    named = _one_scorer(scorer)
    given = Suite.parse(settings, "calibrate")
    check_no_agent_settings(given, "A calibration")
    if refused := given.model_fields_set & {"scorers", *_GATE_SETTINGS}:
        raise ProctorError(f"{min(refused)} does not apply to a calibration. Leave it out.")
    written, labelled = load_suite(cases, given)
    if not labelled:
        raise ProctorError("There are no labelled answers.")
    labels = [_label(case) for case in labelled]
    measured = _among(written.scorers, named) or named
    own = [_own_scorer(case, named) for case in labelled]
    suite = written.only(_FROM_SUITE_FILE).overridden_by(given).replace(scorers=[] if any(own) else [measured])
    if any(own):  # The suite's would run beside a case's own, unless the two had the same name.
        own = [spec or measured for spec in own]
    unlabelled = [_for_scoring(case, spec, named) for case, spec in zip(labelled, own, strict=True)]
    answers = [replace(answer, repeat=repeat) for answer in map(_answer, labelled) for repeat in range(suite.repeats)]
    report = Run(suite, unlabelled, answers=answers).execute()
    if report.partial:
        raise ProctorError(report.stopped or "The calibration did not finish.")
    pairs = zip(group_by_case(report.case_results), labels, strict=True)
    verdicts = [_verdict(attempts, label, measured) for attempts, label in pairs]
    if all(each.score is None for each in verdicts):
        raise ProctorError(f"The scorer scored none of the answers: {verdicts[0].reason}")
    return calibration(verdicts)


def _one_scorer(scorer: object) -> ScorerSpec:
    specs = Suite.parse({"scorer": scorer}, "calibrate").scorers
    if len(specs) != 1:
        raise ProctorError(f"A calibration measures one scorer, and {len(specs)} were given.")
    return specs[0]


def _among(specs: list[ScorerSpec], named: ScorerSpec) -> ScorerSpec | None:
    """The one that a bare name stands for: by the name of its score, or else by its kind."""
    if named.options or not named.name:
        return None
    matches = [spec for spec in specs if spec.options.get("name") == named.name]
    matches = matches or [spec for spec in specs if _full_name(spec) == _full_name(named)]
    if len(matches) > 1:
        matches = [spec for spec in matches if "name" not in spec.options] or matches
    if len(matches) > 1:
        raise ProctorError(f"There are {len(matches)} {named.name} scorers. Give each a `name`, and pass that.")
    return matches[0] if matches else None


def _full_name(spec: ScorerSpec) -> str:
    return os.path.abspath(spec.name) if is_file_reference(spec.name) else spec.name


def _own_scorer(case: TestCase, named: ScorerSpec) -> ScorerSpec | None:
    if case.rubric and named.name == "rubric":
        return Suite.parse({"scorer": {"judge": {"rubric": case.rubric}}}, f"Case {case.case_id!r}").scorers[0]
    if not case.scorers:
        return None
    folder = Path(case.scorers_folder) if case.scorers_folder else None
    return _among(Suite.parse({"scorers": case.scorers}, f"Case {case.case_id!r}", folder).scorers, named)


def _for_scoring(case: TestCase, scorer: ScorerSpec | None, named: ScorerSpec) -> TestCase:
    """Without its label, which the scorer must not see, and with `scorer` in place of its own."""
    metadata = {key: value for key, value in case.metadata.items() if key != "label"}
    thresholds = {name: value for name, value in (case.thresholds or {}).items() if name == named.name}
    return case.replace(
        metadata=metadata,
        scorers=(scorer.for_engine(),) if scorer else (),
        scorers_folder=None,
        rubric=None,
        thresholds=None if named.options else thresholds or None,
    )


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


def _verdict(attempts: list[CaseResult], label: bool, measured: ScorerSpec) -> Labelled:
    """As in a run, an answer passes only if every score of every repeat does. Its score is the lowest."""
    # A run adds these two for a case's own expectations. They are not the scorer's verdict, unless it is one of them.
    others = [
        kind.name
        for kind in _EXPECTATION_SCORERS
        if measured.name != kind.name and not isinstance(measured.instance, kind)
    ]
    if len(attempts[0].scores.keys() - others) > 1:  # Alone, it stands in for a text comparison.
        others.append(ChoiceScorer.name)
    case_id = attempts[0].case_id
    scores = [
        score
        for result in attempts
        for name, score in result.scores.items()
        if name not in others and score.passed is not None
    ]
    if not scores:
        return Labelled(case_id, label, False, None, "it does not apply, or gave only a label")
    worst = min(scores, key=lambda score: (score.value is not None, score.passed, score.value or 0.0))
    return Labelled(case_id, label, bool(worst.passed), worst.value, worst.reason)
