"""A daemon thread may outlive the answer if nothing that its code can reach could call a model or a tool."""

import json
import os
import queue
import threading
from pathlib import Path

import httpx
import pytest

from proctor import EvalHarness, TestCase
from proctor.testing import ScriptedChatModel

CASE = TestCase("a", "When?", "Friday").forbid_tool("refund")
MODEL = ScriptedChatModel(["Friday"])
CLIENT = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200, json={})))
JOBS = queue.Queue()
CHUNKS = MODEL.stream("Sum it up.")


def refund():
    return "refunded"


def ask(holder):
    return holder.model.invoke("Sum it up.")


class Settings:
    def __init__(self):
        self.path, self.values, self.model, self.lock = Path("settings.json"), {}, MODEL, threading.Lock()
        self.listeners = [lambda: MODEL.invoke("It has changed.")]

    def reload(self):
        with self.lock:
            if os.path.exists(self.path) and os.stat(self.path).st_size:
                self.values = json.loads(self.path.read_text())

    def tell(self):
        for listener in self.listeners:
            listener()


SETTINGS = Settings()
POLLS = {
    "a file": lambda: SETTINGS.reload(),
    "an address": lambda: CLIENT.get("http://shop/health").json(),
    "a count": lambda: print(len(SETTINGS.values)),
}
WORKS = {
    "a model": lambda: MODEL.invoke("Sum it up."),
    "a model that is passed on": lambda: ask(SETTINGS),
    "a listener": lambda: SETTINGS.tell(),
    "a stream": lambda: list(CHUNKS),
    "a post": lambda: CLIENT.post("http://shop/v1/chat/completions"),
    "a program": lambda: os.system("llm"),
    "a tool": lambda: refund(),
    "a job": lambda: JOBS.get_nowait()(),
    "an import": lambda: __import__("asks"),
}


@pytest.mark.parametrize("name", [*POLLS, *WORKS])
def test_what_it_would_do_next_decides(name):
    ended, step = threading.Event(), (POLLS | WORKS)[name]

    def poll():
        while not ended.wait(30):
            step()

    def agent(question):
        threading.Thread(target=poll, daemon=True).start()
        return "Friday"

    result = EvalHarness(agent).run_case(CASE)
    ended.set()
    assert result.passed == (name in POLLS)
