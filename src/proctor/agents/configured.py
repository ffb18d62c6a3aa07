"""An agent as one variant has it: built from arguments, or loaded under environment variables of its own."""

import contextlib
import inspect
import os
from collections.abc import Mapping
from typing import NamedTuple

from .._util.classes import class_names, name_of
from .._util.errors import ProctorError
from .._util.imports import describe_failure, import_object
from .factories import GraphFactory

_TO_BE_ENTERED = (contextlib.AbstractContextManager, contextlib.AbstractAsyncContextManager)


class Configured(NamedTuple):
    agent: object
    params: Mapping[str, object] | None
    environ: Mapping[str, str]
    """Only for an agent that has a process to itself."""

    def load(self) -> object:
        os.environ.update(self.environ)
        if self.params is None:
            return self.agent
        factory = import_object(self.agent, "agent's factory") if isinstance(self.agent, str) else self.agent
        if not callable(factory):
            raise ProctorError(f"params are for a function that builds the agent, not a {type(factory).__name__}.")
        try:
            made = factory(**self.params)
        except (Exception, SystemExit) as error:
            raise ProctorError(f"Cannot build the agent with {name_of(factory)}: {describe_failure(error)}") from None
        is_pending = inspect.isawaitable(made) or inspect.isgenerator(made) or inspect.isasyncgen(made)
        if is_pending or isinstance(made, _TO_BE_ENTERED) or "StateGraph" in class_names(made):
            return GraphFactory(lambda: made)
        return made
