"""OpenTelemetry shows the tool runs that the wire cannot."""

import asyncio
import json

import pytest
from langchain_core.tools import tool
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from proctor import EvalHarness, TestCase

from support.provider import Provider, call

CASE = TestCase("a", "When?", "Friday")
KIND = "openinference.span.kind"


@pytest.fixture
def instrumented():
    Agent.instrument_all()
    yield
    Agent.instrument_all(False)


def answering(inner):
    async def agent(question):
        return (await inner.run(question)).output

    return agent


def test_an_instrumented_framework_needs_no_provider_and_each_call_counts_once(instrumented):
    with Provider([call("get_order", order_id=1), call("get_order", order_id=881), "Friday"]) as provider:
        models = OpenAIProvider(openai_client=provider.openai_client(asynchronous=True))
        inner = Agent(OpenAIChatModel("gpt-4o", provider=models), name="support")

        @inner.tool_plain
        def get_order(order_id: int) -> str:
            if order_id != 881:
                raise ModelRetry("No such order.")
            return "Friday"

        result = EvalHarness(answering(inner)).run_case(CASE.replace(max_steps=5))
    assert (result.passed, result.model_calls, result.tokens_used) == (True, 3, provider.tokens)
    made = [(each.args["order_id"], each.status, each.agent, each.is_unobserved) for each in result.tool_calls]
    assert made == [(1, "failed", "support", False), (881, "ok", "support", False)]
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def test_a_model_that_makes_no_request_is_read_from_its_span(instrumented):
    from pydantic_ai.messages import ModelResponse, TextPart
    from pydantic_ai.usage import RequestUsage

    def reply(messages, info):
        return ModelResponse([TextPart("Friday")], usage=RequestUsage(input_tokens=7, output_tokens=2))

    result = EvalHarness(answering(Agent(FunctionModel(reply)))).run_case(CASE.expect_no_tools())
    assert (result.passed, result.model_calls, result.tokens_used) == (True, 1, 9)


def code_agent(provider, tracer, ran, run=lambda name: "Friday"):
    """Its model names the tools to run in its text, as a ReAct or code agent's does."""
    client = provider.openai_client()

    def agent(question):
        with tracer.start_as_current_span("run", attributes={KIND: "AGENT"}):
            with tracer.start_as_current_span("generate", attributes={KIND: "LLM", "llm.token_count.prompt": 100}):
                reply = client.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": question}])
            for name in reply.choices[0].message.content.split():
                given = json.dumps({"args": [881], "kwargs": {"fast": True}})
                about = {KIND: "TOOL", "tool.name": name, "input.value": given, "tool.parameters": '{"order_id": {}}'}
                with tracer.start_as_current_span("Tool", attributes=about) as span:
                    ran.append(name)
                    span.set_attribute("output.value", run(name))
        return "Friday"

    return agent


def test_tools_that_are_called_through_text_are_seen_and_the_users_provider_gets_its_spans():
    exporter, own, ran = InMemorySpanExporter(), TracerProvider(), []
    own.add_span_processor(SimpleSpanProcessor(exporter))
    with Provider(["get_order get_order final_answer"]) as provider:
        harness = EvalHarness(code_agent(provider, own.get_tracer("openinference.instrumentation.code"), ran))
        expected = CASE.expect_tool_call("get_order", {"order_id": 881, "fast": True}).forbid_tool("refund")
        result = harness.run_case(expected)
        assert (result.passed, result.steps_taken, result.tokens_used) == (True, 3, 110)
        assert [each.output for each in result.tool_calls] == ["Friday"] * 2
        assert len(exporter.get_finished_spans()) == 5
        assert not harness.run_case(CASE.forbid_tool("get_order")).passed
        ran.clear()
        assert (harness.run_case(CASE.replace(max_tool_calls=1)).status, ran) == ("over_budget", ["get_order"])


class DropTools(sampling.StaticSampler):
    def should_sample(self, context, trace_id, name, *args, **kwargs):
        sampler = sampling.ALWAYS_OFF if name == "Tool" else sampling.ALWAYS_ON
        return sampler.should_sample(context, trace_id, name, *args, **kwargs)


@pytest.mark.parametrize(
    ("scope", "sampler", "said", "passes"),
    [
        ("openinference.instrumentation.code", sampling.ALWAYS_ON, "", True),
        ("my_app", sampling.ALWAYS_ON, "", False),
        ("openinference.instrumentation.code", sampling.ALWAYS_OFF, "refund", False),
        ("openinference.instrumentation.code", DropTools(None), "refund", False),
    ],
)
def test_no_tool_span_shows_absence_only_if_there_would_have_been_one(scope, sampler, said, passes):
    with Provider([said + " "]) as provider:
        agent = code_agent(provider, TracerProvider(sampler).get_tracer(scope), [])
        assert EvalHarness(agent).run_case(CASE.forbid_tool("refund")).passed == passes


def test_a_langchain_tool_inside_a_tool_span_is_one_call():
    get_order = tool("get_order", description="Looks.")(lambda: "Friday")
    with Provider(["get_order"]) as provider:
        agent = code_agent(provider, TracerProvider().get_tracer("my_app"), [], lambda name: get_order.invoke({}))
        result = EvalHarness(agent).run_case(CASE)
    assert [(each.name, each.executions) for each in result.tool_calls] == [("get_order", 1)]


def test_models_that_run_side_by_side_all_count(instrumented):
    from pydantic_ai.messages import ModelResponse, TextPart
    from pydantic_ai.usage import RequestUsage

    async def reply(messages, info):
        await asyncio.sleep(0.01)
        return ModelResponse([TextPart("Friday")], usage=RequestUsage(input_tokens=7, output_tokens=2))

    async def agent(question):
        ask = answering(Agent(FunctionModel(reply)))
        return (await asyncio.gather(ask(question), ask(question), ask(question)))[0]

    result = EvalHarness(agent).run_case(CASE)
    assert (result.model_calls, result.tokens_used) == (3, 27)


@pytest.mark.parametrize(
    ("other_scope", "is_inside", "other_tokens", "calls"),
    [("a", True, 7, 1), ("b", True, 8, 1), ("b", False, 7, 1), ("b", False, 8, 2), ("a", False, 7, 2)],
)
def test_two_spans_of_one_model_call_count_once(other_scope, is_inside, other_tokens, calls):
    def start(scope, tokens, parent=None):
        about = {KIND: "LLM", "llm.token_count.prompt": tokens, "llm.token_count.completion": 2}
        return TracerProvider().get_tracer(scope).start_span("generate", parent, attributes=about)

    def agent(question):
        first = start("a", 7)
        start(other_scope, other_tokens, trace.set_span_in_context(first) if is_inside else None).end()
        first.end()
        return "Friday"

    assert EvalHarness(agent).run_case(CASE).model_calls == calls


@pytest.mark.parametrize(
    ("name", "received", "tokens"), [("openai/gpt-4o", 11, 110), ("an-alias", 10, 110), ("local", 2, 212)]
)
def test_a_request_stands_for_an_open_span_unless_it_is_plainly_another_call(name, received, tokens):
    about = {KIND: "LLM", "llm.model_name": name, "llm.token_count.prompt": 100, "llm.token_count.completion": received}

    def agent(question):
        with TracerProvider().get_tracer("my_app").start_span("generate", attributes=about):
            client.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": question}])
        return "Friday"

    with Provider(["Friday"]) as provider:
        client = provider.openai_client()
        assert EvalHarness(agent).run_case(CASE).tokens_used == tokens
