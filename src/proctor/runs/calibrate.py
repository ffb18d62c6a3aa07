"""Measures a scorer on answers that have been labelled, to learn how far it can be trusted."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from .._util.errors import ProctorError, unknown
from .._util.imports import is_file_reference
from ..analysis.calibration import Calibration, Labelled, calibration
from ..config.cases import CaseSource
from ..config.loading import load_suite
from ..config.scorers import ScorerSpec
from ..config.suite import GATE_SETTINGS, Suite
from ..engine.jobs import Job
from ..model.case import TestCase
from ..model.label import LabelledAttempt
from ..model.report import Report
from ..model.result import CaseResult, Score
from ..render.figures import count
from ..scorers.choice import ChoiceScorer
from ..scorers.final_state import StateScorer
from ..scorers.retrieval import RetrievalScorer
from ..scorers.text import KeywordScorer
from ..scorers.trajectory import TrajectoryScorer
from ..store.labels import RunLabels
from .labelled_rows import labelled_attempt
from .lifecycle import Run
from .report import load_run
from .rescore import check_no_agent_settings, import_paths_of, stored_suite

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
_DOES_NOT_APPLY = "it does not apply, or gave only a label"
_EXPECTATION_SCORERS = (TrajectoryScorer, KeywordScorer, RetrievalScorer, StateScorer)


class _Scoring(Run):
    """Scores each of `answers` as often as the suite says. A case may have several, which differ in their repeat."""

    def __init__(self, suite: Suite, cases: list[TestCase], answers: Sequence[CaseResult]) -> None:
        self._times = suite.repeats
        self._given = answers
        most = max(answer.repeat for answer in answers) + 1
        super().__init__(suite.replace(repeats=most * suite.repeats), cases, answers=answers)

    def scored(self) -> list[list[CaseResult]]:
        """The results for each answer."""
        report = self.execute()
        if len(report.case_results) < len(self._given) * self._times:
            raise ProctorError(report.stopped or "The calibration did not finish.")
        results = defaultdict(list)
        for result in report.case_results:
            results[result.case_id, result.repeat // self._times].append(result)
        return [results[answer.case_id, answer.repeat] for answer in self._given]

    def _pending_jobs(self) -> tuple[int, Iterator[Job]]:
        copies = [
            replace(answer, repeat=answer.repeat * self._times + time, confirmation=False)
            for answer in self._given
            for time in range(self._times)
        ]
        jobs = (Job(self._slot(each), self.case(each.case_id), each.repeat, stored=each) for each in copies)
        return len(copies), jobs


def calibrate(
    cases: CaseSource | Report, scorer: object = None, *, score: str | None = None, **settings: object
) -> Calibration:
    """Measure a scorer against the labels of a stored run, or of a dataset.

    For a run, `scorer` scores the labelled answers now. Without it the run's own scores are measured: together, or
    only the one called `score`.

    In a dataset, each case's metadata holds the agent's answer as `actual`, any `actual_tools`, and the verdict as
    `label`. In a file these are simply three more columns. A bare name such as "judge" takes its options from the run,
    a suite file or a case, as it would in a run. `settings` are those of a suite, such as `concurrency`.
    """
    given = Suite.parse(settings, "calibrate")
    check_no_agent_settings(given, "A calibration")
    if refused := given.model_fields_set & {"scorers", "push", "fail_fast", *GATE_SETTINGS}:
        raise ProctorError(f"{min(refused)} does not apply to a calibration. Leave it out.")
    if scorer is not None and score is not None:
        raise ProctorError("--score measures a stored score, and --scorer scores anew. Keep one.")
    if isinstance(cases, Report):
        if cases.path is None:
            raise ProctorError("Labels are kept in a run's folder, and this run has none. Run it with `out`.")
        cases = cases.path
    if isinstance(cases, str | os.PathLike) and names_run(cases):
        return _calibrate_run(load_run(cases), scorer, score, given)
    if scorer is None:
        raise ProctorError("A dataset has no stored scores. Name the scorer to measure, as in: --scorer fuzzy")
    named = _one_scorer(scorer)
    written, labelled = load_suite(cases, given)
    if not labelled:
        raise ProctorError("There are no labelled answers.")
    verdicts = _score(list(map(labelled_attempt, labelled)), named, written, given)
    return _calibration(verdicts, notes=[], left_out={})


def names_run(source: str | os.PathLike[str]) -> bool:
    """A run is a folder, or is named by `latest` or the end of its id. A dataset is a file, or has a suffix or URL."""
    path = Path(source)
    return path.is_dir() or not (path.exists() or path.suffix or "://" in os.fspath(source))


def _calibrate_run(report: Report, scorer: object, score: str | None, given: Suite) -> Calibration:
    unused = given.model_fields_set & {"fields", "encoding", "match", "categories"}
    if unused:
        raise ProctorError(f"{min(unused)} applies to a dataset, and {report.path} is a run. Leave it out.")
    labels = RunLabels(report)
    labels.check_any(report)
    attempts = [attempt for attempt in labels.attempts if attempt.result.answered]
    if not attempts:
        raise ProctorError(f"The labelled attempts of {report.path} gave no answer to score. Label some that did.")
    _check_both_kinds({bool(attempt.label.passed) for attempt in attempts}, f"of {report.path}")
    if scorer is None:
        if unused := given.model_fields_set - {"processes"}:
            raise ProctorError(f"{min(unused)} cannot change stored scores. Leave it out, or name a --scorer to run.")
        names = _stored_names(attempts, score, report)
        verdicts = [_verdict(each, _counted([each.result], names)) for each in attempts]
        together = ", together" if len(names) > 1 else ""
        notes = [f"Measured: the run's stored scores of {', '.join(names)}{together}."]
    else:
        named, written = _one_scorer(scorer), stored_suite(report)
        verdicts = _score(attempts, named, written, given, import_paths_of(report.run))
        options = ", with the options that it had in the run" if _among(written.scorers, named) else ""
        notes = [f"Measured: {named.name or 'the scorer'}, run just now{options}."]
    left_out = {
        "attempts that gave no answer to score": len(labels.attempts) - len(attempts),
        "answers that the run no longer holds": labels.stale,
    }
    return _calibration(verdicts, notes, left_out)


def _calibration(verdicts: list[Labelled], notes: list[str], left_out: dict[str, int]) -> Calibration:
    """Answers that the scorer does not apply to are left out. As fails, they would count as bad ones that it caught."""
    applied = [each for each in verdicts if each.score is not None or each.reason != _DOES_NOT_APPLY]
    if skipped := len(verdicts) - len(applied):
        _check_both_kinds({each.label for each in applied}, "that the scorer applies to")
        left_out = {"answers that the scorer does not apply to": skipped} | left_out
    omissions = [f"Left out: {count(number, 'label')} of {what}." for what, number in left_out.items() if number]
    return replace(calibration(applied), notes=notes + omissions)


def _check_both_kinds(labels: set[bool], which: str) -> None:
    """Against one kind alone, a scorer that always says the same looks perfect."""
    if len(labels) == 1:
        has, lacks = ("pass", "fail") if True in labels else ("fail", "pass")
        raise ProctorError(
            f"Every labelled answer {which} is a {has}, so a scorer that says {has} to anything would look "
            f"perfect. Label some answers that {lacks} too, in the dataset or with: proctor view"
        )


def _stored_names(attempts: list[LabelledAttempt], wanted: str | None, report: Report) -> list[str]:
    scores = [item for attempt in attempts for item in attempt.result.scores.items()]
    names = list(dict.fromkeys(name for name, score in scores if score.passed is not None))
    if wanted in names:
        return [wanted]
    if any(name == wanted for name, _ in scores):
        raise ProctorError(f"{wanted} is only reported in {report.path}, with no pass or fail. Run it with --scorer.")
    if not names:
        raise ProctorError(
            f"{report.path} has no scores for its labelled answers. Name a scorer, as in: --scorer judge"
        )
    if wanted is not None:
        raise unknown("score", wanted, names)
    return names


def _score(
    attempts: list[LabelledAttempt], named: ScorerSpec, written: Suite, given: Suite, import_paths: Sequence[str] = ()
) -> list[Labelled]:
    cases = list({id(attempt.case): attempt.case for attempt in attempts}.values())
    measured = _among(written.scorers, named) or named
    own = [_own_scorer(case, named) for case in cases]
    suite = written.only(_FROM_SUITE_FILE).overridden_by(given).replace(scorers=[] if any(own) else [measured])
    if any(own):  # The suite's would run beside a case's own, unless the two had the same name.
        own = [spec or measured for spec in own]
    cases = [_for_scoring(case, spec, named) for case, spec in zip(cases, own, strict=True)]
    scoring = _Scoring(suite, cases, [attempt.result for attempt in attempts])
    scoring.spec.import_paths.extend(import_paths)
    verdicts = [
        _verdict(attempt, _counted(results, _names_of(measured, results)))
        for attempt, results in zip(attempts, scoring.scored(), strict=True)
    ]
    if all(each.score is None for each in verdicts):
        raise ProctorError(f"The scorer scored none of the answers: {verdicts[0].reason}")
    return verdicts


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
    """With `scorer` in place of its own."""
    thresholds = {name: value for name, value in (case.thresholds or {}).items() if name == named.name}
    return case.replace(
        scorers=(scorer.for_engine(),) if scorer else (),
        scorers_folder=None,
        rubric=None,
        thresholds=None if named.options else thresholds or None,
    )


def _names_of(measured: ScorerSpec, results: list[CaseResult]) -> set[str]:
    """A run adds scores for a case's own expectations. They are not the scorer's verdict, unless it is one of them."""
    others = [
        kind.name
        for kind in _EXPECTATION_SCORERS
        if measured.name != kind.name and not isinstance(measured.instance, kind)
    ]
    if len(results[0].scores.keys() - others) > 1:  # Alone, it stands in for a text comparison.
        others.append(ChoiceScorer.name)
    return {name for result in results for name in result.scores if name not in others}


def _counted(results: list[CaseResult], names: Collection[str]) -> list[Score]:
    scores = (item for result in results for item in result.scores.items())
    return [score for name, score in scores if name in names and score.passed is not None]


def _verdict(attempt: LabelledAttempt, scores: list[Score]) -> Labelled:
    """As in a run, an answer passes only if every score of every repeat does. Its score is the lowest."""
    case_id, label, repeat = attempt.case.case_id, bool(attempt.label.passed), attempt.result.repeat
    if not scores:
        return Labelled(case_id, label, False, None, _DOES_NOT_APPLY, repeat)
    worst = min(scores, key=lambda score: (score.value is not None, score.passed, score.value or 0.0))
    return Labelled(case_id, label, bool(worst.passed), worst.value, worst.reason, repeat)
