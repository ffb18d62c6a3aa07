"""An agent as one variant has it: built from arguments, or loaded under environment variables of its own."""

import contextlib
import inspect
import os
from collections.abc import Mapping
from typing import NamedTuple

from .._util.chat_models import create_chat_model, is_model_name
from .._util.classes import class_names, name_of
from .._util.errors import ProctorError
from .._util.imports import describe_failure, import_object, split_project_reference
from .factories import GraphFactory

_WHAT_TAKES_PARAMS = "params are for a chat model's name or a function that builds the agent"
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
        factory = self.agent
        if isinstance(factory, str):
            if is_model_name(factory):
                return create_chat_model(factory, "agent", self.params)
            if factory.startswith(("http://", "https://")) or split_project_reference(factory):
                raise ProctorError(f"{_WHAT_TAKES_PARAMS}, not a URL or a langgraph.json.")
            factory = import_object(factory, "agent's factory")
        if not callable(factory):
            raise ProctorError(f"{_WHAT_TAKES_PARAMS}, not a {type(factory).__name__}.")
        try:
            made = factory(**self.params)
        except (Exception, SystemExit) as error:
            raise ProctorError(f"Cannot build the agent with {name_of(factory)}: {describe_failure(error)}") from None
        is_pending = inspect.isawaitable(made) or inspect.isgenerator(made) or inspect.isasyncgen(made)
        if is_pending or isinstance(made, _TO_BE_ENTERED) or "StateGraph" in class_names(made):
            return GraphFactory(lambda: made)
        return made
