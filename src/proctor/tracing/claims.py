"""Lets a framework claim the requests of a model call that it reports itself, so that the call counts once."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple

from ..model.trace import ModelCall


class Seen(NamedTuple):
    """What the wire showed of one request and its reply."""

    call: ModelCall
    release: Callable[[], None]
    """Puts it in the trace by itself, as the framework reports no call for it."""
    add_tools: Callable[[ModelCall], None]
    """Puts the tool calls that it asked for in the trace, under that model call."""


class Claim:
    """It is open from the start of a call until its first chunk or its end. The calls of a batch share one."""

    is_open = True
    requests = 0

    def __init__(self, size: int) -> None:
        self.size = self.unstarted = self._unfinished = size
        self.seen: list[Seen] = []
        self.closers: list[Callable[[], None]] = []
        """For each request, what ends it if its reply was abandoned."""

    def take(self, text: object) -> Seen | None:
        """The request behind a call that has ended with this text."""
        self._unfinished -= 1
        if not self._unfinished:
            self.is_open = False
            while self.closers:
                self.closers.pop()()
        if not self.seen:
            return None
        said = (at for at, each in enumerate(self.seen) if each.call.output and each.call.output["content"] == text)
        answered = (at for at, each in enumerate(self.seen) if not each.call.error)
        taken = self.seen.pop(next(said, next(answered, -1)))
        if not self._unfinished:
            self.release()
        return taken

    def release(self) -> None:
        while self.seen:
            self.seen.pop(0).release()


current_claim: ContextVar[Claim | None] = ContextVar("proctor_claim", default=None)
