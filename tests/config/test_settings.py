import inspect
from pathlib import Path

import pytest

from proctor import EvalHarness, ProctorError, TestCase, Turn, load_cases, load_run
from proctor.config.settings import Settings
from proctor.config.suite import Suite
from proctor.engine.spec import RunSpec

from support import proctor, write


def test_the_harness_has_a_typed_keyword_for_each_setting_with_its_default():
    parameters = inspect.signature(EvalHarness).parameters
    assert set(parameters) - {"agent_fn", "scorer", "misspelt"} == set(Settings.model_fields)
    for name, field in Settings.model_fields.items():
        assert (parameters[name].default, parameters[name].annotation is inspect.Parameter.empty) == (
            field.default,
            False,
        )


def test_every_setting_reaches_the_engine_or_the_gate():
    assert set(Settings.model_fields) - set(RunSpec.__struct_fields__) == {
        "min_pass_rate",
        "max_cost_growth",
        "metrics",
        "min_metrics",
    }


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"concurrency": True}, "concurrency cannot be True: it should be a number"),
        ({"max_total_cost": float("nan")}, "max_total_cost cannot be"),
        ({"scorer": "exact", "scorers": ["fuzzy"]}, "scorers is set twice"),
        ({"min-pass-rate": 0, "min_pass_rate": 1}, "min_pass_rate is set twice"),
        ({"source": "other.yaml"}, "Unknown setting 'source'"),
        ({"scorers": [{"fuzzy": 0.9}]}, "Write a scorer with options as"),
        ({"scorers": {"exact", "fuzzy"}}, "so that it has an order"),
        ({"pricing": {"input": "cheap"}}, "pricing is USD per 1,000 tokens"),
        ({"match": ""}, "match cannot be ''"),
    ],
)
def test_a_mistake_names_its_place_and_its_setting(written, message):
    with pytest.raises(ProctorError, match=f"^suite.yaml: .*{message}"):
        Suite.parse(written, "suite.yaml")


def test_stored_settings_read_back():
    written = {"agent": "a.py:b", "scorers": ["exact", {"fuzzy": {"threshold": 0.9}}], "timeout": None, "match": ["x"]}
    assert Suite.parse(written, "here").to_stored() == written
    assert Suite.from_stored(written, "here") == Suite.parse(written, "here")


def test_a_limit_on_cost_growth_needs_a_baseline_in_python_too():
    asked = []
    with pytest.raises(ProctorError, match="max_cost_growth needs a baseline"):
        EvalHarness(asked.append, max_cost_growth=0.1).run_suite([TestCase("a", "x", "x")])
    assert not asked


def test_dicts_are_cases_too():
    cases = [
        {"case_id": "long", "input_data": "a", "expected_output": "A"},
        {"id": "short", "input": "b", "expected": "b"},
        TestCase("object", "c", "C"),
        {"id": "chat", "turns": [Turn("d", "D")], "contains": "d", "owner": "support"},
    ]
    report = EvalHarness(str.upper).run_suite(iter(cases))
    assert [(each.case_id, each.passed) for each in report.case_results] == [
        ("long", True),
        ("short", False),
        ("object", True),
        ("chat", True),
    ]
    assert load_cases(cases) == list(report.cases)
    assert EvalHarness(str.upper).run_case(cases[0]).passed


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([{"input": "a", "expectd": "A"}], "row 1: 'expectd' is not a field. Did you mean 'expected'"),
        ([{"input": "a"}, {}], "row 2: it is empty"),
        ([TestCase("a", "x"), {"id": "a", "input": "y"}], "the id 'a' is also used in row 1"),
        (["a question"], "row 1: 'a question' is not a case"),
        ({"input": "a"}, "Pass a list of cases"),
    ],
)
def test_a_dict_is_checked_like_a_row_of_a_file(cases, message):
    with pytest.raises(ProctorError, match=message):
        EvalHarness(str.upper).run_suite(cases)


SUITE = """
agent: app.py:agent
scorers: [{keyword: {not_contains: "app.py:12"}}, app.py:is_text]
cases:
  - {id: leak, input: "Error at app.py:12"}
  - {id: typed, input: '{"queue": "billing"}', scorers: [{json: {model: "app.py:Ticket"}}]}
"""
APP = """
from pydantic import BaseModel

class Ticket(BaseModel):
    queue: str

def agent(text):
    return text

def is_text(actual):
    return isinstance(actual, str)
"""


def test_a_suite_gives_the_same_verdicts_from_any_folder(tmp_path):
    write("evals/suite.yaml", SUITE)
    write("evals/app.py", APP)
    Path("elsewhere").mkdir()
    for number, (folder, file) in enumerate([(".", "evals/suite.yaml"), ("evals", "suite.yaml")]):
        run, again = tmp_path / f"run{number}", tmp_path / f"again{number}"
        proctor("run", file, "--out", run, cwd=folder)
        proctor("rescore", run, "--out", again, cwd="elsewhere")
        for report in map(load_run, (run, again)):
            assert [result.status for result in report.case_results] == ["failed", "passed"]
    assert load_run("run0").cases[1].digest() == load_run("run1").cases[1].digest()


def test_a_file_that_a_cases_scorer_names_is_beside_its_dataset():
    write("verdicts.py", "def check(actual):\n    return True")
    write("evals/data/verdicts.py", "def check(actual):\n    return False")
    write("evals/data/cases.yaml", "- {id: a, input: x, scorers: ['verdicts.py:check']}")
    write("evals/suite.yaml", "agent: builtins:str\ncases: data/cases.yaml")
    assert proctor("run", "evals/suite.yaml").returncode == 1
    assert proctor("rescore", "latest", "--cases", "evals/data/cases.yaml").returncode == 1
    assert EvalHarness(str).run_suite(load_cases("evals/suite.yaml")).case_results[0].status == "failed"
