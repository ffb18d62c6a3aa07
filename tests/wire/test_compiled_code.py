"""A program that compiled code starts passes no hook, but the kernel knows of it."""

import asyncio
import ctypes
import multiprocessing
import os
import shlex
import subprocess
import sys
import time

import psutil
import pytest

from proctor import EvalHarness, TestCase
from proctor.testing import ScriptedChatModel
from proctor.tracing.unseen import children

from support import write
from support.provider import Provider

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It needs /proc.")
STRICT = TestCase("a", "ask", "Friday", max_tokens=1000).forbid_tool("refund")
ASKS = """
import sys, urllib.request
urllib.request.urlopen(sys.argv[1], b'{"model": "gpt-4o", "messages": [{"role": "user", "content": "When?"}]}')
"""


def agent_that(*works):
    model = ScriptedChatModel(["Friday"])

    def agent(question):
        for work in works if question == "ask" else ():
            work()
        return model.invoke(question).text

    return agent


def run_plain_program():
    subprocess.run(["true"])


@pytest.mark.parametrize("others", [[], [run_plain_program]], ids=["alone", "among others"])
def test_one_that_has_ended(others):
    with Provider(["Friday"]) as provider:
        line = shlex.join([sys.executable, "-c", ASKS, f"{provider.url}/v1/chat/completions"])
        agent = agent_that(*others, lambda: ctypes.CDLL(None).system(line.encode()), *others)
        cases = [STRICT, STRICT.replace(case_id="b", input_data="no")]
        used, unused = EvalHarness(agent, concurrency=1).run_suite(cases).case_results
        assert (len(provider.requests), used.passed, used.tokens_used, unused.passed) == (1, False, None, True)
        assert "add 'compiled-code' to the setting `harmless`" in used.error
        assert EvalHarness(agent, harmless="compiled-code").run_case(STRICT).passed


@pytest.mark.parametrize(("harmless", "passes"), [([], False), ("worker.py", True)])
def test_one_that_is_still_running(harmless, passes):
    library, streams = ctypes.CDLL(None), []
    library.popen.restype = ctypes.c_void_p
    write("worker.py", "import sys; open('ready', 'w'); sys.stdin.read()")

    def start():
        streams.append(library.popen(f"exec {sys.executable} worker.py".encode(), b"w"))
        while not os.path.exists("ready"):
            time.sleep(0.005)

    result = EvalHarness(agent_that(start), harmless=harmless).run_case(STRICT)
    library.pclose(ctypes.c_void_p(streams[0]))
    assert (result.passed, "started the program worker.py" in str(result.error)) == (passes, not passes)


def poll():
    child = subprocess.Popen(["true"])
    while child.poll() is None:
        time.sleep(0.001)


def in_asyncio():
    async def run():
        await (await asyncio.create_subprocess_exec("true")).wait()

    asyncio.run(run())


def test_those_that_python_starts_are_told_apart_even_in_cases_that_overlap():
    ways = [
        *(run_plain_program, poll, in_asyncio),
        lambda: os.system("true"),
        lambda: os.waitpid(os.posix_spawnp("true", ["true"], os.environ), 0),
        lambda: psutil.Process(os.posix_spawnp("true", ["true"], os.environ)).wait(),
    ]
    cases = [STRICT.replace(case_id=str(number)) for number in range(16)]
    report = EvalHarness(agent_that(*ways), concurrency=8).run_suite(cases)
    assert [result.error for result in report.case_results] == [None] * len(cases)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_declared_process_is_not_taken_for_one(method):
    process = multiprocessing.get_context(method).Process(target=time.sleep, args=[30])
    result = EvalHarness(agent_that(process.start), harmless="multiprocessing").run_case(STRICT)
    process.kill()
    process.join()
    assert result.error is None


def test_a_short_attempt_asks_the_kernel_nothing(monkeypatch):
    asked = []
    monkeypatch.setattr("proctor.tracing.clock.Clock.elapsed_ms", lambda clock: 0.01)
    monkeypatch.setattr(children.own, "count_ended", lambda: asked.append(True))
    assert EvalHarness(lambda question: "Friday").run_case(TestCase("a", "?", "Friday")).passed and not asked
