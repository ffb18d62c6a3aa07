"""Several right answers: which values a scorer is tried against, and which of its verdicts stands."""

import contextlib
import copy
import json

from msgspec.structs import replace

from .._util.values import plain
from ..model.choices import LETTERS, position_of
from ..model.result import Score
from .base import same
from .evidence import Evidence


def references(evidence: Evidence) -> list[object]:
    """Each value that may stand for `expected`. An option may go by its letter or its text."""
    case = evidence.case
    values = list(case.right_answers)
    if case.choices:
        positions = [position_of(value, case.choices) for value in values]
        names = (name for position in positions for name in (LETTERS[position], case.choices[position]))
        return values + [name for name in dict.fromkeys(names) if name not in values]
    if _is_the_list(evidence.answer, plain(case.accepted)):  # A file may have meant the list as one answer.
        values.append(plain(evidence.answer))
    return values


def expecting(evidence: Evidence, expected: object) -> Evidence:
    """The same evidence with this as the expected value."""
    case = copy.copy(evidence.case)  # Unchecked, since an option's text may look like another's letter.
    case.expected_output = expected
    return replace(evidence, case=case)


def _rank(scores: dict[str, Score]) -> tuple[bool, bool, float]:
    """A pass, else a scorer's failure, since that answer might have passed, and then the highest value."""
    has_passed = bool(scores) and all(score.passed is not False for score in scores.values())
    has_error = any(score.value is None and score.passed is False for score in scores.values())
    return has_passed, has_error, sum(score.value or 0.0 for score in scores.values())


def is_perfect(scores: dict[str, Score]) -> bool:
    return bool(scores) and all(score.passed and score.value == 1 for score in scores.values())


def best_of(verdicts: list[dict[str, Score]]) -> dict[str, Score]:
    scores = max(verdicts, key=_rank)
    if len(verdicts) == 1:
        return scores
    note = f" (the best of {len(verdicts)} accepted answers)"
    return {
        name: replace(score, reason=score.reason + note) if score.passed is False else score
        for name, score in scores.items()
    }


def _is_the_list(answer: object, accepted: list[object]) -> bool:
    if isinstance(answer, str) and answer.lstrip().startswith("["):
        with contextlib.suppress(ValueError, RecursionError):
            answer = json.loads(answer)
    return isinstance(answer, list | tuple) and same(plain(answer), accepted)
