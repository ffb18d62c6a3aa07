from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from render.records import HOSTILE, report, result, saturated, trace

from proctor.model.result import Spend
from proctor.render import render


def suite(run):
    return ElementTree.fromstring("".join(render(run, "junit")).encode()).find("testsuite")


def counts(element):
    return [int(element.get(name)) for name in ("tests", "failures", "errors")]


def test_each_case_is_one_test():
    results = [
        result("good", category="math"),
        result("wrong", False, trace=trace()),
        result("slow", False, status="timeout", error="No answer in 1 s"),
        result("coin"),
        result("coin", False, repeat=1),
    ]
    tests = suite(report(results))
    good, wrong, slow, coin = tests.findall("testcase")
    assert counts(tests) == [4, 2, 1]
    assert (good.attrib, len(good)) == ({"classname": "run.math", "name": "good", "time": "0.100"}, 0)
    assert wrong.find("failure").get("message") == "exact: wrong answer to wrong"
    assert "tool: get_order(order_id=881)" in wrong.findtext("failure")
    assert slow.find("error").attrib == {"message": "No answer in 1 s", "type": "timeout"}
    assert coin.find("failure").get("type") == "flaky"


@pytest.mark.parametrize(
    ("fields", "expected", "message"),
    [
        ({"missing_attempts": 2}, [2, 0, 1], "partial"),
        ({"gate_failures": ["Cost grew by 40%."], "exit_code": 1}, [2, 1, 0], "Cost grew by 40%."),
        ({"exit_code": 3}, [2, 1, 0], "inconclusive"),
    ],
)
def test_a_run_that_is_no_pass_is_never_green(fields, expected, message):
    tests = suite(report([result("a")], **fields))
    assert counts(tests) == expected
    assert tests.findall("testcase")[-1][0].get("message") == message


def test_a_replayed_case_has_no_time():
    assert "time" not in suite(report([result("a", spend=Spend(replayed_calls=1))])).find("testcase").attrib


@given(st.text(st.characters(exclude_categories=()), min_size=1))
@example(HOSTILE)
def test_any_text_leaves_the_xml_valid(text):
    tags = [element.tag for element in suite(saturated(text)).iter()]
    assert tags == ["testsuite", "testcase", "error", "testcase", "testcase", "error", "system-out"]
