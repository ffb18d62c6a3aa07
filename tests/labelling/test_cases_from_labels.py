import random
from pathlib import Path

import pytest

from proctor import AgentOutput, EvalHarness, ProctorError, TestCase, Turn, load_cases, load_run
from proctor.runs.harvest import Harvest

from support.labels import label


def collect(cases, *answers, repeats=1, out="run"):
    """The agent gives these answers in turn."""
    unsaid = iter(answers)
    EvalHarness(lambda _: next(unsaid), collect=True, repeats=repeats).run_suite(cases, out=out)


def expectations(file="cases.yaml"):
    return {case.case_id: case.right_answers for case in load_cases(file)}


@pytest.mark.parametrize("file", ["cases.yaml", "cases.jsonl", "cases.csv"])
def test_corrected_and_passed_answers_are_expected_and_failed_ones_are_not(cli, file):
    collect([TestCase(name, name) for name in ("pass", "fail", "corrected", "noted", "none")], *"ABCDE")
    label("run", "pass", True)
    label("run", "fail", False)
    label("run", "corrected", False, correction={"city": "Oslo"})
    label("run", "noted", None, note="unsure")
    labelled = {"pass": ("A",), "fail": (), "corrected": ({"city": "Oslo"},)}

    assert "is labelled fail and has no correction: fail" in cli("cases", "run", "-o", file, "--labelled").stderr
    assert expectations(file) == labelled
    cli("cases", "run", "-o", f"all-{file}")
    assert expectations(f"all-{file}") == labelled | {"noted": (), "none": ()}
    cli("cases", "run", "-o", f"answers-{file}", "--answers")
    assert expectations(f"answers-{file}") == labelled | {"noted": ("D",), "none": ("E",)}


def test_what_a_case_expected_is_extended_by_a_pass_and_replaced_by_a_correction(cli):
    cases = [TestCase(name, name, "old", accepted=["older"]) for name in ("pass", "new", "same", "rejected", "fail")]
    collect(cases, "fine", "old", "bad", "older", "bad")
    label("run", "pass", True)
    label("run", "new", False, correction="new")
    label("run", "same", False, correction="old")
    label("run", "rejected", False)
    label("run", "fail", False)
    assert "they expect an answer that is labelled fail: rejected" in cli("cases", "run", "-o", "cases.yaml").stderr
    kept = ("old", "older")
    assert expectations() == {"pass": (*kept, "fine"), "new": ("new",), "same": kept, "fail": kept}


def test_labels_that_contradict_each_other_give_no_expectation(cli):
    collect([TestCase(name, name) for name in ("both", "two", "agree")], *"AABBCD", repeats=2)
    for repeat in (0, 1):
        label("run", "both", bool(repeat), repeat=repeat)
        label("run", "two", False, repeat=repeat, correction=f"right {repeat}")
        label("run", "agree", True, repeat=repeat)
    assert "contradict each other: both, two" in cli("cases", "run", "-o", "cases.yaml", "--answers").stderr
    assert expectations() == {"both": (), "two": (), "agree": ("C", "D")}


def test_a_failed_answer_does_not_come_in_by_a_duplicate_or_a_repeat(cli):
    collect([TestCase("a", "q"), TestCase("b", "q"), TestCase("c", "q", contains="A")], *"AAAAAA", repeats=2)
    label("run", "b", False, repeat=1)
    cli("cases", "run", "-o", "cases.yaml", "--answers")
    assert expectations() == {"a": (), "c": ()}


def test_a_conversation_is_passed_as_a_whole_and_corrected_by_turn(cli):
    cases = [TestCase(name, turns=[name, "and?"]) for name in ("pass", "fail", "first")]
    collect([*cases, TestCase("last", turns=[Turn("x", "kept"), "y"], expected_output="H")], *"ABCDEFGH")
    label("run", "pass", True)
    label("run", "fail", False)
    label("run", "first", False, correction="right", turn=1)
    label("run", "last", False, correction="right", turn=2)
    cli("cases", "run", "-o", "cases.yaml", "--answers")
    assert set(expectations().values()) == {()}
    assert {case.case_id: [turn.right_answers for turn in case.turns] for case in load_cases("cases.yaml")} == {
        "pass": [("A",), ("B",)],
        "fail": [(), ()],
        "first": [("right",), ()],
        "last": [("kept",), ("right",)],
    }


def test_multiple_choice_expects_a_letter(cli):
    cases = [TestCase(name, name, choices=["Oak", "Pear"]) for name in ("pass", "corrected", "vague")]
    collect([*cases, TestCase("keyed", "q", "Oak", choices=["Oak", "Pear"])], "The answer is Pear", "B", "Hm", "(A)")
    label("run", "pass", True)
    label("run", "corrected", False, correction="Oak")
    label("run", "vague", True)
    label("run", "keyed", False)
    cli("cases", "run", "-o", "cases.yaml")
    assert expectations() == {"pass": ("B",), "corrected": ("A",), "vague": ()}


def test_tool_calls_come_only_from_an_attempt_that_is_labelled_pass(cli):
    answers = [AgentOutput(name, tool_calls=[name]) for name in ("bad", "good", "bad", "bad")]
    collect([TestCase("a", "x"), TestCase("b", "y")], *answers, repeats=2)
    label("run", "a", True, repeat=1)
    label("run", "b", False, correction="right")
    cli("cases", "run", "-o", "cases.yaml", "--tools")
    first, second = load_cases("cases.yaml")
    assert ([call.name for call in first.tools], second.tools) == (["good"], None)


def test_a_masked_correction_is_not_expected_and_a_crash_can_be_corrected(cli, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-9f8e7d6c5b4a39281706")
    EvalHarness(int, collect=True).run_suite([TestCase("masked", "1"), TestCase("crash", "x")], out="run")
    label("run", "masked", False, correction="use sk-9f8e7d6c5b4a39281706")
    label("run", "crash", False, correction=7)
    assert "masked or cut: masked" in cli("cases", "run", "-o", "cases.yaml").stderr
    assert expectations() == {"masked": (), "crash": (7,)}


def test_it_says_when_there_are_no_labels_or_they_cannot_change_the_file(cli):
    collect([TestCase("a", "x")], "A")
    with pytest.raises(ProctorError, match="has no labels"):
        cli("cases", "run", "-o", "cases.yaml", "--labelled")
    cli("cases", "run", "-o", "cases.yaml")
    label("run", "a", True)
    assert "Labels change no case that the file has" in cli("cases", "run", "-o", "cases.yaml").stderr


def test_whatever_the_labels_no_failed_answer_is_expected():
    rng = random.Random(0)
    cases = [
        TestCase(str(number), str(number // 2), accepted=rng.sample("ABC", 1) * (number < 20)) for number in range(50)
    ]
    answers = rng.choices("ABC", k=100)
    collect(cases, *answers, repeats=2)
    failed = set()
    for slot in rng.sample(range(100), 50):
        case, passed = cases[slot // 2], rng.random() < 0.6
        correction = {} if passed or rng.random() < 0.5 else {"correction": rng.choice("ABCD")}
        label("run", case.case_id, passed, repeat=slot % 2, **correction)
        if not passed:
            failed.add((case.digest(), answers[slot]))
    found = Harvest(load_run("run"), Path(), answers=True, tools=False).cases()
    expected = {(cases[int(case.case_id)].digest(), answer) for case in found for answer in case.right_answers}
    assert len(expected) > 20
    assert not expected & failed
