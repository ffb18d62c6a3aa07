"""Multiple choice: how the options are put to an agent, and which of them an expected value names."""

import re
import string
from collections.abc import Mapping, Sequence

from .._util.errors import ProctorError
from .._util.values import as_text, show
from .answers import is_message_pair

LETTERS = string.ascii_uppercase
_LETTERED = re.compile(r"\(?([A-Za-z])(?:[.):]\s*(.*))?", re.DOTALL)
_QUESTION_KEYS = ("messages", "question", "input", "query")


def lettered(choices: Sequence[str]) -> list[str]:
    return [f"{letter}. {option}" for letter, option in zip(LETTERS, choices, strict=False)]


def with_options(question: object, choices: Sequence[str]) -> object:
    """The question followed by the options. In messages or a mapping, they go after the text that asks."""
    if isinstance(question, str):
        return "\n".join([question.rstrip(), "", *lettered(choices)])
    if isinstance(question, list | tuple) and is_message_pair(question):
        return question[0], with_options(question[1], choices)
    if isinstance(question, list) and question and not isinstance(question[-1], str):
        return [*question[:-1], with_options(question[-1], choices)]
    if isinstance(question, Mapping):
        keys = [key for key in (*_QUESTION_KEYS, "content", "text") if key in question] or list(question)
        if len(keys) == 1:
            return {**question, keys[0]: with_options(question[keys[0]], choices)}
    raise ProctorError(
        f"the choices have no place in the input {show(question, 60)}. "
        "Give text, messages, or a mapping with a `question`."
    )


def readings(expected: object, choices: Sequence[str]) -> dict[str, int]:
    """The position that `expected` would name under each way of naming an option."""
    text = as_text(expected).strip()
    options = [option.strip() for option in choices]
    folded = [option.casefold() for option in options]
    found = {}
    if text in options:
        found["option"] = options.index(text)
    elif folded.count(text.casefold()) == 1:
        found["option"] = folded.index(text.casefold())
    if match := _LETTERED.fullmatch(text):
        position = LETTERS.index(match[1].upper())
        if position < len(options) and (not match[2] or match[2] == options[position]):
            found["letter"] = position
    if text.isdecimal() and len(text) < 3:
        found |= {f"from {first}": int(text) - first for first in (0, 1) if 0 <= int(text) - first < len(options)}
    return found


def position_of(expected: object, choices: Sequence[str]) -> int:
    """The option that a letter, an option's text, or an int that counts from 0 names."""
    ways = ("option", "letter", "from 0") if type(expected) is int else ("option", "letter")
    positions = {position for way, position in readings(expected, choices).items() if way in ways}
    return only_position(positions, expected, choices)


def only_position(positions: set[int], expected: object, choices: Sequence[str]) -> int:
    if not positions:
        raise ProctorError(f"{show(expected, 60)} is none of the choices {show(choices, 120)}. Write one's letter.")
    if len({choices[position] for position in positions}) > 1:
        meanings = " or ".join(show(lettered(choices)[position], 40) for position in sorted(positions))
        raise ProctorError(f"{show(expected, 60)} could mean {meanings}. Write the right one like that.")
    return min(positions)


def name_of_option(position: int, choices: Sequence[str]) -> str:
    """Its letter, with its text too if another option is that very letter."""
    letter = LETTERS[position]
    if readings(letter, choices).get("option", position) == position:
        return letter
    return lettered(choices)[position]
