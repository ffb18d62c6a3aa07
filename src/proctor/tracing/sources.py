"""Installs every source of spans, once for the process. Each waits until the agent imports its library."""

import functools

from . import local_models, threads, traceable, vector_stores
from .children import hooks as children
from .langchain import hook as langchain
from .otel import hook as otel
from .remote import hook as remote
from .tools import hooks as tools
from .wire import hooks as wire


@functools.cache
def install() -> None:
    for source in (threads, langchain, tools, remote, wire, children, local_models, otel, traceable, vector_stores):
        source.install()
