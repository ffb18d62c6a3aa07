"""Imports the objects that files and flags name as `module:attr` or `file.py:attr`."""

import functools
import importlib
import importlib.machinery
import importlib.util
import os
import re
import sys
from pathlib import Path
from types import ModuleType

from .errors import ProctorError, unknown
from .values import describe_error

PACKAGE_FOLDER = Path(__file__).parents[1]


def import_object(reference: str, what: str) -> object:
    """`what` is the object's role, such as "agent", for error messages."""
    place, _, attribute = reference.rpartition(":")
    if not place or not attribute:
        raise ProctorError(f"The {what} {reference!r} must be written as module:name or file.py:name.")
    module = import_place(place, f"{what} {reference}")
    try:
        return functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        usable = _callables_in(module)
    if not usable:
        raise ProctorError(f"{place} has no {attribute!r}. Define the {what} at its top level.")
    raise ProctorError(f"{place}: {unknown(what, attribute, usable)}")


def import_place(place: str, what: str) -> ModuleType:
    """`place` is a module's name or a file's path."""
    try:
        return _import_module(place)
    except (Exception, SystemExit) as error:
        raise ProctorError(f"Cannot load the {what}: {describe_failure(error)}") from None


def reference_to(value: object) -> str | None:
    """The reference that would import this very object, if there is one."""
    module = getattr(value, "__module__", None)
    name = getattr(value, "__qualname__", "")
    if module == "__main__" or module not in sys.modules:
        return None
    found: object = sys.modules[module]
    for part in name.split("."):
        found = getattr(found, part, None)
    return f"{module}:{name}" if found is value else None


def is_file_reference(text: str) -> bool:
    return text.rpartition(":")[0].endswith(".py") and "://" not in text


def split_project_reference(text: str, folder: Path = Path()) -> tuple[str, str] | None:
    """The file and the graph's name, which may be empty, if `text` is like `langgraph.json:GRAPH`."""
    found = re.fullmatch(r"(.*?\.json)(?::(.*))?", text)
    if not found or "://" in text:
        return None
    file, graph = found.groups("")
    may_be_module = graph.isidentifier() and all(map(str.isidentifier, file.split(".")))
    if may_be_module and not (file.startswith("langgraph") or (folder / file).is_file()):
        return None
    return file, graph


def relative_to(folder: Path, reference: str) -> str:
    """A reference that was written in `folder`, as seen from the working directory."""
    if split_project_reference(reference, folder):
        return str(folder / os.path.expanduser(reference))
    if not is_file_reference(reference):
        return reference
    file, _, attribute = reference.rpartition(":")
    return f"{folder / os.path.expanduser(file)}:{attribute}"


def add_import_paths(*folders: str) -> None:
    """Let references name modules that lie in these folders."""
    sys.path[:0] = [folder for folder in folders if folder and folder not in sys.path]


def _callables_in(module: ModuleType) -> list[str]:
    """Only types are inspected. A module may hold lazy proxies, which import or connect when they are touched."""
    members = vars(module).items()
    return [name for name, value in members if callable(value) or hasattr(type(value), "invoke")]


def _import_module(place: str) -> ModuleType:
    if not place.endswith(".py"):
        return importlib.import_module(place)
    path = Path(place).resolve()
    if not path.is_file():
        raise ProctorError(f"there is no file {path}.")
    root = path.parent.parent if _is_in_namespace_package(path) else path.parent
    while (root / "__init__.py").is_file():  # Imported as a part of its package, so that relative imports work.
        root = root.parent
    add_import_paths(str(path.parent), str(root))
    parts = path.relative_to(root).with_suffix("").parts
    if len(parts) > 1 and parts[0] not in sys.modules and (path.parent / f"{parts[0]}.py").is_file():
        _import_hidden_package(parts[0], root)
    name = ".".join(parts)
    if file_of_module(name) == path:
        return importlib.import_module(name)
    return _import_under_unique_name(path)


def _is_in_namespace_package(path: Path) -> bool:
    """A folder needs no `__init__.py` to be a package. The file's own imports show whether it is meant as one."""
    package = re.escape(path.parent.name).encode()
    return bool(re.search(rb"^(?:from \.|(?:from|import) %s\.\w)" % package, path.read_bytes(), re.MULTILINE))


def _import_hidden_package(name: str, root: Path) -> None:
    """For `bot/bot.py`, which would be found before its package."""
    spec = importlib.machinery.PathFinder.find_spec(name, [str(root)])
    if spec:
        _execute(spec)


def file_of_module(module_name: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(module_name)
    except (ImportError, ValueError):
        return None
    return Path(spec.origin).resolve() if spec and spec.origin else None


def _import_under_unique_name(path: Path) -> ModuleType:
    """For a file whose own name is taken by another module."""
    name = "_".join(path.with_suffix("").parts[1:]).replace(".", "_")
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec
        _execute(spec)
    return sys.modules[name]


def _execute(spec: importlib.machinery.ModuleSpec) -> None:
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    assert spec.loader
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[spec.name]
        raise


def describe_failure(error: BaseException) -> str:
    """The error, and the last line of the user's own code that led to it."""
    import traceback

    if isinstance(error, ProctorError):
        return str(error)
    libraries = ("<frozen", "importlib", "site-packages", str(PACKAGE_FOLDER))
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not any(library in frame.filename for library in libraries):
            return f"{describe_error(error)} ({frame.filename}, line {frame.lineno})"
    return describe_error(error)
