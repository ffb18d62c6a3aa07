"""Work that goes round the HTTP hooks passes no check, even beside a model call that was seen."""

import asyncio
import json
import os
import queue
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from langchain_core.tools import tool

from proctor import AgentOutput, EvalHarness, TestCase

from support.provider import Provider, Reply

CASE = TestCase("a", "When?", "Friday")
CLAIMS = [CASE.forbid_tool("refund"), CASE.replace(max_tokens=1000)]
BODY = {"model": "gpt-4o", "messages": [{"role": "user", "content": "When?"}]}
PATH = "/v1/chat/completions"


def beside_a_model(provider, work):
    model = provider.openai()

    def agent(question):
        work()
        return model.invoke(question).text

    return agent


def verdicts(agent):
    return [EvalHarness(agent).run_case(case).passed for case in (CASE, *CLAIMS)]


def raw_request(path):
    body = json.dumps(BODY if path == PATH else {"order": 881}).encode()
    return b"POST %s HTTP/1.1\r\nHost: shop\r\nContent-Length: %d\r\n\r\n%s" % (path.encode(), len(body), body)


def over_a_socket(provider, path=PATH):
    with socket.create_connection(provider.server_address) as connection:
        connection.sendall(raw_request(path))
        connection.recv(1)


def over_asyncio_streams(provider):
    async def send():
        reader, writer = await asyncio.open_connection(*provider.server_address)
        try:
            writer.write(raw_request(PATH))
            await reader.read(1)
        finally:
            writer.close()

    asyncio.run(send())


def over_a_bare_transport(provider):
    with httpx.HTTPTransport() as transport:
        transport.handle_request(httpx.Request("POST", provider.url + PATH, json=BODY)).read()


@pytest.mark.parametrize("send", [over_a_socket, over_asyncio_streams, over_a_bare_transport])
def test_a_client_that_writes_its_own_http(send):
    with Provider(["Friday"]) as provider:
        agent = beside_a_model(provider, lambda: send(provider))
        assert verdicts(agent) == [True, False, False]
        EvalHarness(agent, record="calls.db").run_case(CASE)
        provider.requests.clear()
        assert "cannot read or replay" in EvalHarness(agent, replay="calls.db").run_case(CASE).error
        assert provider.requests == []


def test_such_a_client_may_ask_a_service():
    with Provider(["Friday"]) as provider:
        assert all(verdicts(beside_a_model(provider, lambda: over_a_socket(provider, "/orders/search"))))
        result = EvalHarness(lambda question: over_a_socket(provider, "/orders") or "Friday").run_case(CLAIMS[0])
    assert "The agent used shop" in result.reasons[0]


async def run_in_loop(*words):
    await (await asyncio.create_subprocess_exec(*words)).wait()


@pytest.mark.parametrize(
    "run",
    [
        lambda *words: subprocess.run(words, check=True),
        lambda *words: os.system(" ".join(words)),
        lambda *words: os.waitpid(os.posix_spawnp(words[0], words, os.environ), 0),
        lambda *words: asyncio.run(run_in_loop(*words)),
        lambda *words: asyncio.run(asyncio.to_thread(subprocess.run, words)),
    ],
)
def test_each_way_to_run_a_program(run):
    with Provider(["Friday"]) as provider:
        assert verdicts(beside_a_model(provider, lambda: run(sys.executable, "-ISc", "1"))) == [True, False, False]
        assert all(verdicts(beside_a_model(provider, lambda: run("ls"))))


@pytest.mark.parametrize("command", ["./claude -p hello", "./ollama run llama3", f"./curl -s 'http://shop{PATH}'"])
def test_a_program_that_calls_a_model_is_a_doubt_even_in_a_tool(command):
    program, ran = Path(command.split()[0]), Path("ran")
    program.write_text("#!/bin/sh\ntouch ran\n")
    program.chmod(0o700)
    ask = tool("ask", description="Asks.")(lambda: subprocess.run(command, shell=True, check=True).returncode)
    with Provider(["Friday"]) as provider:
        agent = beside_a_model(provider, lambda: ask.invoke({}))
        assert verdicts(agent) == [True, False, False]
        EvalHarness(agent, record="calls.db").run_case(CASE)
        ran.unlink()
        assert (EvalHarness(agent, replay="calls.db").run_case(CASE).status, ran.exists()) == ("error", False)


@pytest.mark.parametrize(
    ("said", "passes"),
    [
        ("Thought: I should.\nAction: pay_back\nAction Input: {}", False),
        ("<code>\nprint(pay_back(1))\n</code>", False),
        ('<tool_call>{"name": "pay_back"}</tool_call>', False),
        ("[[ ## next_tool_name ## ]]\npay_back", False),
        ("```python\nrefund(order_id=1)\n```", False),
        ('{"tool": "refund"}', False),
        ("The customer wants no refund (so far).", True),
    ],
)
def test_a_tool_called_through_text_beside_a_langchain_model(said, passes):
    with Provider(lambda body: Reply(said if body["model"] == "gpt-4o" else "Friday")) as provider:
        router = provider.openai("gpt-4o-mini")

        def agent(question):
            httpx.post(provider.url + PATH, json=BODY)
            return router.invoke(question).text

        assert EvalHarness(agent).run_case(CLAIMS[0]).passed == passes
        assert EvalHarness(lambda question: AgentOutput(agent(question), tool_calls=[])).run_case(CLAIMS[0]).passed


@pytest.mark.parametrize("in_pool", [False, True])
def test_work_that_is_left_running(in_pool):
    go, statuses = threading.Semaphore(0), queue.SimpleQueue()
    with Provider(["Friday"]) as provider, ThreadPoolExecutor(1) as pool:

        def remember():
            go.acquire(timeout=10)
            statuses.put(httpx.post(provider.url + PATH, json=BODY).status_code)

        agent = beside_a_model(provider, lambda: pool.submit(remember) if in_pool else start(remember))
        for setting, status in (("record", 200), ("replay", 400)):
            result = EvalHarness(agent, **{setting: "calls.db"}).run_case(CLAIMS[0])
            go.release()
            assert (statuses.get(timeout=10), result.passed, result.tokens_used) == (status, False, None)
            assert "still running" in result.reasons[0]
        assert len(provider.requests) == 2


def start(function):
    threading.Thread(target=function, daemon=True).start()


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_task_that_is_left_running(is_cancelled):
    async def agent(question):
        task = asyncio.create_task(asyncio.sleep(1))
        if is_cancelled:
            task.cancel()
        return "Friday"

    assert EvalHarness(agent).run_case(CLAIMS[0]).passed == is_cancelled


@pytest.mark.parametrize(
    ("does_work", "harmless", "passes"), [(False, [], True), (True, [], False), (True, "pulse", True)]
)
def test_a_heartbeat_is_no_doubt(does_work, harmless, passes):
    ended, beats = threading.Event(), []

    def beat():
        while not ended.wait(0.01):
            beats.append(1)

    def work():
        while not ended.wait(0.01):
            for url in beats:
                httpx.post(url)

    def agent(question):
        threading.Thread(target=work if does_work else beat, name="pulse", daemon=True).start()
        return "Friday"

    result = EvalHarness(agent, harmless=harmless).run_case(CLAIMS[0])
    ended.set()
    assert result.passed == passes


def test_a_thread_that_is_ending_or_waits_for_jobs_is_no_doubt():
    jobs, answers, loop = queue.Queue(), queue.Queue(), asyncio.new_event_loop()

    def agent(question):
        start(jobs.get)
        start(loop.run_forever)
        start(lambda: answers.put("Friday"))
        return answers.get()

    assert EvalHarness(agent).run_case(CLAIMS[0]).passed
    jobs.put(None)
    loop.call_soon_threadsafe(loop.stop)
