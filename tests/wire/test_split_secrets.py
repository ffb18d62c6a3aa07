"""A secret that a stream gives in parts, none of which a mask would find."""

import base64
import contextlib
import json
import sqlite3
import struct
import zlib

import httpx
import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from proctor import EvalHarness, TestCase
from proctor.store.recording import Recording

from support.provider import Provider, Reply

CASE = TestCase("a", "Hello", "Done")


def events(*deltas):
    return "".join(f"data: {json.dumps({'choices': [each]})}\n\n" for each in deltas) + "data: [DONE]\n\n"


def frame(payload):
    header = b"\x0b:event-type\x07\x00\x05chunk"
    body = json.dumps({"bytes": base64.b64encode(json.dumps(payload).encode()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(header) + len(body), len(header))
    message = prelude + zlib.crc32(prelude).to_bytes(4) + header + body
    return message + zlib.crc32(message).to_bytes(4)


def stream_of(kind, parts):
    """The path to ask, and the reply."""
    if kind == "array":
        body = [{"candidates": [{"content": {"parts": [{"text": part}]}}]} for part in parts]
        return "/v1beta/models/gemini-2.5-flash:streamGenerateContent", Reply(body=body)
    if kind == "frames":
        body = b"".join(frame({"generation": part}) for part in parts)
        headers = {"content-type": "application/vnd.amazon.eventstream"}
        return "/model/meta.llama3/invoke-with-response-stream", Reply(body=body, headers=headers)
    if kind == "thinking":
        deltas = [{"index": 0, "delta": {"reasoning_content": part}} for part in ("Hm. " * 200, *parts)]
    else:
        deltas = [{"index": index, "delta": {"content": part if index else "-"}} for part in parts for index in (0, 1)]
    return "/v1/chat/completions", Reply(body=events(*deltas), headers={"content-type": "text/event-stream"})


def recorded_text():
    with contextlib.closing(Recording("calls.db", offline=True)) as recording:
        with contextlib.closing(sqlite3.connect("calls.db")) as database:
            names = [name for (name,) in database.execute("SELECT name FROM pieces")]
        return b"".join(map(recording._read_piece, names)).decode()


def record(kind, parts, then=lambda: None):
    path, reply = stream_of(kind, parts)
    with Provider(lambda body: reply) as provider:

        def agent(text):
            messages = [{"role": "user", "content": text}]
            body = {"model": "gpt-4o", "messages": messages, "contents": [{"parts": [{"text": text}]}]}
            httpx.post(provider.url + path, json=body).raise_for_status()
            then()
            return "Done"

        report = EvalHarness(agent, record="calls.db").run_suite([CASE])
        assert report.passed == 1
        return EvalHarness(agent, replay="calls.db").run_case(CASE)


@pytest.mark.parametrize("kind", ["thinking", "choices", "array", "frames"])
def test_such_a_reply_is_not_recorded(kind, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "made-up-first-half-0815")
    assert record(kind, ["made-up-first", "-half-0815"]).cause == "replay_miss"
    assert "half-0815" not in recorded_text()
    assert record(kind, ["made-up-first", "-words"]).passed


@pytest.mark.parametrize("kind", ["thinking", "choices", "array", "frames"])
def test_it_is_removed_if_its_key_is_loaded_later(kind, monkeypatch):
    parts = [f"made-up-late-{kind}", "-half-4711"]
    assert record(kind, parts, lambda: monkeypatch.setenv("LATE_KEY", "".join(parts))).cause == "replay_miss"
    assert "half-4711" not in recorded_text() and '"status"' not in recorded_text()


class Caller(BaseChatModel):
    """It streams the arguments of two calls in turn."""

    _llm_type = "local"

    def _generate(self, messages, stop=None, run_manager=None):
        raise NotImplementedError

    def _stream(self, messages, stop=None, run_manager=None):
        for part in ('{"key": "', "made-up-first", "-half-0815", '"}'):
            calls = [{"index": 0, "args": part}, {"index": 1, "args": " "}]
            yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=calls))


def test_calls_that_take_turns_in_a_stream_are_masked(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "made-up-first-half-0815")
    model = Caller()
    EvalHarness(lambda text: len(list(model.stream(text))), record="calls.db").run_case(CASE)
    assert "[secret:SHOP_KEY]" in recorded_text() and "half-0815" not in recorded_text()
