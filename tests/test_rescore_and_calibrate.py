import functools
import json
import re

import pytest

from proctor import EvalHarness, ProctorError, TestCase, Turn, calibrate, load_cases, load_run, rescore
from proctor.scorers import FuzzyScorer, RegexScorer
from proctor.testing import ScriptedChatModel, tool_call

from support import proctor, write
from support.agents import agent_of
from support.runs import lines_in, run_json

AGENT = """
import datetime
from pydantic import BaseModel
from proctor import AgentOutput

class Ticket(BaseModel):
    queue: str
    due: datetime.date

def agent(text):
    print(text, file=open("calls", "a"))
    if text == "crash":
        raise ValueError("boom")
    ticket = Ticket(queue=text, due="2027-01-04")
    return AgentOutput(ticket, steps=2, input_tokens=1000, output_tokens=0, model="mine", tool_calls=["file"])

def on_a_weekday(actual):
    return actual.due.weekday() < 5
"""
SUITE = """
agent: agent.py:agent
scorers: [{json: {subset: true}}, agent.py:on_a_weekday]
repeats: 2
cases:
  - {id: right, input: billing, expected: {queue: billing}, tools: [file], max_steps: 2}
  - {id: wrong, input: sales, expected: {queue: %s}}
  - {id: crash, input: crash, expected: {}}
"""


@pytest.fixture
def first(in_scratch_folder):
    write("agent.py", AGENT)
    return run_json("--out", "first", file=write("suite.yaml", SUITE % "billing"))[1]


def rescored(*options):
    done = proctor("rescore", "first", "--json", *options)
    assert len(lines_in("calls")) == 6, done.stderr
    return json.loads(done.stdout)


def test_the_same_scorers_reproduce_the_report(first):
    again = rescored()
    assert (first["passed"], first["scores"]["on_a_weekday"]["mean"]) == (1, 1)
    for report in (first, again):
        for name in ("run", "path", "spent_usd"):
            del report[name]
        for result in report["case_results"]:
            result.pop("rescored", None)
    assert again == first


def test_other_scorers_prices_and_expectations(first):
    assert list(rescored("--scorer", "similarity")["scores"]) == ["similarity", "trajectory"]
    priced = rescored("--pricing", '{"mine": {"input": 0.5, "output": 1}}')
    assert (first["total_cost_usd"], priced["total_cost_usd"], priced["spent_usd"]) == (0, 2, 0)
    assert not [note for note in priced["notes"] if "No price" in note]
    assert rescored("--cases", write("fixed.yaml", SUITE % "sales"))["passed"] == 2
    assert (load_run("first").passed, load_run("latest").passed) == (1, 2)


def test_in_python_with_traces_and_a_changed_input_refused():
    case = TestCase("a", "x", "done")
    EvalHarness(agent_of(tool_call("lookup", order_id=1), "done")).run_suite([case], out="run")
    assert rescore("run", lambda trace: trace.tool_calls[0].output == "order 1 ships Friday").passed == 1
    assert rescore("run", cases=[case.replace(case_id="made-up", max_steps=2)]).case_results[0].status == "over_budget"
    with pytest.raises(ProctorError, match="stale"):
        rescore("run", cases=[case.replace(input_data="y")])


@pytest.mark.parametrize(
    ("case", "edit"),
    [
        (TestCase("a", "x", "done", approve=True), {"approve": False}),
        (TestCase("a", turns=(Turn("x", "done", approve=True),)), {"turns": (Turn("x", "done", approve=False),)}),
        (TestCase("a", "x", "done", goal="Get it done", max_turns=9), {"max_turns": 1}),
    ],
)
def test_an_answer_is_stale_if_the_agent_would_now_be_told_something_else(case, edit):
    harness = EvalHarness(agent_of("done"), simulated_user=ScriptedChatModel(lambda messages: "Go on."))
    harness.run_suite([case], out="run")
    assert rescore("run", cases=[case]).total_cases == 1
    with pytest.raises(ProctorError, match="stale"):
        rescore("run", cases=[case.replace(**edit)])


def test_a_resumed_rescore_keeps_the_fixture_that_its_answers_had():
    world = EvalHarness(str, fixture=dict).run_suite([TestCase("a", "x", "x")], out="run").run.world
    rescore("run", out="again")
    write("again/results.jsonl", "")
    EvalHarness(str, "fuzzy").resume("again", [TestCase("a", "x", "x")])
    assert world and load_run("again").run.world == world


def test_a_rescore_of_answers_from_two_agents_says_so():
    cases = [TestCase("a", 1, 1), TestCase("b", 0, 0)]
    EvalHarness(lambda number: 1 / number).run_suite(cases, out="run")
    EvalHarness(lambda number: number).resume("run", cases, retry_errors=True, allow_changes=True)
    rescore("run", out="again")
    assert "mixes results from before and after a change" in str(load_run("again"))


def test_a_scorer_that_cannot_be_found_again_is_not_replaced_in_silence():
    EvalHarness(str, lambda actual: True).run_suite([TestCase("a", "x")], out="run")
    with pytest.raises(ProctorError, match="cannot be imported"):
        rescore("run")


def test_retrying_a_failed_scorer_does_not_call_the_agent_again():
    asked, cases = [], [TestCase("a", "x")]
    EvalHarness(asked.append, lambda actual: 1 / 0).run_suite(cases, out="run")
    mended = EvalHarness(asked.append, lambda actual: True)
    assert mended.resume("run", cases, retry_errors=True, allow_changes=True).passed == 1
    assert asked == ["x"]


LABELLED = """
id,input,expected,actual,label
same,q,Paris,Paris,pass
typo,q,Paris,Pariss,pass
near,q,Paris,Parus,fail
wordy,q,Paris,It is Paris,pass
wrong,q,Paris,Lyon,fail
"""


def test_calibration():
    result = calibrate(write("labelled.csv", LABELLED), "fuzzy")
    assert (result.true_pass, result.false_pass, result.false_fail, result.true_fail) == (2, 1, 1, 1)
    assert (result.agreement.value, result.false_pass_rate.value, result.kappa) == (0.6, 0.5, pytest.approx(1 / 6))
    assert result.best_threshold == pytest.approx(5 / 6)
    assert [each.case_id for each in result.disagreements] == ["near", "wordy"]
    text = proctor("calibrate", "labelled.csv", "--scorer", "fuzzy").stdout
    assert all(part in text for part in ("Cohen's kappa", "0.167", "95% interval", "wordy"))
    assert json.loads(proctor("calibrate", "labelled.csv", "--scorer", "fuzzy", "--json").stdout)["false_pass"] == 1


def test_a_scorer_on_trial_cannot_see_the_label_and_its_failures_count():
    result = calibrate(
        write("labelled.csv", LABELLED), lambda case: "label" not in case.metadata and 1 / (case.case_id != "same")
    )
    assert ([each.case_id for each in result.unscored], result.true_pass, result.false_fail) == (["same"], 2, 1)


def test_a_scorer_gets_no_credit_for_rows_that_it_does_not_apply_to():
    unchecked = "none1,q,,Lyon,fail\nnone2,q,,Nice,fail\n"
    result = calibrate(write("labelled.csv", LABELLED + unchecked), "fuzzy")
    assert (result.true_fail, result.false_pass_rate.value, result.unscored) == (1, 0.5, [])
    assert result.notes == ["Left out: 2 labels of answers that the scorer does not apply to."]
    with pytest.raises(ProctorError, match="that the scorer applies to is a pass"):
        calibrate(write("labelled.csv", LABELLED.replace(",fail", ",pass") + unchecked), "fuzzy")


def test_a_missing_label_is_named():
    with pytest.raises(ProctorError, match="Case 'typo' needs a `label` of pass or fail, and has 'maybe'"):
        calibrate(write("labelled.csv", LABELLED.replace("Pariss,pass", "Pariss,maybe")), "fuzzy")


def counts(result):
    return result.true_pass, result.false_pass, result.false_fail, result.true_fail


def test_a_cases_own_scorers_and_expectations_are_not_what_is_measured():
    cases = load_cases(write("labelled.csv", LABELLED))
    others = [case.replace(scorers=("exact",), thresholds={"exact": 1}, contains="nowhere") for case in cases]
    assert counts(calibrate(others, "fuzzy")) == counts(calibrate(others, FuzzyScorer())) == (2, 1, 1, 1)
    strict = [case.replace(scorers=({"fuzzy": {"threshold": 1}},)) for case in cases]
    assert counts(calibrate(strict, "fuzzy")) == (1, 0, 2, 2)
    assert counts(calibrate(strict, {"fuzzy": {"threshold": 0.8}})) == (2, 1, 1, 1)


def test_a_name_finds_the_scorer_on_a_case_and_in_a_file_however_its_path_is_written(tmp_path):
    write("evals/check.py", "def shorter(than=99):\n    return lambda actual: len(actual) < than")
    cases = load_cases(write("evals/labelled.csv", LABELLED))
    write("evals/suite.yaml", "scorers: [{'check.py:shorter': {than: 5}}]\ncases: labelled.csv")
    assert counts(calibrate(tmp_path / "evals/suite.yaml", "./evals/check.py:shorter")) == (0, 1, 3, 1)

    model = ScriptedChatModel(lambda chat: json.dumps({"score": int("Be strict" not in chat[0].text)}))
    judged = [case.replace(scorers=({"judge": {"name": "safety", "rubric": "Be strict"}},)) for case in cases]
    for name in ("judge", "safety"):
        assert counts(calibrate(judged, name, judge_model=model)) == (0, 0, 3, 2)


def test_with_repeats_an_answer_passes_only_if_every_one_does():
    seen = []

    def unsteady(case):
        seen.append(case.case_id)
        return case.case_id != "same" or seen.count("same") == 1

    result = calibrate(write("labelled.csv", LABELLED), unsteady, repeats=2)
    assert (counts(result), len(seen)) == ((2, 2, 1, 0), 10)


def test_a_suites_rubric_and_model_are_the_ones_measured():
    write("evals/labelled.csv", LABELLED)
    write(
        "evals/judges.py",
        """
        from proctor.testing import ScriptedChatModel
        model = ScriptedChatModel(lambda chat: '{"score": %d}' % ("Mentions a city" in chat[0].text))
        """,
    )
    suite = "agent: gone.py:agent\njudge_model: judges.py:model\nbaseline: gone.json\ncases: labelled.csv\nscorers: %s"
    write("evals/suite.yaml", suite % "[exact, {judge: {rubric: Mentions a city}}]")
    assert counts(calibrate("evals/suite.yaml", "judge")) == (3, 2, 0, 0)
    assert json.loads(proctor("calibrate", "evals/suite.yaml", "--scorer", "judge", "--json").stdout)["true_pass"] == 3

    write("evals/two.yaml", suite % "[{judge: {name: rude}}, {judge: {name: city, rubric: Mentions a city}}]")
    assert counts(calibrate("evals/two.yaml", "city")) == (3, 2, 0, 0)
    with pytest.raises(ProctorError, match="are 2 judge scorers"):
        calibrate("evals/two.yaml", "judge")


@pytest.mark.parametrize(
    "scorer",
    [
        RegexScorer(re.compile("^paris$", re.IGNORECASE | re.MULTILINE)),
        RegexScorer(re.compile("paris"), ignore_case=True),
        {"regex": {"pattern": re.compile("(?i) p a r i s  # the capital", re.VERBOSE)}},
    ],
)
def test_a_compiled_pattern_scores_the_same_again(scorer):
    cases = [TestCase("yes", "It is\nParis"), TestCase("no", "re.compile")]
    live = EvalHarness(str, scorer).run_suite(cases, out="run")
    assert [each.scores for each in live.case_results] == [each.scores for each in rescore("run").case_results]
    assert [each.passed for each in live.case_results] == [True, False]


def loose(actual):
    return True


def test_a_wrapper_is_not_rescored_as_the_function_whose_name_it_took():
    strict = functools.wraps(loose)(lambda actual: False)
    EvalHarness(str, strict).run_suite([TestCase("a", "x")], out="run")
    with pytest.raises(ProctorError, match="cannot be imported"):
        rescore("run")


def test_a_pattern_that_format_1_stored_as_its_repr_is_not_used():
    EvalHarness(str, {"regex": {"pattern": "re.compile('x')"}}).run_suite([TestCase("a", "x")], out="run")
    with pytest.raises(ProctorError, match="Pass it again from Python"):
        rescore("run")


def test_the_command_keeps_replaces_or_drops_the_baseline():
    cases = [TestCase("a", "a", "A")]
    EvalHarness(str.upper).run_suite(cases, out="base")
    EvalHarness(str.upper, "fuzzy").run_suite(cases, out="other")
    EvalHarness(str.upper).run_suite(cases, out="run", baseline="base")
    flags = [(), ("--no-baseline",), ("--baseline", "other"), ("--baseline", "other", "--no-baseline")]
    assert [proctor("rescore", "run", "--scorer", "fuzzy", *each).returncode for each in flags] == [3, 0, 0, 2]
