"""Finds the user's own modules, as against installed ones, and digests their source."""

import functools
import hashlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType

from .._util.imports import PACKAGE_FOLDER

_NOT_OWN = os.path.dirname(os.__file__), str(PACKAGE_FOLDER)
_INSTALLED = re.compile(r"[\\/](site|dist)-packages[\\/]")
_NESTED_IMPORT = re.compile(rb"^[ \t]+(?:from[ \t]+([\w.]+)[ \t]+import[ \t]+(\w*)|import[ \t]+([\w.]+))", re.MULTILINE)
_IMPORT_CALL = re.compile(rb"""\b(?:import_module|__import__)\(\s*(?:name\s*=\s*)?f?["']([\w.]*)(["'{])""")
_STARTS_A_RUN = re.compile(rb"^.*\.(?:a?run_suite|resume)\(", re.MULTILINE)


def source_digests() -> dict[str, str]:
    """By absolute path: each of the user's modules that is loaded, or that a function in one would import."""
    main = getattr(sys.modules.get("__main__"), "__file__", None)
    waiting = [file for each in list(sys.modules.values()) if is_own_file(file := file_of(each))]
    roots = [root for root in map(os.path.abspath, sys.path) if is_own_file(os.path.join(root, "any.py"))]
    digests = {}
    while waiting:
        file = os.path.abspath(waiting.pop())
        if file in digests or not os.path.isfile(file):
            continue
        source = Path(file).read_bytes().replace(b"\r\n", b"\n")
        if main and file == os.path.abspath(main):  # A script has to be edited from there on, in order to resume.
            source = _STARTS_A_RUN.split(source, maxsplit=1)[0]
        digests[file] = digest(source)
        for module, member in _nested_imports(source):
            waiting += filter(is_own_file, _files_imported(file, module, member, roots))
    return digests


def is_own_module(name: object) -> bool:
    """`__main__` always is, although in a notebook it has no file."""
    return name == "__main__" or (isinstance(name, str) and is_own_file(file_of(sys.modules.get(name))))


def code_objects(code: CodeType) -> Iterator[CodeType]:
    """It, and those of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def file_of(module: object) -> str:
    try:
        file = object.__getattribute__(module, "__dict__").get("__file__")  # Asking a lazy module would load it.
    except AttributeError:
        return ""
    return file if isinstance(file, str) else ""


@functools.cache
def is_own_file(file: str) -> bool:
    if not file.endswith(".py") or file.startswith(_NOT_OWN) or _INSTALLED.search(file):
        return False
    return not any(file in _installed_in(folder) for folder in sys.path if folder and file.startswith(folder))


@functools.cache
def _installed_in(folder: str) -> frozenset[str]:
    """The files that `pip install --target` put there, perhaps among the user's own."""
    records = Path(folder).glob("*.dist-info/RECORD")
    lines = (line for record in records for line in record.read_text("utf-8", "replace").splitlines())
    return frozenset(os.path.join(folder, *line.partition(",")[0].split("/")) for line in lines)


@functools.lru_cache(maxsize=4096)
def _nested_imports(source: bytes) -> frozenset[tuple[str, str]]:
    """Each is a module and the name that is taken from it, if any."""
    imports = [(package or module, member) for package, member, module in _NESTED_IMPORT.findall(source)]
    for literal, ending in _IMPORT_CALL.findall(source):
        if ending != b"{":
            imports.append((literal, b""))
        elif literal.endswith(b"."):  # As in f"plugins.{name}", which may be any module of that package.
            imports.append((literal[:-1] or b".", b"*"))
    return frozenset((module.decode(), member.decode()) for module, member in imports)


def _files_imported(file: str, module: str, member: str, roots: list[str]) -> Iterator[str]:
    name = module.lstrip(".")
    level = len(module) - len(name)
    for folder in Path(file).parents[level - 1 : level] if level else roots:
        base = os.path.join(folder, *filter(None, name.split(".")))
        yield f"{base}.py"
        if os.path.isdir(base):
            members = map(str, Path(base).glob("*.py")) if member == "*" else [os.path.join(base, f"{member}.py")]
            yield os.path.join(base, "__init__.py")
            yield from members


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
