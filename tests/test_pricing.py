import random

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from proctor import AgentOutput, EvalHarness, ProctorError, TestCase, record_model_call
from proctor.model.trace import ModelCall, Usage
from proctor.tracing.pricing import Prices

from support.agents import attempt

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
