"""Scorers that read the answer as text."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from msgspec import UNSET

from .._util.differences import expected_and_got
from .._util.errors import ProctorError
from .._util.values import as_text, plain, scrub, show
from ..model.answers import expected_answer
from ..model.case import TestCase
from ..model.expectations import Expectations
from ..model.result import Score
from ..model.texts import data_keys_in, is_json_text, texts_in, without_keys
from ..model.thinking import names_thinking, without_thinking
from .aligned import texts_to_compare
from .base import PASS, Scorer, check_flag, check_threshold, fail, reads_answer, same
from .folding import fold, plain_forms
from .patterns import matches_everything

# Scripts that are written without spaces: Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_WORD = f"[{_UNSPACED}]|[^ {_UNSPACED}]+"


class ExactScorer(Scorer):
    """Equality. Text ignores outer white space, a number equals its plain text form, and True is not 1."""

    name = "exact"
    instant = True

    @reads_answer
    def __call__(self, actual: object, expected: object, whole_output: object = UNSET) -> Score:
        if type(actual) is str and actual == expected:
            return PASS
        got, want = plain(actual), plain(expected)
        if type(actual) is type(expected) and isinstance(want, str) and not isinstance(expected, str):
            is_equal = bool(actual == expected)  # Two objects can differ and still print alike.
        else:
            is_equal = _equal(got, want)
        if not is_equal and isinstance(want, str) and names_thinking(want):  # A reference that a model wrote.
            is_equal = _equal(got, without_thinking(want))
        if not is_equal and isinstance(want, dict | list) and whole_output is not UNSET:
            is_equal = same(plain(whole_output), want)  # The expected value is the whole message or state.
        if not is_equal and (reply := expected_answer(want)) is not want:
            want = reply
            is_equal = _equal(got, want)
        return PASS if is_equal else fail(_difference(got, want))


def _equal(actual: object, expected: object) -> bool:
    if isinstance(actual, str) and isinstance(expected, str):
        return unicodedata.normalize("NFC", actual.strip()) == unicodedata.normalize("NFC", expected.strip())
    text, value = (actual, expected) if isinstance(actual, str) else (expected, actual)
    if not isinstance(text, str):
        return same(actual, expected)
    if isinstance(value, bool):
        return text.strip().lower() == str(value).lower()
    return isinstance(value, int | float) and text.strip() in (str(value), str(value).removesuffix(".0"))


def _difference(actual: object, expected: object) -> str:
    quoted = expected_and_got(expected, actual)
    if isinstance(actual, str) and isinstance(expected, str):
        actual, expected = scrub(actual), scrub(expected)
        if actual != expected and plain_forms(actual) == plain_forms(expected):
            return f"{quoted}, which differs only in its quotes, dashes or spaces"
    return quoted


class FuzzyScorer(Scorer):
    """One minus the edit distance over the longer length, ignoring case and the amount of white space."""

    name = "fuzzy"
    instant = True

    def __init__(self, threshold: float = 0.8) -> None:
        self.threshold = check_threshold(threshold)

    @reads_answer
    def __call__(self, actual: object, expected: object) -> Score:
        from rapidfuzz.distance import Levenshtein

        expected = expected_answer(expected)
        got, want = texts_to_compare(actual, expected)
        value = Levenshtein.normalized_similarity(fold(got), fold(want))
        return _score_at_threshold(self.threshold, value, actual, expected)


class SimilarityScorer(Scorer):
    """ROUGE-1 F1: the overlap of words, or of characters in scripts that have no spaces."""

    name = "similarity"
    instant = True

    def __init__(self, threshold: float = 0.8, stem: bool = True) -> None:
        self.threshold = check_threshold(threshold)
        self.stem = check_flag("stem", stem)

    @reads_answer
    def __call__(self, actual: object, expected: object) -> Score:
        expected = expected_answer(expected)
        got, want = map(self._words, texts_to_compare(actual, expected))
        value = 2 * (got & want).total() / max(1, got.total() + want.total())
        return _score_at_threshold(self.threshold, value, actual, expected)

    def _words(self, text: str) -> Counter[str]:
        text = fold(text)
        # Marks belong to their letters; `\w` would cut Devanagari or Tamil words apart at each vowel.
        separators = {ord(char): " " for char in set(text) if unicodedata.category(char)[0] not in "LNM"}
        words = re.findall(_WORD, text.translate(separators)) or text.split()
        return Counter(map(_stem, words) if self.stem else words)


@functools.lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    import snowballstemmer

    return snowballstemmer.stemmer("porter").stemWord(word) if len(word) > 3 and word.isascii() else word


def _score_at_threshold(threshold: float, value: float, actual: object, expected: object) -> Score:
    if round(value, 12) >= threshold:
        return Score(value, True)
    difference = _difference(as_text(actual), plain(expected))
    return Score(value, False, f"{value:.3f} is below {threshold:g}: {difference}")


class RegexScorer(Scorer):
    """Searches the answer for `pattern`, or else for the expected value taken as a pattern."""

    name = "regex"
    instant = False  # A pattern can backtrack for ever.

    def __init__(self, pattern: str | re.Pattern[str] | None = None, ignore_case: bool = False) -> None:
        self.pattern = plain(pattern)
        self.ignore_case = check_flag("ignore_case", ignore_case)
        if pattern is not None:
            self.check("")

    def check(self, expected: object) -> None:
        pattern = self._compile(expected)
        if matches_everything(pattern):
            raise ProctorError(f"the pattern {show(pattern.pattern)} matches every answer. Make it require some text.")

    @reads_answer
    def __call__(self, actual: object, expected: object = UNSET, whole_output: object = UNSET) -> Score | None:
        if self.pattern is None and expected is UNSET:
            return None
        pattern = self._compile(expected)
        if whole_output is not UNSET and names_thinking(pattern.pattern):
            actual = whole_output
        if any(map(pattern.search, texts_in(actual))):
            return PASS
        return fail(f"{show(pattern.pattern)} does not match {show(as_text(actual))}")

    def _compile(self, expected: object) -> re.Pattern[str]:
        pattern = expected_answer(expected) if self.pattern is None else self.pattern
        try:
            return re.compile(as_text(pattern), re.IGNORECASE if self.ignore_case else 0)
        except re.error as error:
            raise ProctorError(f"{show(pattern)} is not a valid regular expression: {error}.") from None


class KeywordScorer(Scorer):
    """The share of wanted texts that are present and unwanted ones that are absent: the case's own, and these.

    With `match_case`, these must agree in letter case too.
    """

    name = "keyword"
    instant = True

    def __init__(
        self, contains: Sequence[str] = (), not_contains: Sequence[str] = (), match_case: bool = False
    ) -> None:
        checked = Expectations(contains=contains, not_contains=not_contains)  # type: ignore[arg-type]
        self.contains, self.not_contains = checked.contains, checked.not_contains
        self.match_case = check_flag("match_case", match_case)
        checked.check_keywords()

    @reads_answer
    def __call__(self, actual: object, case: TestCase, whole_output: object = UNSET) -> Score | None:
        wanted, unwanted = (*self.contains, *case.contains), (*self.not_contains, *case.not_contains)
        if not (wanted or unwanted):
            return None
        with_case = (*self.contains, *self.not_contains) if self.match_case else ()
        texts = texts_in(actual)
        whole = texts if whole_output is UNSET else whole_output
        answer = _SearchableAnswer(texts, whole, with_case)
        faults = [f"missing {show(text)}" for text in wanted if text not in answer]
        if is_json_text(actual):
            values = _SearchableAnswer([without_keys(texts[0])], whole, with_case)
            named = [text for text in wanted if '"' not in text and text in answer and text not in values]
            faults += [f"only a key has {show(text)} (to require the key, put it in double quotes)" for text in named]
        if keys := data_keys_in(actual):
            answer = _SearchableAnswer([*texts, *keys], whole, with_case)
        found = [show(text) for text in unwanted if text in answer]
        faults += [f"has unwanted {text}" for text in found]
        if isinstance(actual, dict) and len(actual) > 1:
            faults += [f"only the question has {show(text)}" for text in _only_in_echo(wanted, actual, case)]
        if not faults:
            return PASS
        reason = f"{', '.join(faults)} in {show(as_text(actual))}"
        violations = tuple(f"has the unwanted {text}" for text in found)
        return Score(1 - len(faults) / (len(wanted) + len(unwanted)), False, reason, violations=violations)


class _SearchableAnswer:
    """An answer's texts. `whole` still has its thinking, and the texts `with_case` are sought in their letter case."""

    def __init__(self, texts: list[str], whole: object, with_case: Sequence[str]) -> None:
        self._texts = texts
        self._whole = whole
        self._with_case = with_case
        self._folded = _folded_texts(texts)

    def __contains__(self, sought: str) -> bool:
        if names_thinking(sought):
            return fold(sought) in _folded_texts(texts_in(self._whole))
        if not sought.isascii() and not any(map(str.isalnum, sought)):  # Folded, — would match a hyphen.
            return any(sought.strip() in text for text in self._texts)
        if sought in self._with_case:
            return any(fold(sought, keep_case=True) in fold(text, keep_case=True) for text in self._texts)
        return fold(sought) in self._folded


def _folded_texts(texts: list[str]) -> str:
    """A folded text has no line break, so none is found across two of them."""
    return "\n".join(map(fold, texts))


def _only_in_echo(wanted: Sequence[str], answer: dict[object, object], case: TestCase) -> list[str]:
    """A chain returns its input beside its reply. A whole input, such as an id, may be a field of the answer."""
    given = case.inputs[-1] if case.inputs else None
    questions = [each for each in (given.values() if isinstance(given, dict) else [given]) if isinstance(each, str)]
    echoed = {key: value for key, value in answer.items() if isinstance(value, str) and value in questions}
    if not echoed:
        return []
    echoes = list(map(fold, echoed.values()))
    rest = _folded_texts(texts_in([value for key, value in answer.items() if key not in echoed]))
    absent = [text for text in wanted if fold(text) not in rest and fold(text) not in echoes]
    return [text for text in absent if any(fold(text) in echo for echo in echoes)]
