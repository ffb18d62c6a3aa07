"""A loopback server that speaks OpenAI's and Anthropic's protocols. Its request log is the truth for tokens."""

import itertools
import json
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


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


def call(name, **args):
    return Reply(calls=[(name, args)])


class Provider(ThreadingHTTPServer):
    """`script` is a function of the request's body, or a list indexed by the assistant messages so far."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, script, delay=0.0, per_second=None, burst=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.delay, self.per_second = script, delay, per_second
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.served, self.refused = [], [], 0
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

    def reply_to(self, body):
        self.requests.append(body)
        if not self._allows():
            return Reply("slow down", status=429, headers={"Retry-After": "1"})
        if callable(self.script):
            reply = self.script(body)
        else:
            turn = sum(message.get("role") == "assistant" for message in body.get("messages", []))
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
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.reply_to(body)
        calls = [
            (name, args if isinstance(args, str) else json.dumps(args), (*given, f"call_{next(self.server.ids)}")[0])
            for name, args, *given in reply.calls
        ]
        head = {"id": f"reply_{next(self.server.ids)}", "model": body["model"]}
        if reply.status != 200:
            self._send(reply, json.dumps({"error": {"message": reply.text, "type": "error"}}))
        elif self.path.endswith("/messages"):
            self._send(reply, json.dumps(head | _anthropic(reply, calls) | reply.extra))
        elif self.path.endswith("/responses"):
            self._send(reply, json.dumps(head | _responses(reply) | reply.extra))
        elif body.get("stream"):
            events = "".join(f"data: {json.dumps(head | chunk)}\n\n" for chunk in _chunks(reply, calls, body))
            self._send(reply, events + "data: [DONE]\n\n", "text/event-stream")
        else:
            self._send(reply, json.dumps(head | _completion(reply, calls, body) | reply.extra))

    def _send(self, reply, text, kind="application/json"):
        data = text.encode()
        self.send_response(reply.status)
        for name, value in {"Content-Type": kind, "Content-Length": len(data), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data[: data.index(b"\n\n") + 2] if reply.cut_stream else data)
        self.close_connection = reply.cut_stream


def _usage(reply):
    sent, received = reply.tokens
    return {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received, **reply.usage}


def _message(reply, calls):
    tool_calls = [
        {"index": index, "id": call_id, "type": "function", "function": {"name": name, "arguments": args}}
        for index, (name, args, call_id) in enumerate(calls)
    ]
    return {"role": "assistant", "content": reply.text, **({"tool_calls": tool_calls} if calls else {})}


def _finish(reply):
    return reply.finish or ("tool_calls" if reply.calls else "stop")


def _completion(reply, calls, body):
    choice = {"message": _message(reply, calls), "finish_reason": _finish(reply)}
    choices = [{"index": index, **choice} for index in range(body.get("n") or 1)]
    return {"object": "chat.completion", "created": 1, "choices": choices, "usage": _usage(reply)}


def _chunks(reply, calls, body):
    usage = {"usage": _usage(reply)}
    each = usage if reply.usage_on_every_chunk else {}
    yield {"choices": [{"index": 0, "delta": _message(reply, calls)}], **each}
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": _finish(reply)}], **each}
    if each or body.get("stream_options", {}).get("include_usage"):
        yield {"choices": [], **usage}


def _anthropic(reply, calls):
    content = [{"type": "text", "text": reply.text}] if reply.text else []
    content += [{"type": "tool_use", "id": id_, "name": name, "input": json.loads(args)} for name, args, id_ in calls]
    usage = {"input_tokens": reply.tokens[0], "output_tokens": reply.tokens[1], **reply.usage}
    stop = reply.finish or ("tool_use" if calls else "end_turn")
    return {"type": "message", "role": "assistant", "content": content, "stop_reason": stop, "usage": usage}


def responses_message(text, **more):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": f"msg_{len(text)}", "role": "assistant", "content": content, **more}


def _responses(reply):
    sent, received = reply.tokens
    usage = {"input_tokens": sent, "output_tokens": received, "total_tokens": sent + received}
    output = [responses_message(reply.text)]
    return {"object": "response", "created_at": 1, "status": "completed", "output": output, "usage": usage}
