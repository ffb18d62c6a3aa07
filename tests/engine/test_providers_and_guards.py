import threading
import time
from email.utils import formatdate

import httpx
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from proctor import AgentOutput, EvalHarness, TestCase
from proctor._util.failures import Failure, classify

from support import proctor, write
from support.agents import lookup
from support.provider import Provider, Reply, call
from support.runs import run_json, write_cases

SOON = {"retry-after-ms": "1"}


def in_turn(*replies):
    remaining = iter(replies)
    return lambda body: next(remaining)


def one(agent, **settings):
    return EvalHarness(agent, **settings).run_case(TestCase("a", "x", "hi"))


@pytest.mark.parametrize("client", ["openai", "anthropic"])
def test_passing_failures_are_tried_again(client):
    with Provider(in_turn(Reply(status=429, headers=SOON), Reply(status=503, headers=SOON), "hi")) as provider:
        result = one(getattr(provider, client)())
    assert (result.passed, result.retries, result.tokens_used) == (True, 2, 110)


def test_retry_after_is_honoured():
    times = []

    def script(body):
        times.append(time.monotonic())
        return "hi" if times[1:] else Reply(status=429, headers={"Retry-After": "1"})

    with Provider(script) as provider:
        assert one(provider.openai()).passed
    assert times[1] - times[0] >= 1


def test_tries_are_bounded_and_other_errors_get_none(nowhere):
    for status, requests in ((500, 3), (429, 3), (400, 1), (401, 1)):
        with Provider([Reply(status=status, headers=SOON)]) as provider:
            assert (one(provider.openai(), retries=2).status, len(provider.requests)) == ("error", requests)
    assert one(ChatOpenAI(base_url=nowhere, api_key="unused", max_retries=0), retries=1).retries == 1


@pytest.mark.parametrize("safe", [False, True])
def test_after_a_tool_has_run_only_if_it_is_safe_to_repeat(safe):
    lookup_1 = call("lookup", order_id=1)
    with Provider(in_turn(lookup_1, Reply(status=500, headers=SOON), lookup_1, "hi")) as provider:
        result = one(create_agent(provider.openai(), [lookup]), tools_safe_to_repeat=safe)
    assert (result.passed, result.tokens_used) == (safe, provider.tokens)
    assert result.cost_usd == pytest.approx(len(provider.served) * 0.00035)
    assert safe or "tools_safe_to_repeat" in result.error


def refusal(status, **headers):
    response = httpx.Response(status, headers=headers, request=httpx.Request("POST", "http://127.0.0.1"))
    return httpx.HTTPStatusError("refused", request=response.request, response=response)


def test_failures_are_told_apart():
    wrapped = RuntimeError("agent failed")
    wrapped.__cause__ = refusal(429, **{"Retry-After": "2"})
    assert classify(wrapped) == classify(ExceptionGroup("", [wrapped])) == Failure("rate_limit", 2)
    assert 50 < classify(refusal(503, **{"Retry-After": formatdate(time.time() + 60, usegmt=True)})).retry_after <= 60
    assert not classify(refusal(429, **{"Retry-After": "86400"})).is_transient
    assert [classify(error) for error in (ValueError("429"), SystemExit(500), refusal(404))] == [None] * 3


def test_the_number_in_flight_shrinks_under_rate_limits_and_grows_back():
    lock, inside, seen = threading.Lock(), [0], {}

    def agent(number):
        with lock:
            inside[0] += 1
            seen[number] = inside[0]
        try:
            if number < 150 and seen[number] > 3:
                raise refusal(429, **SOON)
            time.sleep(0.01)
            return number
        finally:
            with lock:
                inside[0] -= 1

    report = EvalHarness(agent, concurrency=20).run_suite(TestCase(n, n, n) for n in range(400))
    assert report.passed == 400
    assert 0 < report.retries < 150  # Without shrinking, 17 places would be refused for every 3 that are served.
    assert max(seen[number] for number in range(300, 400)) > 10


def test_no_case_is_lost_to_a_real_rate_limit():
    with Provider(["hi"], per_second=100, burst=10) as provider:
        report = EvalHarness(provider.openai(), concurrency=60).run_suite(TestCase(n, "x", "hi") for n in range(150))
    assert (report.passed, report.total_tokens, report.retries) == (150, provider.tokens, provider.refused)
    assert provider.refused


PAID = """
from proctor import AgentOutput
def agent(number):
    return AgentOutput(number if number != 2 else -1, tokens=1000)
"""


def test_max_total_cost_stops_the_run_and_a_resume_can_raise_it():
    write("agent.py", PAID)
    write_cases(500)
    code, report = run_json("--max-total-cost", 0.1, "--min-pass-rate", 0)
    assert (code, report["total_cases"], report["partial"]) == (1, 5, True)
    assert "max_total_cost" in report["stopped"]
    assert "495 attempts are missing" in proctor("resume").stdout
    assert proctor("resume", "--max-total-cost", 100).returncode == 0


def test_a_cost_limit_that_cannot_be_enforced_stops_the_run():
    agent = lambda n: AgentOutput(n, tokens=10, model="unknown-model")  # noqa: E731
    report = EvalHarness(agent, max_total_cost=1).run_suite(TestCase(n, n, n) for n in range(9))
    assert report.total_cases == 1
    assert "cannot be enforced" in report.stopped


def test_fail_fast():
    write("agent.py", PAID)
    write_cases(500)
    code, report = run_json("--fail-fast")
    assert (code, report["total_cases"], report["failed"]) == (1, 3, 1)


def test_a_wrong_key_stops_the_run_early_with_its_cause():
    with Provider([Reply("Incorrect API key", status=401)]) as provider:
        source = f"ChatOpenAI(base_url={provider.url!r}, api_key='wrong')"
        write("agent.py", f"from langchain_openai import ChatOpenAI\nagent = {source}")
        done = proctor("run", write_cases(100), "--agent", "agent.py:agent")
    assert (done.returncode, len(provider.requests)) == (2, 5)
    assert "same set-up error" in done.stderr
    assert "Incorrect API key" in done.stderr


def test_an_agents_own_errors_do_not_stop_the_run():
    assert EvalHarness(lambda n: 1 / 0).run_suite(TestCase(n, n, n) for n in range(12)).errors == 12


def test_nor_do_the_repeats_of_one_case():
    def agent(number):
        if not number:
            raise refusal(403)
        return number

    assert EvalHarness(agent, repeats=6).run_suite(TestCase(n, n, n) for n in range(2)).passed == 1
