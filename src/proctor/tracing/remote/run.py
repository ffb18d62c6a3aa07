"""One run that a RemoteGraph starts, from its request to its end."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from ..._util.error_replies import http_status
from ..._util.values import describe_error, show
from ..recorder import Recorder, Stop
from ..unseen.outside import declare
from ..wire.http import Outgoing, was_never_sent
from . import cleanup
from .events import EventReader
from .schemas import OutputFilter, Schemas
from .work import RemoteWork

_NO_OUTPUT_SCHEMA = (
    "was not asked for events, as they could change its output, whose schema the server did not give. "
    "Before Python 3.12, declare its state with typing_extensions.TypedDict."
)
_SDK_CALLS = (
    "A LangGraph server does not report the calls that a graph makes through a provider's SDK. "
    "If this one makes none, add {!r} to the setting `harmless`."
)


class RemoteRun:
    """`loop` is the one that the graph's async client is used on."""

    has_called_model = False
    is_paused = False
    has_ended = False
    """The stream came to its end."""
    _run_id: str | None = None
    _was_sent = False
    _problem: str | None = None

    def __init__(
        self,
        recorder: Recorder,
        graph: Any,
        config: Any,
        request: dict[str, Any],
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        self._recorder = recorder
        self._turn = recorder.turn
        self._graph = graph
        self._request = request
        self._loop = loop
        self._thread_id: str | None = request["thread_id"] and str(request["thread_id"])
        self._thread_key = (graph, self._thread_id)
        """Graphs on several servers may be given one thread id."""
        self._filter = OutputFilter(set())
        self.interrupts: list[dict[str, Any]] = []
        self.held: list[object] = []
        """RemoteGraph leaves the stream at an interrupt, which would cancel the run before it has been saved."""

        callbacks = (config or {}).get("callbacks") or (var_child_runnable_config.get() or {}).get("callbacks")
        parent_run_id = getattr(callbacks, "parent_run_id", None)
        self.events = EventReader(recorder, parent_run_id, str(graph.name))
        self._work = recorder.source(RemoteWork)
        self._work.admit()
        cleanup.is_needed = True
        with recorder.lock:
            self._work.runs.append(self)
            if self._thread_id:
                earlier = self._work.latest_on_thread.get(self._thread_key)
                self.has_called_model = bool(earlier and earlier.is_paused and earlier.has_called_model)
                self._work.latest_on_thread[self._thread_key] = self
        if parent_run_id is None and request["input"] is None:
            recorder.paused_at = None

    def request(self, schemas: Schemas | None) -> dict[str, Any]:
        """The arguments for `runs.stream`."""
        request = {**self._request, "on_disconnect": "cancel", "on_run_created": self._on_created}
        inner_keys = schemas.inner_keys if schemas else None
        if inner_keys is None:
            self._problem = _NO_OUTPUT_SCHEMA
        elif "langsmith:hidden" in request["config"].get("tags", ()):  # The server would drop its output too.
            self._problem = "has the tag langsmith:hidden, so the server sends no events for it."
        else:
            self._filter = OutputFilter(inner_keys)
            request["stream_mode"] = [*request["stream_mode"], "events"]
        return request

    @contextlib.contextmanager
    def going_on(self) -> Iterator[None]:
        self._check_is_wanted()
        self._was_sent = True
        try:
            yield
            self.has_ended = True
        except Exception as error:
            status = http_status(error)
            was_refused = status and (status < 500 or status == 503)
            if not self._run_id and (was_refused or was_never_sent(error)):
                self._was_sent = False
            raise
        finally:
            if self._recorder.is_closed:
                self._clean_up(deletes=True)
            elif not self.has_ended:
                self._clean_up(deletes=False)

    def take(self, part: Any) -> list[object]:
        """What the caller gets now for this part of the stream. Raises Stop if the run must not go on."""
        mode = part.event.partition("|")[0]
        if mode == "events":
            self._read_event(part.data)
        self._check_is_wanted()
        if mode == "events" or (part := self._filter.apply(part)) is None:
            return []
        if mode == "metadata":
            self._run_id = self._run_id or part.data.get("run_id")
            if part.data.get("attempt", 1) > 1:
                self._problem = "was started again by the server, so some of its work was not seen."
        is_pause = mode == "updates" and isinstance(part.data, dict) and "__interrupt__" in part.data
        if is_pause and part.event == "updates":
            self.is_paused = True
            self.interrupts += part.data["__interrupt__"]
            self._set_paused()
        if self.held or is_pause or mode in ("error", "command"):
            self.held.append(part)
            return []
        return [part]

    def on_request(self, outgoing: Outgoing) -> None:
        if self._run_id and outgoing.path.endswith(f"/{self._run_id}/stream"):
            self._problem = "lost its connection, so some of its events may be missing."

    def close(self) -> None:
        self._clean_up(deletes=True)
        if not self._was_sent:
            return
        if not self.events.has_ended:
            self.events.leave_requests_open()
        if problem := self._problem or self._find_problem():
            self._work.doubt(f"The remote graph {show(self._graph.name)} {problem}", self._turn)
        elif self.events.has_undeclared_code:
            self._work.doubt_spend(_SDK_CALLS.format(str(self._graph.name)), self._turn)

    def _find_problem(self) -> str | None:
        events = self.events
        if self.has_ended and not events.has_begun:
            return "sent no events, so its calls were not seen."
        if not events.has_ended:
            return "was not seen to its end. Calls that it had begun may have finished on the server."
        if events.unexplained_node:
            return (
                f"replied in its node {show(events.unexplained_node)} with no model call that the server reported, "
                f"so it may call a provider's SDK or another server. {declare(events.unexplained_node)}"
            )
        if not (self.has_called_model or self.is_paused or events.has_failed):
            return "made no model call that the server reported, so it may call a provider's SDK or another server."
        if names := sorted(events.unexplained_work):
            shown = ", ".join(map(show, names))
            return f"may use a provider's SDK in {shown}, whose results no reported call explains. {declare(*names)}"
        return None

    def _read_event(self, event: Any) -> None:
        try:
            self._thread_id = self._thread_id or event["metadata"].get("thread_id")  # A stateless run has one too.
            self.events.read(event)
        except Exception as error:
            self._problem = f"sent an event that could not be read ({describe_error(error)})."
        self.has_called_model = self.has_called_model or self.events.has_called_model
        if self.is_paused:  # An event says only that there was an interrupt, and not what it asks.
            self._set_paused()

    def _set_paused(self) -> None:
        self._recorder.paused_at = show(self.interrupts[0].get("value")) if self.interrupts else "a breakpoint"

    def _on_created(self, created: dict[str, Any]) -> None:
        self._run_id = created["run_id"]
        if callback := self._request.get("on_run_created"):
            callback(created)
        self._check_is_wanted()

    def _check_is_wanted(self) -> None:
        if stopped := self._recorder.stopped:
            raise Stop(stopped.reason)

    def _clean_up(self, *, deletes: bool) -> None:
        """Closing the connection cancels the run too, but a thread that is waiting for an event cannot close it."""
        thread_id, run_id = self._thread_id, self._run_id
        requests = []
        if thread_id and run_id and not (self.has_ended and self.events.has_ended):
            requests.append(self._bound(lambda client: client.runs.cancel(thread_id, run_id, wait=True)))
        is_last = self._work.latest_on_thread.get(self._thread_key) is self
        if deletes and is_last and cleanup.is_own(self._recorder, thread_id):
            requests.append(self._bound(lambda client: client.threads.delete(thread_id)))
        if requests:
            cleanup.start(requests)

    def _bound(self, request: Callable[[Any], Any]) -> Callable[[], object]:
        graph, loop = self._graph, self._loop
        if graph.sync_client is not None or loop is None:
            return lambda: request(graph.sync_client)
        return lambda: loop.is_closed() or asyncio.run_coroutine_threadsafe(request(graph.client), loop).result()
