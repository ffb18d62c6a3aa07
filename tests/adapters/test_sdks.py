"""The agents of pydantic-ai and the OpenAI Agents SDK are accepted as they are."""

import json

import agents
import pydantic_ai
import pytest
from agents.tracing.processors import default_exporter, default_processor
from openai import AsyncOpenAI
from pydantic import BaseModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from proctor import EvalHarness, ProctorError, TestCase, Turn, rescore

from support.agents import attempt, calls
from support.provider import Provider, Reply, call


class Triage(BaseModel):
    urgent: bool


def refund(order: int) -> str:
    """Pay an order back."""
    return f"refunded {order}"


def client_of(provider):
    return AsyncOpenAI(base_url=provider.url, api_key="unused", max_retries=0)


def pydantic_agent(provider, needs_approval=False, output=str):
    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=client_of(provider)))
    tools = [pydantic_ai.Tool(refund, requires_approval=needs_approval)]
    return pydantic_ai.Agent(
        model, tools=tools, output_type=[output, pydantic_ai.DeferredToolRequests] if needs_approval else output
    )


def openai_agent(provider, needs_approval=False, output=None, **options):
    model = agents.OpenAIChatCompletionsModel("gpt-4o", client_of(provider))
    tools = [agents.function_tool(refund, needs_approval=needs_approval)]
    return agents.Agent("shop", model=model, tools=tools, output_type=output, **options)


each_sdk = pytest.mark.parametrize("build", [pydantic_agent, openai_agent])


def repeat_tool_result(body):
    last = body["messages"][-1]
    return last["content"] if last["role"] == "tool" else call("refund", order=7)


@each_sdk
def test_turns_share_a_history_and_attempts_do_not(build):
    with Provider(lambda body: "+".join(message["content"] for message in body["messages"])) as provider:
        agent = build(provider)
        for _ in range(2):
            assert attempt(agent, turns=[Turn("a", "a"), Turn({"question": "b"}, "a+a+b")]).passed
        chat = [{"role": role, "content": role} for role in ("user", "assistant", "user")]
        assert attempt(agent, chat).answer == "user+assistant+user"


@each_sdk
def test_calls_are_traced_and_replayed(build):
    with Provider(repeat_tool_result) as provider:
        for mode in ("record", "replay"):
            result = attempt(build(provider), expected_output="refunded 7", settings={mode: "calls"})
            assert (result.passed, result.tokens_used, len(provider.requests)) == (True, provider.tokens, 2)
            assert calls(result) == [("refund", {"order": 7}, "ok")]


@each_sdk
def test_approvals(build):
    with Provider(repeat_tool_result) as provider:
        agent = build(provider, needs_approval=True)
        paused = attempt(agent, not_contains="sorry")
        assert (paused.status, "refund(" in paused.error) == ("interrupted", True)
        assert attempt(agent, approve=True, expected_output="refunded 7").passed
        assert attempt(agent, approve=False, not_contains="refunded").passed
        with pytest.raises(ProctorError, match="true or false"):
            attempt(agent, approve="edit")


@each_sdk
def test_a_structured_output_is_the_answer(build):
    reply = call("final_result", urgent=False) if build is pydantic_agent else Reply(json.dumps({"urgent": False}))
    with Provider([reply]) as provider:
        result = attempt(build(provider, output=Triage), contains="urgent")
    assert (result.status, result.answer) == ("failed", Triage(urgent=False))
    assert (result.model_calls, result.tool_calls) == (1, [])


@each_sdk
def test_of_the_result_that_a_function_returns_only_the_output_is_the_answer(build):
    async def function(question):
        return await (agent.run(question) if build is pydantic_agent else agents.Runner.run(agent, question))

    with Provider(["No idea."]) as provider:
        agent = build(provider)
        live = EvalHarness(function).run_suite([TestCase("a", "Is it Lima?", contains="Lima")], out="run")
    for report in (live, rescore("run")):
        assert [(result.status, result.answer) for result in report.case_results] == [("failed", "No idea.")]


@each_sdk
def test_a_fixture_is_what_the_tools_are_given(build):
    def pydantic_owner(run: pydantic_ai.RunContext[dict]) -> str:
        return run.deps["owner"]

    def openai_owner(run: agents.RunContextWrapper[dict]) -> str:
        return run.context["owner"]

    with Provider(lambda body: body["messages"][-1]["content"] if body["messages"][1:] else call("owner")) as provider:
        agent = build(provider)
        if build is pydantic_agent:
            agent.tool(name="owner")(pydantic_owner)
        else:
            agent.tools.append(agents.function_tool(openai_owner, name_override="owner"))
        assert attempt(agent, expected_output="Ann", settings={"fixture": lambda: {"owner": "Ann"}}).passed


def test_traces_go_to_openai_only_on_request(monkeypatch):
    queued, seen = [], []

    class Own(agents.TracingProcessor):
        on_span_end = on_span_start = on_trace_end = shutdown = force_flush = lambda self, *item: None

        def on_trace_start(self, trace):
            seen.append(trace)

    with Provider(["hi"]) as provider:
        processor = default_processor()
        exporter = default_exporter()
        monkeypatch.setattr(exporter, "endpoint", provider.url)
        monkeypatch.setattr(exporter, "export", queued.extend)
        agents.set_trace_processors([processor, Own()])
        agents.set_tracing_disabled(False)
        try:
            agent = openai_agent(provider)

            async def function(question):
                return (await agents.Runner.run(agent, question)).final_output

            assert attempt(agent).passed and attempt(function).passed
            processor.force_flush()
            assert (queued, len(seen)) == ([], 2)
            attempt(agent, settings={"ambient_tracing": True})
            processor.force_flush()
            assert queued
        finally:
            agents.set_tracing_disabled(True)
            agents.set_trace_processors([processor])
