"""Puts a hook into each way out of the process that the agent imports. Outside a run they only pass requests on."""

import functools
from importlib import import_module
from types import ModuleType

from ..._util.import_hooks import when_imported
from . import unread

_HOOKS = {
    "httpx": "over_httpx",
    "httpx2": "over_httpx",
    "aiohttp": "over_aiohttp",
    "urllib3": "over_urllib3",
}


def install() -> None:
    for library, hook in _HOOKS.items():
        when_imported(library, functools.partial(_install, hook))
    unread.install()


def _install(hook: str, library: ModuleType) -> None:
    import_module(f".{hook}", __package__).install(library)
