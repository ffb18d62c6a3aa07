"""Reaches a served agent through a client that belongs to the caller, such as Harnest's."""

import asyncio
import contextlib
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar, copy_context
from typing import Any

from ..._util.loop import borrow_running_loop
from ...tracing.recorder import Recorder, current
from .clients import Reply, Unreachable
from .private import App, app_wrapped

_POLL_SECONDS = 0.005
_QUIET_WAIT_SECONDS = 2.0
_requester: ContextVar[Recorder | None] = ContextVar("proctor_requester", default=None)


class BorrowedClient:
    """Any client that looks like httpx's. Starlette's TestClient runs the app in this process, and has no timeout."""

    def __init__(self, client: Any, name: str = "served agent") -> None:
        self.name, self._client = name, client
        self._in_flight: list[Recorder | None] = []
        self._changed = threading.Condition()
        self._is_closed = False

    def send(self, method: str, path: str, content: bytes | None, headers: dict[str, str], deadline: float) -> Reply:
        # The app sees our context. With the recorder in it, each call would be traced there and listed in the reply.
        recorder, context = current.get(), copy_context()
        context.run(current.set, None)
        context.run(_requester.set, recorder)
        with self._counted(recorder):
            reply: Reply = context.run(
                self._client.request, method, path, content=content, headers=headers, follow_redirects=False
            )
        return reply

    @contextlib.contextmanager
    def managing_requests(self, on_delay: Callable[[], None]) -> Iterator[None]:
        """Within this, a request is cancelled when its attempt ends. After it, none is in flight and none can start."""
        with app_wrapped(self._client, self._cancellable):
            try:
                yield
            finally:
                with self._changed:
                    self._is_closed = True
                    if not self._changed.wait_for(lambda: not self._in_flight, _QUIET_WAIT_SECONDS):
                        on_delay()
                        self._changed.wait_for(lambda: not self._in_flight)

    def wait_for_ended_attempts(self, seconds: float) -> None:
        """Give the requests of attempts that have ended some time to end too."""
        with self._changed:
            self._changed.wait_for(lambda: not any(map(self._is_unwanted, self._in_flight)), seconds)

    def _is_unwanted(self, recorder: Recorder | None) -> bool:
        return self._is_closed or bool(recorder and recorder.is_closed)

    @contextlib.contextmanager
    def _counted(self, recorder: Recorder | None) -> Iterator[None]:
        with self._changed:
            if self._is_unwanted(recorder):
                raise Unreachable("The attempt has ended.")
            self._in_flight.append(recorder)
        try:
            yield
        finally:
            with self._changed:
                self._in_flight.remove(recorder)
                self._changed.notify_all()

    def _cancellable(self, app: App) -> App:
        async def serve(scope: object, receive: object, send: object) -> None:
            # The loop gets an executor whose threads neither run out nor delay its exit when a sync tool hangs.
            loop, recorder = borrow_running_loop(), _requester.get()
            loop.set_task_factory(loop.get_task_factory() or _task_without_exit)
            timer: asyncio.TimerHandle

            def watch() -> None:
                nonlocal timer
                if self._is_unwanted(recorder):
                    limit.reschedule(loop.time())
                else:
                    timer = loop.call_later(_POLL_SECONDS, watch)

            async with asyncio.timeout(None) as limit:
                timer = loop.call_later(_POLL_SECONDS, watch)
                try:
                    await _without_exit(app(scope, receive, send))
                finally:
                    timer.cancel()

        return serve


async def _without_exit(work: Awaitable[object]) -> object:
    """In any task, `sys.exit()` would stop the loop that serves every case, and then the host with it."""
    try:
        return await work
    except SystemExit as error:
        raise RuntimeError(f"The agent called sys.exit({error.code!r}).") from None


def _task_without_exit(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
    task = asyncio.Task(_without_exit(work), loop=loop, **options)
    task.add_done_callback(lambda _: work.close())  # If it was cancelled at once, `work` was never awaited.
    return task
