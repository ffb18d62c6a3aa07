"""Small real runs for the viewer to show."""

import contextlib
import threading
from pathlib import Path

from proctor import AgentOutput, TestCase
from proctor.config.suite import Suite
from proctor.runs.lifecycle import Run

from .runs import wait_until

RUNS = Path(".proctor/runs")
WORDS = ["one", "two", "three", "four"]


def cases_of(words):
    return [TestCase(word, word, word.upper()) for word in words]


def shouter(wrong=(), tokens=100):
    return lambda word: AgentOutput("?" if word in wrong else word.upper(), input_tokens=tokens, output_tokens=0)


def make_run(folder, wrong=(), *, words=WORDS, cases=None, tokens=100, **settings):
    """Of the suite `shout`, in which an attempt costs a dollar for each 1,000 tokens."""
    usual = {"name": "shout", "agent": shouter(wrong, tokens), "pricing": {"input": 1, "output": 1}}
    return Run(Suite.parse(usual | settings, "test"), cases or cases_of(words), out=RUNS / folder).execute()


@contextlib.contextmanager
def going(start):
    """Calls `start(agent)` on a thread. Gives a function that lets the agent answer so many more times."""
    allowed = threading.Semaphore(0)

    def agent(word):
        allowed.acquire()
        return shouter(["two"])(word)

    thread = threading.Thread(target=start, args=[agent])
    thread.start()
    try:
        wait_until(lambda: list(RUNS.rglob(".lock")))
        yield allowed.release
    finally:
        allowed.release(1000)
        thread.join()
