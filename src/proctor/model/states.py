"""Tells the answer from the rest of a state: the input, retrieved documents, and the steps on the way."""

import functools
import re
from collections.abc import Collection, Iterator, Mapping

import msgspec

from .._util.errors import ProctorError
from .._util.values import as_text, plain, show
from .answers import fields_in, graph_value, is_conversation, is_message, reply_in

Fields = tuple[str, ...]

QUESTION_NAMES = frozenset(
    ("question", "query", "input", "prompt", "user_input", "user_query", "user_question", "user_message", "input_text")
)
_ANSWER_NAMES = (
    ("final_answer", "final_response", "final_output"),
    ("answer",),
    ("generation", "response", "reply", "output", "output_text", "completion"),
    ("result", "text"),
)
"""A name of an earlier group beats those of the later ones."""
_MATERIAL_NAME = re.compile(r"(\w+_)?(contexts?|documents?|docs)|retrieved\w*|intermediate_steps|(chat_)?history")
_TELLING_NAMES = QUESTION_NAMES.union(*_ANSWER_NAMES)
"""Without one of these, a mapping cannot show that it is a state."""
_WRAPPING_NAMES = _TELLING_NAMES | {"messages", "value"}
_INDEX = re.compile(r"-?[0-9]+")


def is_plain_answer(output: object) -> bool:
    """A quick test for what neither is nor holds a state, if the agent does not say that it is one."""
    if type(output) is dict:
        return _WRAPPING_NAMES.isdisjoint(output)
    return type(output) in (int, float, bool)


def answer_fields(output: object, given: object, state: Mapping[str, object] | None, is_state: bool) -> Fields | None:
    """The fields of `output` that may be the answer, or None if all of it is.

    `given` and `state` are what the agent started with. Unless `is_state` says that it is a graph's state, a mapping
    counts as one only if it shows it, since a structured answer may well repeat an id that it was given.
    """
    fields = fields_in(output)
    if not fields or (len(fields) == 1 and not is_state) or not all(type(name) is str for name in fields):
        return None
    if not is_state and _TELLING_NAMES.isdisjoint(fields):
        return None
    data, question = plain(fields), plain(given)
    started_with = {**(state or {}), **(given if isinstance(given, Mapping) else {})}
    echoes = [name for name in data if _is_echo(name, data[name], question, started_with)]
    material = [name for name in data if _holds_material(data[name])]
    own = [name for name in data if name not in echoes and name not in material]
    return likely_answers(tuple(own)) if is_state or _shows_state(data, echoes, own) else None


@functools.lru_cache(maxsize=256)
def likely_answers(names: Fields) -> Fields:
    """Of the fields that an agent fills in itself, those that the answer may be in, going by their names."""
    rest = [name for name in names if not _MATERIAL_NAME.fullmatch(name)]
    # A question that was rewritten is no answer, unless rewriting it is all that the agent does.
    return tuple(_named_answers(rest) or [name for name in rest if name not in QUESTION_NAMES] or rest)


def may_be_input(name: str) -> bool:
    return not (_named_answers([name]) or _MATERIAL_NAME.fullmatch(name))


def narrowed(output: object, names: Fields | None) -> object:
    """The value of the one field that is the answer, or a mapping of the several that may be."""
    if names is None:
        return output
    fields = fields_in(output)
    if len(names) == 1:
        return reply_in(fields.get(names[0]))
    return {name: fields.get(name) for name in names}


def unclear(names: Fields) -> str:
    return (
        f"the answer may be any of {', '.join(names)} in the agent's state. "
        f"Name the field with the setting answer_path, as in --answer-path {names[-1]}."
    )


def pick(output: object, path: str) -> object:
    """The value at a path of keys and positions such as `messages.-1`. A message stands for its text."""
    value = graph_value(output)
    for step in path.split("."):
        if step not in fields_in(value):
            value = _as_data(value)
        if isinstance(value, list | tuple) and _INDEX.fullmatch(step) and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        elif step in (fields := fields_in(value)):
            value = fields[step]
        else:
            found = f"the fields {list(fields)}" if fields else show(value, 100)
            raise ProctorError(f"answer_path is {path}, but the output has no {step!r}, only {found}.")
    return reply_in(value)


def texts_in(answer: object) -> list[str]:
    """What an answer says: each value of a structured one, without the names of its fields."""
    if type(answer) is str:
        return [answer]
    return [as_text(value) for value, is_key in _leaves(plain(answer)) if not is_key]


def data_keys_in(answer: object) -> list[str]:
    """The keys that do not look like the names of fields, such as people's names or addresses."""
    if type(answer) is str:
        return []
    keys = (as_text(value) for value, is_key in _leaves(plain(answer)) if is_key)
    return [key for key in keys if not (key.isidentifier() and key.lstrip("_")[:1].islower())]


def _as_data(value: object) -> object:
    """A text or a message may hold JSON."""
    text = reply_in(value) if is_message(value) else value
    if not (isinstance(text, str) and text.lstrip().startswith(("{", "["))):
        return value
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return value


def _leaves(data: object) -> Iterator[tuple[object, bool]]:
    """Each with whether it is a key."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield key, True
            yield from _leaves(value)
    elif isinstance(data, list):
        for value in data:
            yield from _leaves(value)
    else:
        yield data, False


def _named_answers(names: Collection[str]) -> list[str]:
    groups = ([name for name in names if name in group] for group in _ANSWER_NAMES)
    return next(filter(None, groups), [])


def _is_echo(name: str, value: object, given: object, started_with: Mapping[str, object]) -> bool:
    if name in started_with:
        return bool(value == plain(started_with[name]))
    if _named_answers([name]):  # The right answer may be the very text that was given.
        return False
    texts = given.values() if isinstance(given, dict) else ()
    return value == given or (name in QUESTION_NAMES and value in texts)


def _holds_material(value: object) -> bool:
    """Documents, or a transcript that does not end in a reply."""
    if isinstance(value, list) and is_conversation(value) and all(map(is_message, value)):
        return not reply_in(value)
    return _is_document(value)


def _shows_state(data: Mapping[str, object], echoes: list[str], own: list[str]) -> bool:
    """It repeats the question, or it has only the input or some documents beside a field named like an answer."""
    if QUESTION_NAMES.intersection(echoes):
        return True
    has_documents = any(map(_MATERIAL_NAME.fullmatch, data)) or any(map(_is_document, data.values()))
    return bool(_named_answers(own)) and (has_documents or (bool(echoes) and len(own) == 1))


def _is_document(value: object) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, dict) and {"page_content", "metadata"} <= first.keys()
