"""`accepted`, `choices` and `rubric`."""

import json
import random

import pytest

from proctor import EvalHarness, ProctorError, TestCase, Turn, calibrate, load_cases, load_run, rescore
from proctor.scorers import FuzzyScorer, JudgeScorer, KeywordScorer
from proctor.scorers.choice import chosen
from proctor.testing import ScriptedChatModel

from support import write

CITY = TestCase("city", "Largest city in India?", accepted=["Mumbai", "Bombay"])
PLANTS = ["Oak", "Pear", "Slate", "Wool"]
FRUIT = TestCase("fruit", "Which is a fruit?", "B", choices=PLANTS)


def answered(case, answer, scorer=None, **settings):
    return EvalHarness(lambda question: answer, scorer, **settings).run_case(case)


def own(actual, expected):
    return actual == expected


def evaluator(outputs, reference_outputs):
    return {"key": "same", "score": outputs == reference_outputs}


def with_example(run, example):
    return run.outputs == example.outputs


@pytest.mark.parametrize("scorer", [None, "fuzzy", "similarity", "regex", own, evaluator, with_example])
def test_each_scorer_takes_the_best_accepted_answer(scorer):
    assert answered(CITY, "Mumbai", scorer).passed
    assert answered(CITY, "Bombay", scorer).passed
    assert answered(CITY, ["Mumbai", "Bombay"], scorer).passed
    wrong = answered(CITY, "I have no idea", scorer)
    assert wrong.status == "failed" and "the best of 2 accepted answers" in wrong.reasons[0]


def test_the_closest_answer_gives_the_score():
    assert answered(CITY, "Bombey", FuzzyScorer(0.9)).scores["fuzzy"].value == pytest.approx(5 / 6)


def test_expected_is_one_more_right_answer_and_a_list_there_is_one_value():
    case = TestCase("a", "?", ["x", "y"], accepted="z")
    assert [answered(case, answer).passed for answer in (["x", "y"], "z", "x")] == [True, True, False]


def test_a_scorer_that_breaks_on_one_accepted_answer_is_not_a_wrong_answer():
    case = TestCase("a", "?", accepted=["x", 2])
    assert answered(case, "y", lambda actual, expected: expected in actual).status == "scorer_error"


def test_each_accepted_answer_is_checked_before_the_run():
    with pytest.raises(ProctorError, match="no number in the expected value 'four'"):
        answered(TestCase("a", "?", accepted=[4, "four"]), "4", "numeric")


def test_a_turn_has_accepted_answers():
    case = TestCase("a", turns=[Turn("x", accepted=["Y", "X"]), {"input": "y", "accepted": ["X", "Z"]}])
    [reason] = EvalHarness(lambda messages: messages[-1]["content"].upper()).run_case(case).reasons
    assert reason.startswith("exact: turn 2:")


def judge_of(seen):
    """It passes an answer that holds the last word of the rubric."""

    def reply(messages):
        seen.append(json.loads(messages[1].content))
        word = messages[0].content.split("\n\n")[1].split()[-1]
        return json.dumps({"reason": word, "score": int(word in seen[-1]["answer"])})

    return ScriptedChatModel(reply)


def test_a_judge_sees_every_accepted_answer_in_one_call():
    seen = []
    answered(CITY, "Pune", JudgeScorer(judge_of(seen)))
    assert [(each["reference"], each["other_accepted_answers"]) for each in seen] == [("Mumbai", ["Bombay"])]


@pytest.mark.parametrize("fields", [{"rubric": "Says sorry"}, {"scorers": [{"judge": {"rubric": "Says sorry"}}]}])
def test_a_cases_judge_runs_beside_the_suites(fields):
    case, judge = TestCase("a", "?", **fields), JudgeScorer(judge_of([]), "Is safe")
    assert answered(case, "sorry, safe", judge).passed
    assert answered(case, "sorry", judge).reasons == ["judge: safe"]
    assert answered(case, "safe", judge).reasons in (["rubric: sorry"], ["judge_2: sorry"])


def test_a_rubric_leaves_the_expected_value_checked():
    case = TestCase("a", "?", "sorry!", rubric="Says sorry")
    assert [answered(case, text, judge_model=judge_of([])).passed for text in ("sorry!", "sorry")] == [True, False]


def test_a_rubric_with_no_model_is_refused_before_the_run():
    asked = []
    with pytest.raises(ProctorError, match=r"'b'.*rubric.*judge_model"):
        EvalHarness(asked.append).run_suite([TestCase("a", "?", "x"), TestCase("b", "?", rubric="Polite")])
    assert not asked


def test_a_case_tunes_a_comparison_but_drops_no_criterion():
    assert answered(TestCase("a", "?", "Lima", scorers=[{"fuzzy": {"threshold": 0.7}}]), "Lime", "fuzzy").passed
    case = TestCase("a", "?", scorers=[{"keyword": {"contains": "Lima"}}, lambda actual: True])
    assert not answered(case, "Lima, idiot", KeywordScorer(not_contains="idiot")).passed
    assert not answered(case, "Lima", lambda actual: False).passed


CHOOSING_B = [
    *("B", "b", "(B)", "B.", "B)", "[B]", "**B**", "**B.** Pear", "B) Pear", "B (Pear)", "B - Pear", "B Pear"),
    *("Pear", "pear.", "A pear", "A pear is a fruit.", "The fruit is a pear.", "Pear (B)", "Option B", "It's B."),
    *("The answer is B", "The answer is (B).", "Answer: B", "**Answer:** B", "ANSWER: B\n", "I choose B."),
    *("The correct option is **B. Pear**.", "The answer is B because pears grow on trees.", "B is correct."),
    *(r"\boxed{B}", r"So $\boxed{\text{B}}$", "<answer>B</answer>", '{"answer": "B"}', {"answer": "B"}, "答案是B"),
    *("B, not C.", "B. Pear\n\nOak is a tree.", "The answer is B. It can't be A or C.", "Trees are out.\n\nB"),
    "A. Oak is a tree.\nB. Pear is a fruit.\nC. Slate is a rock.\n\nThe answer is B.",
    "The correct answer is:\n\n**B. Pear**\n\nA. Oak is a tree, and C. Slate is a rock.",
    "**B. Pear**\n\nWhy not the others:\n- A. Oak is a tree.\n- C. Slate is a rock.",
    "Oak is a tree, and slate is a rock. So the fruit is **B. Pear**.",
    "At first the answer is A, I thought.\nFinal answer: B",
]
CHOOSING_NONE = [
    *("", "A fruit grows on a tree.", "A good question!", "I don't know", "E", "A.I. cannot tell", "A-list"),
    *("A or B", "B or C", "B, C", "B and C", "B/C", "(A) (B)", "A B C D", "A\nB", "Pear or Oak", "Oak, Pear"),
    *("Either A or B.", "Maybe B", "B?", "Not B", "It is not Pear.", "B is wrong.", "B. Oak", "Pear is not it."),
    *("The answer is B or C.", "The answer is B. Or maybe C.", "Answer: B, but it could be A.", "Answer: A, B"),
    *("The answer is not B.", "I don't think the answer is B.", "The answer is A. No, the answer is B."),
    *("B. Pear, though C is also possible.", "A. Oak\nB. Pear\nC. Slate\nD. Wool", "A. Oak B. Pear", ["A", "B"]),
    *("The answer is a tricky one.", "Oak is a tree, and Pear is a fruit.", "B. Pear or C. Slate", "Pearl"),
    *("Answer:\nA. Oak\nB. Pear\nC. Slate", "A. Oak\n\nB. Pear", "The answer is B (or C)"),
]


def test_ways_to_choose_an_option():
    assert [answer for answer in CHOOSING_B if chosen(answer, PLANTS) != 1] == []
    assert answered(FRUIT, "The answer is A.").reasons == ["choice: expected 'B. Pear', got 'A. Oak'"]


def test_an_answer_that_commits_to_no_single_option():
    assert [answer for answer in CHOOSING_NONE if chosen(answer, PLANTS) is not None] == []
    assert "no single option" in answered(FRUIT, "B or C").reasons[0]


def test_any_options_are_found_by_letter_and_by_text():
    chance = random.Random(5)
    pool = ["Yes", "No", "1", "1.5", "15", "-1", "E. coli", "C++", "a * b", "Oak", "Oak and Pear", "Both A and B", "$5"]
    pool += ["None of the above", "co", "CO", "It is not known", "I and II", "x_1", "Option 12", "Why?", "北京"]
    for _ in range(200):
        options = chance.sample(pool, chance.randint(2, 10))
        position = chance.randrange(len(options))
        letter, text = "ABCDEFGHIJ"[position], options[position]
        for answer in (letter, text, f"{letter}. {text}", f"The answer is {letter}.", f"Answer: ({letter}) {text}"):
            assert chosen(answer, options) == position, (answer, options)


def test_the_options_follow_the_question():
    asked = []
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Fruit?"}]
    for question in ("Fruit?", messages, {"question": "Fruit?", "level": 1}):
        EvalHarness(asked.append).run_case(TestCase("a", question, "B", choices=["Oak", "Pear"]))
    posed = "Fruit?\n\nA. Oak\nB. Pear"
    assert asked == [posed, [messages[0], {"role": "user", "content": posed}], {"question": posed, "level": 1}]


@pytest.mark.parametrize("expected", ["B", "(b)", "pear", "B. Pear", 1])
@pytest.mark.parametrize("scorer", [None, "fuzzy", "numeric", own, lambda actual: True])
def test_ways_to_name_the_right_option(expected, scorer):
    case = FRUIT.replace(expected_output=expected)
    assert [answered(case, answer, scorer).passed for answer in ("B", "Pear", "C", "Oak")] == [True, True, False, False]


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"expected_output": "B", "choices": ["B", "A"]}, "could mean 'A. B' or 'B. A'"),
        ({"expected_output": 1, "choices": [1, 2, 3]}, "could mean 'A. 1' or 'B. 2'"),
        ({"expected_output": "E"}, "none of the choices"),
        ({"accepted": ["A", "Plum"]}, "none of the choices"),
        ({"choices": "Oak, Pear"}, "2 to 26 texts"),
        ({"input_data": {"a": "x", "b": "y"}}, "no place in the input"),
        ({"rubric": " "}, "rubric must be"),
    ],
)
def test_what_is_ambiguous_is_refused(fields, complaint):
    with pytest.raises(ProctorError, match=complaint):
        FRUIT.replace(**fields)


def test_the_fields_are_stored_shown_and_rescored():
    cases = [CITY, FRUIT.replace(expected_output=1), TestCase("polite", "?", rubric="Says Bombay")]
    judge_model = judge_of([])
    EvalHarness(lambda question: "Bombay", judge_model=judge_model).run_suite(cases, out="run")
    assert list(load_run("run").cases) == load_cases("run/cases.jsonl") == cases
    assert [result.passed for result in rescore("run", judge_model=judge_model).case_results] == [True, False, True]
    assert CITY.digest() != CITY.replace(accepted=["Mumbai"]).digest()
    with pytest.raises(ProctorError, match="'fruit' has changed"):
        rescore("run", cases=[CITY, FRUIT.replace(choices=PLANTS[:2]), cases[2]], judge_model=judge_model)


def test_a_calibration_measures_the_named_scorer_alone():
    case = FRUIT.replace(rubric="Says nothing", metadata={"actual": "A, says Al", "label": "pass"})
    assert calibrate([case], JudgeScorer(judge_of([]), "Names Al")).agreement.value == 1
    assert calibrate([case], "exact").agreement.value == 0


def test_the_fields_in_a_table():
    write("a.csv", 'input,accepted,choices,rubric\n?,"[""A"", ""Pear""]","[""Oak"", ""Pear""]",Brief\n?,"007, x",,\n')
    first, second = load_cases("a.csv")
    assert (first.accepted, first.choices, first.rubric) == (("A", "Pear"), ("Oak", "Pear"), "Brief")
    assert second.accepted == ("007, x",)
