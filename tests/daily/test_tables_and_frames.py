import csv
import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from msgspec import UNSET

from proctor import EvalHarness, ProctorError, TestCase, load_cases, load_run

CASES = [TestCase("a", "a", "A"), TestCase("b", "b", "wrong")]


@pytest.mark.parametrize("kind", ["memory", "folder", "loaded"])
def test_a_report_as_data(kind):
    report = EvalHarness(str.upper).run_suite(CASES, out=None if kind == "memory" else "run")
    report = load_run("run") if kind == "loaded" else report
    assert report.to_dict() == json.loads(report.render("json"))
    assert [result.to_dict() for result in report.case_results] == report.to_dict()["case_results"]
    assert pd.DataFrame(report.case_results)[["case_id", "passed"]].values.tolist() == [["a", True], ["b", False]]
    frame = report.to_pandas()
    assert frame[["answer", "score:exact"]].values.tolist() == [["A", 1.0], ["B", 0.0]]
    assert frame["passed"].mean() == 0.5
    assert frame[["steps", "tokens", "cost_usd", "tools"]].isna().all(axis=None)


def test_what_was_not_scored_or_not_run_has_no_verdict():
    frame = EvalHarness(lambda text: {"a": "A"}[text], collect=True).run_suite(CASES).to_pandas()
    assert frame["status"].tolist() == ["collected", "error"]
    assert frame["passed"].isna().all()
    frame = EvalHarness(str.upper, fail_fast=True).run_suite(CASES[::-1]).to_pandas()
    assert frame["status"].tolist() == ["failed", "missing"]


def test_pandas_is_optional(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ProctorError, match="pip install pandas"):
        EvalHarness(str.upper).run_suite(CASES).to_pandas()


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\n=1", "\t=1", "\r=1", "＝1", '",=1'])
def test_no_cell_of_the_csv_report_is_a_formula(text):
    EvalHarness(str).run_suite([TestCase(text, text, text, category=text)]).save("report.csv", "csv")
    header, row = csv.reader(io.StringIO(Path("report.csv").read_text("utf-8-sig")))
    assert not [cell for cell in row if cell.lstrip().startswith(tuple("=+-@＝"))]
    assert row[header.index("answer")].endswith(text.strip())


@pytest.mark.parametrize("as_dicts", [False, True])
def test_a_frames_gaps_and_floats(as_dicts):
    frame = pd.DataFrame(
        {"id": [1, 2, None], "input": ["x", "y", "z"], "expected": [4, None, 6], "max_steps": [None, 3, None]}
    )
    frame["weight"] = [1.0, 0.5, None]
    first, second, third = load_cases(frame.to_dict("records") if as_dicts else frame)
    assert (first.case_id, second.case_id, third.case_id[:2]) == ("1", "2", "z-")
    assert (repr(first.expected_output), second.expected_output, second.max_steps) == ("4", UNSET, 3)
    assert (repr(first.metadata), third.metadata) == ("{'weight': 1.0}", {})


def test_a_gap_inside_a_value_is_not_turned_into_text():
    with pytest.raises(ProctorError, match="row 1, input: nan is not"):
        load_cases(pd.DataFrame({"input": [{"sizes": np.array([1, np.nan])}]}))


def test_numpy_values_and_an_index():
    [case] = load_cases([{"id": np.int64(7), "input": np.str_("x"), "expected": np.bool_(True), "category": pd.NA}])
    assert (case.case_id, type(case.input_data), case.category) == ("7", str, "default")
    assert case.expected_output is True
    frame = pd.DataFrame({"id": ["k"], "question": ["q"], "contains": [np.array(["a", "b"])], "expected": [None]})
    [case] = load_cases(frame.set_index("id"))
    assert (case.case_id, case.contains, case.expected_output) == ("k", ("a", "b"), UNSET)
    assert EvalHarness(lambda text: "a b").run_suite(frame).passed == 1
