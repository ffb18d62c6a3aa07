"""Fees for the tools that a provider runs."""

import pytest

from proctor import EvalHarness, TestCase, rescore

from support.provider import Provider, Reply, responses_message

SEARCH = {"type": "web_search_call", "id": "ws", "status": "completed", "action": {"type": "search", "query": "q"}}
FILES = {"type": "file_search_call", "id": "fs", "status": "completed", "queries": ["q"]}
CODE = {"type": "code_interpreter_call", "id": "ci", "status": "completed", "code": "1", "container_id": "c"}
MCP = {"type": "mcp_call", "id": "mcp_1", "name": "ask", "server_label": "wiki", "arguments": "{}", "output": "a"}


@pytest.fixture(params=["langchain", "sdk"])
def run(request):
    def run(tools, out, **budgets):
        with Provider([Reply(extra={"model": "gpt-4o", "output": [*tools, responses_message("42")]})]) as provider:
            model = provider.openai(use_responses_api=True)

            def with_sdk(text):
                return model.root_client.responses.create(model="gpt-4o", input=text).output_text

            agent = model if request.param == "langchain" else with_sdk
            return EvalHarness(agent).run_suite([TestCase("a", "?", "42", **budgets)], out=out)

    return run


def test_searches_are_priced(run):
    tokens_alone = run([], "plain").total_cost_usd
    report = run([SEARCH, SEARCH | {"id": "again"}, FILES, MCP], "run")
    for each in (report, rescore("run", out="again")):
        assert (each.total_cost_usd - tokens_alone, each.unpriced_calls) == (pytest.approx(0.0225), 0)
    assert run([SEARCH], "capped", max_cost_usd=0.009).case_results[0].status == "over_budget"


def test_an_unknown_fee_makes_the_cost_a_lower_bound(run):
    report = run([CODE], "run", max_cost_usd=1)
    for each in (report, rescore("run", out="again")):
        assert (each.passed, each.unpriced_calls, each.case_results[0].cost_usd) == (0, 1, None)
        assert each.total_cost_usd > 0
        assert "max_cost_usd cannot be verified" in str(each.case_results[0].to_dict())
