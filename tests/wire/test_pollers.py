"""A daemon thread may outlive the answer if nothing that its code can reach could call a model or a tool."""

import asyncio
import json
import os
import queue
import threading
from pathlib import Path

import httpx
import pytest
from langchain_core.runnables.config import ContextThreadPoolExecutor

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


def count_seconds():
    import time

    return time.time()


SETTINGS = Settings()
SEND = CLIENT.post
POLLS = {
    "a file": lambda: SETTINGS.reload(),
    "an address": lambda: CLIENT.get("http://shop/health").json(),
    "a heartbeat": lambda: CLIENT.post("http://shop/heartbeat"),
    "a clock that is imported": count_seconds,
    "a cache": SETTINGS.values.clear,
    "a count": lambda: print(len(SETTINGS.values)),
}
WORKS = {
    "a model": lambda: MODEL.invoke("Sum it up."),
    "a model that is passed on": lambda: ask(SETTINGS),
    "a listener": lambda: SETTINGS.tell(),
    "a stream": lambda: list(CHUNKS),
    "a post": lambda: CLIENT.post("http://shop/v1/chat/completions"),
    "a post beside a heartbeat": lambda: CLIENT.post("http://shop/heartbeat") and CLIENT.post("http://shop/settle"),
    "a post by another name": lambda: SEND("http://shop/settle"),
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


def passes_after(start):
    def agent(question):
        start()
        return "Friday"

    return EvalHarness(agent).run_case(CASE).passed


@pytest.mark.parametrize("name", ["a count", "a model"])
def test_a_timer_is_judged_by_its_function(name):
    timer = threading.Timer(30, (POLLS | WORKS)[name])
    timer.daemon = True
    passed = passes_after(timer.start)
    timer.cancel()
    assert passed == (name in POLLS)


def test_a_job_that_was_taken_off_its_list():
    taken, ended = threading.Event(), threading.Event()
    jobs = [lambda: taken.set() or ended.wait(30) or MODEL.invoke("Sum it up.")]
    thread = threading.Thread(target=lambda: jobs.pop()(), daemon=True)
    passed = passes_after(lambda: thread.start() or taken.wait(30))
    ended.set()
    assert not passed


def test_a_job_in_langchains_pool():
    ended = threading.Event()
    with ContextThreadPoolExecutor(1) as pool:
        passed = passes_after(lambda: pool.submit(ended.wait, 30))
        ended.set()
    assert not passed


def test_a_job_for_another_threads_loop():
    loop, ended = asyncio.new_event_loop(), asyncio.Event()
    thread = threading.Thread(target=loop.run_until_complete, args=[ended.wait()])
    thread.start()
    waited = passes_after(lambda: asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result())
    left = passes_after(lambda: asyncio.run_coroutine_threadsafe(ended.wait(), loop))
    loop.call_soon_threadsafe(ended.set)
    thread.join()
    loop.close()
    assert (waited, left) == (True, False)
