"""Takes a model's inline thinking out of its answer, so that what it only considered is not scored."""

import copy
import re
from typing import Any

from .._util.classes import is_record_class

_NAMES = "think|thinking|thought|reasoning|scratchpad|seed:think"
_OPEN = (
    rf"<(?:{_NAMES})(?: \w+=[^<>]{{0,100}})?>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|START_THINKING\|>"
    r"|<\|channel>thought|<\|channel\|>analysis<\|message\|>"
)
_CLOSE = (
    rf"</(?:{_NAMES})>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|END_THINKING\|>|<channel\|>"
    r"|(?:<\|end\|>\s*)?(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>"
)
# A tag in quotes or backticks is being talked about.
_TAG = re.compile(rf"""(?<![`'"])(?P<open>{_OPEN})|(?:{_CLOSE})(?![`'"](?:[\s.,]|$))""", re.IGNORECASE)
_ANY_TAG = re.compile(rf"{_OPEN}|{_CLOSE}|<[\\/?]*think", re.IGNORECASE)
_MAX_DEPTH = 6


def names_thinking(text: str) -> bool:
    """Whether a check is about the tags themselves, and so must see them."""
    return bool(_ANY_TAG.search(text))


def without_thinking(value: Any) -> Any:
    """Text without its thinking, or a copy of a message or a structure with such texts. Else `value` itself."""
    if type(value) is str:
        return _answer_in(value)
    return _cleaned(value, _MAX_DEPTH, set())


def _answer_in(text: str) -> str:
    if text.startswith("analysis") and "assistantfinal" in text:  # Channels, from a server that drops their marks.
        text = text.rpartition("assistantfinal")[2].strip()
    if not ("<" in text or "[" in text or "◁" in text):
        return text
    kept: list[str] = []
    start = 0
    opened: re.Match[str] | None = None
    for tag in _TAG.finditer(text):
        if tag["open"]:
            opened = opened or tag
        elif opened:
            kept.append(text[start : opened.start()])
            start, opened = tag.end(), None
        elif not start and "think" in tag[0].lower():  # Some chat templates write the opening tag into the prompt.
            start = tag.end()
    # Thinking that never ends was cut off. In mid-line, a lone tag is only a word.
    is_cut_off = opened and not text[start : opened.start()].rpartition("\n")[2].strip()
    if not (start or is_cut_off):
        return text
    end = opened.start() if opened and is_cut_off else len(text)
    kept.append(text[start:end])
    return "".join(kept).strip()


def _cleaned(value: Any, depth: int, path: set[int]) -> Any:
    if issubclass(type(value), str):  # By its type, since a value that was not kept raises when it is read.
        return _answer_in(value)
    if not depth or type(value) in (int, float, bool) or id(value) in path:
        return value
    path.add(id(value))
    try:
        changes = {key: new for key, old in _parts(value) if (new := _cleaned(old, depth - 1, path)) is not old}
    finally:
        path.remove(id(value))
    return _changed(value, changes) if changes else value


def _parts(value: Any) -> Any:
    if issubclass(type(value), dict):
        return value.items()
    if type(value) in (list, tuple):
        return enumerate(value)
    return getattr(value, "__dict__", {}).items() if is_record_class(type(value)) else ()


def _changed(value: Any, changes: dict[Any, Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(changes.get(index, item) for index, item in enumerate(value))
    other = copy.copy(value)
    fields = other if isinstance(other, dict) else vars(other)
    fields.update(changes)
    return other
