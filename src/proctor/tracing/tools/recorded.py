"""Keeps what a tool returned or raised in the recording, and gives it back."""

import dataclasses
import functools
import json
import sys
from typing import Any, Self

from ..._util.classes import class_names
from ..._util.imports import reference_to
from ..._util.values import describe_error, is_plain, show_call
from ...model.trace import ToolCall
from ..recorder import Recorder
from ..replay.misses import ADD_IT
from ..replay.playback import TIMED_OUT, Request
from ..unseen.signs import Signs

_SCALARS = (str, int, float, bool, type(None))


class RecordedCall:
    """As a context manager it keeps an error too. Entering it stops a replay that lacks the call."""

    def __init__(self, recorder: Recorder, call: ToolCall, call_id: str | None) -> None:
        assert recorder.playback
        self._recorder = recorder
        self._playback = recorder.playback
        self._call = call
        self._call_id = call_id
        self._lookup = self._playback.find(Request({"tool": call.name, "args": call.executed_args or call.args}, []))
        self._signs = recorder.source(Signs)
        self._doubts_before = len(self._signs.unseen)
        self.is_found = self._lookup.reply is not None

    def __enter__(self) -> Self:
        name = self._call.name
        if self._lookup.reply == TIMED_OUT:
            self._recorder.stop("timeout", f"Timed out in {name} when it was recorded. Run with --record to try again.")
        if self._playback.is_offline and not self.is_found:
            self._recorder.stop(
                "error",
                f"A tool call is not in the recording. It is {show_call(name, self._call.args)}. {ADD_IT}",
                "replay_miss",
            )
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception) and not self.is_found and "GraphBubbleUp" not in class_names(error):
            self._store("error", error)

    def keep(self, result: object) -> object:
        self._store("result", result)
        return result

    def replay(self) -> object:
        reply = self._lookup.reply
        assert reply
        try:
            text = reply["result"] if "result" in reply else reply["error"]
            if reply["call_id"] and self._call_id:  # A Command holds the id of the call that it answers.
                text = text.replace(json.dumps(reply["call_id"]), json.dumps(self._call_id))
            value = _decode(json.loads(text))
            self._recorder.count_replayed(self._call, float(reply["ms"]))
        except (LookupError, AttributeError, TypeError, ValueError) as error:
            problem = f"The recorded result of {self._call.name} cannot be rebuilt ({describe_error(error)})."
            self._recorder.stop("error", f"{problem} Delete the recording, and record again.")
        if "error" in reply:
            raise value
        return value

    def _store(self, key: str, value: object) -> None:
        try:
            if self._recorder.has_calls_inside(self._call) or len(self._signs.unseen) > self._doubts_before:
                raise ValueError("it makes calls of its own, which a replay would not show")
            self._lookup.keep({key: json.dumps(_encode(value), ensure_ascii=False), "call_id": self._call_id})
        except (TypeError, ValueError, RecursionError) as error:
            self._lookup.drop()
            self._recorder.note(f"A call of {self._call.name} was not recorded, because {error}.")


def _encode(value: Any) -> object:
    """A scalar stands for itself, and anything else is a list of its kind and its contents."""
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind in (list, tuple):
        return [kind.__name__, *map(_encode, value)]
    if kind is dict:
        return ["dict", *(_encode(pair) for pair in value.items())]
    if isinstance(value, Exception):
        known = next(filter(None, map(reference_to, kind.__mro__)))
        return ["error", known, kind.__name__, str(value), _encode(_attributes(value))]
    reference = reference_to(kind)
    if reference and dataclasses.is_dataclass(kind):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(kind) if field.init}
        return ["dataclass", reference, _encode(fields)]
    if reference and (data := _as_json(value)):
        return ["model", reference, data]
    raise ValueError(f"its result holds a {kind.__name__}, which could not be rebuilt")


def _attributes(error: Exception) -> dict[str, object]:
    """A handler may read them, as that of MCP tools does."""
    return {name: value for name, value in vars(error).items() if is_plain(value)}


def _as_json(value: object) -> str | None:
    """For what pydantic can read back just as it was: its models, and dates, decimals and the like."""
    from pydantic import PydanticUserError, TypeAdapter

    try:
        adapter = TypeAdapter(type(value))
        data = adapter.dump_json(value, by_alias=True)
        return data.decode() if adapter.validate_json(data) == value else None
    except (PydanticUserError, ValueError):
        return None


def _decode(data: Any) -> Any:
    if not isinstance(data, list):
        return data
    kind, *parts = data
    if kind in ("list", "tuple", "dict"):
        return {"list": list, "tuple": tuple, "dict": dict}[kind](map(_decode, parts))
    found = _loaded_class(parts[0])
    if kind == "error" and issubclass(found, Exception):
        return _error(found, parts[1], parts[2], _decode(parts[3]))
    if kind == "dataclass" and hasattr(found, "__dataclass_fields__"):
        return found(**_decode(parts[1]))
    from pydantic import TypeAdapter

    return TypeAdapter(found).validate_json(parts[1])


def _loaded_class(reference: str) -> Any:
    """A recording may come from anyone, so it has nothing imported."""
    module, _, name = reference.partition(":")
    found = functools.reduce(getattr, name.split("."), sys.modules[module])
    if not isinstance(found, type):
        raise TypeError(f"{reference} is not a class")
    return found


def _error(base: type[Exception], name: str, message: str, attributes: dict[str, object]) -> Exception:
    """Of a subclass, so that it reads the same and is caught the same, whatever its own class's arguments are."""
    members = {"__init__": Exception.__init__, "__str__": lambda self: message, "__module__": base.__module__}
    kind: type[Exception] = type(name, (base,), members)
    error = kind(message)
    vars(error).update(attributes)
    return error
