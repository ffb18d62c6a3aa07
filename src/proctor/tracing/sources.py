"""Installs every source of spans, once for the process. Each waits until the agent imports its library."""

import functools

from . import threads, traceable, vector_stores
from .langchain import hook
from .remote import hook as remote_hook
from .wire import hooks


@functools.cache
def install() -> None:
    threads.install()
    hook.install()
    remote_hook.install()
    hooks.install()
    traceable.install()
    vector_stores.install()
