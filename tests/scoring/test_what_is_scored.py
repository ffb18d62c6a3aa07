"""Thinking, typography, checks that cannot fail, and scores that decide nothing."""

import random
import re

import pytest
from langchain_core.messages import AIMessage

from proctor import EvalHarness, ProctorError, TestCase, load_run, rescore
from proctor.model.thinking import without_thinking
from proctor.scorers import FuzzyScorer, JudgeScorer, KeywordScorer, NumericScorer, RegexScorer, SimilarityScorer
from proctor.scorers.patterns import matches_everything
from proctor.testing import ScriptedChatModel

from support.agents import agent_of

THOUGHT = "<think>Maybe Lima? No.</think>Quito"


def answered(answer, scorer=None, settings=None, **fields):
    return EvalHarness(lambda question: answer, scorer, **settings or {}).run_case(TestCase("a", "?", **fields))


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (THOUGHT, "Quito"),
        ("<thinking>\nLima\n</thinking>\n\nQuito", "Quito"),
        ("[THINK]Lima[/THINK]Quito", "Quito"),
        ("Lima? No.\n</think>\n\nQuito", "Quito"),
        ('<think>Say "Lima"</think>"Quito"', '"Quito"'),
        ("<think>a</think>Qui<think>b</think>to", "Quito"),
        ("<|channel|>analysis<|message|>Lima<|end|><|start|>assistant<|channel|>final<|message|>Quito", "Quito"),
        ("<think>Lima, or", ""),
        ("Models write `<think>` and `</think>`.", None),
        ("The <think> tag opens it.", None),
        (" 1 < 2 [a] ", None),
    ],
)
def test_what_counts_as_thinking(text, answer):
    assert without_thinking(text) == (text if answer is None else answer)


def own(actual, expected):
    return expected in str(getattr(actual, "content", actual))


def evaluator(outputs, reference_outputs):
    return reference_outputs["output"] in str(outputs)


def judge():
    return JudgeScorer(ScriptedChatModel(lambda sent: f'{{"score": {int("Lima" not in sent[1].content)}}}'))


@pytest.mark.parametrize("agent", [lambda _: THOUGHT, lambda _: AIMessage(THOUGHT), agent_of(THOUGHT)])
def test_no_scorer_reads_the_thinking_and_the_run_keeps_it(agent):
    scorers = ["exact", "fuzzy", "similarity", "regex", own, evaluator, judge()]
    cases = [TestCase("right", "?", "Quito", not_contains="Lima"), TestCase("wrong", "?", "Lima", contains="Lima")]
    for report in (EvalHarness(agent, scorers).run_suite(cases, out="run"), rescore("run", scorers)):
        assert [[score.passed for score in result.scores.values()] for result in report.case_results] == [
            [True] * 8,
            [False] * 8,
        ]
    assert THOUGHT in str(load_run("run").case_results[0].actual_output)


def test_a_check_on_the_tags_themselves_sees_them():
    assert not answered(THOUGHT, not_contains="<think>").passed
    assert answered(THOUGHT, RegexScorer("^<think>")).passed
    assert answered(THOUGHT, expected_output=THOUGHT).passed


@pytest.mark.parametrize(
    ("typeset", "typed"),
    [("Say “yes”", '"yes"'), ("don’t", "don't"), ("e‑mail", "e-mail"), ("−5", "-5"), ("pass\u00adword", "password")],
)
def test_typographic_forms_match_their_plain_ones(typeset, typed):
    assert not answered(typeset, not_contains=typed).passed
    assert answered(f"Say {typed}", contains=typeset).passed


def test_a_ban_on_one_sign_is_on_that_sign():
    assert [answered(text, not_contains="—").passed for text in ("well-known", "well—known")] == [True, False]


def test_exact_says_when_only_the_typography_differs():
    assert "differs only in its quotes" in answered("don’t", expected_output="don't").reasons[0]


def test_keywords_may_match_case():
    scorer = KeywordScorer(contains="Lima", match_case=True)
    assert [answered(text, scorer, contains="PERU").passed for text in ("Lima, Peru", "lima, Peru")] == [True, False]


@pytest.mark.parametrize(
    "run",
    [
        lambda: answered("x", contains=[" "]),
        lambda: answered("x", not_contains="\u200b"),
        lambda: answered("x", "regex", expected_output=""),
        lambda: answered("x", "regex", accepted=["x", "Lima|"]),
        lambda: answered("x", settings={"pass_threshold": 0}),
        lambda: KeywordScorer(contains="\n"),
        lambda: RegexScorer(".*"),
        lambda: RegexScorer("(?s)^.*$"),
        lambda: FuzzyScorer(0),
        lambda: SimilarityScorer(0.0),
        lambda: JudgeScorer(ScriptedChatModel("x"), threshold=0),
        lambda: NumericScorer(float("inf")),
    ],
)
def test_a_check_that_cannot_fail_is_refused(run):
    with pytest.raises(ProctorError, match=r"every (answer|score)|finite"):
        run()


def test_no_pattern_that_can_fail_is_refused():
    chance = random.Random(3)
    pieces = ["a", "a?", "b*", ".*", "^", "$", "|", "(?!a)", "(?=a)", r"\b", r"\B", "[^a]*", "(a|)", r"\s*", "(?<!a)"]
    texts = ["", "a", "b", "ab", "ba\n\nc", " ", "ccc"]
    patterns = [re.compile("".join(chance.choices(pieces, k=chance.randint(1, 4)))) for _ in range(1000)]
    refused = list(filter(matches_everything, patterns))
    assert len(refused) > 100
    assert [pattern for pattern in refused if not all(map(pattern.search, texts))] == []


@pytest.mark.parametrize("returned", ["no", "FAIL", "Incorrect: wrong city", "False", {"value": "No."}])
def test_a_label_that_reads_as_a_failure_does_not_leave_the_case_passing(returned):
    def check(actual):
        return returned

    result = answered("x", ["exact", check], expected_output="x")
    assert result.status == "scorer_error" and "Return False" in result.error
    assert answered("x", ["exact", check], {"report_only": "check"}, expected_output="x").passed


def test_other_labels_stay_labels():
    assert answered("x", ["exact", lambda actual: "no-reply address"], expected_output="x").passed


def brevity(actual):
    return 0.25


def test_a_report_only_score_is_shown_and_decides_nothing():
    cases = [TestCase("checked", "x", "x"), TestCase("unchecked", "x")]
    report = EvalHarness(str, ["exact", brevity], report_only="brevity").run_suite(cases, out="run")
    checked, unchecked = report.case_results
    assert (checked.passed, checked.correctness_score, checked.scores["brevity"].value) == (True, 1, 0.25)
    assert not unchecked.passed and "Nothing was checked" in unchecked.error
    assert report.scores["brevity"].mean == 0.25 and "(report only)" in str(report)
    assert rescore("run", ["exact", brevity]).passed == 1
    strict = EvalHarness(str, ["exact", brevity]).run_suite(cases[:1], baseline=report)
    assert "report_only was" in str(strict)


def test_a_cases_threshold_of_0_checks_nothing():
    assert "Nothing was checked" in answered("x", expected_output="y", thresholds={"exact": 0}).error
