"""Turns the labels of one case's attempts into what the case expects."""

from collections.abc import Sequence

from msgspec import UNSET

from .._util.secrets import MARK
from .._util.values import CUT_MARK, as_text, plain, to_json
from ..model.case import TestCase
from ..model.choices import name_of_option, position_of
from ..model.label import Label, LabelledAttempt
from ..model.result import CaseResult
from ..scorers.choice import chosen


def answers_of(result: CaseResult) -> list[object]:
    """The answer of each turn that was answered."""
    if result.conversation:
        return [answer for _, answer in result.answers_by_turn]
    return [result.answer] if result.answered else []


def is_hidden(value: object) -> bool:
    """Whether a part of it was masked or cut."""
    text = to_json(plain(value))
    return MARK.encode() in text or CUT_MARK.encode() in text


def as_expected(answer: object, case: TestCase) -> object:
    """As a dataset would have it: for multiple choice, the option's letter. UNSET if it cannot be expected."""
    if answer is None or answer == "" or is_hidden(answer):
        return UNSET
    if not case.choices:
        return plain(answer)
    position = chosen(answer, case.choices)
    return UNSET if position is None else name_of_option(position, case.choices)


def is_same(first: object, second: object) -> bool:
    return first == second or as_text(first).strip() == as_text(second).strip()


class Corrections:
    """What the labels say of each turn of a case. A case with one input has one turn."""

    def __init__(self, case: TestCase, attempts: Sequence[LabelledAttempt]) -> None:
        self._case = case
        self._turns = len(case.turns) or 1
        self._corrected: list[list[object]] = [[] for _ in range(self._turns)]
        self._passed: list[list[object]] = [[] for _ in range(self._turns)]
        self._failed: list[dict[int, object]] = []
        """For each attempt that is labelled fail, the answers that are to blame, by turn."""
        self.has_unusable = False
        """Whether a corrected or passed answer cannot be expected."""
        for _, result, label in attempts:
            self._add(result, label)

    def _add(self, result: CaseResult, label: Label) -> None:
        answers = answers_of(result)[: self._turns]
        by_turn = {turn: self._comparable(answer) for turn, answer in enumerate(answers)}
        if label.passed:
            self.has_unusable |= not result.answered
            for turn, answer in enumerate(answers):
                self._approve(self._passed[turn], answer)
        elif label.correction is not UNSET:
            turn = min(label.turn or 1, self._turns) - 1
            self._approve(self._corrected[turn], label.correction)
            if turn in by_turn:
                self._failed.append({turn: by_turn[turn]})
        elif result.answered:  # Where it crashed, the turns before may well have been right.
            self._failed.append(by_turn)

    def _comparable(self, answer: object) -> object:
        expected = as_expected(answer, self._case)
        return answer if expected is UNSET else expected

    def _approve(self, answers: list[object], answer: object) -> None:
        expected = as_expected(answer, self._case)
        if expected is UNSET:
            self.has_unusable = True
        else:
            _add_new(answers, expected)

    def applied(self) -> TestCase | None:
        """The case, expecting the corrected and the passed answers. None if the labels contradict each other."""
        if any(len(corrections) > 1 for corrections in self._corrected):
            return None
        case = self._case
        for turn, (corrected, passed) in enumerate(zip(self._corrected, self._passed, strict=True)):
            if not (corrected or passed):
                continue
            written = right_answers(case, turn)
            # A correction that the case did not expect says that the case was wrong too.
            right = written if all(_is_among(each, written) for each in corrected) else []
            right = [each for each in right if not self._is_failed(turn, each)]
            for answer in (*corrected, *passed):
                _add_new(right, answer)
            case = _expecting(case, turn, right)
        return None if self.expects_failed_answer(case) else case

    def expects_failed_answer(self, case: TestCase) -> bool:
        """A conversation that failed as a whole does not say which turn was wrong, so all of them must match."""
        return any(
            all(_is_among(answer, right_answers(case, turn)) for turn, answer in failed.items())
            for failed in self._failed
        )

    def _is_failed(self, turn: int, answer: object) -> bool:
        return any(failed.keys() == {turn} and is_same(failed[turn], answer) for failed in self._failed)


def _is_among(answer: object, answers: list[object]) -> bool:
    return any(is_same(answer, other) for other in answers)


def _add_new(answers: list[object], answer: object) -> None:
    if not _is_among(answer, answers):
        answers.append(answer)


def right_answers(case: TestCase, turn: int) -> list[object]:
    """What a conversation expects as a whole is expected of its last turn."""
    answers = case.turns[turn].right_answers if case.turns else ()
    if turn >= len(case.turns) - 1:
        answers += case.right_answers
    if case.choices:
        return [name_of_option(position_of(each, case.choices), case.choices) for each in answers]
    return list(answers)


def _expecting(case: TestCase, turn: int, answers: list[object]) -> TestCase:
    if answers == right_answers(case, turn):
        return case
    changes = {"expected_output": answers[0], "accepted": tuple(answers[1:])}
    if not case.turns:
        return case.replace(**changes)
    turns = list(case.turns)
    turns[turn] = turns[turn].replace(**changes)
    if turn == len(turns) - 1:
        case = case.replace(expected_output=UNSET, accepted=())
    return case.replace(turns=tuple(turns))
