"""A run's cases for a dataset, on request with what the agent did as what is expected."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Literal, TypeVar

from msgspec import UNSET

from .._util.values import plain, to_json
from ..model.case import TestCase, Turn
from ..model.expectations import ExpectedCall
from ..model.label import LabelledAttempt
from ..model.report import Report
from ..model.result import CaseResult, group_by_case
from ..model.trace import Trace
from ..store.labels import RunLabels
from .corrections import Corrections, answers_of, is_hidden

Part = TypeVar("Part", TestCase, Turn)
Outcome = Literal["passed", "failed"]

DUPLICATE = "Left out as duplicates"
_MASKED = "Left out, since a secret was masked in them or their text was cut"
_NO_INPUT = "Left out, since the trace does not hold their input"
_NOT_IMPORTABLE = "Left out, since they hold a function that a file cannot name"
_NOT_GOOD = "Given no expectation, since the agent failed or did not finish"
_SIMULATED = "Given no expectation, since a simulated user would say something else next time"
_NO_ANSWER = "Given no expected answer, since it was empty, masked or cut"
_CONFLICT = "Given no new expectation, since their labels contradict each other"
_NOT_CORRECTED = "Given no new expectation, since the answer is labelled fail and has no correction"
_EXPECTS_FAILED = "Left out, since they expect an answer that is labelled fail"
_FAILED_TOOLS = "Given no expected tool calls, since no whole attempt is labelled pass"
_NO_TOOLS = "Given no expected tool calls, since those were unseen, unfinished, masked or cut"


class Harvest:
    """`folder` is where the dataset will be. `remarks` has the ids of the cases that each remark applies to.

    The labels of a case always apply, and then they alone say which of its attempts were good.
    """

    def __init__(self, report: Report, folder: Path, *, answers: bool, tools: bool) -> None:
        self._report = report
        self._folder = folder
        self._answers = answers
        self._tools = tools
        self.labels = RunLabels(report)
        self._failed = {_exchange(case, result) for case, result, label in self.labels.attempts if not label.passed}
        self.remarks: dict[str, set[str]] = {}

    def cases(self, only: Outcome | None = None, *, labelled: bool = False) -> list[TestCase]:
        """Of duplicates, the first is kept, or the first that the agent did not fail. They share their labels."""
        if labelled:
            self.labels.check_any(self._report)
        labels = defaultdict(list)
        for attempt in self.labels.attempts:
            labels[attempt.case.digest()].append(attempt)
        labelled_ids = {attempt.case.case_id for attempt in self.labels.attempts}
        by_id = {case.case_id: case for case in self._report.cases}
        chosen: dict[str, TestCase] = {}
        settled = set()
        for attempts in group_by_case(self._report.case_results):
            case = by_id.pop(attempts[0].case_id)
            if labelled and case.case_id not in labelled_ids:
                continue
            if only not in (None, self._outcome(attempts)) or not self._can_be_written(case):
                continue
            key = case.digest()
            good = next((result for result in attempts if self._is_good(case, result)), None)
            dropped = chosen.get(key)
            if good and key not in settled and key not in labels:
                settled.add(key)
                chosen[key] = self._with_expectations(case, good)
            elif chosen.setdefault(key, case) is not case:
                dropped = case
            if dropped:
                self.remark(DUPLICATE, dropped)
        never_reached = () if only or labelled else by_id.values()
        for case in never_reached:
            if self._can_be_written(case) and chosen.setdefault(case.digest(), case) is not case:
                self.remark(DUPLICATE, case)
        if self._answers or self._tools:
            for key, case in chosen.items():
                if key not in settled and key not in labels:
                    self.remark(_NOT_GOOD, case)
        cases = (self._with_labels(case, labels[key]) if key in labels else case for key, case in chosen.items())
        return [self._with_origin(case) for case in cases if case]

    def remark(self, remark: str, case: TestCase) -> None:
        self.remarks.setdefault(remark, set()).add(case.case_id)

    def _is_good(self, case: TestCase, result: CaseResult) -> bool:
        """Its answer may be labelled fail in another case, which asks the same and has other checks."""
        return not (result.has_failed or (self._failed and _exchange(case, result) in self._failed))

    def _outcome(self, attempts: list[CaseResult]) -> str:
        if any(result.has_failed for result in attempts):
            return "failed"
        return "passed" if sum(result.passed for result in attempts) == self._report.run.repeats else "unknown"

    def _can_be_written(self, case: TestCase) -> bool:
        if loss := what_was_lost(case, self._report):
            self.remark(loss, case)
        elif any(isinstance(each, str) and each.startswith("<") for each in (case.fixture, *case.scorers)):
            self.remark(_NOT_IMPORTABLE, case)
        else:
            return True
        return False

    def _with_origin(self, case: TestCase) -> TestCase:
        origin = case.metadata.get("origin", f"{self._report.run.id}/{case.case_id}")
        folder = case.scorers_folder and os.path.relpath(case.scorers_folder, self._folder)
        return case.replace(metadata=case.metadata | {"origin": origin}, scorers_folder=folder)

    def _with_labels(self, case: TestCase, attempts: list[LabelledAttempt]) -> TestCase | None:
        if case.goal:
            self.remark(_SIMULATED, case)
            return case
        corrections = Corrections(case, attempts)
        applied = corrections.applied()
        if applied is None and corrections.expects_failed_answer(case):
            self.remark(_EXPECTS_FAILED, case)
            return None
        if applied is None:
            self.remark(_CONFLICT, case)
            return case
        if corrections.has_unusable:
            self.remark(_NO_ANSWER, case)
        passed = [attempt.result for attempt in attempts if attempt.label.passed]
        if good := next((result for result in passed if result.answered), None):
            return self._with_expectations(applied, good)
        if not passed and all(attempt.label.correction is UNSET for attempt in attempts):
            self.remark(_NOT_CORRECTED, case)
        elif self._tools:
            self.remark(_FAILED_TOOLS, case)
        return applied

    def _with_expectations(self, case: TestCase, result: CaseResult) -> TestCase:
        if not (self._answers or self._tools):
            return case
        if case.goal:
            self.remark(_SIMULATED, case)
            return case
        if not case.turns:
            return self._expecting(case, case, result.answer, result.trace)
        turns = list(case.turns)
        for index, (_, answer) in enumerate(result.answers_by_turn[: len(turns)]):
            turns[index] = self._expecting(turns[index], case, answer, result.trace.of_turn(index))
        return case.replace(turns=tuple(turns))

    def _expecting(self, part: Part, case: TestCase, answer: object, trace: Trace) -> Part:
        """What the case already expects stays as it was written."""
        if self._answers and not (part.right_answers or case.right_answers):
            if answer is None or answer == "" or is_hidden(answer) or case.choices:
                self.remark(_NO_ANSWER, case)
            else:
                part = part.replace(expected_output=plain(answer))
        if self._tools and part.tools is None and case.tools is None:
            calls = tuple(ExpectedCall(call.name, call.args) for call in trace.tool_calls)
            if _shows_every_call(trace) and not is_hidden(calls):
                part = part.replace(tools=calls)
            else:
                self.remark(_NO_TOOLS, case)
        return part


def what_was_lost(case: TestCase, report: Report) -> str | None:
    """The remark on a case that the run does not hold whole, and that no file can therefore hold."""
    if is_hidden(case.replace(metadata={})):
        return _MASKED
    return _NO_INPUT if case.input_data is None and not report.run.agent else None


def _exchange(case: TestCase, result: CaseResult) -> bytes:
    return to_json(plain([case.inputs, answers_of(result)]))


def _shows_every_call(trace: Trace) -> bool:
    """A trace with no step in it is no evidence that no tool was called."""
    calls = trace.tool_calls
    if trace.tools_hidden or any(call.status not in ("ok", "failed") for call in calls):
        return False
    return bool(calls) or any(call.is_step and call.output for call in trace.model_calls)
