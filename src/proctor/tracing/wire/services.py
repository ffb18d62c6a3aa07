"""Tells a service that may be an agent from an ordinary one, by what it is sent and what it replies.

What a service does for a tool or a retriever is that call's work, so there it is a doubt only if it looks like an
agent. Elsewhere no span stands for it, and it is a doubt unless it is of a kind that is known.
"""

import contextlib
import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote

from ...model.trace import Retrieval, ToolCall
from ..recorder import Recorder, Stop
from ..unseen.outside import Outside
from ..unseen.signs import is_in_model, is_in_tool, note_unknown_service, suspect
from .formats import is_free_service
from .http import Canned, Outgoing, decompressor, json_or
from .plain_services import is_plain_path, is_store
from .tools import WireTools

_SENDING = ("POST", "PUT", "PATCH")
_LONGEST = 1 << 18
_LONGEST_REPLY = 1 << 25
_A2A_METHODS = re.compile(r"message/(send|stream)|tasks/send(Subscribe)?|Send(Streaming)?Message")
_MCP_SET_UP = re.compile(r"initialize|ping|(notifications|resources|prompts|logging)/.+|\w+/(list|discover)")
_A2A_PATH = re.compile(r"/message:(send|stream)$")
_LANGSERVE_PATH = re.compile(r"/(invoke|batch|stream|stream_log|stream_events)$")
_APPS_PATH = re.compile(r"/webhooks/rest/webhook$|/run/predict$|/gradio_api/(call/[^/]+|queue/join)$")  # Rasa, Gradio
_SEARCH_PATH = re.compile(r"[/_]search(\.json)?$")
_DELIVERY_PATH = re.compile(
    r"/(tickets?|issues?|comments?|e?mails?|sms|notifications?|chat\.postMessage|sendMessage)(/send|\.json)?/?$"
    r"|^/services/T\w+/B\w+/\w+$|^/api/webhooks/\d+/[\w-]+$"  # Slack, Discord
)
_AGENTS_PATH = re.compile(r"/(ask|chat|chat-messages|agent|assistant)$|/(agents?|assistants?|prediction)/")
_PROMPTS = re.compile(r"(user_?|chat_?)?(question|prompt|task|instructions?|message|input|request)", re.IGNORECASE)
_QUERIES = ("query", "q", "text", "content")
_ANSWERS = re.compile(r"(final_?|generated_)?(answer|reply|response|output|completion)(_?text)?", re.IGNORECASE)
_TEXTS = ("result", "text", "content", "message", "summary", "data", "generated_text")
_RECEIPT = re.compile(r"|ok|success|accepted|created|updated|stored", re.IGNORECASE)
_SQL = re.compile(r"\s*(SELECT|WITH|INSERT|UPDATE|DELETE|SHOW)\s")
_PLAIN_FIELD = re.compile(r"(\w+_)?(vector|embedding)s?|password|grant_type|AuthFlow|TableName")
_GENERATIVE_SEARCH = re.compile(rb'"generative_qa_parameters"|_additional ?\{[^}]*\bgenerate ?\(')
"""Of OpenSearch and Weaviate."""
_GENERATES = "was asked to generate text from what it finds"
_MODELS_WORK = re.compile(
    rb'"(?:(?:prompt|completion|input|output|total)_?tokens|usage_?metadata'
    rb'|tool_?calls|tools_?used|intermediate_steps)" ?:',
    re.IGNORECASE,
)
_MODELS_MESSAGE = re.compile(rb'"(?:role|type)" ?: ?"(?:assistant|ai|tool_call|tool_use|RUN_STARTED)"', re.IGNORECASE)
_RANKED = re.compile(rb'"(?:_?score|_?distances?)" ?:')


class Service:
    """Listens to the reply to one request."""

    canned: Canned | None = None
    wants_rest = False
    _encoding = "identity"
    _is_text = False
    _is_read = False

    def __init__(self, recorder: Recorder, outgoing: Outgoing, fields: dict[str, Any]) -> None:
        self._recorder = recorder
        self._outgoing = outgoing
        self._fields = fields
        self._has_question = _holds_question(recorder, outgoing, fields)
        self._has_prompt = outgoing.method != "GET" and _holds_prompt(fields, _QUERIES)
        self._is_in_tool = _is_for_a_tool(recorder)
        self._body = bytearray()
        self._open = recorder.source(_open_services)

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        headers = {name.lower(): value.lower() for name, value in headers.items()}
        kind = headers.get("content-type", "text/plain")
        self._encoding = headers.get("content-encoding", "identity")
        self._is_text = kind.startswith(("text/plain", "text/markdown", "text/event-stream"))
        self._is_read = status in (200, 201) and (self._is_text or "json" in kind)
        self._open.add(self)

    def feed(self, chunk: bytes, *, is_decompressed: bool = False) -> None:
        if is_decompressed:
            self._encoding = "identity"
        if self._is_read and len(self._body) <= _LONGEST_REPLY:
            self._body += chunk

    def end(self) -> None:
        self._open.discard(self)
        body, self._is_read = bytes(self._body), False
        self._body.clear()
        if len(body) > _LONGEST_REPLY:
            _suspect(self._recorder, self._outgoing, "gave a reply that is too long to check")
            return
        if body and self._encoding != "identity":
            with contextlib.suppress(Exception):  # The client will tell of a body that is broken.
                body = decompressor(self._encoding)(body)
        if body and (sign := self._sign_in(body)):
            _suspect(self._recorder, self._outgoing, sign)

    def close(self) -> None:
        with contextlib.suppress(Stop):  # This may be a finalizer. The attempt has been cancelled all the same.
            self.end()

    def fail(self, error: BaseException) -> None:
        self.close()

    def _sign_in(self, body: bytes) -> str | None:
        # A vector store may well hold an assistant's earlier messages.
        if _MODELS_WORK.search(body) or (_MODELS_MESSAGE.search(body) and not _RANKED.search(body)):
            return "replied with a model's messages, tool calls or usage"
        reply = json_or(body, None)
        if reply is None and self._is_text:
            reply = body.decode(errors="replace")
        if self._is_web_search(reply):
            return None
        texts = {key: text for key, text in _texts_in(reply, "text") if not self._says_nothing(text)}
        if _is_delivery(self._outgoing, self._fields):  # Its receipt may be in words.
            texts = {key: text for key, text in texts.items() if _ANSWERS.fullmatch(key)}
        is_answer = any(map(_ANSWERS.fullmatch, texts))
        is_text = is_answer or any(key in _TEXTS for key in texts)
        is_prose = not self._is_in_tool and any(map(is_sentence, texts.values())) and not lists_pages(reply)
        if not (self._is_in_tool or texts.keys().isdisjoint(("answer", "reply"))):
            return "gave an answer in words"
        if is_text and _is_asked(self._fields):
            return "was asked a question, and replied in words"
        if self._has_question and (is_text or is_prose):
            return "was sent the user's question, and replied in words"
        if self._has_prompt and (is_answer or (is_text and not self._is_in_tool)):
            return "was asked in words, and gave an answer"
        return None

    def _is_web_search(self, reply: Any) -> bool:
        """An answer beside the links is an agent's with its sources, unless it is an option, as it is with Tavily."""
        if not (_SEARCH_PATH.search(self._outgoing.path) and lists_pages(reply)):
            return False
        has_answer = any(_ANSWERS.fullmatch(key) and text for key, text in reply.items() if isinstance(text, str))
        return not has_answer or bool(self._fields.get("include_answer"))

    def _says_nothing(self, text: str) -> bool:
        return bool(_RECEIPT.fullmatch(text.strip())) or text in self._fields.values()


def listen_to(recorder: Recorder, outgoing: Outgoing) -> Service | None:
    """For a request to no model. Raises Stop if it must not be sent."""
    if outgoing.method not in _SENDING and not (outgoing.method == "GET" and outgoing.query):
        return None
    if _is_harmless(outgoing, recorder.outside) or is_in_model(recorder):
        return None
    fields = _fields(outgoing)
    if outgoing.method == "GET" and not (_is_asked(fields) or _holds_question(recorder, outgoing, fields)):
        return None
    playback = recorder.playback
    if sign := _sign_in_request(outgoing, fields):
        _suspect(recorder, outgoing, sign)
    elif playback and playback.is_offline and playback.recording.knows(_fact(outgoing)):
        _suspect(recorder, outgoing, "replied like an agent when it was recorded")
    else:
        if outgoing.method != "GET" and not (_is_for_a_tool(recorder) or _is_known(outgoing, fields)):
            note_unknown_service(recorder, outgoing.host)
        return Service(recorder, outgoing, fields)
    return None


def check_unread(recorder: Recorder | None, outgoing: Outgoing, outside: Outside | None) -> None:
    """For a request whose reply will not be seen. Raises Stop if it must not be sent."""
    if outgoing.method == "GET" or _is_harmless(outgoing, outside):
        return
    fields = _fields(outgoing)
    sign = _sign_in_request(outgoing, fields)
    is_ordinary = _SEARCH_PATH.search(outgoing.path) or _is_delivery(outgoing, fields)
    is_in_words = _holds_prompt(fields) or (recorder and _holds_question(recorder, outgoing, fields))
    if is_in_words and not (sign or is_ordinary):
        sign = "was asked in words, and its reply was not seen"
    if sign:
        suspect(recorder, _names(outgoing)[0], _reason(outgoing.host, sign), outside)
    elif recorder and not (_is_known(outgoing, fields) or _has_running_tool(recorder)):
        note_unknown_service(recorder, outgoing.host)


def check_grpc(recorder: Recorder, method: str, request: Any) -> None:
    """Raises Stop if it must not be sent."""
    service = method.strip("/").partition("/")[0]
    is_declared = recorder.outside is not None and recorder.outside.is_harmless(service)
    if service.startswith("weaviate.") and hasattr(request, "generative") and request.HasField("generative"):
        suspect(recorder, service, _reason(service, _GENERATES))
    elif not (is_declared or is_plain_path(method) or _is_for_a_tool(recorder)):
        note_unknown_service(recorder, service)


def is_for_an_agent(outgoing: Outgoing, outside: Outside | None) -> bool:
    """By the request alone."""
    return not _is_harmless(outgoing, outside) and _sign_in_request(outgoing, _fields(outgoing)) is not None


def _is_harmless(outgoing: Outgoing, outside: Outside | None) -> bool:
    if is_store(outgoing) and not _GENERATIVE_SEARCH.search(outgoing.body or b""):
        return True
    return is_free_service(outgoing.path) or (outside is not None and outside.is_harmless(*_names(outgoing)))


def _is_for_a_tool(recorder: Recorder) -> bool:
    return is_in_tool(recorder) or recorder.source(WireTools).is_running


def _has_running_tool(recorder: Recorder) -> bool:
    """A program's request is judged in a thread of ours, which cannot tell what the program was started in."""
    calls = (span for span in recorder.spans if isinstance(span, ToolCall | Retrieval))
    return _is_for_a_tool(recorder) or any(call.end_ms is None for call in calls)


def _is_known(outgoing: Outgoing, fields: dict[str, Any]) -> bool:
    """Whether it is a search, a database, telemetry, a sign-in, a delivery, or MCP other than a call of a tool."""
    if "jsonrpc" in fields:
        return bool(_MCP_SET_UP.fullmatch(str(fields.get("method", "ping"))))
    is_sql = any(_SQL.match(text) for _, text in _texts_in(fields))
    has_plain_field = any(map(_PLAIN_FIELD.fullmatch, fields))
    return is_sql or has_plain_field or is_plain_path(unquote(outgoing.path)) or _is_delivery(outgoing, fields)


def _sign_in_request(outgoing: Outgoing, fields: dict[str, Any]) -> str | None:
    if outgoing.method != "POST":
        return None
    path, messages = unquote(outgoing.path).rstrip("/"), fields.get("messages")
    if (
        _A2A_METHODS.fullmatch(str(fields.get("method")))
        or _A2A_PATH.search(path)
        or (_LANGSERVE_PATH.search(path) and not fields.keys().isdisjoint(("input", "inputs")))
        or _APPS_PATH.search(path)
        or not fields.keys().isdisjoint(("new_message", "newMessage", "chatInput"))  # Google's ADK, n8n
        or (isinstance(messages, list) and any(isinstance(each, dict) and "role" in each for each in messages))
    ):
        return "was sent a request in an agent's protocol"
    if _GENERATIVE_SEARCH.search(outgoing.body or b""):
        return _GENERATES
    if _AGENTS_PATH.search(path) and any(_PROMPTS.fullmatch(key) or key in _QUERIES for key in fields):
        return "was asked at an agent's address"
    match fields:
        case {"method": "tools/call", "params": {"arguments": dict(arguments)}} if _is_asked(arguments):
            return "was asked a question through an MCP tool"
    return None


def _is_asked(fields: dict[str, Any]) -> bool:
    return "question" in fields or "prompt" in fields


def _is_delivery(outgoing: Outgoing, fields: dict[str, Any]) -> bool:
    """Whether it sends a mail or files a ticket."""
    if _DELIVERY_PATH.search(outgoing.path):
        return True
    return ("to" in fields or "subject" in fields) and not _is_asked(fields)


def lists_pages(reply: object) -> bool:
    """Whether it holds the hits of a web search."""
    lists = (value for value in reply.values() if isinstance(value, list)) if isinstance(reply, dict) else ()
    return any(isinstance(hit, dict) and ("url" in hit or "link" in hit) for hits in lists for hit in hits[:1])


def _suspect(recorder: Recorder, outgoing: Outgoing, sign: str) -> None:
    if recorder.playback and not recorder.playback.is_offline and not recorder.is_closed:
        recorder.playback.recording.learn(_fact(outgoing))  # So that a replay can refuse it before it is sent.
    suspect(recorder, _names(outgoing)[0], _reason(outgoing.host, sign))


def _reason(name: str, sign: str) -> str:
    return f"The agent used {name}, which may be an agent itself: it {sign}."


def _names(outgoing: Outgoing) -> tuple[str, ...]:
    host = outgoing.host
    return host, _without_port(host), host + outgoing.path, _without_port(host) + outgoing.path


def _without_port(host: str) -> str:
    return re.sub(r":\d+$", "", host)


def _fact(outgoing: Outgoing) -> str:
    """A path may hold a secret."""
    return f"agent at {hashlib.sha256(_names(outgoing)[-1].encode(errors='replace')).hexdigest()}"


def _open_services(recorder: Recorder) -> set[Service]:
    services: set[Service] = set()

    def close() -> None:
        for service in list(services):
            service.close()

    recorder.on_close(close)
    return services


def _fields(outgoing: Outgoing) -> dict[str, Any]:
    """Those of a JSON object, a form or the query. Any other body is its `text`."""
    body = outgoing.body or b""
    fields = json_or(body, None) if len(body) < _LONGEST * 16 else None
    if not isinstance(fields, dict):
        text = body[:_LONGEST].decode(errors="replace")
        fields = dict(parse_qsl(text)) if re.fullmatch(r"\w+=\S*", text) else {"text": fields or text}
    return {**dict(parse_qsl(outgoing.query)), **fields}


def _holds_question(recorder: Recorder, outgoing: Outgoing, fields: dict[str, Any]) -> bool:
    """A single word, such as a city, may well be a tool's argument too."""
    questions = [text.strip() for _, text in _texts_in(recorder.question, "", in_lists=True) if text.strip()]
    if outgoing.method == "GET" or is_in_tool(recorder):
        questions = list(filter(is_sentence, questions))
    return any(
        question == text or (is_sentence(question) and question in text)
        for _, text in _texts_in(fields, "", in_lists=True)
        for question in questions
    )


def _holds_prompt(fields: dict[str, Any], other_keys: tuple[str, ...] = ()) -> bool:
    for key, text in _texts_in(fields):
        is_for_a_program = _SQL.match(text) or (key == "input" and "code" in fields)
        if text and not is_for_a_program and (_PROMPTS.fullmatch(key) or (key in other_keys and is_sentence(text))):
            return True
    return False


def is_sentence(text: str) -> bool:
    """Some scripts put no spaces between words."""
    return text.count(" ") > 1 or text.endswith(("?", "\uff1f")) or (len(text) > 8 and max(text) > "\u0e00")


def _texts_in(value: object, key: str = "", depth: int = 0, *, in_lists: bool = False) -> Iterator[tuple[str, str]]:
    """Each after its key. What a list holds is a search's hits or a table's rows, and no answer."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict) and depth < (5 if in_lists else 2):
        for inner, item in value.items():
            yield from _texts_in(item, key if _ANSWERS.fullmatch(key) else str(inner), depth + 1, in_lists=in_lists)
    elif isinstance(value, list) and in_lists and depth < 5:
        for item in value[-20:]:
            yield from _texts_in(item, key, depth + 1, in_lists=True)
