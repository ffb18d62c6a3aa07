"""Reports of a real LangGraph agent, run through the real harness."""

import json
import re
from xml.etree import ElementTree

import pytest
from langchain.agents import create_agent
from render.records import HOSTILE

from proctor import EvalHarness, TestCase, compare, load_run
from proctor.render import FORMATS, render
from proctor.render.text import comparison_text
from proctor.testing import ScriptedChatModel, tool_call

PRICING = {"input": 0.001, "output": 0.002}
CASES = [
    TestCase("greeting", "Say hello", category="chat").expect_no_tools().expect_output_contains("hello"),
    TestCase("eta", "Where is order 881?", category="orders").expect_tool_call("get_order", {"order_id": 881}),
]


def get_order(order_id: int) -> str:
    """Look up an order."""
    return "shipped"


def harness(order_id=881, **settings):
    def script(messages):
        if "hello" in messages[0].content:
            return "hello"
        return "It has shipped." if messages[-1].type == "tool" else tool_call("get_order", order_id=order_id)

    agent = create_agent(ScriptedChatModel(script, usage=(100, 10)), [get_order])
    return EvalHarness(agent, pricing=PRICING, **settings)


def written(report, format):
    return "".join(render(report, format))


@pytest.fixture
def regressed():
    return harness(188).run_suite(CASES, out="new", baseline=harness(repeats=3).run_suite(CASES))


def test_printing_a_report():
    text = str(harness().run_suite(CASES))
    assert re.search(r"^greeting  PASS  trajectory 1.00  keyword 1.00$", text, re.MULTILINE)
    assert re.search(r"Tokens +330\n +Agent cost +\$0.00036,", text)
    assert text.endswith("PASSED  2 of 2 cases passed")


def test_an_agent_that_shows_nothing_has_unknown_figures():
    text = str(EvalHarness(str.upper).run_suite([TestCase("a", "a", "A")]))
    assert re.search(r"Steps +unknown\n +Tokens +unknown\n +Agent cost +unknown", text)


def test_a_mean_does_not_hide_the_cases_that_crashed():
    cases = [TestCase(f"case-{number}", question, "A") for number, question in enumerate(["a", 1, 2, 3])]
    assert "exact 1.00 (1 of 4 scored)" in str(EvalHarness(str.upper).run_suite(cases))


def test_a_regression_in_text_and_json(regressed):
    assert re.search(r"before .*881.*\n +now .*188", str(regressed))
    data = json.loads(written(regressed, "json"))
    assert data["comparison"]["flips"][0]["confirmed"]
    assert data["case_results"][1]["tool_calls"][0]["args"] == {"order_id": 188}
    assert len(data["confirmations"]) == regressed.comparison.confirmation_attempts > 0


def test_a_comparison_of_two_runs():
    comparison = compare(harness().run_suite(CASES), harness(188).run_suite(CASES))
    assert re.search("INCONCLUSIVE.*not confirmed", comparison_text(comparison), re.DOTALL)


def test_a_regression_on_the_page(regressed, visit):
    page = visit(regressed)
    assert ["881" in text for text in page.locator(".flip .parts").all_text_contents()] == [True, False]
    page.click(".flip .link")
    page.click(".span.tool summary")
    assert page.locator(".span.tool pre").all_text_contents() == ['{\n  "order_id": 188\n}', "shipped"]
    kinds = page.locator(".span .name small").all_text_contents()
    assert kinds == ["node", "model", "node", "tool", "node", "model", "answer"]
    assert page.inner_text(".span.model[open] h5:text-is('Reply') + pre") == 'calls get_order {"order_id": 188}'


def test_a_replayed_run_keeps_cost_and_spend_apart():
    harness(record="calls").run_suite(CASES)
    text = str(harness(replay="calls").run_suite(CASES))
    assert re.search(r"Agent cost +\$0.00036.*\n +This run spent +\$0, 3 calls replayed\n +Latency +not measured", text)


def test_junit_counts_agree_with_the_report():
    outcomes = iter(["right", "right", "right", "wrong", "right", None])
    cases = [TestCase(name, "question", "right") for name in ("steady", "flaky", "crashing")]
    report = EvalHarness(lambda question: next(outcomes).lower(), repeats=2).run_suite(cases)
    suites = ElementTree.fromstring(written(report, "junit"))
    assert [suites.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert (report.failed, report.errors) == (2, 1)


@pytest.mark.parametrize("format", FORMATS)
def test_a_stored_run_shows_awkward_text_in_every_format(format):
    EvalHarness(lambda question: question).run_suite([TestCase("Is 1<2?", HOSTILE, "no")], out="run")
    output = written(load_run("run"), format).encode()
    assert b"window.hacked" in output
    assert b"\x1b" not in output


def test_a_report_shows_itself_in_a_notebook(regressed):
    assert "REGRESSED" in regressed._repr_html_()
