"""The values that code holds or names once it is loaded. A file or the environment may have given them."""

import datetime
import dis
import enum
import functools
import os
import re
from collections.abc import Container, Mapping
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from ..._util.classes import class_names, name_of
from ..fingerprint import CONSTRUCTORS, MODEL_OPTIONS, assigned_by_methods, attributes_of, held_by, names_assigned
from ..named_code import is_written_out
from ..own_code import code_objects, file_of, is_own_file, is_own_module
from .digests import digest_of_data, digest_of_scalar, is_table

_SCALARS = (str, bytes, int, float, type(None), PurePath, datetime.date)
_CONTAINERS = (list, tuple, dict, set, frozenset)
_READS_EVERY_ATTRIBUTE = frozenset({"getattr", "vars", "asdict", "model_dump", "__dict__"})
_MAX_OBJECTS = 5_000


class Value(NamedTuple):
    owner: object
    """The namespace, function or object that holds it."""
    name: str
    digest: str


def values_of(target: object, used_modules: Container[str], *, with_held: bool = True) -> list[Value]:
    """Without running any of the user's code.

    The code of `used_modules` may have run already, so whatever it may have changed is left out.
    `with_held` includes the arguments and attributes of `target` itself.
    """
    reader = _Reader(used_modules, skipped_owner=None if with_held else target)
    reader.follow(target)
    reader.finish()
    return reader.found


class _Reader:
    def __init__(self, used_modules: Container[str], skipped_owner: object) -> None:
        self.found: list[Value] = []
        self._used_modules = used_modules
        self._skipped_owner = skipped_owner
        self._waiting: list[object] = []
        self._seen: dict[int, object] = {}
        self._read: set[tuple[int, str]] = set()
        self._attribute_names: set[str] = set()
        """Those that the code reads. An object of settings may have others, which are the agent's."""
        self._holders: list[tuple[object, str, Mapping[str, object]]] = []
        """Each module, class and object, with what goes before the names of its attributes, and those."""

    def follow(self, value: object) -> None:
        if id(value) not in self._seen and len(self._seen) < _MAX_OBJECTS:
            self._seen[id(value)] = value
            self._waiting.append(value)

    def finish(self) -> None:
        while self._waiting:
            while self._waiting:
                self._open(self._waiting.pop())
            reads_all = not self._attribute_names.isdisjoint(_READS_EVERY_ATTRIBUTE)
            for owner, prefix, members in self._holders:
                for name in members.keys() if reads_all and prefix else members.keys() & self._attribute_names:
                    self._note(owner, prefix, name, members[name])

    def _note(self, owner: object, prefix: str, name: str, value: object) -> None:
        if name.startswith("__") or (id(owner), name) in self._read:
            return
        self._read.add((id(owner), name))
        kind = type(value)  # `isinstance` would wake a lazy proxy.
        if issubclass(kind, _SCALARS):
            digest = digest_of_scalar(name, value)
        elif issubclass(kind, (*_CONTAINERS, re.Pattern, enum.Enum)) or is_table(value):
            digest = digest_of_data(value, self._follow_if_code)
        else:
            self.follow(value)
            return
        if digest and owner is not self._skipped_owner:
            self.found.append(Value(owner, f"{prefix}{name}", digest))

    def _follow_if_code(self, value: object) -> None:
        if callable(value):
            self.follow(value)

    def _open(self, value: Any) -> None:
        kind = type(value)
        if kind is FunctionType:
            self._open_function(value)
        elif kind in (MethodType, staticmethod, classmethod):
            self.follow(value.__func__)
            self.follow(getattr(value, "__self__", None))
        elif kind is property:
            self.follow(value.fget)
        elif kind is functools.cached_property:
            self.follow(value.func)
        elif kind is functools.partial:
            self.follow(value.func)
            arguments = {f"argument {number}": each for number, each in enumerate(value.args, 1)}
            for name, argument in (arguments | value.keywords).items():
                self._note(value, f"{name_of(value)}.", name, argument)
        elif kind is ModuleType:
            if is_own_file(file_of(value)):
                self._holders.append((vars(value), "", self._settled(vars(value))))
        elif issubclass(kind, type):
            self._open_class(value, is_built=False)
        elif is_own_module(kind.__module__):
            self._open_object(value)
        else:
            self._open_library_object(value)

    def _open_function(self, function: FunctionType) -> None:
        code, namespace = function.__code__, function.__globals__
        self.follow(vars(function).get("__wrapped__"))
        is_own = is_own_module(namespace.get("__name__"))
        is_judge = not is_own and "<locals>" in function.__qualname__  # As openevals makes them.
        changed = names_assigned(code, "STORE_DEREF") if namespace.get("__name__") in self._used_modules else ()
        for name, value in held_by(function).items():
            if name not in changed and (is_own or (is_judge and name in MODEL_OPTIONS)):
                self._note(function, f"{function.__name__}.", name, value)
        if is_own:
            variables, attributes = _names_read_by(code)
            self._attribute_names |= attributes | (variables & _READS_EVERY_ATTRIBUTE)
            for name, value in self._settled(namespace, variables).items():
                self._note(namespace, "", name, value)

    def _open_class(self, kind: type, *, is_built: bool) -> None:
        """`is_built` if it was reached through an instance, whose attributes show what the constructor has read."""
        for base in filter(lambda base: is_own_module(base.__module__), kind.__mro__):
            members = dict(vars(base))
            for name, member in members.items():
                is_method = type(member) in (FunctionType, staticmethod, classmethod, property)
                if is_method and not (is_built and name in CONSTRUCTORS):
                    self.follow(member)
            self._holders.append((base, f"{base.__name__}.", self._without_state(base, members)))
        if not is_built and "BaseSettings" in {base.__name__ for base in kind.__mro__}:
            self._holders.append((kind, f"{kind.__name__}.", _settings_in_environment(kind)))

    def _open_object(self, value: object) -> None:
        kind = type(value)
        self._open_class(kind, is_built=True)
        self._holders.append((value, f"{kind.__name__}.", self._without_state(kind, attributes_of(value))))

    def _open_library_object(self, value: object) -> None:
        attributes = attributes_of(value)
        self.follow(attributes.get("__wrapped__"))
        is_ours = str(type(value).__module__).startswith("proctor.")
        for name, attribute in attributes.items():
            if name in MODEL_OPTIONS or ("Runnable" in class_names(value) and name in ("bound", "first", "last")):
                self._note(value, f"{type(value).__name__}.", name, attribute)
            elif is_ours:
                self._follow_if_code(attribute)

    def _settled(self, namespace: Mapping[str, Any], names: Container[str] | None = None) -> dict[str, object]:
        values = {name: value for name, value in list(namespace.items()) if names is None or name in names}
        if namespace.get("__name__") not in self._used_modules:
            return values
        functions = [each for each in list(namespace.values()) if type(each) is FunctionType]
        own = (function.__code__ for function in functions if function.__globals__ is namespace)
        changed = {name for code in own for name in _globals_assigned_by(code)}
        file = str(namespace.get("__file__"))
        # Such a list may have been added to. The comparison of the source covers what it began with.
        lists = (name for name, value in values.items() if issubclass(type(value), list | dict | set))
        changed.update(name for name in lists if is_written_out(name, file))
        return {name: value for name, value in values.items() if name not in changed}

    def _without_state(self, kind: type, attributes: dict[str, object]) -> dict[str, object]:
        if kind.__module__ not in self._used_modules:
            return attributes
        changed = assigned_by_methods(kind)
        return {name: value for name, value in attributes.items() if name not in changed}


@functools.lru_cache(maxsize=1024)
def _names_read_by(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """Those of its module's variables, and those of attributes."""
    steps = [step for each in code_objects(code) for step in dis.get_instructions(each)]
    return (
        frozenset(step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")),
        frozenset(step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")),
    )


@functools.lru_cache(maxsize=4096)
def _globals_assigned_by(code: CodeType) -> set[str]:
    return names_assigned(code, "STORE_GLOBAL")


def _settings_in_environment(kind: Any) -> dict[str, object]:
    """What a pydantic settings class would be given, by field."""
    prefix = getattr(kind, "model_config", {}).get("env_prefix", "")
    variables = {name.lower(): value for name, value in os.environ.items()}
    return {field: variables.get(f"{prefix}{field}".lower()) for field in getattr(kind, "model_fields", ())}
