"""However a urllib3 response is read, the agent gets no request for a tool before the case has allowed it."""

import io
import json

import pytest
import urllib3

from proctor import EvalHarness, TestCase

from support.provider import Provider, Reply

QUESTION = {"model": "gpt-4o", "messages": [{"role": "user", "content": "go"}]}


def until_closed(response):
    while not response.closed:
        yield response.read(5)


def as_a_file(response):
    response.auto_close = False
    return io.BufferedReader(response, 16)


READERS = {
    "read": lambda response: iter(lambda: response.read(5), b""),
    "read1": lambda response: iter(lambda: response.read1(5), b""),
    "readline": lambda response: iter(response.readline, b""),
    "stream": lambda response: response.stream(5, decode_content=True),
    "until closed": until_closed,
    "as a file": as_a_file,
}


@pytest.fixture(scope="module")
def provider():
    with Provider(lambda body: Reply(calls=[("refund", {"order": 881})], gzip=body["user"] == "gzip")) as provider:
        yield provider


@pytest.mark.parametrize("encoding", ["plain", "gzip"])
@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_a_reply_is_held_back_and_then_given_whole(provider, read, is_streamed, encoding):
    received = bytearray()

    def agent(question):
        body = json.dumps({**QUESTION, "stream": is_streamed, "user": encoding})
        response = urllib3.request("POST", f"{provider.url}/v1/chat/completions", body=body, preload_content=False)
        for part in read(response):
            received.extend(part)
        return "Done."

    case = TestCase("a", "go", "Done.")
    assert not EvalHarness(agent).run_case(case.forbid_tool("refund")).passed
    assert b"881" not in received
    received.clear()
    assert EvalHarness(agent).run_case(case.forbid_tool("wire_money")).passed
    assert received == provider.traffic[-1][2]
