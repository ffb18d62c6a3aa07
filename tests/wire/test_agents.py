"""Each client and framework is traced, stopped and replayed as it is. The server's log is the truth."""

import pytest

from proctor import EvalHarness, TestCase

from support.provider import Provider, Reply, call
from support.sdk_agents import AGENTS

SCRIPT = [call("get_order", order_id=881), "It ships on Friday."]
every_agent = pytest.mark.parametrize("build", AGENTS)


def cases(count=8, **options):
    asked = (TestCase(f"c{n}", f"Where is order {n}?", "It ships on Friday.", **options) for n in range(count))
    return [case.expect_tool_call("get_order", {"order_id": 881}).forbid_tool("refund") for case in asked]


def run(agent, suite, **settings):
    return EvalHarness(agent, concurrency=8, **settings).run_suite(suite).case_results


def figures(results):
    return [(each.status, each.actual_output, each.steps_taken, each.tokens_used, each.cost_usd) for each in results]


@every_agent
def test_calls_and_tokens_are_the_servers_and_a_replay_sends_nothing(build):
    with Provider(SCRIPT, delay=0.01) as provider:
        agent = build(provider, lambda order_id: "Friday")
        live = run(agent, cases(), record="calls.db")
        sent = len(provider.requests)
        replayed = run(agent, cases(), replay="calls.db")
        [missed] = run(agent, [TestCase("c0", "Another question", "x")], replay="calls.db")
    assert [each.reasons for each in live] == [[]] * 8
    assert sum(each.tokens_used for each in live) == provider.tokens
    assert sum(len(each.trace.model_calls) for each in live) == sent == len(provider.requests)
    for each in live:
        assert (each.model_calls, each.steps_taken) == (2, 3)
        assert [(made.status, "Friday" in str(made.output)) for made in each.tool_calls] == [("ok", True)]
        assert (each.cost_usd is None) == (build.__name__ == "langchain_events")  # Ollama has no price.
        first_prompt = next(prompt for prompt in each.trace.prompts().values() if prompt)
        assert first_prompt[-1] == {"role": "user", "content": f"Where is order {each.case_id[1:]}?"}
    assert figures(replayed) == figures(live)
    assert sum(each.paid_usd for each in replayed) == 0
    assert (missed.status, "not in the recording" in missed.error) == ("error", True)


@every_agent
@pytest.mark.parametrize("budget", [{"max_tokens": 200}, {"max_steps": 3}, {"max_tool_calls": 1}])
def test_a_budget_stops_the_loop_before_its_tool_runs(build, budget):
    ran = []
    gzip = "max_steps" in budget and build.__name__ != "bedrock_stream"  # boto3 never asks for it.
    with Provider([Reply(calls=[("get_order", {"order_id": 881})], gzip=gzip, chunk_delay=0.002)]) as provider:
        results = run(build(provider, lambda order_id: ran.append(order_id) or "Friday"), cases(2, **budget))
    assert [(each.status, len(each.tool_calls), each.model_calls) for each in results] == [("over_budget", 1, 2)] * 2
    assert len(ran) == 2
    assert sum(each.tokens_used for each in results) == provider.tokens
