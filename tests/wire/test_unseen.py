"""What cannot be seen passes no check. Threads are followed."""

import asyncio
import json
import multiprocessing
import queue
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar

import httpx
import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool

from proctor import AgentOutput, EvalHarness, TestCase
from proctor.testing import ScriptedChatModel

from support.provider import Provider, Reply
from support.sdk_agents import openai_loop

CASE = TestCase("a", "When?", "Friday")
CLAIMS = [CASE.forbid_tool("refund"), CASE.expect_no_tools(), CASE.replace(max_tool_calls=5), CASE.replace(max_steps=5)]


def asker(provider):
    client = provider.openai_client()

    def ask(question):
        messages = [{"role": "user", "content": question}]
        return client.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message.content

    return ask


def reasons(agent, cases=CLAIMS):
    """Why each fails, which each must. The plain case passes."""
    harness = EvalHarness(agent)
    assert harness.run_case(CASE).passed
    return [harness.run_case(case).reasons[0] for case in cases]


def test_a_model_that_is_offered_no_tools_may_call_them_through_text():
    with Provider(["Friday"]) as provider:
        ask = asker(provider)
        assert all("through text or code" in each and "tool_calls=[...]" in each for each in reasons(ask))
        declared = EvalHarness(lambda question: AgentOutput(ask(question), tool_calls=[]))
        offered = EvalHarness(openai_loop(provider, print))
        assert all(harness.run_case(case).passed for case in CLAIMS for harness in (declared, offered))
        assert EvalHarness(lambda question: AgentOutput(ask(question), steps=1)).run_case(CLAIMS[-1]).passed


def through_httpx(url):
    return httpx.post(f"{url}/ask", json={}).json()["answer"]


def through_urllib(url):
    return json.load(urllib.request.urlopen(f"{url}/ask", b"{}"))["answer"]


def through_a_program(url):
    return subprocess.check_output([sys.executable, "-SIc", "print('Friday')"], text=True).strip()


def through_a_child(url):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(str, ["Friday"])


@pytest.mark.parametrize("ask", [through_httpx, through_urllib, through_a_program, through_a_child])
def test_a_function_that_asked_something_else_shows_no_absence(ask):
    with Provider([Reply(body={"answer": "Friday"})]) as provider:
        assert all("The agent used" in each for each in reasons(lambda question: ask(provider.url)))


def test_what_a_traced_tool_asks_is_no_doubt():
    with Provider([Reply(body={"answer": "Friday"})]) as provider:
        look = tool("look", description="Looks.")(lambda: through_httpx(provider.url))
        assert EvalHarness(lambda question: look.invoke({})).run_case(CLAIMS[0]).passed


def over_urllib(provider):
    body = json.dumps({"model": "gpt-4o", "messages": []}).encode()
    urllib.request.urlopen(f"{provider.url}/v1/chat/completions", body).close()


def over_a_websocket(provider):
    from websockets.sync.client import connect
    from websockets.sync.server import serve

    with serve(lambda socket: provider.requests.extend(socket), "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with connect(f"ws://127.0.0.1:{server.socket.getsockname()[1]}/v1/responses", proxy=None) as socket:
            socket.send("{}")


def over_grpc(provider):
    import grpc

    handler = grpc.unary_unary_rpc_method_handler(lambda request, context: provider.requests.append(request) or b"")
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("ai", {"GenerateContent": handler})]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
            channel.unary_unary("/ai/GenerateContent")(b"")
    finally:
        server.stop(None).wait()


@pytest.mark.parametrize("send", [over_urllib, over_a_websocket, over_grpc])
def test_a_model_call_that_cannot_be_read_passes_no_check_and_is_not_replayed(send):
    with Provider(["Friday"]) as provider:
        model = provider.openai()

        def agent(question):
            send(provider)
            return model.invoke(question).text

        assert all("cannot read or replay" in each for each in reasons(agent, CLAIMS[:1]))
        result = EvalHarness(agent, record="calls.db").run_case(CASE.replace(max_tokens=1000))
        assert (result.passed, result.tokens_used, result.spend.tokens) == (False, None, 110)
        provider.requests.clear()
        assert EvalHarness(agent, replay="calls.db").run_case(CASE).status == "error"
        assert provider.requests == []


@pytest.mark.parametrize("name", ["refund", "refundOrder", "refund_orders", "refnud_order"])
@pytest.mark.parametrize("client", ["openai", "anthropic"])
def test_a_forbidden_name_that_is_nearly_a_tool_is_refused(name, client):
    tools = [tool(each, description="A tool.")(lambda: "x") for each in ("refund_order", "get_order")]
    with Provider(["Friday"]) as provider:
        harness = EvalHarness(lambda question: getattr(provider, client)().bind_tools(tools).invoke(question).text)
        result = harness.run_case(CASE.forbid_tool(name))
        assert (result.status, result.error.endswith("Did you mean 'refund_order'?")) == ("scorer_error", True)
        assert harness.run_case(CASE.forbid_tool("refund_order").forbid_tool("cancel_order")).passed


def test_it_is_refused_on_the_wire_too():
    with Provider(["Friday"]) as provider:
        result = EvalHarness(openai_loop(provider, print)).run_case(CASE.forbid_tool("getOrder"))
    assert "Did you mean 'get_order'?" in result.error


POOL = ThreadPoolExecutor(2)


def in_pool(ask):
    return lambda question: "".join(POOL.map(ask, [question] * 2))


def in_threads(ask):
    def agent(question):
        answers = []
        threads = [threading.Thread(target=lambda: answers.append(ask(question))) for _ in range(2)]
        for step in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                step(thread)
        return "".join(answers)

    return agent


def in_executors(ask):
    async def agent(question):
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(None, ask, question) + await loop.run_in_executor(POOL, ask, question)

    return agent


@pytest.mark.parametrize("spread", [in_pool, in_threads, in_executors])
@pytest.mark.parametrize("uses_sdk", [False, True])
def test_the_attempt_follows_the_agent_into_threads(spread, uses_sdk):
    cases = [TestCase(f"c{n}", "x" * n, "x" * 2 * n) for n in range(1, 9)]
    with Provider(lambda body: Reply(text := body["messages"][0]["content"], tokens=(len(text), 0))) as provider:
        model = provider.openai()
        agent = spread(asker(provider) if uses_sdk else lambda question: model.invoke(question).text)
        for setting in ("record", "replay"):
            results = EvalHarness(agent, concurrency=8, **{setting: "calls.db"}).run_suite(cases).case_results
            assert [(each.passed, each.tokens_used) for each in results] == [(True, 2 * n) for n in range(1, 9)]
    assert len(provider.requests) == 16


def test_a_stop_in_a_thread_prints_nothing(monkeypatch):
    monkeypatch.setattr(threading, "excepthook", (unhandled := []).append)
    agent = in_threads(ScriptedChatModel(["Friday"]).invoke)
    assert (EvalHarness(agent).run_case(CASE.replace(max_steps=1)).status, unhandled) == ("over_budget", [])


def test_the_agents_own_variables_stay_behind():
    own = ContextVar("own", default="unset")

    def agent(question):
        own.set("set")
        return POOL.submit(own.get).result()

    assert EvalHarness(agent).run_case(TestCase("a", "?", "unset")).passed


class Worker:
    """One thread for every case. The first to need it starts it."""

    def __init__(self, ask):
        self.ask, self.jobs, self.lock = ask, queue.Queue(), threading.Lock()
        self.thread = threading.Thread(target=self.serve, daemon=True)

    def serve(self):
        for question, future in iter(self.jobs.get, None):
            try:
                future.set_result(self.ask(question))
            except Exception as error:
                future.set_exception(error)

    def __call__(self, question):
        with self.lock:
            if not self.thread.ident:
                self.thread.start()
        self.jobs.put((question, future := Future()))
        return future.result()


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("uses_sdk", [False, True])
def test_a_call_that_is_no_cases_makes_the_totals_at_least(concurrency, uses_sdk):
    local = ScriptedChatModel(["Friday"], model_name="gpt-4o")
    with Provider(["Friday"], delay=0.02) as provider:
        worker = Worker(openai_loop(provider, print) if uses_sdk else lambda question: local.invoke(question).text)
        graph = create_agent(local, [])

        def agent(question):
            graph.invoke({"messages": [question]})
            return worker(question)

        cases = [TestCase(f"c{n}", "When?", "Friday").forbid_tool("refund") for n in range(4)]
        report = EvalHarness(agent, concurrency=concurrency).run_suite(cases)
    assert report.uncounted_calls >= 3
    for result in report.case_results:
        is_whole = result.model_calls == 2 and result.tokens_used is not None
        assert is_whole or (result.tokens_used is None and "serves several cases" in result.reasons[0])


def test_such_a_call_is_not_sent_in_a_replay():
    with Provider(["Friday"]) as provider:
        worker = Worker(asker(provider))
        worker.thread.start()
        EvalHarness(worker, record="calls.db").run_case(CASE)
        result = EvalHarness(worker, replay="calls.db").run_case(CASE)
        assert (result.status, "cannot replay" in result.error, len(provider.requests)) == ("error", True, 1)
        assert worker("When?") == "Friday"


def test_a_pool_of_clients_in_a_queue_is_not_a_worker():
    clients = queue.Queue()
    with Provider(["Friday"], delay=0.01) as provider:
        for _ in range(2):
            clients.put(asker(provider))

        def agent(question):
            ask = clients.get()
            try:
                return ask(question)
            finally:
                clients.put(ask)

        cases = [TestCase(f"c{n}", "When?", "Friday", max_tokens=110) for n in range(6)]
        assert EvalHarness(agent, concurrency=4).run_suite(cases).passed == 6
