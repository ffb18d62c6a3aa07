"""A plain function, sync or async, as an agent."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ..model.case import TestCase
from ..model.errors import ProctorError
from .protocol import Agent, Session, history_of

_OFFERED = ("history", "session_id")


def is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def name_of(function: Any) -> str:
    function = function.func if isinstance(function, functools.partial) else function
    return getattr(function, "__name__", type(function).__name__)


class FunctionAgent(Agent):
    """Its first parameter gets the input. It may also ask, by name, for `history` or `session_id`.

    One that asks for neither is given a conversation as the list of its messages so far.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.name = name_of(function)
        self.is_async = is_async(function)
        self._wanted: list[str] = []
        self._takes_text = False
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ProctorError(f"The agent {self.name} yields. Wrap it in a function that returns the whole answer.")
        try:
            signature = inspect.signature(function)
        except ValueError:  # Some built-ins have none.
            return
        parameters = list(signature.parameters.values())
        self._wanted = [parameter.name for parameter in parameters[1:] if parameter.name in _OFFERED]
        try:
            signature.bind(None, **dict.fromkeys(self._wanted))
        except TypeError as error:
            raise ProctorError(
                f"The agent {self.name}{signature} must take the input as its one required argument: {error}. "
                "If it builds the agent, pass what it returns."
            ) from None
        self._takes_text = parameters[0].annotation in (str, "str")

    def check(self, case: TestCase) -> None:
        if self._takes_text and self._gets_messages(case):
            raise ProctorError(
                f"{self.name} takes one text, so it cannot follow a conversation. "
                "Add a `history` parameter for the earlier messages, or `session_id` if it keeps them itself."
            )

    async def respond(self, message: Any, session: Session) -> Any:
        function = self._function
        if self._wanted:
            import uuid

            session.memory = session.memory or str(uuid.uuid4())
            offered = {"history": history_of(session), "session_id": session.memory}
            function = functools.partial(function, **{name: offered[name] for name in self._wanted})
        elif self._gets_messages(session.case):
            message = [*history_of(session), {"role": "user", "content": message}]
        return await (session.wait(function(message)) if self.is_async else session.call(function, message))

    def _gets_messages(self, case: TestCase) -> bool:
        return (len(case.turns) > 1 or case.goal is not None) and not self._wanted
