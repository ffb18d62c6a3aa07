"""Digests of the user's own code, by which a resume tells that it is still the same agent."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType

from .._util.classes import name_of
from .._util.imports import PACKAGE_FOLDER

_INSTALLED = re.compile(r"[\\/](site|dist)-packages[\\/]")
_NESTED_IMPORT = re.compile(rb"^[ \t]+(?:from[ \t]+([\w.]+)[ \t]+import[ \t]+(\w*)|import[ \t]+([\w.]+))", re.MULTILINE)
_STARTS_A_RUN = re.compile(rb"^.*\.(?:a?run_suite|resume)\(", re.MULTILINE)


def source_digests() -> dict[str, str]:
    """By absolute path: each of the user's modules that is loaded, or that a function in one would import."""
    main = getattr(sys.modules.get("__main__"), "__file__", None)
    waiting = [file for module in list(sys.modules.values()) if _is_own(file := _file_of(module))]
    digests = {}
    while waiting:
        file = os.path.abspath(waiting.pop())
        if file in digests or not os.path.isfile(file):
            continue
        source = Path(file).read_bytes().replace(b"\r\n", b"\n")
        if main and file == os.path.abspath(main):  # A script has to be edited from there on, in order to resume.
            source = _STARTS_A_RUN.split(source, maxsplit=1)[0]
        digests[file] = _digest(source)
        waiting += _nested_imports(Path(file), source)
    return digests


def describe_object(value: object) -> str:
    """Tells apart agents and scorers that were given as objects, which a notebook may define in no file."""
    code = getattr(value, "__code__", None)
    if isinstance(code, CodeType):
        return f"{name_of(value)} {_digest(repr(_essence(code)).encode())}"
    options = getattr(value, "__dict__", {})
    simple = sorted((name, option) for name, option in options.items() if type(option) in (str, float, tuple))
    texts = [(name, option) for name, option in simple if not name.startswith("_") and " at 0x" not in repr(option)]
    return f"{name_of(value)} {_digest(repr(texts).encode())}"


def _essence(constant: object) -> object:
    """Without line numbers and addresses, and with sets in a fixed order."""
    if isinstance(constant, CodeType):
        return constant.co_code, constant.co_names, [_essence(each) for each in constant.co_consts]
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


def _file_of(module: object) -> str:
    try:
        file = object.__getattribute__(module, "__dict__").get("__file__")  # Asking a lazy module would load it.
    except AttributeError:
        return ""
    return file if isinstance(file, str) else ""


def _is_own(file: str) -> bool:
    others = os.path.dirname(os.__file__), str(PACKAGE_FOLDER)
    return file.endswith(".py") and not file.startswith(others) and not _INSTALLED.search(file)


def _nested_imports(file: Path, source: bytes) -> Iterator[str]:
    for package, member, module in _NESTED_IMPORT.findall(source):
        dotted = (package or module).decode()
        name = dotted.lstrip(".")
        level = len(dotted) - len(name)
        for folder in file.parents[level - 1 : level] if level else map(Path, sys.path):
            base = folder.joinpath(*name.split("."))
            candidates = (f"{base}.py", f"{base / '__init__'}.py", f"{base / member.decode()}.py")
            yield from filter(_is_own, map(os.path.abspath, candidates))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
