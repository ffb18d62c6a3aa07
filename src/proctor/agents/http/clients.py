"""The two ways to reach a served agent: by URL, or through a client that someone has lent us."""

import asyncio
import contextlib
import math
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextvars import ContextVar, copy_context
from time import perf_counter
from typing import TYPE_CHECKING, Any, Protocol

from ..._util.errors import ProctorError
from ..._util.loop import borrow_running_loop
from ...tracing.recorder import Recorder, current
from .private import App, app_wrapped

if TYPE_CHECKING:
    import httpx

_CONNECT_SECONDS = 10.0
_QUIET_STREAM_SECONDS = 300.0
_POLL_SECONDS = 0.005
_QUIET_WAIT_SECONDS = 2.0
_requester: ContextVar[Recorder | None] = ContextVar("proctor_requester", default=None)


class Reply(Protocol):
    """An httpx response, from whichever package the client uses."""

    @property
    def status_code(self) -> int: ...
    @property
    def headers(self) -> Mapping[str, str]: ...
    @property
    def content(self) -> bytes: ...
    @property
    def text(self) -> str: ...
    @property
    def is_success(self) -> bool: ...
    @property
    def is_redirect(self) -> bool: ...


class UrlClient:
    """Talks to that one address: through no proxy, and following no redirect."""

    def __init__(self, url: str) -> None:
        import httpx

        try:
            parts = httpx.URL(url)
            is_valid = parts.scheme in ("http", "https") and parts.host and (parts.port or 0) < 2**16
        except (httpx.InvalidURL, UnicodeError):
            is_valid = False
        if not is_valid:
            raise ProctorError("The agent's URL is not valid. Write it like http://127.0.0.1:8080.")
        path = parts.path.rstrip("/").removesuffix("/responses")
        base = parts.copy_with(userinfo=b"", path=path, query=None, fragment=None)
        self.name = str(base)
        self._client = httpx.Client(
            base_url=base,
            params=parts.params,
            auth=(parts.username, parts.password) if parts.userinfo else None,
            trust_env=False,
            verify=httpx.create_ssl_context(),
            # A kept connection that the server has just closed fails a request which is not safe to send again.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        )

    def with_headers(self, headers: dict[str, str]) -> "httpx.Client":
        """Give the client over to a library that makes its own requests."""
        import httpx

        self._client.headers.update(headers)
        self._client.timeout = httpx.Timeout(_CONNECT_SECONDS, read=_QUIET_STREAM_SECONDS)
        return self._client

    def send(self, method: str, path: str, content: bytes | None, headers: dict[str, str], deadline: float) -> Reply:
        import httpx

        seconds = None if deadline == math.inf else max(0.0, deadline - perf_counter()) + _POLL_SECONDS
        timeout = httpx.Timeout(seconds, connect=_CONNECT_SECONDS)
        try:
            return self._client.request(method, path, content=content, headers=headers, timeout=timeout)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Unreachable(f"Cannot reach {self.name}: {error}. Start the agent, or correct the URL.") from None


class Unreachable(ConnectionError):
    """No request was delivered."""


class LentClient:
    """Any client that looks like httpx's. Starlette's TestClient runs the app in this process, and has no timeout."""

    def __init__(self, client: Any, name: str = "served agent") -> None:
        self.name, self._client = name, client
        self._in_flight: list[Recorder | None] = []
        self._changed = threading.Condition()
        self._is_returned = False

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
    def borrowed(self, on_delay: Callable[[], None]) -> Iterator[None]:
        """Within this, a request is cancelled when its attempt ends. After it, none is in flight and none can start."""
        with app_wrapped(self._client, self._cancellable):
            try:
                yield
            finally:
                with self._changed:
                    self._is_returned = True
                    if not self._changed.wait_for(lambda: not self._in_flight, _QUIET_WAIT_SECONDS):
                        on_delay()
                        self._changed.wait_for(lambda: not self._in_flight)

    def wait_for_ended_attempts(self, seconds: float) -> None:
        """Give the requests of attempts that have ended some time to end too."""
        with self._changed:
            self._changed.wait_for(lambda: not any(map(self._is_unwanted, self._in_flight)), seconds)

    def _is_unwanted(self, recorder: Recorder | None) -> bool:
        return self._is_returned or bool(recorder and recorder.is_closed)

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
            # Borrowing gives the loop threads that neither run out nor hold up its exit when a sync tool hangs.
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
