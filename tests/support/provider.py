"""A loopback server that speaks the model providers' protocols. Its request log is the truth for tokens."""

import itertools
import json
import sys
import threading
import time
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .provider_formats import Embeddings, Exchange, format_at, responses_message

__all__ = ["Provider", "Reply", "call", "responses_message"]


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    """(name, arguments) or (name, arguments, id). Arguments given as text are sent as they are."""
    tokens: tuple = (100, 10)
    usage: dict = field(default_factory=dict)
    """More keys for the usage object."""
    extra: dict = field(default_factory=dict)
    """More keys for the body."""
    finish: str | None = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0.0
    usage_on_every_chunk: bool = False
    cut_stream: bool = False
    """The connection breaks after the first event."""
    thinking: str = ""
    chunk_delay: float = 0.0
    """Between the events of a stream."""
    gzip: bool = False
    body: dict | list | str | bytes | None = None
    """Sent as it is in place of the reply, with `status` and `headers`."""
    stream_error: dict | None = None
    """An error object, such as `{"type": ..., "message": ...}`, that ends a stream after two events."""


def call(name, **args):
    return Reply(calls=[(name, args)])


class Provider(ThreadingHTTPServer):
    """`script` is a function of the request's body, or a list indexed by the assistant's turns so far.

    Requests for embeddings are not in the script. `embedding` answers them: a Reply, or a function of the body.
    """

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, script, delay=0.0, per_second=None, burst=None, embedding=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.delay, self.per_second = script, delay, per_second
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.served, self.refused = [], [], 0
        self.paths = []
        self.traffic = []
        """The path, the request's bytes, the reply's bytes before compression, and its content type."""
        self.embedding = embedding or Reply(tokens=(8, 0))
        self._turns = {}
        self.ids = itertools.count(1)
        self._lock = threading.Lock()
        self._burst = self._allowance = burst or per_second
        self._last = time.monotonic()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)

    @property
    def tokens(self):
        return sum(sum(reply.tokens) for reply in self.served)

    def openai(self, model="gpt-4o", **options):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model=model, base_url=self.url, api_key="unused", **{"max_retries": 0, **options})

    def anthropic(self, model="claude-sonnet-4-5", **options):
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model=model, base_url=self.url, api_key="unused", **{"max_retries": 0, **options})

    def ollama(self, model="llama3.2", **options):
        from langchain_ollama import ChatOllama

        return ChatOllama(model=model, base_url=self.url, **options)

    def embeddings(self, model="text-embedding-3-small", **options):
        from langchain_openai import OpenAIEmbeddings

        # The check of the length would download a tokenizer.
        options = {"max_retries": 0, "check_embedding_ctx_length": False, **options}
        return OpenAIEmbeddings(model=model, base_url=self.url, api_key="unused", **options)

    def openai_client(self, asynchronous=False, **options):
        import openai

        client = openai.AsyncOpenAI if asynchronous else openai.OpenAI
        return client(**{"base_url": f"{self.url}/v1", "api_key": "unused", "max_retries": 0, **options})

    def anthropic_client(self, asynchronous=False, **options):
        import anthropic

        client = anthropic.AsyncAnthropic if asynchronous else anthropic.Anthropic
        return client(**{"base_url": self.url, "api_key": "unused", "max_retries": 0, **options})

    def gemini_client(self, **http_options):
        """Keep it in a variable, since it closes when it is collected. Its `aio` is the async client."""
        from google import genai

        return genai.Client(vertexai=False, api_key="unused", http_options={"base_url": self.url, **http_options})

    def ollama_client(self, asynchronous=False, **options):
        import ollama

        return (ollama.AsyncClient if asynchronous else ollama.Client)(self.url, **options)

    def bedrock_client(self, max_retries=0):
        import boto3
        from botocore.config import Config

        # With keys, a region and this mode, boto3 has no reason to ask a cloud's metadata service.
        config = Config(defaults_mode="legacy", retries={"total_max_attempts": max_retries + 1})
        session = boto3.Session(aws_access_key_id="unused", aws_secret_access_key="unused", region_name="us-east-1")
        return session.client("bedrock-runtime", endpoint_url=self.url, config=config)

    def reply_to(self, body, path="/chat/completions", reply_id=None):
        with self._lock:
            self.requests.append(body)
            self.paths.append(path)
        if not self._allows():
            return Reply("slow down", status=429, headers={"Retry-After": "1"})
        format_ = format_at(path)
        if isinstance(format_, Embeddings):
            reply = self.embedding(body) if callable(self.embedding) else self.embedding
        elif callable(self.script):
            reply = self.script(body)
        else:
            turn = format_.turn(body) + self._turns.get(body.get("previous_response_id") or "", 0)
            self._turns[reply_id] = turn + 1
            reply = self.script[min(turn, len(self.script) - 1)]
        reply = Reply(reply) if isinstance(reply, str) else reply
        if reply.status == 200:
            self.served.append(reply)
        time.sleep(reply.delay or self.delay)
        return reply

    def _allows(self):
        if not self.per_second:
            return True
        with self._lock:
            now = time.monotonic()
            self._allowance = min(self._burst, self._allowance + (now - self._last) * self.per_second)
            self._last, allowed = now, self._allowance >= 1
            self._allowance -= allowed
            self.refused += not allowed
            return allowed


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_POST(self):
        path, data = self.path.partition("?")[0], self.rfile.read(int(self.headers["Content-Length"]))
        self._request, body = (path, data), json.loads(data)
        reply_id = f"reply_{next(self.server.ids)}"
        reply = self.server.reply_to(body, path, reply_id)
        calls = [
            (name, args if isinstance(args, str) else json.dumps(args), (*given, f"call_{next(self.server.ids)}")[0])
            for name, args, *given in reply.calls
        ]
        format_, exchange = format_at(path), Exchange(path, body, reply, reply_id, calls)
        if reply.body is not None:
            self._send(reply, reply.body)
        elif reply.status != 200:
            self._send(reply, format_.error(reply))
        elif format_.is_streamed(exchange):
            self._stream(reply, format_.stream(exchange), format_.stream_type)
        else:
            self._send(reply, format_.whole(exchange) | reply.extra)

    def _start(self, reply, headers):
        self.send_response(reply.status)
        for name, value in (headers | ({"Content-Encoding": "gzip"} if reply.gzip else {}) | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send(self, reply, body):
        data = json.dumps(body) if isinstance(body, dict | list) else body
        data = data.encode() if isinstance(data, str) else data
        self.server.traffic.append((*self._request, data, "application/json"))
        if reply.gzip:
            data = b"".join(_compressed([data]))
        self._start(reply, {"Content-Type": "application/json", "Content-Length": len(data)})
        self.wfile.write(data)

    def _stream(self, reply, chunks, content_type):
        self.server.traffic.append((*self._request, b"".join(chunks), content_type))
        self._start(reply, {"Content-Type": content_type, "Transfer-Encoding": "chunked"})
        for chunk in _compressed(chunks) if reply.gzip else chunks:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            if reply.cut_stream:
                self.close_connection = True
                return
            if reply.chunk_delay:
                time.sleep(reply.chunk_delay)
        self.wfile.write(b"0\r\n\r\n")


def _compressed(chunks):
    gzip = zlib.compressobj(wbits=31)
    for chunk in chunks:
        yield gzip.compress(chunk) + gzip.flush(zlib.Z_SYNC_FLUSH)
    yield gzip.flush()
