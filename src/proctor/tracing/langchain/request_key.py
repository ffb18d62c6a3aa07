"""Describes the call of a LangChain model, for a recording. Whatever chooses the model is part of it."""

import contextlib
import enum
import functools
import inspect
import operator
import os
import re
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_json_schema, convert_to_openai_tool
from pydantic import BaseModel

from ..._util.values import plain, to_json
from ...store.pieces import name_of
from ..replay.request_parts import SentMessage
from .handler import TraceHandler
from .private import Invocation, Model, identifying_parameters
from .prompt_cache import PromptCache

# How a model is reached and watched, as opposed to what it is asked. CI has other addresses, and no keys.
_TRANSPORT = re.compile(
    r"api_key|(^|api_?|auth_|access_|session_|ad_)token$|secret|password|credential|base_url|api_base|api_url|proxy"
    r"|api_endpoint|headers|organization|timeout|max_retries"
    r"|^(metadata|tags|callbacks|cache|verbose|rate_limiter|profile|streaming|disable_streaming|stream)$"
)
_CHOOSES_A_MODEL = re.compile(r"model|path|checkpoint|deployment|revision|adapter")
_PLAIN_TYPES = (str, int, float, bytes, enum.Enum, os.PathLike, set, frozenset)
_LONGEST_SETTING = 2_000
_DEEPEST_OBJECT = 3


class ModelSettings:
    """A model's fields. Those that its own calls change, such as a counter, keep the value that they had at first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running = 0
        self._contents: dict[str, list[object]] = {}
        self._described: dict[str, object] = {}

    def describe(self, model: Model) -> dict[str, object]:
        with self._lock:
            if not self._running:
                fields = _fields(model)
                for name, value in fields.items():
                    now, before = _contents(value), self._contents.get(name)
                    if before is None or len(now) != len(before) or not all(map(operator.is_, now, before)):
                        self._contents[name], self._described[name] = now, _brief(_describe(value))
            settings = {name: value for name, value in self._described.items() if value is not None}
            return {**settings, "class": type(model).__qualname__}

    @contextlib.contextmanager
    def running(self, model: Model) -> Iterator[None]:
        with self._lock:
            self._running += 1
        try:
            yield
        finally:
            with self._lock:
                self._running -= 1
                self._contents = {name: _contents(value) for name, value in _fields(model).items()}


_by_model: dict[int, ModelSettings] = {}


def settings_of(model: Model) -> ModelSettings:
    new = ModelSettings()
    if (settings := _by_model.setdefault(id(model), new)) is new:
        weakref.finalize(model, _by_model.pop, id(model), None)
    return settings


def describe_options(invocation: Invocation) -> dict[str, object]:
    options = {"stop": invocation.stop, **invocation.options}
    return {name: _describe(options[name]) for name in _without_transport(tuple(options))}


def _fields(model: Model) -> dict[str, object]:
    private = {
        name: value for name, value in (model.__pydantic_private__ or {}).items() if _CHOOSES_A_MODEL.search(name)
    }
    public = dict(iter(model))  # `dict` would ask for `keys`, and pydantic is slow to say that it has none.
    fields = {**identifying_parameters(model), **private, **public}
    return {name: fields[name] for name in _without_transport(tuple(fields))}


@functools.lru_cache(maxsize=256)
def _without_transport(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if not _TRANSPORT.search(name)]


def _contents(value: object) -> list[object]:
    if isinstance(value, dict):
        return [*value, *value.values()]
    return list(value) if isinstance(value, list) else [value]


def _brief(value: object) -> object:
    json = to_json(value)
    return value if len(json) <= _LONGEST_SETTING else f"digest {name_of(json)}"


def _describe(value: object, depth: int = 0) -> object:
    """Plain data that holds no memory address. `depth` counts the objects around `value`."""
    if value is None or type(value) is str:
        return value
    if type(value) is not dict and isinstance(value, _PLAIN_TYPES):
        return plain(value)
    if isinstance(value, Mapping):
        return {str(name): _describe(item, depth) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_describe(item, depth) for item in value]
    if isinstance(value, BaseTool):
        return plain(convert_to_openai_tool(value))
    if isinstance(value, type):
        return _describe_class(value)
    if inspect.isfunction(function := getattr(value, "__func__", value)):
        cells = inspect.getclosurevars(function).nonlocals.values() if function.__closure__ else ()
        texts = [each for each in (*cells, *(function.__defaults__ or ())) if isinstance(each, str)]
        return {"code": _code_digest(function.__code__), "texts": texts}
    if isinstance(value, functools.partial):
        return _describe([value.func, value.args, value.keywords], depth)
    if isinstance(value, BaseException):
        return f"{type(value).__qualname__}: {plain(value)}"
    return {**_describe_attributes(value, depth + 1), "class": type(value).__qualname__}


def _describe_attributes(value: object, depth: int) -> dict[str, object]:
    """All the fields of a pydantic model. Of a pipeline or a client, only the names and paths of what it has loaded."""
    if depth > _DEEPEST_OBJECT:
        return {}
    if isinstance(value, BaseModel):
        attributes = dict(value)
    else:
        chosen = {name: item for name, item in getattr(value, "__dict__", {}).items() if _CHOOSES_A_MODEL.search(name)}
        attributes = {name: item for name, item in chosen.items() if not isinstance(item, dict | list | set | int)}
    described = {name: _describe(attributes[name], depth) for name in _without_transport(tuple(attributes))}
    return {name: item for name, item in described.items() if item is not None}


def _describe_class(value: type) -> object:
    """A response format, whose name alone would let an edit to its fields go unseen."""
    try:
        return plain(convert_to_json_schema(value))
    except Exception:
        return value.__qualname__


@functools.lru_cache(maxsize=256)
def _code_digest(code: CodeType) -> str:
    try:
        return name_of(to_json(inspect.getsource(code).split()))
    except (OSError, SyntaxError):
        return name_of(to_json([code.co_code.hex(), [each for each in code.co_consts if isinstance(each, str)]]))


def describe_prompt(invocation: Invocation, cache: PromptCache) -> Sequence[SentMessage]:
    prompt = invocation.prompt
    if prompt and isinstance(prompt[0], str):
        return list(map(to_json, prompt))
    match getattr(invocation.run_manager, "handlers", None):
        case [TraceHandler() as handler]:  # Another handler could have changed a message since ours read it.
            return cache.for_recording(prompt, is_just_traced=handler.prompts is cache)
    return cache.for_recording(prompt, is_just_traced=False)
