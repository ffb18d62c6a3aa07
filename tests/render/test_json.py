import json
from dataclasses import fields

import pytest
from render.records import Counting, regression, report, result, trace

from proctor.model.report import Report, Summary
from proctor.model.result import CaseResult, Score
from proctor.render import render
from proctor.render.json import comparison_json


def parsed(run):
    text = "".join(render(run, "json"))
    assert text.isascii()
    return json.loads(text, parse_constant=pytest.fail)


def test_every_field_is_present_even_at_its_default():
    data = parsed(report([result("a", scores={"exact": Score(1.0)}, trace=trace())]))
    assert set(data) == {"partial", *(field.name for field in fields(Report))}
    assert set(data["by_category"]["default"]) == {field.name for field in fields(Summary)}
    (first,) = data["case_results"]
    assert set(first) >= set(CaseResult.__struct_fields__) - {"reads"}  # Those are the run's.
    score = {"value": 1.0, "passed": None, "reason": "", "label": None, "details": None, "violations": []}
    assert first["scores"] == {"exact": score}
    assert first["tool_calls"] == [{"name": "get_order", "args": {"order_id": 881}, "status": "ok"}]
    assert [span["kind"] for span in first["trace"]["spans"]] == ["node", "model", "tool"]
    assert (data["partial"], data["comparison"], data["confirmations"]) == (False, None, [])


def test_values_survive_or_become_text():
    data = parsed(report([result("a", actual_output=["北京😀\x1b", 2**70, float("inf"), "\ud800"])]))
    assert data["case_results"][0]["actual_output"] == ["北京😀\x1b", 2**70, "inf", "\\ud800"]


def test_each_result_is_written_before_the_next_is_read():
    run = report([result(f"case-{number}") for number in range(100)])
    run.case_results = Counting(run.case_results)
    next(chunk for chunk in render(run, "json") if "case-9" in chunk)
    assert run.case_results.reads == 10


def test_a_comparison_has_its_derived_figures():
    data = json.loads(comparison_json(regression("a")))
    assert data["changes"]["pass_rate"]["difference"] == -0.5
    assert data["flips"][0]["confirmed"] is True
    assert parsed(report([result("a", False)], comparison=regression("a")))["comparison"] == data
