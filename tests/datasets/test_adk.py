import json

import pytest
from msgspec import UNSET

from proctor import ProctorError, load_cases
from proctor.model.case import Turn
from proctor.model.expectations import ExpectedCall

from support import public_data, write

INTERNAL = ["adk_request_confirmation", "adk_request_credential"]
STRICT = {"ordered": True, "extra_calls": False, "args": "exact", "partial_credit": False, "ignore_tools": INTERNAL}


def said(text):
    return {"parts": [{"text": text}]}


TURN = {
    "userContent": said("Weather?"),
    "final_response": said("Sunny"),
    "intermediateData": {"toolUses": [{"name": "forecast", "args": {"cityName": "Oslo"}}]},
}
FORECAST = (ExpectedCall("forecast", {"cityName": "Oslo"}),)


def load(*turns, criteria=None, **keys):
    if criteria is not None:
        write("test_config.json", json.dumps({"criteria": criteria}))
    document = {"eval_set_id": "set", "eval_cases": [{"evalId": "a", "conversation": turns or None, **keys}]}
    [case] = load_cases(write("a.evalset.json", json.dumps(document)))
    return case


@pytest.mark.parametrize(
    ("name", "turns", "calls", "thresholds"),
    [
        ("harnest/city_facts_reference.evalset.json", 2, 1, [1.0, 0.8]),
        ("harnest/city_facts_simulation.evalset.json", 0, 0, []),
        ("adk-python/ecommerce/order_query.test.json", 4, 7, [0.7, 0.5]),
        ("adk-samples/brand-search-optimization/eval_data1.evalset.json", 6, 10, [0.2, 0.2]),
        ("adk-samples/customer-service/simple.test.json", 2, 1, [0.2, 0.2]),
    ],
)
def test_real_files(name, turns, calls, thresholds):
    [case] = load_cases(public_data(f"adk/{name}"))
    assert (len(case.turns), sum(len(turn.tools) for turn in case.turns)) == (turns, calls)
    assert (list((case.thresholds or {}).values()), case.unchecked) == (thresholds, ())


def test_without_a_config_the_defaults_of_adk_apply():
    case = load(TURN, {"user_content": said("Thanks")}, sessionInput={"state": {"userName": "x"}})
    assert case.turns == (Turn("Weather?", "Sunny", tools=FORECAST), Turn("Thanks", tools=()))
    assert case.scorers == ({"trajectory": STRICT}, {"similarity": {"stem": True}})
    assert (case.thresholds, case.state) == ({"trajectory": 1.0, "similarity": 0.8}, {"userName": "x"})


@pytest.mark.parametrize(
    ("options", "changes"),
    [
        ({"match_type": "exact"}, {}),
        ({"matchType": "IN_ORDER"}, {"extra_calls": True}),
        ({"match_type": 2, "ignore_args": True}, {"ordered": False, "extra_calls": True, "args": "ignore"}),
    ],
)
def test_trajectory_options(options, changes):
    case = load(TURN, criteria={"tool_trajectory_avg_score": {"threshold": 0.5, **options}})
    assert (case.scorers, case.thresholds) == (({"trajectory": STRICT | changes},), {"trajectory": 0.5})
    assert case.unchecked == ()


def test_only_what_the_criteria_ask_for_is_checked():
    assert load(TURN, criteria={"response_match_score": 0.5}).turns == (Turn("Weather?", "Sunny"),)
    assert load(TURN, criteria={"safety_v1": 0.5}).turns == (Turn("Weather?"),)


def test_what_cannot_be_checked_is_named():
    picture = {"userContent": {"parts": [{"text": "Look"}, {"inlineData": {"data": "AA=="}}]}, "rubrics": [{}]}
    criteria = {"response_match_score": {"threshold": 0.5, "newOption": True}, "safety_v1": 0.8}
    case = load(picture, criteria=criteria, rubrics=[{"rubricId": "polite"}], finalSessionState={"done": True})
    assert set(case.unchecked) == {
        *("response_match_score.newOption", "safety_v1"),
        *("rubric polite", "rubric 1", "final_session_state", "inline_data part"),
    }


def test_events_thoughts_and_internal_calls():
    calls = [{"functionCall": {"name": name, "args": None}} for name in ("adk_request_credential", "look")]
    turn = {
        "userContent": said("Hi"),
        "finalResponse": {"parts": [{"text": "Hmm", "thought": True}, {"text": "One"}, {"text": "Two"}]},
        "intermediateData": {"invocationEvents": [{"content": {"parts": calls}}, {"content": None}]},
    }
    assert load(turn).turns == (Turn("Hi", "One\nTwo", tools=(ExpectedCall("look", {}),)),)


def test_a_recorded_confirmation_answers_the_turn_that_asked():
    answer = {"functionResponse": {"name": "adk_request_confirmation", "response": {"confirmed": False}}}
    case = load(TURN, {"userContent": {"parts": [answer]}, "finalResponse": said("Not done")})
    assert (case.turns, case.unchecked) == ((Turn("Weather?", "Not done", tools=FORECAST, approve=False),), ())


def test_a_scenario_becomes_a_goal():
    config = {"criteria": {"response_match_score": 1}, "user_simulator_config": {"max_allowed_invocations": 4}}
    write("test_config.json", json.dumps(config))
    case = load(conversationScenario={"startingPrompt": "Hi", "conversationPlan": "Get a fact"})
    assert (case.input_data, case.goal, case.max_turns, case.expected_output) == ("Hi", "Get a fact", 4, UNSET)
    assert (case.scorers, case.unchecked) == ((), ("response_match_score",))


def test_old_shapes():
    call = {"tool_name": "forecast", "tool_input": {"cityName": "Oslo"}}
    turns = [{"query": "Weather?", "reference": "Sunny", "expected_tool_use": [call]}, {"query": "Thanks"}]
    groups = [{"name": "weather", "data": turns, "initial_session": {"state": {"x": 1}}}]
    [flat] = load_cases(write("weather.test.json", json.dumps(turns)))
    assert (flat.case_id, flat.turns) == (
        "weather",
        (Turn("Weather?", "Sunny", tools=FORECAST), Turn("Thanks", tools=())),
    )
    assert load_cases(write("groups.json", json.dumps(groups))) == [flat.replace(state={"x": 1})]


def test_a_plain_list_of_queries_is_not_one_conversation():
    cases = load_cases(write("qa.json", '[{"query": "a", "reference": "b"}, {"query": "c", "reference": "d"}]'))
    assert [(case.input_data, case.expected_output) for case in cases] == [("a", "b"), ("c", "d")]


@pytest.mark.parametrize(
    ("turns", "criteria", "message"),
    [
        ([], None, "a.evalset.json, case 1: it needs either a conversation"),
        ([TURN, {}], None, r"case 1: conversation\[1\].user_content is missing"),
        ([{"userContent": {"parts": "Hi"}}], None, r"conversation\[0\].user_content.parts must be a list"),
        ([TURN], {"response_match_score": 80}, "test_config.json: the threshold of response_match_score"),
        ([TURN], {"tool_trajectory_avg_score": {"threshold": 1, "match_type": "ANY"}}, "EXACT, IN_ORDER, ANY_ORDER"),
    ],
)
def test_refusals(turns, criteria, message):
    with pytest.raises(ProctorError, match=message):
        load(*turns, criteria=criteria)


def test_a_sets_own_configuration_replaces_the_folders():
    document = json.dumps({"eval_set_id": "set", "eval_cases": [{"evalId": "a", "conversation": [TURN]}]})
    write("test_config.json", json.dumps({"criteria": {"tool_trajectory_avg_score": 0.5}}))
    write("v1.2.test_config.json", json.dumps({"criteria": {"response_match_score": 0.95}}))
    assert load_cases(write("v1.2.evalset.json", document))[0].thresholds == {"similarity": 0.95}
    assert load_cases(write("v1.evalset.json", document))[0].thresholds == {"trajectory": 0.5}
