"""An agent that serves Harnest's `POST /responses`."""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from time import perf_counter
from typing import TypeVar
from urllib.parse import quote

import msgspec

from ..._util.errors import ProctorError
from ..._util.values import as_text, plain, shorten, show
from ...model.case import TestCase
from ...tracing.recorder import Recorder
from ..protocol import MAX_RESUMES, Agent, Session
from .borrowed import BorrowedClient
from .clients import Reply, Unreachable, UrlClient
from .responses import Action, Response, add_calls, answer_of

T = TypeVar("T")

TOKEN_VARIABLE = "PROCTOR_AGENT_TOKEN"
HEADER_PREFIX = "PROCTOR_AGENT_HEADER_"
PROBE_SECONDS = 5.0
_DECISIONS = {True: "approve", False: "deny", "approve": "approve", "deny": "deny"}


class AgentFailed(Exception):
    """The agent may have done any part of its work. `failures.classify` goes by `status_code` and `headers`."""

    def __init__(self, message: str, reply: Reply | None = None) -> None:
        super().__init__(message)
        self.headers = getattr(reply, "headers", None)


class ServerFailed(AgentFailed):
    status_code = 500


class Rejected(AgentFailed):
    """Turned away before any work was done."""


class Busy(Rejected):
    status_code = 429


class BadSetUp(Rejected):
    status_code = 403


class _NewSession(msgspec.Struct):
    id: str


class HttpAgent(Agent):
    """`target` is the agent's URL, or a client such as httpx's or Starlette's that has it as its base URL."""

    takes_state = True
    is_recordable = False

    def __init__(self, target: object) -> None:
        if isinstance(target, str):
            target = UrlClient(target)
        self._client = target if isinstance(target, UrlClient | BorrowedClient) else BorrowedClient(target)
        self._headers = {"content-type": "application/json", **_headers_from_environment()}
        self._has_answered = False
        self.name = self._client.name

    def checks_inputs(self) -> bool:
        return True

    def check(self, case: TestCase) -> None:
        for message in case.inputs:
            _as_input(message)

    def prepare(self) -> None:
        """Check that a server listens and accepts the credentials. A GET never starts the agent."""
        if self._has_answered:
            return
        try:
            reply = self._client.send("GET", "/responses", None, self._headers, perf_counter() + PROBE_SECONDS)
        except Unreachable as error:
            raise ProctorError(str(error)) from None
        except Exception:  # A server that fails on a GET may still take a POST.
            reply = None
        if reply is not None and (reply.status_code == 401 or reply.is_redirect):
            raise ProctorError(str(self._error("/responses", reply)))
        self._has_answered = True

    async def respond(self, message: object, session: Session) -> object:
        recorder, case = session.recorder, session.case
        if session.exchanges:
            recorder.check_budgets()
            if not session.memory:
                raise BadSetUp(f"{self.name} returned no sessionId, so it cannot follow a conversation.")
        elif case.state:
            session.memory = (await self._post(session, "/sessions", {"state": plain(case.state)}, _NewSession)).id
        body: dict[str, object] = {"input": _as_input(message), "metadata": {"source": "proctor", "case": case.case_id}}
        if session.memory:
            body["sessionId"] = session.memory
        with _unlisted_work(recorder) as work:
            response = await self._post(session, "/responses", body, Response)
            work.has_begun = True
            session.memory = session.memory or response.session_id
            response = await self._resume(response, session)
            work.is_listed = response.status == "completed"
            if not work.is_listed:
                return await self._unfinished(response, session)
        with recorder.lock:
            add_calls(recorder, response)
        turn = case.turns[len(session.exchanges)] if case.turns else case
        wants_structure = any(isinstance(answer, Mapping | list) for answer in turn.right_answers)
        return answer_of(response, wants_structure=wants_structure)

    async def _resume(self, response: Response, session: Session) -> Response:
        for _ in range(MAX_RESUMES):
            action = response.required_action if response.status == "requires_action" else None
            if not (request := action and _reply_to(action, session.approve)):
                break
            response = await self._post(session, *request, Response)
        return response

    async def _unfinished(self, response: Response, session: Session) -> str:
        action = response.required_action
        if response.status == "failed":
            raise AgentFailed(f"{self.name} reports that the agent failed: {show(response.error)}")
        if response.status == "denied" and session.approve is not None:
            session.recorder.note("A served agent ends its turn when it is denied, with no answer, calls or usage.")
        elif action:
            session.recorder.paused_at = show(action.message or action.action or action.name or action.type)
            # Left open, it would hold one of the server's places, and someone might yet approve it.
            if request := _reply_to(action, False):
                with contextlib.suppress(Exception):
                    await self._post(session, *request, Response)
        else:
            session.recorder.paused_at = f"the status {show(response.status)}"
        return ""

    async def _post(self, session: Session, path: str, body: dict[str, object], shape: type[T]) -> T:
        content = json.dumps(body).encode()
        reply = await session.call(self._client.send, "POST", path, content, self._headers, session.deadline)
        if not reply.is_success:
            raise self._error(path, reply, has_session="sessionId" in body)
        try:
            return msgspec.json.decode(reply.content, type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            problem = f"{self.name} did not answer {path} in Harnest's format ({error}): {show(reply.text)}"
            raise AgentFailed(problem) from None

    def _error(self, path: str, reply: Reply, *, has_session: bool = False) -> AgentFailed:
        status = reply.status_code
        problem = f"{self.name} answered {path} with HTTP {status}{_detail(reply)}."
        if status in (401, 403):
            return BadSetUp(f"{problem} Set {TOKEN_VARIABLE}, or {HEADER_PREFIX}<NAME> for another header.")
        if 300 <= status < 400:
            elsewhere = show(reply.headers.get("location", "").partition("?")[0])
            return BadSetUp(f"{problem} Redirects are not followed. If {elsewhere} is the agent, use that URL.")
        if status in (404, 405) and path == "/responses" and not has_session:
            return BadSetUp(f"{problem} Check the URL.")
        if status in (429, 503):
            return Busy(problem, reply)
        if status in (400, 413, 415):
            return Rejected(f"{problem} It takes text, or an object if it has an input schema, within a size limit.")
        # Harnest's 502 is a blank answer, which another try could only hide.
        if status >= 500 and status != 502:
            return ServerFailed(problem, reply)
        return AgentFailed(problem, reply)


class _Work(msgspec.Struct):
    has_begun: bool = False
    is_listed: bool = False


@contextlib.contextmanager
def _unlisted_work(recorder: Recorder) -> Iterator[_Work]:
    """Until a response lists what the agent did, it may have spent anything and run any tool.

    The trace says so in advance, because a timeout closes it from another thread.
    """
    work = _Work()
    placeholder = recorder.add_placeholder("an unfinished response")
    try:
        yield work
    except (Rejected, Unreachable):
        work.is_listed = not work.has_begun
        raise
    finally:
        if work.is_listed:
            recorder.discard(placeholder)


def _as_input(message: object) -> object:
    value = plain(message)
    if isinstance(value, list) or (isinstance(value, dict) and value.keys() == {"messages"}):
        raise ProctorError("a served agent takes no list of messages. Give it one text, or make them `turns`.")
    if value is None or (isinstance(value, str) and not value.strip()):
        raise ProctorError("a served agent takes no blank input. Give it some text.")
    return value if isinstance(value, dict) else as_text(value)


def _reply_to(action: Action, approve: object) -> tuple[str, dict[str, object]] | None:
    """The path and the body that answer a pause, if `approve` is an answer to it."""
    name = quote(action.id, safe="")
    if action.type == "human_approval" and isinstance(approve, bool | str) and approve in _DECISIONS:
        return f"/approvals/{name}", {"decision": _DECISIONS[approve]}
    if action.type == "client_tool" and not isinstance(approve, bool | None):
        return f"/client-tools/{name}", {"output": plain(approve)}
    return None


def _detail(reply: Reply) -> str:
    text = reply.text
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        text = as_text(json.loads(text)["detail"])
    return f" ({shorten(text.strip(), 300)})" if text.strip() else ""


def _headers_from_environment() -> dict[str, str]:
    """Both kinds of name are among those whose values `secrets` masks."""
    headers = {}
    for variable, given in sorted(os.environ.items()):
        value = given.strip()
        if not value or not (variable == TOKEN_VARIABLE or variable.startswith(HEADER_PREFIX)):
            continue
        name = variable.removeprefix(HEADER_PREFIX).replace("_", "-").lower()
        if not (value.isascii() and value.isprintable() and re.fullmatch(r"[a-z0-9.-]+", name)):
            raise ProctorError(f"{variable} cannot be sent as a header. Its value must be one line of ASCII.")
        if variable == TOKEN_VARIABLE:
            name, value = "authorization", f"Bearer {value.removeprefix('Bearer ')}"
        headers[name] = value
    return headers
