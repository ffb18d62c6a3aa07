"""Installs every source of spans, once for the process. Each waits until the agent imports its library."""

import functools

from . import threads, traceable
from .langchain import hook as langchain
from .otel import hook as otel
from .programs import hooks as programs
from .remote import hook as remote
from .retrieval import vector_stores
from .tools import hooks as tools
from .unseen import local_models
from .wire import hooks as wire


@functools.cache
def install() -> None:
    for source in (threads, langchain, tools, remote, wire, programs, local_models, otel, traceable, vector_stores):
        source.install()
