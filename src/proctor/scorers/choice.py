"""Scores multiple choice: finds the one option that an answer commits to."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._util.values import as_text, plain, show
from ..model.case import TestCase
from ..model.choices import LETTERS, lettered, position_of
from ..model.result import Score
from .base import PASS, Scorer, fail, reads_answer
from .folding import plain_forms

_MARKUP = re.compile(
    r"\\(?:text\w*|math\w+)\s*\{([^{}]*)\}|\*\*|__|[`$]|\\[()\[\]]|(?<!\w)[*_](?=\w)|(?<=\w)[*_](?!\w)"
)
_BOXED = re.compile(r"\\boxed\s*\{([^{}]*)\}|<answer>([^<]*)</answer>|\[\[([A-Z])\]\]", re.IGNORECASE)
_DECLARATION = re.compile(
    r"""\b(?: (?P<final>final\ answer) | answer | (?:correct|right|best|my)\ (?:option|choice|letter|one) )
        (?: \ to\ (?:the|this|your)\ question )? (?: "?\ ?[:=] | \ (?:is|would\ be)\b:? | \ -(?=\ ) | \ ?(?=\n) )
      | \bI(?:'d|'ll|\ would|\ will)?\ (?:choose|pick|select|go\ with)\b:? | 答案[是为為]?:?""",
    re.IGNORECASE | re.VERBOSE,
)
_LEAD_IN = re.compile(r"""[\s"'#>]*(?:(?:it's|it is|option|choice|letter)\b:?\s*){0,2}["']?""", re.IGNORECASE)
_LABEL = re.compile(
    r"""[(\[]([A-Za-z])[)\]][.:]?|([A-Za-z])(?:\)|[.:,;!"'。]+(?=[\s}]|$)| -(?= )|(?= ?(?:\n|$| \()))"""
)
_LETTER_IN_A_SENTENCE = re.compile(r"([A-Z])(?= (?:because|since|as|is (?:the )?(?:correct|right|best|answer))\b)")
_ENDS_A_NAME = re.compile(r""" ?(?:$|\n|\(|[.,;:!"'。]+(?:[\s}]|$)|- |(?:because|since|is|are|was)\b)""")
_DOUBT = re.compile(
    r"\b(?:not|never|cannot|neither|either|wrong|incorrect|if|whether|maybe|perhaps|unsure)\b|n't\b|\?", re.IGNORECASE
)
_REJECTION = re.compile(r"""[\s"']*(?:\?|(?:is|are|was)(?:n't| not| wrong| incorrect)\b)""", re.IGNORECASE)
_AND_ANOTHER = re.compile(r"[\s.,;(]*(?:(?:and|or)\b|[/&,;])[\s/]*(?:or\b)?", re.IGNORECASE)
_SECOND_THOUGHT = re.compile(
    r"\b(?:maybe|perhaps|possibly|actually|alternatively|(?:could|might|may)(?: also| well)? be"
    r"|wait|correction|I mean|but(?= it(?:'s| is)\b))\b[,:]?",
    re.IGNORECASE,
)
_ALSO_RIGHT = re.compile(r"\b([A-Z])\)? (?:(?:is|seems) also|(?:could|might|may) (?:also|be)) (?!wrong|incorrect|not)")
_FIRST_PART = re.compile(r"\(?a[.)] (?!because|since)(?=\w)")
_CLAUSE_END = re.compile(r"[.!?]\s|\n|, (?:so|but|and|the)\b")
_NEARBY = 200


class ChoiceScorer(Scorer):
    """The answer must name one option, by its letter or its text, and that must be a right one."""

    name = "choice"
    instant = True

    @reads_answer
    def __call__(self, actual: object, case: TestCase) -> Score | None:
        if not (case.choices and case.right_answers):
            return None
        right = [position_of(each, case.choices) for each in case.right_answers]
        position = chosen(actual, case.choices)
        if position is not None and case.choices[position] in [case.choices[each] for each in right]:
            return PASS
        options = lettered(case.choices)
        wanted = " or ".join(show(options[each], 80) for each in right)
        if position is None:
            return fail(f"expected {wanted}, but no single option is chosen in {show(actual)}")
        return fail(f"expected {wanted}, got {show(options[position], 80)}")


def chosen(answer: object, choices: Sequence[str]) -> int | None:
    """The position of the option that the answer commits to. None if it names none, or several."""
    data = plain(answer)
    if isinstance(data, dict):
        values = [data[key] for key in ("answer", "choice") if key in data] or list(data.values())
        if len(values) != 1:
            return None
        [data] = values
    text = as_text(data).strip()
    options = [option.strip() for option in choices]
    if text in options and text not in list(LETTERS[: len(options)]):  # Options may differ only in their markup.
        return options.index(text)
    return _Reader(text, options).choice()


class _Mention(NamedTuple):
    """The option at `position` is named by the text that ends at `end`."""

    position: int
    end: int


class _Reader:
    def __init__(self, answer: str, options: Sequence[str]) -> None:
        self._text = _BOXED.sub(r"\nFinal answer: \1\2\3\n", _without_markup(answer))
        self._names = [_without_markup(option).removesuffix(".") for option in options]
        self._patterns = [re.compile(rf"{re.escape(name)}(?!\w|[.,]\d)", re.IGNORECASE) for name in self._names]

    def choice(self) -> int | None:
        mentions = list(self._declared())
        if final := [mention for mention, is_final in mentions if is_final]:
            return self._agreed(final)
        found = [mention for mention, _ in mentions]
        # An answer may go through the options one by one, or give its choice and then say what is wrong with the rest.
        stands_apart = not found and re.match(r".*\n\n", self._text) and not self._lists_options(lines=1)
        if (stands_apart or not self._lists_options()) and (opening := self._opening()):
            found.insert(0, opening)
        if found:
            return self._agreed(found)
        conclusion = self._last_line() or self._in_a_sentence()
        return self._agreed([conclusion]) if conclusion else None

    def _agreed(self, mentions: list[_Mention]) -> int | None:
        if len({mention.position for mention in mentions}) > 1:
            return None
        if any(map(self._is_one_of_several, mentions)) or self._has_second_thoughts(mentions[-1]):
            return None
        return mentions[0].position

    # The places where an answer is given

    def _declared(self) -> Iterator[tuple[_Mention, bool]]:
        """Each "The answer is B", and whether it is called final."""
        for match in _DECLARATION.finditer(self._text):
            if not self._is_doubted(match.start()) and (mention := self._mention(match.end())):
                yield mention, bool(match["final"])

    def _opening(self) -> _Mention | None:
        if (part := _FIRST_PART.match(self._text)) and not self._name(part.end()):
            return None  # "(a) First find the force" works through a question that has parts.
        mention = self._mention(0)
        if mention and self._label(self._skip_lead_in(0)) is None and len(self._named_anywhere()) > 1:
            # "Oak is a tree, and a pear is a fruit" only begins with an option.
            return mention if re.match(r"\.?\s*\n|\.\s|\.?$", self._text[mention.end :]) else None
        return mention

    def _last_line(self) -> _Mention | None:
        mention = None if self._lists_options() else self._mention(self._text.rfind("\n") + 1)
        return mention if mention and not self._text[mention.end :].strip(" .") else None

    def _in_a_sentence(self) -> _Mention | None:
        """As in "The capital is Lima", if no other option is named, or in a closing "So it is B. Lima"."""
        named = self._named_anywhere()
        for verb in re.finditer(r"(?:\b(?:is|are|was|were)|'s):?\s+", self._text):
            mention = self._mention(verb.end())
            if mention is None or self._is_doubted(verb.start()):
                continue
            if self._label(verb.end()) and mention.end >= len(self._text.rstrip(" .")):
                return mention
            ends_sentence = re.match(r"[.!]?(?:\n|$)|[.!] ", self._text[mention.end : mention.end + 2])
            if ends_sentence and named == {mention.position}:
                return mention
        return None

    # What stands at one place

    def _mention(self, start: int) -> _Mention | None:
        """A letter, an option's text, or the two together if they agree."""
        at = self._skip_lead_in(start)
        label = self._label(at)
        name = self._name(at)
        if name and not (label and label.end >= name.end):
            mention = name if _ENDS_A_NAME.match(self._text, name.end) else None
        elif label:
            mention = self._with_its_text(label)
        else:
            mention = self._after_a_word(at)
        return None if mention and _REJECTION.match(self._text, mention.end) else mention

    def _with_its_text(self, label: _Mention) -> _Mention | None:
        gap = re.match(r"[ (]*", self._text[label.end : label.end + 4])
        name = self._name(label.end + (gap.end() if gap else 0))
        if name is None:
            return label
        if self._names[name.position].casefold() != self._names[label.position].casefold():
            return None
        has_closing_bracket = self._text.startswith(")", name.end)
        return _Mention(label.position, name.end + 1 if has_closing_bracket else name.end)

    def _after_a_word(self, at: int) -> _Mention | None:
        """An option after its bare letter, or after an article."""
        word = re.match(r"(?:[A-Z]|[Aa]n?|[Tt]he) ", self._text[at : at + 4])
        name = self._name(at + word.end()) if word else None
        if not (word and name and _ENDS_A_NAME.match(self._text, name.end)):
            return None
        return name if word[0].strip().lower() in ("a", "an", "the", LETTERS[name.position].lower()) else None

    def _label(self, at: int) -> _Mention | None:
        match = _LABEL.match(self._text, at) or _LETTER_IN_A_SENTENCE.match(self._text, at)
        if match is None:
            return None
        position = LETTERS.index(match[match.lastindex or 0].upper())
        return _Mention(position, match.end()) if position < len(self._names) else None

    def _name(self, at: int) -> _Mention | None:
        """The longest option that begins here."""
        matches = ((position, pattern.match(self._text, at)) for position, pattern in enumerate(self._patterns))
        names = [_Mention(position, match.end()) for position, match in matches if match and match[0]]
        return max(names, key=self._fit, default=None)

    def _fit(self, name: _Mention) -> tuple[int, bool]:
        """Letter case decides only between options that differ in nothing else."""
        return name.end, self._text.endswith(self._names[name.position], 0, name.end)

    def _skip_lead_in(self, start: int) -> int:
        lead_in = _LEAD_IN.match(self._text, start)
        return lead_in.end() if lead_in and not self._name(start) else start

    # Signs of more than one answer

    def _is_doubted(self, at: int) -> bool:
        clause = _CLAUSE_END.split(self._text[max(0, at - _NEARBY) : at])[-1]
        return bool(_DOUBT.search(clause))

    def _is_one_of_several(self, mention: _Mention) -> bool:
        ends_in_separator = self._text.endswith((",", ";"), 0, mention.end)
        start = mention.end - 1 if ends_in_separator else mention.end
        link = _AND_ANOTHER.match(self._text, start)
        return self._is_another(link.end() if link else mention.end, mention, is_linked=bool(link))

    def _has_second_thoughts(self, mention: _Mention) -> bool:
        if any(self._is_another(each.end(), mention) for each in _SECOND_THOUGHT.finditer(self._text, mention.end)):
            return True
        return any(each[1] != LETTERS[mention.position] for each in _ALSO_RIGHT.finditer(self._text, mention.end))

    def _is_another(self, start: int, mention: _Mention, is_linked: bool = True) -> bool:
        at = self._skip_lead_in(start)
        if not is_linked:  # The next sentence may well say what is wrong with another option.
            other = self._mention(at)
            is_bare = other and re.match(r"\.? ?(?:\n|$|\(?[A-Z][.)])", self._text[other.end : other.end + 5])
            return bool(other and is_bare and other.position != mention.position)
        if other := self._label(at) or self._name(at):
            return other.position != mention.position
        letter = re.match(r"([B-HJ-Z])\b|(A) (?:and|or)\b", self._text[at : at + 6])
        return bool(letter and letter[0][0] != LETTERS[mention.position])

    def _lists_options(self, lines: int | None = None) -> bool:
        text = "\n".join(self._text.splitlines()[:lines])
        for name in self._names:
            if " " in name:  # Such as E. coli.
                text = text.replace(name, "")
        labels = re.findall(r"(?:^|\s)\(?([A-Z])[.):](?=\s|$)", text)
        return len(set(labels).intersection(LETTERS[: len(self._names)])) > 1

    def _named_anywhere(self) -> set[int]:
        """The options whose text occurs, other than inside a longer option."""
        longest_first = sorted(filter(None, self._names), key=len, reverse=True)
        pattern = rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)"
        names = (self._name(match.start()) for match in re.finditer(pattern, self._text, re.IGNORECASE))
        return {name.position for name in names if name}


def _without_markup(text: str) -> str:
    text = _MARKUP.sub(r"\1", plain_forms(text))
    return re.sub(r"[^\S\n]+", " ", text).strip()
