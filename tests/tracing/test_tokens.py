import asyncio

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import BaseChatModel
from langchain_core.output_parsers import JsonOutputParser
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tracers.context import _configure_hooks
from pydantic import BaseModel

from proctor import EvalHarness, TestCase
from proctor.model.trace import Usage

from support.agents import attempt, notes, scripted
from support.provider import Provider, Reply

GPT_4O = 100 * 2.5e-6 + 10 * 10e-6


def streaming(model):
    return lambda text: "".join(chunk.content for chunk in model.stream(text))


def test_a_stream_with_no_usage_is_unknown_and_names_the_fix():
    with Provider(["hi"]) as provider:
        result = attempt(streaming(provider.openai()))
        counted = attempt(streaming(provider.openai(stream_usage=True)))
    assert (result.tokens_used, result.cost_usd) == (None, None)
    assert "stream_usage=True" in notes(result)
    assert (counted.tokens_used, counted.cost_usd) == (110, pytest.approx(GPT_4O))


def test_tracing_does_not_turn_streaming_on():
    with Provider(["hi"]) as provider:
        assert attempt(provider.openai()).tokens_used == 110
    assert not provider.requests[0].get("stream")


def test_usage_on_every_chunk_is_counted_once():
    with Provider([Reply("hi", usage_on_every_chunk=True)]) as provider:
        result = attempt(streaming(provider.openai()))
    assert result.tokens_used == provider.tokens
    assert "Several chunks" in notes(result)


@pytest.mark.parametrize("how", ["cut", "abandoned", "cancelled"])
def test_an_unfinished_call_makes_the_totals_a_lower_bound(how):
    second = Reply("hi", cut_stream=how == "cut", delay=1 if how == "cancelled" else 0)
    with Provider(lambda body: second if body["messages"][0]["content"] == "second" else "hi") as provider:
        model = provider.openai(stream_usage=True)

        async def agent(text):
            await model.ainvoke(text)
            if how == "cancelled":
                return await asyncio.wait_for(model.ainvoke("second"), 0.1)
            async for _ in model.astream("second"):
                if how == "abandoned":
                    break
            return "done"

        report = EvalHarness(agent, retries=0).run_suite([TestCase("a", "go", "done")])
    assert (report.total_tokens, report.uncounted_calls, report.unpriced_calls) == (110, 1, 1)
    assert report.case_results[0].tokens_used is None
    assert "at least" in str(report)


def test_several_choices_are_one_request():
    with Provider(["hi"]) as provider:
        result = attempt(provider.openai(n=3))
    assert (result.tokens_used, result.cost_usd) == (provider.tokens, pytest.approx(GPT_4O))


def test_the_responses_api_is_counted():
    with Provider(["hi"]) as provider:
        assert attempt(provider.openai(use_responses_api=True), expected_output="hi").tokens_used == provider.tokens


def test_a_cache_hit_spends_nothing():
    with Provider(["hi"]) as provider:
        model = provider.openai(cache=InMemoryCache())
        result = attempt(lambda text: [model.invoke(text), model.invoke(text)])
    assert [call.cached for call in result.trace.model_calls] == [False, True]
    assert (result.tokens_used, result.cost_usd) == (provider.tokens, pytest.approx(GPT_4O))


class Wrapper(BaseChatModel):
    inner: BaseChatModel
    _llm_type = "wrapper"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        return ChatResult(generations=[ChatGeneration(message=self.inner.invoke(messages))])


def test_a_model_that_wraps_another_is_one_call():
    with Provider(["hi"]) as provider:
        result = attempt(Wrapper(inner=provider.openai()), max_steps=1)
    assert result.passed
    assert (result.model_calls, result.tokens_used, result.cost_usd) == (1, 110, pytest.approx(GPT_4O))
    assert list(result.trace.prompts().values()) == [[{"role": "user", "content": "go"}]]


def test_replies_that_share_an_id_are_still_separate_calls():
    with Provider([Reply("hi", extra={"id": "constant"}, delay=0.02)]) as provider:
        model = provider.openai()
        result = attempt(lambda text: model.batch([text] * 3))
    assert result.tokens_used == provider.tokens == 330


def test_details_are_parts_of_the_totals():
    details = {"prompt_tokens_details": {"cached_tokens": 800}, "completion_tokens_details": {"reasoning_tokens": 300}}
    with Provider([Reply("hi", tokens=(1000, 500), usage=details)]) as provider:
        result = attempt(provider.openai())
    assert result.trace.model_calls[0].usage == Usage(1000, 500, cache_read=800, reasoning=300)
    assert (result.tokens_used, result.cost_usd) == (1500, pytest.approx(200 * 2.5e-6 + 800 * 1.25e-6 + 500 * 10e-6))


def test_anthropics_cache_writes_are_priced_by_lifetime():
    usage = {
        "cache_read_input_tokens": 1000,
        "cache_creation_input_tokens": 500,
        "cache_creation": {"ephemeral_5m_input_tokens": 200, "ephemeral_1h_input_tokens": 300},
    }
    with Provider([Reply("hi", usage=usage)]) as provider:
        result = attempt(provider.anthropic())
    assert result.trace.model_calls[0].usage == Usage(1600, 10, cache_read=1000, cache_write=500, cache_write_1h=300)
    assert result.cost_usd == pytest.approx((100 * 3 + 1000 * 0.3 + 200 * 3.75 + 300 * 6 + 10 * 15) / 1e6)


@pytest.mark.parametrize(("tier", "factor"), [("default", 1), ("flex", 0.5), ("priority", 2)])
def test_service_tiers(tier, factor):
    reply = Reply("hi", tokens=(1000, 100), usage={"prompt_tokens_details": {"cached_tokens": 400}})
    reply.extra = {"service_tier": tier}
    with Provider([reply]) as provider:
        result = attempt(provider.openai("gpt-5"))
    assert result.trace.model_calls[0].usage.cache_read == 400
    assert result.cost_usd == pytest.approx(factor * (600 * 1.25 + 400 * 0.125 + 100 * 10) / 1e6, rel=0.01)


class Ticket(BaseModel):
    queue: str


@pytest.mark.parametrize("finish", ["length", "stop"])
def test_a_reply_that_cannot_be_parsed_is_still_paid_for(finish):
    with Provider([Reply('{"queue": ', finish=finish)]) as provider:
        result = attempt(provider.openai().with_structured_output(Ticket))
    assert (result.status, result.tokens_used, result.cost_usd) == ("error", 110, pytest.approx(GPT_4O))


def test_retries_and_fallbacks_are_summed_each_at_its_own_price():
    with Provider(["not json"]) as first, Provider(['{"ok": true}']) as second, Provider([Reply(status=500)]) as down:
        chain = (first.openai() | JsonOutputParser()).with_retry(stop_after_attempt=2, wait_exponential_jitter=False)
        chain = chain.with_fallbacks([down.openai(), second.anthropic() | JsonOutputParser()])
        result = attempt(chain, expected_output={"ok": True}, max_tokens=330)
    assert result.passed
    assert (result.model_calls, result.tokens_used) == (4, first.tokens + second.tokens)
    assert result.cost_usd == pytest.approx(2 * GPT_4O + 100 * 3e-6 + 10 * 15e-6)


def test_retries_inside_the_sdk_are_one_call():
    replies = iter([Reply(status=500, headers={"retry-after-ms": "1"})] * 2 + ["hi"])
    with Provider(lambda body: next(replies)) as provider:
        result = attempt(provider.openai(max_retries=2))
    assert (len(provider.requests), result.model_calls, result.tokens_used) == (3, 1, provider.tokens)


def test_both_model_names_are_kept_and_either_can_be_priced():
    with Provider([Reply("hi", extra={"model": "local.gguf"})]) as provider:
        unpriced = attempt(provider.openai())
        priced = attempt(provider.openai(), settings={"pricing": {"gpt-4o": {"input": 1, "output": 2}}})
    assert (unpriced.trace.model_calls[0].name, unpriced.trace.model_calls[0].model) == ("gpt-4o", "local.gguf")
    assert (unpriced.cost_usd, priced.cost_usd) == (None, pytest.approx(0.12))
    assert "No price is known for local.gguf" in notes(unpriced)


def test_usage_with_no_model_name_is_counted_and_unpriced():
    result = attempt(scripted("hi", model_name=None))
    assert (result.tokens_used, result.cost_usd) == (110, None)


def test_the_hook_is_registered_once():
    attempt(scripted("hi"))
    hooks = len(_configure_hooks)
    attempt(scripted("hi"))
    assert len(_configure_hooks) == hooks
