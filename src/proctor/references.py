"""Finds the objects that files and flags name: `module:attr`, `file.py:attr`, or a provider's chat model."""

import functools
import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from .model.errors import ProctorError, unknown
from .model.values import describe_error


def load(reference: str, what: str) -> Any:
    place, _, attribute = reference.rpartition(":")
    if not place or not attribute:
        raise ProctorError(f"The {what} {reference!r} must be written as module:name or file.py:name.")
    try:
        module = _import_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
    except (Exception, SystemExit) as error:
        raise ProctorError(f"Cannot load the {what} {reference}: {_cause(error)}") from None
    try:
        return functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        usable = [name for name, value in vars(module).items() if callable(value) or hasattr(value, "invoke")]
        if not usable:
            raise ProctorError(f"{place} has no {attribute!r}. Define the {what} at its top level.") from None
        raise ProctorError(f"{place}: {unknown(what, attribute, usable)}") from None


def load_chat_model(model: Any, what: str) -> Any:
    """A chat model, given as itself, as a reference, or as a name for LangChain's `init_chat_model`."""
    if isinstance(model, str):
        model = load(model, what) if _is_reference(model) else _init_chat_model(model, what)
    if not hasattr(model, "ainvoke"):
        raise ProctorError(f"The {what} must be a LangChain chat model or its name, not a {type(model).__name__}.")
    return model


def search_in(*folders: str) -> None:
    """Let references name modules that lie in these folders."""
    sys.path[:0] = [folder for folder in folders if folder and folder not in sys.path]


def _is_reference(name: str) -> bool:
    """`openai:o3` and `models:judge` look alike. Providers are never dotted, nor a lone file on the path."""
    place = name.rpartition(":")[0]
    if ":" in place and not place.endswith(".py"):
        return False
    return "." in place or any(Path(folder, f"{place}.py").is_file() for folder in sys.path)


def _init_chat_model(name: str, what: str) -> Any:
    try:
        from langchain.chat_models import init_chat_model
    except ImportError:
        raise ProctorError(f"A {what} given by name needs LangChain: pip install langchain") from None
    try:
        return init_chat_model(name)
    except Exception as error:
        raise ProctorError(f"Cannot create the {what} {name}: {describe_error(error)}") from None


def _import_file(path: Path) -> ModuleType:
    path = path.resolve()
    if not path.is_file():
        raise ProctorError(f"there is no file {path}.")
    root = path.parent
    while (root / "__init__.py").is_file():  # Inside a package, so that its relative imports work.
        root = root.parent
    search_in(str(path.parent), str(root))
    name = ".".join(path.relative_to(root).with_suffix("").parts)
    try:
        found = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        found = None
    if found and found.origin and Path(found.origin).resolve() == path:
        return importlib.import_module(name)
    name = "_".join(path.with_suffix("").parts[1:]).replace(".", "_")  # Its own name is taken by another module.
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _cause(error: BaseException) -> str:
    """The error, and the last line of the user's own code that led to it."""
    import traceback

    if isinstance(error, ProctorError):
        return str(error)
    ours = ("<frozen", "importlib", "site-packages", str(Path(__file__).parent))
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not any(map(frame.filename.count, ours))]
    return describe_error(error) + (f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else "")
