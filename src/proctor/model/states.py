"""Tells the answer from the rest of a state: the input, retrieved documents, and the steps on the way."""

import functools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec

from .._util.errors import ProctorError
from .._util.values import as_text, plain, show
from .answers import (
    ANSWER_HOLDERS,
    extract_answer,
    fields_in,
    graph_value,
    has_conversation,
    is_conversation,
    is_message,
    payload,
    reply_in,
    speaker,
    structured_field,
    text_of,
)
from .texts import texts_in

Fields = tuple[str, ...]
"""Places in a state: the names of its fields, or paths such as `messages.-1`."""

QUESTION_NAMES = frozenset(
    ("question", "query", "input", "prompt", "user_input", "user_query", "user_question", "user_message", "input_text")
)
_VAGUE_NAMES = ("result", "text")
"""These may as well hold a query's rows, or the text to work on."""
_ANSWER_NAMES = (
    ("final_answer", "final_response", "final_output"),
    ("answer",),
    ("generation", "response", "reply", "output", "output_text", "completion"),
    _VAGUE_NAMES,
)
"""A name of an earlier group beats those of the later ones."""
_RANKS = {name: rank for rank, group in enumerate(_ANSWER_NAMES) for name in group}
_PRODUCT_NAME = re.compile(r"(\w+_)?(summary|report|explanation|translation|answer|response)|final_\w+")
"""Not known to be the answer, but as likely as a vague name."""
_MATERIAL_NAME = re.compile(
    r"(\w+_)?(contexts?|documents?|docs|sources|passages|search_results)|retrieved\w*|intermediate_steps|(chat_)?history"
)
_TELLING_NAMES = QUESTION_NAMES.union(_RANKS, ["messages"])
"""Without one of these, a mapping cannot show that it is a state."""
_WRAPPING_NAMES = _TELLING_NAMES | ANSWER_HOLDERS
_INDEX = re.compile(r"-?[0-9]+")
_LAST_MESSAGE = "messages.-1"


def is_plain_answer(output: object) -> bool:
    """A quick test for what neither is nor holds a state, if the agent does not say that it is one."""
    if type(output) is dict:
        return _WRAPPING_NAMES.isdisjoint(output)
    return type(output) in (int, float, bool)


def answer_fields(
    output: object,
    given: object,
    state: Mapping[str, object] | None,
    is_state: bool,
    declared: Collection[str] = (),
    direct_tools: Collection[str] = (),
) -> Fields | None:
    """The places in `output` that may hold the answer, or None if `extract_answer` finds it.

    `given` and `state` are what the agent started with, and `declared` the keys of its schema. Unless `is_state` says
    that it is a graph's state, a mapping counts as one only if it shows it, since a structured answer may well repeat
    an id that it was given. `direct_tools` are those marked `return_direct`, whose output may be the answer.
    """
    if isinstance(output, list | tuple):
        return _answers_in_list(output, direct_tools)
    fields = fields_in(output)
    if not (is_state or _TELLING_NAMES.intersection(fields)) or structured_field(fields):
        return None
    if not fields or not all(type(name) is str for name in fields):
        return None
    started_with = {**(state or {}), **(given if isinstance(given, Mapping) else {})}
    if is_state and "text" in declared and likely_inputs(list(declared)) == ["text"]:
        started_with.setdefault("text", given)
    echoes = [name for name, value in fields.items() if _is_echo(name, value, given, started_with)]
    own = [name for name, value in fields.items() if name not in echoes and not _holds_material(value)]
    if has_conversation(fields):
        own = [name for name in own if name != "messages"]
        if not _ends_with_input(fields["messages"], given):
            return _answers_beside_messages(fields, own, direct_tools)
        is_state = is_state or bool(_named_answers(own))
    if not (is_state or _shows_state(fields, echoes, own)):
        return None
    names = likely_answers(tuple(own)) or tuple(name for name in own if _is_chat(fields[name]))
    unwritten = [name for name in _plainly_named(declared) if name not in started_with]
    if unwritten and fields.keys().isdisjoint(unwritten):  # What led up to the answer does not stand in for it.
        return *(name for name in names if name not in QUESTION_NAMES), unwritten[0]
    return _nested_answers(fields, names, given)


@functools.lru_cache(maxsize=256)
def likely_answers(names: Fields) -> Fields:
    """Of the fields that an agent fills in itself, those that the answer may be in, going by their names."""
    rest = [name for name in names if not _MATERIAL_NAME.fullmatch(name)]
    named = _named_answers(rest)
    if named and named[0] in _VAGUE_NAMES:
        named += filter(_PRODUCT_NAME.fullmatch, rest)
    # A question that was rewritten is no answer, unless rewriting it is all that the agent does.
    return tuple(named or [name for name in rest if name not in QUESTION_NAMES] or rest)


def likely_inputs(names: Sequence[str]) -> list[str]:
    """Of the keys of a graph's state, those that the input may go in, going by their names."""
    questions = [name for name in names if name in QUESTION_NAMES]
    if len(questions) > 1:  # The graph makes its own query or prompt of the user's question.
        return [name for name in questions if name not in ("query", "prompt")]
    if questions or names[0] in ("topic", "text"):
        return questions or [names[0]]
    rest = [name for name in names if not (name in _RANKS or _MATERIAL_NAME.fullmatch(name))]
    return rest[:1] + [name for name in rest[1:] if not _PRODUCT_NAME.fullmatch(name)]


def answer_in(output: object, names: Fields | None, is_extracted: bool) -> object:
    """The answer in a turn's result: what is at its one place, or a mapping of the several that it may be at."""
    if names is None or isinstance(output, str):
        return output if is_extracted else extract_answer(output)
    state = output if is_extracted else payload(output)
    answers = {name: _value_at(state, name) for name in names}
    return answers[names[0]] if len(names) == 1 else answers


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


def _value_at(state: object, place: str) -> object:
    if place in (fields := fields_in(state)):
        return reply_in(fields[place])
    try:
        return pick(state, place)
    except ProctorError:  # The graph never wrote it.
        return None


def _as_data(value: object) -> object:
    """A text or a message may hold JSON."""
    text = reply_in(value) if is_message(value) else value
    if not (isinstance(text, str) and text.lstrip().startswith(("{", "["))):
        return value
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return value


def _named_answers(names: Collection[str]) -> list[str]:
    named = [name for name in names if name in _RANKS]
    if len(named) < 2:
        return named
    best = min(_RANKS[name] for name in named)
    return [name for name in named if _RANKS[name] == best]


def _plainly_named(names: Collection[str]) -> list[str]:
    return [name for name in _named_answers(names) if name not in _VAGUE_NAMES]


def _answers_in_list(items: Sequence[object], direct_tools: Collection[str]) -> Fields | None:
    """Of a text that comes with its documents or its transcript, and of the states from `stream` or `batch`."""
    if len(items) > 1 and isinstance(items[0], str) and all(_is_document(each) or _is_chat(each) for each in items[1:]):
        return ("0",)
    if items and all(has_conversation(fields_in(item)) for item in items):
        return tuple(f"{index}.messages" for index in range(-len(items), 0))
    if len(items) > 1 and _is_chat(items) and _is_indirect_tool_output(items[-1], direct_tools):
        return "-2", "-1"
    return None


def _answers_beside_messages(fields: Mapping[str, Any], own: list[str], direct_tools: Collection[str]) -> Fields | None:
    """Of a state whose last message the graph has added. None if that is plainly the answer."""
    messages = fields["messages"]
    filled = tuple(name for name in own if not _is_empty(fields[name]))
    if speaker(messages[-1]) == "user":  # A worker's report to its supervisor, or a critic's remark on the answer.
        if named := _plainly_named(filled):
            return tuple(named)
        has_reply = len(messages) > 1 and speaker(messages[-2]) == "assistant"
        return *likely_answers(filled), *(["messages.-2"] if has_reply else []), _LAST_MESSAGE
    if _is_indirect_tool_output(messages[-1], direct_tools):
        others = likely_answers(filled)
        return (_LAST_MESSAGE, *others) if others else ("messages.-2", _LAST_MESSAGE)
    # A field that only repeats the reply, or a part of it, leaves no doubt.
    texts = [name for name in _plainly_named(filled) if isinstance(fields[name], str)]
    rivals = [name for name in texts if fields[name].strip() not in text_of(messages[-1])]
    return (_LAST_MESSAGE, *rivals) if rivals else None


def _is_indirect_tool_output(message: object, direct_tools: Collection[str]) -> bool:
    """From a tool without `return_direct`, whose output is meant for the model and not for the user."""
    return speaker(message) == "tool" and str(fields_in(message).get("name")) not in direct_tools


def _ends_with_input(messages: Sequence[object], given: object) -> bool:
    if speaker(messages[-1]) != "user":
        return False
    return len(messages) == 1 or text_of(messages[-1]) in (as_text(given), *texts_in(given))


def _nested_answers(fields: Mapping[str, object], names: Fields, given: object) -> Fields:
    """A node may put the whole result of a chain or of another graph in the answer's field."""
    if len(names) != 1 or "." in names[0]:
        return names
    inner = fields_in(fields[names[0]])
    if has_conversation(inner):
        return (f"{names[0]}.{structured_field(inner) or 'messages'}",)
    has_question = any(_is_echo(name, inner[name], given, {}) for name in QUESTION_NAMES.intersection(inner))
    if has_question or any(map(_is_document, inner.values())):
        return tuple(f"{names[0]}.{name}" for name in _named_answers(inner)) or names
    return names


def _is_echo(name: str, value: object, given: object, started_with: Mapping[str, object]) -> bool:
    if name in started_with:
        return bool(plain(value) == plain(started_with[name]))
    if name in _RANKS:  # The right answer may be the very text that was given.
        return False
    if isinstance(given, str):
        return isinstance(value, str) and value == given
    value, given = plain(value), plain(given)
    texts = given.values() if isinstance(given, dict) else ()
    return value == given or (name in QUESTION_NAMES and value in texts)


def _holds_material(value: object) -> bool:
    """Documents, or a transcript that does not end in a reply."""
    if isinstance(value, str | int | float):
        return False
    return not reply_in(value) if _is_chat(value) else _is_document(value)


def _shows_state(fields: Mapping[str, object], echoes: list[str], own: list[str]) -> bool:
    """It repeats the question, or it has only the input or some documents beside a field named like an answer."""
    if len(fields) == 1:
        return False
    if QUESTION_NAMES.intersection(echoes):
        return True
    has_documents = any(map(_MATERIAL_NAME.fullmatch, fields)) or any(map(_is_document, fields.values()))
    return bool(_named_answers(own)) and (has_documents or (bool(echoes) and len(own) == 1))


def _is_chat(value: object) -> bool:
    return isinstance(value, list | tuple) and is_conversation(value) and all(map(is_message, value))


def _is_document(value: object) -> bool:
    first = value[0] if isinstance(value, list | tuple) and value else value
    fields = fields_in(first)
    return "page_content" in fields and "metadata" in fields


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, str | list | dict) and not value)
