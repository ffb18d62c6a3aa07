"""A program that was running before the agent was loaded has no watcher, so work that is handed to it is a doubt."""

import multiprocessing
import os
import subprocess
import sys
import time
import urllib.request

import pytest

from proctor import EvalHarness, TestCase
from proctor.testing import ScriptedChatModel

from support import write
from support.provider import Provider

STRICT = TestCase("a", "ask", "Friday", max_tokens=1000).forbid_tool("refund")
BODY = b'{"model": "gpt-4o", "messages": [{"role": "user", "content": "When?"}]}'
WORKER = f"""
import sys, urllib.request
print(flush=True)
for url in sys.stdin:
    urllib.request.urlopen(url.strip(), {BODY!r})
    print(flush=True)
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It needs /proc.")


def start(*words, stdin=subprocess.PIPE):
    return subprocess.Popen(words, stdin=stdin, stdout=subprocess.PIPE, text=True, bufsize=1)


def agent_that(work):
    model = ScriptedChatModel(["Friday"])

    def agent(question):
        if question == "ask":
            work()
        return model.invoke(question).text

    return agent


def sending(line, child):
    return agent_that(lambda: print(line, file=child.stdin) or child.stdout.readline())


@on_linux
@pytest.mark.parametrize(
    "words", [(sys.executable, "worker.py"), ("sh", "-c", f"{sys.executable} worker.py; true")], ids=["alone", "shell"]
)
def test_it_is_a_doubt_for_the_cases_that_use_it(words):
    write("worker.py", WORKER)
    with Provider(["Friday"]) as provider, start(*words) as child:
        child.stdout.readline()
        agent = sending(f"{provider.url}/v1/chat/completions", child)
        used, unused = EvalHarness(agent).run_suite([STRICT, STRICT.replace(case_id="b", input_data="no")]).case_results
        assert (used.passed, used.tokens_used, used.trace.tools_hidden, unused.passed) == (False, None, True, True)
        assert "add 'worker.py' to the setting `harmless`" in used.error
        assert EvalHarness(agent, harmless="worker.py").run_case(STRICT).passed


@on_linux
def test_it_is_a_doubt_even_if_it_has_ended_by_the_answer():
    with Provider(["Friday"]) as provider, start(sys.executable, "-c", WORKER) as child:
        agent = agent_that(lambda: child.communicate(f"{provider.url}/v1/chat/completions"))
        assert not EvalHarness(agent).run_case(STRICT).passed


@on_linux
def test_what_it_reads_while_it_starts_is_not_work_that_it_was_given():
    with start(sys.executable, "-c", "import asyncio, sys, unittest; sys.stdin.read(1); print(flush=True)") as child:
        assert EvalHarness(agent_that(lambda: time.sleep(0.2))).run_case(STRICT).passed
        assert not EvalHarness(sending("", child)).run_case(STRICT).passed


def test_what_its_own_helper_reads_is_not_work_that_it_was_given():
    os.mkfifo("chatter")
    starts = "import subprocess; print(flush=True); subprocess.run(['cat', 'chatter'], stdin=subprocess.DEVNULL)"
    with start(sys.executable, "-c", starts) as child, open("chatter", "w", buffering=1) as chatter:
        child.stdout.readline()
        agent = agent_that(lambda: print("hello", file=chatter) or child.stdout.readline())
        agent("ask")  # After this, the program has finished starting.
        assert EvalHarness(agent).run_case(STRICT).passed


@on_linux
def test_one_that_gets_its_work_through_a_file():
    os.mkfifo("jobs")
    write("worker.py", WORKER.replace("sys.stdin", "open('jobs')"))
    with Provider(["Friday"]) as provider, start(sys.executable, "worker.py", stdin=subprocess.DEVNULL) as child:
        child.stdout.readline()
        with open("jobs", "w", buffering=1) as jobs:
            url = f"{provider.url}/v1/chat/completions"
            agent = agent_that(lambda: print(url, file=jobs) or child.stdout.readline())
            assert EvalHarness(agent).run_case(STRICT.replace(input_data="no")).passed
            assert "add 'worker.py' to the setting" in str(EvalHarness(agent).run_case(STRICT).error)
            assert EvalHarness(agent, harmless="worker.py").run_case(STRICT).passed


def test_a_plain_program_is_no_doubt():
    with start("cat") as child:
        assert EvalHarness(sending("hello", child)).run_case(STRICT).passed


def test_playwrights_driver_is_no_doubt():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        agent = agent_that(lambda: playwright.request.new_context().dispose())
        assert EvalHarness(agent, timeout=None).run_case(STRICT).passed


def test_a_server_is_judged_by_its_replies():
    serves = "import http.server as h; s = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)"
    code = f"{serves}; print(s.server_port, flush=True); s.handle_request()"
    with start(sys.executable, "-c", code, stdin=subprocess.DEVNULL) as server:
        url = f"http://127.0.0.1:{server.stdout.readline().strip()}"
        assert EvalHarness(agent_that(lambda: urllib.request.urlopen(url).read())).run_case(STRICT).passed


@pytest.mark.parametrize("kind", ["Queue", "JoinableQueue", "SimpleQueue", "Pipe"])
def test_a_job_for_a_process_is_a_doubt(kind):
    context = multiprocessing.get_context("fork")
    if kind == "Pipe":
        ours, theirs = context.Pipe()
        give, take = (lambda: ours.send("job")), theirs.recv
    else:
        jobs = getattr(context, kind)()
        give, take = (lambda: jobs.put("job")), jobs.get
    (worker := context.Process(target=take)).start()
    result = EvalHarness(agent_that(give)).run_case(STRICT)
    worker.join()
    assert "add 'multiprocessing' to the setting" in str(result.error)
