"""Every request counts, and counts once."""

import json
import time

import httpx
import pytest
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

import proctor
from proctor import AgentOutput, EvalHarness, TestCase

from support.provider import Provider, Reply, call
from support.runs import stored_text
from support.sdk_agents import openai_loop

SCRIPT = [call("get_order", order_id=881), "Friday"]
CASE = TestCase("a", "When?", "Friday")


def ask(client, text="When?", **options):
    return client.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": text}], **options)


def say(client, text="When?"):
    return ask(client, text).choices[0].message.content


def in_order(*replies):
    remaining = iter(replies)
    return lambda body: next(remaining)


def test_a_forbidden_call_through_an_sdk_fails():
    with Provider(SCRIPT) as provider:
        result = EvalHarness(openai_loop(provider, lambda order_id: "x")).run_case(CASE.forbid_tool("get_order"))
    assert not result.passed
    assert "forbidden get_order(order_id=881)" in result.reasons[0]


def test_langchain_beside_an_sdk_counts_each_call_once_and_breaks_the_budget():
    with Provider(["Friday"]) as provider:
        model, client = provider.openai(), provider.openai_client()

        def agent(question):
            model.invoke(question)
            list(model.stream(question, stream_usage=True))
            model.generate([[HumanMessage("a")], [HumanMessage("b")]])
            return say(client)

        result = EvalHarness(agent).run_case(CASE)
        assert (result.model_calls, result.tokens_used) == (5, 550) == (len(provider.requests), provider.tokens)
        assert result.cost_usd == pytest.approx(5 * (100 * 2.5 + 10 * 10) / 1e6)
        assert EvalHarness(agent).run_case(CASE.replace(max_cost_usd=0.0015)).status == "over_budget"


def test_an_sdk_call_in_a_tool_or_a_stream_loop_is_its_own_step():
    with Provider(in_order(call("look"), "inner", "Friday", "streamed", "beside")) as provider:
        client = provider.openai_client()
        look = tool("look", description="Looks.")(lambda: say(client))
        graph = create_agent(provider.openai(), [look])

        def agent(question):
            answer = graph.invoke({"messages": [question]})["messages"][-1].text
            chunks = provider.openai(stream_usage=True).stream(question)
            next(chunks), say(client), list(chunks)
            return answer

        result = EvalHarness(agent).run_case(CASE)
    said = [(each.output["content"], each.depth) for each in result.trace.model_calls]
    assert said == [("", 0), ("inner", 1), ("Friday", 0), ("streamed", 0), ("beside", 0)]
    assert result.tokens_used == provider.tokens


class Wrapping(BaseChatModel):
    """Runs a whole SDK loop inside one call, and reports no usage."""

    loop: object
    _llm_type = "wrapping"

    def _generate(self, messages, stop=None, run_manager=None):
        return ChatResult(generations=[ChatGeneration(message=AIMessage(self.loop(messages[-1].content)))])


def test_the_wire_fills_in_what_a_custom_model_keeps_to_itself():
    with Provider(SCRIPT) as provider:
        model = Wrapping(loop=openai_loop(provider, lambda order_id: "x"))
        result = EvalHarness(model).run_case(CASE.expect_tool_call("get_order"))
    assert (result.passed, result.model_calls, result.tokens_used) == (True, 2, 220)
    assert result.cost_usd > 0


@pytest.mark.parametrize("through_langchain", [False, True])
def test_an_sdks_own_retries_are_not_steps(through_langchain):
    down = Reply("down", status=500, headers={"retry-after-ms": "1"})
    with Provider(in_order(down, down, "Friday")) as provider:
        client = provider.openai_client(max_retries=2)
        agent = provider.openai(max_retries=2) if through_langchain else lambda question: say(client)
        result = EvalHarness(agent).run_case(TestCase("a", "When?", "Friday", max_tokens=110))
    assert (result.passed, result.steps_taken, result.tokens_used, result.retries) == (True, 1, 110, 0)
    assert sorted(str(each.source) for each in result.trace.model_calls) == ["None", "retry", "retry"]


def test_a_try_that_timed_out_may_have_been_charged():
    with Provider(in_order(Reply("late", delay=1), "Friday")) as provider:
        client = provider.openai_client(max_retries=1, timeout=0.1)
        result = EvalHarness(lambda question: say(client)).run_case(CASE)
    assert (result.passed, result.steps_taken, result.tokens_used, result.spend.tokens) == (True, 1, None, 110)


@pytest.mark.parametrize("through_langchain", [False, True])
def test_waiting_out_a_429_is_not_the_agents_time(through_langchain):
    with Provider(in_order(Reply("slow down", status=429, headers={"retry-after": "1.5"}), "Friday")) as provider:
        client = provider.openai_client(max_retries=1)
        client.chat.completions  # noqa: B018 - its import is slow
        agent = provider.openai(max_retries=1) if through_langchain else lambda question: say(client)
        result = EvalHarness(agent, timeout=1.2).run_case(CASE)
    assert (result.status, result.retries, len(provider.requests)) == ("passed", 0, 2)


def test_other_work_after_a_429_is_the_agents_time():
    with Provider([Reply("slow down", status=429)]) as provider:
        client = provider.openai_client()

        def agent(question):
            try:
                return say(client)
            except Exception:
                time.sleep(0.4)
                return "Friday"

        assert EvalHarness(agent, timeout=0.3).run_case(CASE).status == "timeout"


def test_an_error_that_the_agent_rewords_is_still_the_providers():
    with Provider(in_order(Reply("down", status=503, headers={"retry-after": "0"}), "Friday")) as provider:

        def agent(question):
            body = {"model": "gpt-4o", "messages": [{"role": "user", "content": question}]}
            return httpx.post(f"{provider.url}/chat/completions", json=body).json()["choices"][0]["message"]["content"]

        result = EvalHarness(agent).run_case(CASE)
    assert (result.passed, result.retries) == (True, 1)


def test_embeddings_count_in_spend_and_stop_at_the_budget():
    with Provider(["Friday"]) as provider:
        embeddings = provider.embeddings()

        def agent(question):
            for _ in range(question):
                embeddings.embed_query("text")
            return "Friday"

        result = EvalHarness(agent).run_case(TestCase("a", 3, "Friday"))
        assert (result.steps_taken, result.tokens_used, result.cost_usd) == (0, 24, pytest.approx(24 * 0.02 / 1e6))
        stopped = EvalHarness(agent).run_case(TestCase("a", 100, "Friday", max_tokens=20))
    assert (stopped.status, stopped.tokens_used) == ("over_budget", 24)


def test_calls_that_the_agent_also_reports_count_once():
    with Provider(SCRIPT) as provider:

        def get_order(order_id):
            proctor.record_model_call("gpt-4o", 100, 10)
            proctor.record_tool_call("get_order", {"order_id": order_id}, error="no such order")
            return "x"

        loop = openai_loop(provider, get_order)

        def agent(question):
            return AgentOutput(loop(question), tokens=220, tool_calls=["get_order", "audit"])

        live = EvalHarness(agent, record="calls.db").run_case(CASE)
        replayed = EvalHarness(agent, replay="calls.db").run_case(CASE)
    for result in (live, replayed):
        assert (result.passed, result.model_calls, result.tokens_used) == (True, 2, 220)
        assert [(each.name, each.status) for each in result.tool_calls] == [("get_order", "failed"), ("audit", "ok")]


def test_a_langchain_tool_that_an_sdk_loop_runs_is_one_call():
    @tool
    def get_order(order_id: int) -> str:
        """Look an order up."""
        return "Friday"

    with Provider(SCRIPT) as provider:
        agent = openai_loop(provider, lambda **args: get_order.invoke(args))
        result = EvalHarness(agent).run_case(CASE.replace(max_steps=3))
    assert result.passed
    assert [(each.output, each.executions, each.is_unobserved) for each in result.tool_calls] == [("Friday", 1, False)]


@pytest.mark.parametrize("report", [{}, {"input_tokens": 100, "output_tokens": 10, "model": "gpt-4o"}])
def test_a_stream_without_usage_is_unknown_unless_the_agent_reports_it(report):
    with Provider(["Friday"]) as provider:
        client = provider.openai_client()

        def agent(question):
            text = "".join(each.choices[0].delta.content or "" for each in ask(client, stream=True))
            return AgentOutput(text, **report)

        result = EvalHarness(agent).run_case(CASE.replace(max_tokens=500))
    assert (result.passed, result.tokens_used) == ((True, 110) if report else (False, None))


def test_a_stream_that_is_left_open_still_shows_its_tool_call():
    with Provider([call("refund")]) as provider:
        client, kept = provider.openai_client(), []

        def agent(question):
            kept.append(ask(client, stream=True, tools=[{"type": "function", "function": {"name": "refund"}}]))
            next(each for each in kept[0] if each.choices[0].finish_reason)
            return "Friday"

        result = EvalHarness(agent).run_case(CASE.expect_no_tools())
    assert ([each.name for each in result.tool_calls], result.passed, result.tokens_used) == (["refund"], False, None)


def test_a_structured_answer_is_no_tool_call():
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    with Provider([call("final_result", response=5)]) as provider:
        models = OpenAIProvider(openai_client=provider.openai_client(asynchronous=True))
        inner = Agent(OpenAIChatModel("gpt-4o", provider=models), output_type=int)
        inner.tool_plain(name="refund")(lambda: "done")

        async def agent(question):
            return (await inner.run(question)).output

        assert EvalHarness(agent).run_case(TestCase("a", "?", 5, max_steps=1).expect_no_tools()).passed


def test_a_fault_of_ours_is_no_outage_and_no_pass(monkeypatch):
    monkeypatch.setattr("proctor.tracing.wire.calls.WireCalls._read_request", lambda *_: 1 / 0)
    with Provider(["Friday"]) as provider:
        client = provider.anthropic_client(max_retries=2)

        def agent(question):
            messages = [{"role": "user", "content": question}]
            return client.messages.create(model="claude-haiku-4-5", max_tokens=9, messages=messages).content[0].text

        assert EvalHarness(agent).run_case(CASE).passed
        result = EvalHarness(agent).run_case(CASE.forbid_tool("refund"))
    assert (len(provider.requests), result.status, result.tokens_used) == (2, "failed", None)
    assert "ZeroDivisionError" in result.reasons[0]


def test_a_key_from_a_header_is_masked_also_when_a_stream_splits_it():
    key = "sk-only-in-code-4f9a1c77e2"
    with Provider([f"Your key is {key}."]) as provider:
        client = provider.openai_client(api_key=key)

        def agent(question):
            chunks = ask(client, stream=True)
            return say(client) + "".join(each.choices[0].delta.content or "" for each in chunks)

        EvalHarness(agent, record="calls.db").run_suite([CASE], out="run")
        [replayed] = EvalHarness(agent, replay="calls.db").run_suite([CASE]).case_results
    assert "Your key is [secret:authorization]" in stored_text()
    assert key not in stored_text()
    assert replayed.status == "error"


def test_a_fallback_and_a_broken_connection_replay(nowhere):
    with Provider(lambda body: Reply("down", status=500) if body["model"] == "gpt-4o" else "Friday") as provider:
        unreachable = provider.openai_client(base_url=nowhere)
        model = provider.openai().with_fallbacks([provider.openai("gpt-4o-mini")])

        def agent(question):
            try:
                return say(unreachable, "first")
            except Exception:
                return model.invoke(question).text

        live = EvalHarness(agent, record="calls.db").run_case(CASE)
        replayed = EvalHarness(agent, replay="calls.db").run_case(CASE)
    assert [(each.passed, each.steps_taken, each.tokens_used) for each in (live, replayed)] == [(True, 3, 110)] * 2
    assert len(provider.requests) == 2


def test_an_api_with_no_reader_is_at_least_and_still_replays():
    with Provider([Reply(body={"results": [{"index": 0}]})]) as provider:

        def agent(question):
            body = {"model": "rerank-v3.5", "query": question, "documents": ["Friday"]}
            return body["documents"][httpx.post(f"{provider.url}/v2/rerank", json=body).json()["results"][0]["index"]]

        live = EvalHarness(agent, record="calls.db").run_case(CASE.replace(max_cost_usd=1))
        replayed = EvalHarness(agent, replay="calls.db").run_case(CASE)
    assert (live.passed, live.cost_usd, replayed.passed, len(provider.requests)) == (False, None, True, 1)


def test_a_mock_transport_is_seen():
    reply = {"choices": [{"message": {"content": "Friday"}}], "usage": {"prompt_tokens": 7, "completion_tokens": 1}}
    client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200, json=reply)))

    def agent(question):
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": question}]})
        return client.post("http://mock/chat/completions", content=body).json()["choices"][0]["message"]["content"]

    assert EvalHarness(agent).run_case(CASE).tokens_used == 8
