"""The values that code holds or names once it is loaded. A file or the environment may have given them."""

import datetime
import dis
import functools
import os
import sys
from collections.abc import Container, Mapping
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from ..._util.classes import class_names, name_of
from ..fingerprint import CONSTRUCTORS, MODEL_OPTIONS, assigned_by_methods, attributes_of, held_by, names_assigned
from ..named_code import is_written_out
from ..own_code import code_objects, file_of, is_own_file, is_own_module
from .digests import digest_of_code, digest_of_data, digest_of_scalar, is_data
from .variables import variables_named_in

_SCALARS = (str, bytes, int, float, type(None), PurePath, datetime.date)
_OPTIONS = (*MODEL_OPTIONS, "threshold", "criteria")
"""Those of a library's model or metric."""
_NAMESPACES = ("SimpleNamespace", "Namespace")
_READS_EVERY_ATTRIBUTE = frozenset({"getattr", "vars", "asdict", "model_dump", "__dict__"})
_MAX_OBJECTS = 5_000


class Value(NamedTuple):
    owner: object
    """The namespace, function or object that holds it."""
    name: str
    digest: str


class Found(NamedTuple):
    values: list[Value]
    functions: list[CodeType]
    """The user's own that were met on the way."""


def values_of(target: object, used_modules: Container[str], *, with_held: bool = True) -> Found:
    """Without running any of the user's code.

    The code of `used_modules` may have run already, so whatever it may have changed is left out.
    `with_held` includes the arguments and attributes of `target` itself.
    """
    reader = _Reader(used_modules, skipped_owner=None if with_held else target)
    reader.follow(target)
    reader.finish()
    return Found(reader.found, reader.functions)


class _Reader:
    def __init__(self, used_modules: Container[str], skipped_owner: object) -> None:
        self.found: list[Value] = []
        self.functions: list[CodeType] = []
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
        for name in variables_named_in(self.functions, self._attribute_names):
            if digest := digest_of_scalar(name, os.environ.get(name)):
                self.found.append(Value(os.environ, f"${name}", digest))

    def _note(self, owner: object, prefix: str, name: str, value: object) -> None:
        if name.startswith("__") or (id(owner), name) in self._read:
            return
        self._read.add((id(owner), name))
        kind = type(value)  # `isinstance` would wake a lazy proxy.
        if issubclass(kind, _SCALARS):
            digest = digest_of_scalar(name, value)
        elif is_data(value):
            digest = digest_of_data(value, self._follow_if_code)
        else:
            self.follow(value)
            digest = _digest_of_choice(name, value)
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
        is_made = "<locals>" in function.__qualname__  # By a library's factory, as openevals' scorers are.
        is_scorer = is_made and not (
            str(namespace.get("__name__")).startswith("proctor.") or "__wrapped__" in vars(function)
        )
        changed = names_assigned(code, "STORE_DEREF") if namespace.get("__name__") in self._used_modules else ()
        for name, value in held_by(function).items():
            if name not in changed and (is_own or is_scorer or (is_made and name in _OPTIONS)):
                self._note(function, f"{function.__name__}.", name, value)
        if is_own:
            self.functions.append(code)
            variables, attributes, modules = _names_read_by(code)
            for module in modules:
                self.follow(_imported(module, namespace.get("__package__") or ""))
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
        if type(value).__name__ in _NAMESPACES:
            self._holders.append((value, f"{type(value).__name__}.", attributes))
            return
        self.follow(attributes.get("__wrapped__"))
        is_ours = str(type(value).__module__).startswith("proctor.")
        for name, attribute in attributes.items():
            if name in _OPTIONS or ("Runnable" in class_names(value) and name in ("bound", "first", "middle", "last")):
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
        changed.update(name for name in lists if is_written_out(name, file) and not _is_registry(values[name]))
        return {name: value for name, value in values.items() if name not in changed}

    def _without_state(self, kind: type, attributes: dict[str, object]) -> dict[str, object]:
        if kind.__module__ not in self._used_modules:
            return attributes
        changed = assigned_by_methods(kind)
        return {name: value for name, value in attributes.items() if name not in changed}


def _digest_of_choice(name: str, value: Any) -> str | None:
    """Which function or class a variable holds, as a setting may have picked it. None if its name says so."""
    if type(value) not in (FunctionType, BuiltinFunctionType) and not issubclass(type(value), type):
        return None
    return None if value.__name__ == name else digest_of_code(value)


def _is_registry(container: Any) -> bool:
    """Functions or classes, which decorators put there at import."""
    items = list(container.values() if isinstance(container, dict) else container)
    return bool(items) and all(issubclass(type(item), FunctionType | type) for item in items)


def _imported(name: str, package: str) -> ModuleType | None:
    """The module that an import inside a function means, if it has been loaded. The name may be relative."""
    parts = package.split(".")
    candidates = (".".join(filter(None, (*parts[:end], name))) for end in range(len(parts), -1, -1))
    return next(filter(None, map(sys.modules.get, candidates)), None)


@functools.lru_cache(maxsize=1024)
def _names_read_by(code: CodeType) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """Those of its module's variables, those of attributes, and those of the modules that it imports."""
    steps = [step for each in code_objects(code) for step in dis.get_instructions(each)]
    return (
        frozenset(step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")),
        frozenset(step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")),
        frozenset(step.argval for step in steps if step.opname == "IMPORT_NAME"),
    )


@functools.lru_cache(maxsize=4096)
def _globals_assigned_by(code: CodeType) -> set[str]:
    return names_assigned(code, "STORE_GLOBAL")


def _settings_in_environment(kind: Any) -> dict[str, object]:
    """What a pydantic settings class would be given, by field."""
    prefix = getattr(kind, "model_config", {}).get("env_prefix", "")
    variables = {name.lower(): value for name, value in os.environ.items()}
    return {field: variables.get(f"{prefix}{field}".lower()) for field in getattr(kind, "model_fields", ())}
