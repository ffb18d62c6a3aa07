"""Reads each answer as one of the labels that the cases expect, in the way that the run's scorers compare them."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import cast

from .._util.values import plain, scrub
from ..model.answers import expected_answer
from ..model.case import TestCase
from ..model.choices import LETTERS, position_of
from ..model.metrics import NO_ANSWER, NO_LABEL, Labelled
from ..model.result import CaseResult, Score
from .choice import chosen
from .evidence import Evidence
from .folding import fold
from .registry import build, split_spec
from .returns import BadScore
from .states import evidence_from_state
from .text import ExactScorer, RegexScorer

_COMPARING = ("exact", "fuzzy", "similarity", "numeric", "json", "regex")
_MOST_TRIED = 50
"""With more labels than this, an answer that is none of them to the letter is tried only against the right ones."""
_MAX_NAME = 80
_EXACT = ExactScorer()

_Comparer = Callable[[object, object], Score | None]


class Labels:
    """`scorers` are the suite's, as a run stores them."""

    def __init__(self, cases: Sequence[TestCase], scorers: Sequence[str | Mapping[str, object]]) -> None:
        self._cases = {case.case_id: case for case in cases if case.right_answers}
        # Options that every case shares are the labels. Otherwise only the letters have anything in common.
        self._by_letter = len({frozenset(case.choices) for case in self._cases.values() if case.choices}) > 1
        self._comparers = _comparers(scorers or ["exact"])
        self._is_strict = any(type(each) is ExactScorer for each in self._comparers)
        self._names: dict[str, str] = {}
        self._values: dict[str, object] = {}
        self._right = {case_id: self._add(case) for case_id, case in self._cases.items()}
        self._by_loose_form = {} if self._is_strict else {_loose(key): name for key, name in self._names.items()}
        self._read: dict[tuple[str, tuple[str, ...]], str] = {}

    @property
    def names(self) -> list[str]:
        return list(self._values)

    def of(self, results: Iterable[CaseResult]) -> Iterator[tuple[str, Labelled]]:
        """With its case's id, each attempt at a case that has a right answer."""
        for result in results:
            if right := self._right.get(result.case_id):
                given = self._given(result, right) if result.answered else NO_ANSWER
                yield result.case_id, (given if given in right else right[0], given)

    def _add(self, case: TestCase) -> tuple[str, ...]:
        if not case.choices:
            return tuple(self._name(expected_answer(each)) for each in case.right_answers)
        return tuple(self._option(case, position_of(each, case.choices)) for each in case.right_answers)

    def _option(self, case: TestCase, position: int) -> str:
        return self._name(LETTERS[position] if self._by_letter else case.choices[position])

    def _name(self, value: object) -> str:
        key = _key(value)
        if key not in self._names:
            name = str(scrub(key))
            if len(name) > _MAX_NAME or name != key or name in (NO_LABEL, NO_ANSWER):
                digest = hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()
                name = f"{name[: _MAX_NAME - 10]}… {digest[:8]}"
            self._names[key] = name
            self._values[name] = value
        return self._names[key]

    def _given(self, result: CaseResult, right: tuple[str, ...]) -> str:
        case = self._cases[result.case_id]
        answer = result.answer
        if result.answer_fields:
            try:
                answer = evidence_from_state(_EXACT, Evidence.of(result, case)).answer
            except BadScore:
                return NO_LABEL
        if case.choices:
            position = chosen(answer, case.choices)
            return NO_LABEL if position is None else self._option(case, position)
        key = _key(answer)
        if key in self._names:
            return self._names[key]
        if answer is None or not key:
            return NO_ANSWER
        tried = right if len(self._values) > _MOST_TRIED else ()
        if (key, tried) not in self._read:
            name = self._by_loose_form.get(_loose(key))
            self._read[key, tried] = name or self._closest(answer, tried or self._values)
        return self._read[key, tried]

    def _closest(self, answer: object, names: Iterable[str]) -> str:
        """The one label that every comparing scorer passes best. An answer that fits several alike names none."""
        if self._is_strict and isinstance(answer, str):  # Two texts that are equal have the same key.
            names = [name for name in names if not isinstance(self._values[name], str)]
        fits = {name: fit for name in names if (fit := self._fit(answer, self._values[name]))}
        best_fit = max(fits.values(), default=0.0)
        best = [name for name, fit in fits.items() if fit == best_fit]
        longest = max(best, key=len, default=NO_LABEL)
        return longest if all(name in longest for name in best) else NO_LABEL  # "not spam" holds "spam".

    def _fit(self, answer: object, label: object) -> float:
        fit = 0.0
        for comparer in self._comparers:
            if isinstance(comparer, RegexScorer) and not re.fullmatch(r"[\w -]+", str(label)):
                return 0.0  # A real pattern could take for ever, and here there is no timeout.
            try:
                score = comparer(answer, label)
            except Exception:  # The case's own score reports the error.
                return 0.0
            if not (score and score.passed):
                return 0.0
            fit += score.value or 0.0
        return fit


def _comparers(specs: Sequence[str | Mapping[str, object]]) -> list[_Comparer]:
    """The built-in scorers that compare with an expected value. Building them runs none of the user's code."""
    comparers = []
    for name, options in map(split_spec, specs):
        if name in _COMPARING and not options.get("pattern"):
            options.pop("model", None)
            comparers.append(cast(_Comparer, build({name: options})))
    return comparers


def _key(value: object) -> str:
    """The same for values that the exact scorer takes as equal, such as 42, 42.0 and "42"."""
    data = plain(value)
    if isinstance(data, str):
        return unicodedata.normalize("NFC", data.strip())
    text = json.dumps(data, ensure_ascii=False, sort_keys=True)
    return text.removesuffix(".0") if isinstance(data, float) else text


def _loose(key: str) -> str:
    return fold(key).strip(" .!\"'`*") or key
