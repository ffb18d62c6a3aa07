import random

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from proctor import AgentOutput, EvalHarness, ProctorError, TestCase, record_model_call, rescore
from proctor.model.trace import ModelCall, Usage
from proctor.tracing.langchain.replies import billed_cost, read_usage
from proctor.tracing.pricing.prices import Prices
from proctor.tracing.recorder import current

from support.agents import attempt
from support.provider import Provider, Reply

RATES = {"input": 0.001, "output": 0.002}


@pytest.mark.parametrize(
    ("output", "pricing", "cost", "basis"),
    [
        (AgentOutput("x", 1, 1000), None, 0.02, "estimate"),
        (AgentOutput("x", input_tokens=1000, output_tokens=100), None, 0.013, "estimate"),
        (AgentOutput("x", 1, 1000), RATES, 0.0015, "estimate"),
        (AgentOutput("x", input_tokens=1000, output_tokens=100, model="gpt-4o"), RATES, 0.0012, "pricing"),
        (AgentOutput("x", input_tokens=1000, output_tokens=100, model="mine"), {"mine": RATES}, 0.0012, "pricing"),
        (
            AgentOutput("x", input_tokens=1000, output_tokens=100, model="gpt-4o"),
            {"mine": RATES},
            0.0035,
            "openai/gpt-4o",
        ),
        (AgentOutput("x", input_tokens=1000, output_tokens=100, model="mine"), None, None, None),
    ],
)
def test_the_pricing_rules(output, pricing, cost, basis):
    result = attempt(lambda _: output, settings={"pricing": pricing})
    assert (result.cost_usd, result.trace.model_calls[0].priced_as) == (pytest.approx(cost), basis)


def test_each_call_is_priced_by_itself():
    def agent(text):
        for _ in range(2):
            record_model_call("claude-sonnet-4-5", 150_000, 0)

    assert attempt(agent).cost_usd == pytest.approx(0.90)


def test_cached_input_can_have_its_own_rate():
    result = attempt(
        lambda _: record_model_call("m", 1000, 0, cache_read=600), settings={"pricing": {**RATES, "cache_read": 0.0001}}
    )
    assert result.cost_usd == pytest.approx(0.00046)


def test_a_total_with_unpriced_calls_is_a_lower_bound():
    def agent(model):
        return AgentOutput("x", input_tokens=1000, output_tokens=0, model=model)

    report = EvalHarness(agent).run_suite([TestCase("a", "gpt-4o", "x"), TestCase("b", "mine", "x")])
    assert (report.total_cost_usd, report.unpriced_calls, report.cost_per_passed_case_usd) == (0.0025, 1, None)
    assert "at least" in str(report)


@pytest.mark.parametrize("pricing", [{"input": 1}, {"input": 1, "outptu": 1}, {"m": {"input": -1, "output": 1}}])
def test_bad_rates_are_refused(pricing):
    with pytest.raises(ProctorError, match="USD per 1,000 tokens"):
        EvalHarness(str, pricing=pricing)


def test_every_model_in_the_table_costs_what_the_library_says():
    prices, chance, compared = Prices(), random.Random(0), 0
    for provider in get_snapshot().providers:
        for model in provider.models:
            sent = chance.choice([10, 5000, 200_000, 200_001, 900_000])
            usage = Usage(sent, 700, cache_read=chance.choice([0, sent // 2]), reasoning=chance.choice([0, 300]))
            prices.price(call := ModelCall(name=model.id, provider=provider.id, usage=usage))
            if call.cost_usd is not None:
                counts = genai_prices.Usage(
                    input_tokens=sent,
                    output_tokens=700,
                    cache_read_tokens=usage.cache_read,
                    output_reasoning_tokens=usage.reasoning,
                )
                quote = genai_prices.calc_price(counts, model.id, provider_id=provider.id)
                assert call.cost_usd == pytest.approx(float(quote.total_price)), call.priced_as
                compared += 1
    assert compared > 1000


@pytest.mark.parametrize(
    ("reported", "total", "settled"),
    [
        (Usage(100, 200, reasoning=1000), 1300, Usage(100, 1200, reasoning=1000)),
        (Usage(100, 200, reasoning=1000), None, Usage(100, 1200, reasoning=1000)),
        (Usage(100, 200, reasoning=50), 350, Usage(100, 250, reasoning=50)),
        (Usage(100, 200, reasoning=50), 300, Usage(100, 200, reasoning=50)),
        (Usage(100, 200, 60, 30), 390, Usage(190, 200, 60, 30)),
        (Usage(100, 200, 60, 30), 330, Usage(130, 200, 60, 30)),
        (Usage(10, 200, 900, reasoning=50), 1160, Usage(910, 250, 900, reasoning=50)),
        (Usage(10, 200, 900), 1117, Usage(910, 200, 900, other_tokens=7)),
        (Usage(100, 200), 1300, Usage(100, 200, other_tokens=1000)),
        (Usage(100, 200), 5, Usage(100, 200)),
    ],
)
def test_parts_that_disagree_with_their_total(reported, total, settled):
    assert reported.reconciled(total) == settled


def test_reconciled_usage_is_never_smaller_and_holds_its_parts():
    chance = random.Random(0)
    for _ in range(2000):
        sent, received, read, written, reasoning, total = (chance.randrange(12) for _ in range(6))
        usage = Usage(sent, received, read, written, reasoning=reasoning).reconciled(total * 3)
        assert usage.total >= max(total * 3, sent + received)
        assert (usage.input_tokens >= read + written, usage.output_tokens >= reasoning) == (True, True)
        assert usage.reconciled(total * 3) == usage


def test_reasoning_beside_the_output_is_counted_priced_and_held_to_a_budget():
    counts = {"input_tokens": 100, "output_tokens": 200, "total_tokens": 1300}
    reply = AIMessage("hi", usage_metadata={**counts, "output_token_details": {"reasoning": 1000}})
    harness = EvalHarness(GenericFakeChatModel(messages=iter([reply])), pricing=RATES)
    result = harness.run_case(TestCase("a", "x", "hi", max_tokens=1000))
    assert (result.status, result.tokens_used, result.cost_usd) == ("over_budget", 1300, 0.0025)


def test_cache_writes_for_an_hour_cost_more():
    details = {"cache_creation": 0, "ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 2000}
    usage = read_usage({"input_tokens": 3000, "output_tokens": 0, "input_token_details": details})
    Prices().price(call := ModelCall(name="claude-sonnet-4-5", usage=usage))
    assert call.cost_usd == pytest.approx(0.00375 + 0.012)


SONNET_ON_BEDROCK = "anthropic.claude-sonnet-4-5-20250929-v1:0"


@pytest.mark.parametrize(
    ("name", "provider", "host", "basis"),
    [
        ("deepseek-chat", "openai", None, "deepseek/deepseek-chat"),
        ("llama-3.3-70b-versatile", "openai", "api.groq.com", "groq/llama-3.3-70b-versatile"),
        ("openai/gpt-oss-120b", "openai", "api.groq.com:443", "groq/openai/gpt-oss-120b"),
        ("deepseek-chat", "openai", "api.groq.com", None),
        ("gpt-4o", None, "shop.openai.azure.com", "azure/gpt-4o"),
        ("claude-sonnet-4-5", "openai", "gateway:4000", "anthropic/claude-sonnet-4-5"),
        ("anthropic/claude-sonnet-4.5", "openai", "gateway", "anthropic/claude-sonnet-4-5"),
        ("anthropic/claude-sonnet-4.5", "openai", "openrouter.ai", "openrouter/anthropic/claude-sonnet-4.5"),
        ("google/gemma-3-27b-it", "openai", "gateway", None),
        ("models/gemini-2.5-flash", "google_genai", None, "google/gemini-2.5-flash"),
        (f"us.{SONNET_ON_BEDROCK}", "anthropic-bedrock", None, f"aws/regional.{SONNET_ON_BEDROCK}"),
        ("arn:aws:bedrock:r:1:inference-profile/us.amazon.nova-pro-v1:0", None, None, "aws/amazon.nova-pro-v1:0"),
        ("text-embedding-3-small", None, "gateway", "openai/text-embedding-3-small"),
        ("models/gemini-embedding-001", None, None, "google/gemini-embedding-001"),
        ("amazon.titan-embed-text-v2:0", None, "gateway", "aws/amazon.titan-embed-text-v2:0"),
        ("deepseek-r1", "ollama", None, None),
        ("deepseek-r1", "openai", "localhost:11434", None),
        ("deepseek-r1:8b", None, "gateway", None),
        ("ollama/deepseek-r1", "litellm", None, None),
    ],
)
def test_whose_price_a_call_gets(name, provider, host, basis):
    Prices().price(call := ModelCall(name=name, provider=provider, host=host, usage=Usage(1000)))
    assert (call.priced_as, bool(call.cost_usd)) == (basis, bool(basis))


@pytest.mark.parametrize(
    ("fields", "pricing", "cost", "basis"),
    [
        ({"usage": Usage(1000)}, None, 0.5, "provider"),
        ({"usage": Usage(1000)}, {"other": RATES}, 0.5, "provider"),
        ({"usage": Usage(1000)}, {"gpt-4o": RATES}, 0.001, "pricing"),
        ({"usage": None}, RATES, 0.5, "provider"),
        ({"usage": Usage(), "cached": True}, None, 0, None),
    ],
)
def test_a_cost_that_the_provider_reports(fields, pricing, cost, basis):
    Prices(pricing).price(call := ModelCall(name="gpt-4o", billed_usd=0.5, **fields))
    assert (call.cost_usd, call.priced_as) == (cost, basis)


def test_a_reported_cost_survives_a_rescore():
    def agent(text):
        current.get().record(ModelCall(name="gpt-4o", usage=Usage(1000), billed_usd=0.5))
        return text

    EvalHarness(agent).run_suite([TestCase("a", "x", "x")], out="run")
    assert rescore("run").case_results[0].cost_usd == 0.5


def test_a_reported_cost_is_read_from_langchains_metadata():
    assert billed_cost({"token_usage": {"cost": 0.25}}) == billed_cost({"cost": 0.25}) == 0.25
    assert [billed_cost({"token_usage": {"cost": cost}}) for cost in (0, -1, "1", float("nan"))] == [0, *[None] * 3]


@pytest.mark.parametrize(
    ("signs", "has_price"),
    [
        ({"headers": {"server": "llama.cpp"}}, False),
        ({"extra": {"system_fingerprint": "b1-3c585b3"}}, False),
        ({"extra": {"system_fingerprint": "fp_ollama"}}, False),
        ({"headers": {"server": "uvicorn"}, "extra": {"system_fingerprint": "fp_b1dc3c585b"}}, True),
    ],
)
def test_a_server_of_ones_own_has_no_price_but_a_proxy_has_the_makers(signs, has_price):
    case = TestCase("a", "When?", "Friday")
    with Provider([Reply("Friday", **signs)]) as provider:
        for setting in ("record", "replay"):
            result = EvalHarness(provider.openai(), **{setting: "calls.db"}).run_case(case)
            assert (result.tokens_used, result.cost_usd is not None) == (110, has_price)
        assert EvalHarness(provider.openai(), pricing=RATES).run_case(case).cost_usd == pytest.approx(0.00012)
