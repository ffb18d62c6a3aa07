"""A plain function, sync or async, as an agent."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from msgspec import UNSET

from .._util.classes import is_async, name_of
from .._util.copies import private_copy
from .._util.errors import ProctorError
from ..model.case import TestCase
from ..tracing.remote.cleanup import new_thread_id
from ..tracing.traceable import mark_target
from .protocol import Agent, Session, has_several_turns

_CONVERSATION_PARAMETERS = {"history", "session_id"}
_PARAMETERS = {*_CONVERSATION_PARAMETERS, "state", "fixture"}


class FunctionAgent(Agent):
    """Its first parameter gets the input. It may also ask, by name, for `history`, `session_id`, `state` or `fixture`.

    One that asks for neither of the first two is given a conversation as the list of its messages so far.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = name_of(function)
        self.is_async = is_async(function)
        self._function = function
        self._is_decorated = hasattr(function, "__wrapped__")
        self._wanted: dict[str, inspect.Parameter] = {}
        self._takes_text = False
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ProctorError(f"The agent {self.name} yields. Wrap it in a function that returns the whole answer.")
        try:
            signature = inspect.signature(function)
        except ValueError:  # Some built-ins have none.
            return
        parameters = list(signature.parameters.values())
        self._wanted = {each.name: each for each in parameters[1:] if each.name in _PARAMETERS}
        try:
            signature.bind(None, **dict.fromkeys(self._wanted))
        except TypeError as error:
            raise ProctorError(
                f"The agent {self.name}{signature} must take the input as its one required argument: {error}. "
                "If it builds the agent, pass what it returns."
            ) from None
        self._takes_text = parameters[0].annotation in (str, "str")
        self.takes_state = "state" in self._wanted
        self.needs_fixture = "fixture" in self._wanted and self._wanted["fixture"].default is inspect.Parameter.empty

    def check(self, case: TestCase) -> None:
        if self._takes_text and self._gets_messages(case):
            raise ProctorError(
                f"{self.name} takes one text, so it cannot follow a conversation. "
                "Add a `history` parameter for the earlier messages, or `session_id` if it keeps them itself."
            )

    async def respond(self, message: object, session: Session) -> object:
        function = self._function
        if self._is_decorated:
            mark_target(session.recorder, function)
        if self._wanted:
            function = functools.partial(function, **self._keywords(session))
        if session.case.is_conversation and self._gets_messages(session.case):
            message = [*session.history(), {"role": "user", "content": message}]
        if self.is_async:
            return await session.wait(function(message))
        return await session.call(function, message)

    def _gets_messages(self, case: TestCase) -> bool:
        return has_several_turns(case) and not self._wanted.keys() & _CONVERSATION_PARAMETERS

    def _keywords(self, session: Session) -> dict[str, object]:
        if session.memory is None:  # One id and one state for all the turns of an attempt.
            session_id = new_thread_id(session.recorder)
            session.memory = {"session_id": session_id, "state": private_copy(session.case.state or {})}
        offered = {"history": session.history(), "fixture": session.fixture, **session.memory}
        keywords = {name: offered[name] for name in self._wanted if offered[name] is not UNSET}
        has_own_state = self.takes_state and self._wanted["state"].default is not inspect.Parameter.empty
        if has_own_state and not session.case.state:
            del keywords["state"]
        return keywords
