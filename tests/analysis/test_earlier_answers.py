"""Where two conversations part, when the answer of an earlier turn differs."""

import pytest

from proctor import AgentOutput, EvalHarness, TestCase, Turn, compare
from proctor.render.cases import by_case
from proctor.render.html.data import Entries
from proctor.testing import ScriptedChatModel

CASE = TestCase("a", turns=[Turn("0"), Turn("1", "seven"), Turn("2", "done")])


def run(*answers, **settings):
    def agent(said):
        model = ScriptedChatModel(script=[answers[len(said) // 2 if isinstance(said, list) else 0]])
        return model.invoke("go").content

    return EvalHarness(agent, "exact").run_suite([CASE], **settings)


@pytest.mark.parametrize(
    ("answers", "step", "line"),
    [
        (("hello", "eight", "done"), 2, "answer of turn 2: 'eight'"),
        (("hi", "eight", "undone"), 2, "answer of turn 2: 'eight'"),
        (("hi", "seven", "undone"), 4, "answer: 'undone'"),
    ],
)
def test_the_answer_that_failed_is_marked_and_not_one_that_is_only_worded_anew(answers, step, line):
    base = run("hello", "seven", "done")
    base.save_baseline("base.json")
    report = run(*answers, baseline="base.json")
    assert f"part at step {step}:" in str(report) and f"now     {line}" in str(report)
    [attempts] = by_case(report.case_results)
    for base_results in ((), base.case_results):
        against = Entries(report.comparison).details(attempts, CASE, base_results)["attempts"][0]["against"]
        assert against["step"] == step
        assert [each["text"] for each in against["outlines"][1] if each["kind"] == "parts"] == [line]


def test_an_earlier_answer_is_marked_when_nothing_else_differs():
    def no_rudeness(conversation):
        return all("go away" not in answer for _, answer in conversation)

    case = TestCase("a", turns=[Turn("0"), Turn("1")])
    base, new = (
        EvalHarness(lambda said, first=first: first if "1" not in str(said) else "bye", no_rudeness).run_suite([case])
        for first in ("hello", "go away")
    )
    assert compare(base, new).flips[0].difference == ("answer of turn 1: 'hello'", "answer of turn 1: 'go away'")


def test_a_step_before_that_answer_comes_first():
    def agent_that(tool, answer):
        return lambda said: AgentOutput(answer, tool_calls=[{"name": tool}])

    case = TestCase("a", turns=[Turn("0", "yes"), Turn("1")])
    base, new = (EvalHarness(agent_that(*each)).run_suite([case]) for each in [("look", "yes"), ("guess", "no")])
    (flip,) = compare(base, new).flips
    assert (flip.parts_at, flip.difference) == (0, None)
