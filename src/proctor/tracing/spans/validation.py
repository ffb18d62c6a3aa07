"""Checks a span before it joins a trace. One that could not be stored and read back would cost the whole run."""

from operator import attrgetter

from msgspec import structs

from ..._util.errors import ProctorError
from ..._util.values import plain, show
from ...model.trace import AnySpan, ModelCall, Node, Retrieval, ToolCall, Usage

MAX_COUNT = 2**53
"""The largest whole number that a float, and so a mean or a cost, can hold exactly."""

_TEXT_FIELDS = {
    kind: [field.name for field in structs.fields(kind) if field.type in (str, str | None)]
    for kind in (ModelCall, ToolCall, Retrieval, Node)
}
_TEXTS = {kind: attrgetter(*names) for kind, names in _TEXT_FIELDS.items()}
_TEXT_TYPES = frozenset([str, type(None)])


def validate(span: AnySpan) -> None:
    """Make each field its declared type. One that cannot be is cleared, and then ProctorError is raised."""
    lacks_text = span.name is None or (isinstance(span, Retrieval) and span.query is None)
    is_usual = not lacks_text and _TEXT_TYPES.issuperset(map(type, _TEXTS[type(span)](span)))
    problems = [] if is_usual else _mend_texts(span)
    if isinstance(span, ToolCall) and not isinstance(span.args, dict):
        problems.append(f"its arguments must be a mapping, not {show(span.args, 60)}")
        span.args = {}
    if isinstance(span, ModelCall) and span.usage is not None:
        counts = structs.astuple(span.usage)
        if set(map(type, counts)) != {int} or min(counts) < 0 or max(counts) > MAX_COUNT:
            span.usage = None
            span.usage = Usage(*map(as_count, counts))
    if problems:
        raise ProctorError(f"A {span.__struct_config__.tag} call cannot be traced: {'; '.join(problems)}.")


def _mend_texts(span: AnySpan) -> list[str]:
    problems = []
    for name in _TEXT_FIELDS[type(span)]:
        value = getattr(span, name)
        if isinstance(value, str):  # Perhaps an enum, or another subclass.
            setattr(span, name, plain(value))
        elif value is not None or name in ("name", "query"):
            setattr(span, name, "")
            problems.append(f"its {name} must be text, not the {type(value).__name__} {show(value, 60)}")
    return problems


def as_count(value: object) -> int:
    """A number of steps or tokens."""
    count = value if type(value) is int else plain(value)
    if not isinstance(count, int | float) or not 0 <= count <= MAX_COUNT or count != int(count):
        raise ProctorError(f"Steps and tokens must be whole numbers of 0 or more, not {show(value, 60)}.")
    return int(count)
