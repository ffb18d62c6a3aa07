import json

import pytest
import yaml
from fastapi.testclient import TestClient
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy

from proctor import EvalHarness, load_cases, load_run
from proctor.agents.http import HttpAgent
from proctor.testing import ScriptedChatModel, tool_call

from support import proctor, write
from support.harnest_app import create_app, serve
from support.shop_agent import graph


def order(number):
    return {"name": "get_order", "args": {"order_id": number}}


CASES = [
    {"id": "greeting", "input": "héllo 北京", "expected": "You said héllo 北京.", "tools": []},
    {"id": "number", "input": 42, "expected": "You said 42."},
    {"id": "order", "input": "order 881", "contains": "Friday", "tools": [order(881)], "max_steps": 3},
    {"id": "parallel", "input": "order 1 2", "tools": [order(2), order(1)], "baseline_steps": 2},
    {"id": "wrong-tool", "input": "order 7", "tools": [order(7), order(8)]},
    {"id": "unwanted-tool", "input": "order 7", "tools": []},
    {"id": "state", "input": "whoami", "state": {"customer": "Ada"}, "expected": "You are Ada."},
    {"id": "fresh-state", "input": "whoami", "expected": "You are a stranger."},
    {"id": "approved", "input": "refund 5", "approve": True, "expected": "Refunded.", "tools": ["refund"]},
    {
        "id": "talk",
        "turns": [{"input": "order 3", "tools": [order(3)]}, "hi", {"input": "count", "expected": "3", "tools": []}],
    },
]


def facts(report):
    return [
        (
            result.case_id,
            result.status,
            result.actual_output,
            result.scores,
            [(call.name, call.args, call.output, call.turn) for call in result.tool_calls],
            [call.usage for call in result.trace.model_calls],
            (result.steps_taken, result.model_calls, result.efficiency_score, result.tokens_used, result.cost_usd),
        )
        for result in report.case_results
    ]


@pytest.fixture
def cases():
    return load_cases(write("cases.yaml", yaml.safe_dump(CASES)))


@pytest.fixture
def in_process(cases):
    report = EvalHarness(graph, repeats=2).run_suite(cases)
    assert {result.case_id for result in report.case_results if not result.passed} == {"wrong-tool", "unwanted-tool"}
    assert all(result.tokens_used and result.cost_usd for result in report.case_results)
    return facts(report)


def test_through_the_runner(in_process, harnest):
    assert facts(harnest(CASES, repeats=2, concurrency=4).report) == in_process


def test_through_a_given_client(in_process, cases):
    with TestClient(create_app(graph)) as client:
        assert facts(EvalHarness(HttpAgent(client), repeats=2).run_suite(cases)) == in_process


def test_by_url_from_python_and_the_command_line(in_process, cases):
    with serve(create_app(graph, served=True)) as url:
        assert facts(EvalHarness(url, repeats=2, concurrency=4).run_suite(cases)) == in_process
        done = proctor("run", "cases.yaml", "--agent", f"{url}/responses", "--repeats", 2, "--out", "out", "--json")
    assert (done.returncode, json.loads(done.stdout)["passed"]) == (1, 8)
    assert facts(load_run("out")) == in_process


def test_a_structured_answer_is_no_tool_call(harnest):
    schema = {"title": "Route", "type": "object", "properties": {"team": {"type": "string"}}}
    model = ScriptedChatModel([tool_call("Route", team="sales")], model_name="gpt-4o-mini")
    router = create_agent(model, [], response_format=ToolStrategy(schema))
    run = harnest([{"id": "a", "input": "Who?", "expected": {"team": "sales"}, "tools": []}], create_app(router))
    assert run.status == "passed"
    assert facts(run.report) == facts(EvalHarness(router).run_suite(run.report.cases))
