"""What an attempt has asked of LangGraph servers, and how much of that its trace does not hold."""

import contextlib
import re
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

from ...model.result import AgentOutput
from ...model.trace import UNSEEN_CALLS, ModelCall, ToolCall
from ..recorder import Guard, Recorder, Stop
from ..wire.http import Outgoing, json_or

if TYPE_CHECKING:
    from .schemas import Schemas

NO_FIXTURE = "its tools would work on the server's own data, and not on the fixture. Run the graph from langgraph.json."
_STARTS_RUN = re.compile(r"/runs(?:/wait|/stream|/batch|/crons)?$|/threads/[^/]+/commands$")
_REMEDY = "To account for it yourself, return AgentOutput(answer, tool_calls=[...], tokens=...)."


class Followed(Protocol):
    """A run whose events are read."""

    is_paused: bool
    has_called_model: bool

    def on_request(self, outgoing: Outgoing) -> None: ...

    def close(self) -> None:
        """The attempt is ending."""


_following: ContextVar[Followed | None] = ContextVar("proctor_following", default=None)


class RemoteWork:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._doubts: dict[int, str] = {}
        self._doubts_of_spend: dict[int, str] = {}
        self.runs: list[Followed] = []
        self.latest_on_thread: dict[tuple[object, str | None], Followed] = {}
        self.schemas: dict[object, Schemas] = {}
        """By RemoteGraph."""
        recorder.on_close(self._close)

    def admit(self) -> None:
        """Raise Stop unless a run may be started."""
        recorder = self._recorder
        if recorder.stopped:
            raise Stop(recorder.stopped.reason)
        recorder.check_budgets()
        if recorder.playback and recorder.playback.is_offline:
            recorder.stop("error", "A run on a LangGraph server cannot be replayed, so it was not started.")
        if recorder.has_fixture:
            recorder.stop("error", f"A run on a LangGraph server was not started: {NO_FIXTURE}")
        if recorder.guard:
            self._check_tools(recorder.guard)
        if recorder.playback:
            recorder.note("A run on a LangGraph server was not recorded, so --replay will refuse this case.")
        if recorder.owner:
            recorder.owner.on_tool()

    def _check_tools(self, guard: Guard) -> None:
        """Nothing says which tools a server has. A forbidden one that waits for approval can still be stopped."""
        recorder = self._recorder
        if guard.replaced:
            names = ", ".join(sorted(guard.replaced))
            recorder.stop(
                "error",
                f"A run on a LangGraph server was not started: {names} cannot be replaced there, and might really run. "
                "Mock the tool that calls the server, or run the graph from langgraph.json.",
            )
        with recorder.lock:
            calls = (span for span in recorder.spans if isinstance(span, ToolCall) and span.turn == recorder.turn)
            guard.check_requests([call for call in calls if call.status == "not_run" and not call.is_unobserved])

    def doubt(self, reason: str, turn: int) -> None:
        """There is a sign of work on a server that the trace does not hold."""
        self._doubts.setdefault(turn, reason)

    def doubt_spend(self, reason: str, turn: int) -> None:
        """Nothing shows unseen work, but a call that only costs money would not show."""
        self._doubts_of_spend.setdefault(turn, reason)

    def _close(self) -> None:
        """Only the agent's account of a whole turn settles a doubt. A single reported call may be a local one."""
        recorder = self._recorder
        for run in self.runs:
            run.close()
        accounts = dict(recorder.own_accounts)
        for turn, reason in (self._doubts_of_spend | self._doubts).items():
            account = accounts.get(turn) or AgentOutput(None)
            if recorder.sees_requests and recorder.has_answered:
                reason = f"{reason} {_REMEDY}"
            if not (account.tokens or account.input_tokens or account.output_tokens):
                recorder.record(ModelCall(name=UNSEEN_CALLS, source="reported"))
                recorder.note(reason)
            if account.tool_calls is None and turn in self._doubts:
                recorder.mark_tools_hidden(reason)


@contextlib.contextmanager
def following(run: Followed) -> Iterator[None]:
    """The requests that are made within this are that run's."""
    token = _following.set(run)
    try:
        yield
    finally:
        _following.reset(token)


def take_request(recorder: Recorder, outgoing: Outgoing) -> bool:
    """Whether the request is a followed run's or starts another, and is now accounted for. May raise Stop."""
    if run := _following.get():
        run.on_request(outgoing)
        return True
    if not (recorder.sees_requests and starts_run(outgoing)):
        return False
    work = recorder.source(RemoteWork)
    work.admit()
    reason = f"A run on {outgoing.host} was not started by a RemoteGraph's invoke or stream, so it was not seen."
    work.doubt(reason, recorder.turn)
    return True


def starts_run(outgoing: Outgoing) -> bool:
    """LangSmith's uploads have the same paths, and name an assistant only in their metadata."""
    if outgoing.method != "POST" or not _STARTS_RUN.search(outgoing.path):
        return False
    body = json_or(outgoing.body or b"", None)
    first = body[0] if isinstance(body, list) and body else body
    return isinstance(first, dict) and (
        "assistant_id" in first or first.get("method") in ("run.start", "input.respond")
    )
