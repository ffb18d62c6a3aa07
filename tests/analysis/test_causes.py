"""A comparison goes by what happened to an attempt, and not by what an agent or a scorer says."""

from msgspec.structs import replace

from proctor import EvalHarness, Score, TestCase
from proctor.analysis.snapshot import is_crash, is_replay_miss, violations
from proctor.scorers import JudgeScorer

from support.agents import attempt, scripted

MISS = "A model call is not in the recording."


def as_released(result):
    return replace(
        result, cause=None, scores={name: replace(each, violations=()) for name, each in result.scores.items()}
    )


def test_an_agents_own_error_is_no_replay_miss():
    def agent(text):
        raise LookupError(f"The customer's call is not in the recording. {MISS}")

    result = attempt(agent)
    assert (result.cause, is_replay_miss(result), is_replay_miss(as_released(result))) == ("other", False, False)


def test_a_scorers_own_error_is_no_crash():
    said = {"key": "scorer", "score": None, "comment": "its process died."}
    result = attempt(str, settings={"scorer": lambda outputs: said})
    assert (result.status, is_crash(replace(result, error="scorer: its process died."))) == ("scorer_error", False)


def test_an_answer_or_a_reason_that_reads_like_a_violation_is_none():
    def judge(actual):
        return Score(0.0, reason="It has unwanted 'jargon'.")

    case = TestCase("a", "This has unwanted effects, sadly", contains="ok")
    base = EvalHarness(lambda text: "no", judge).run_suite([case])
    report = EvalHarness(str, judge).run_suite([case], baseline=base)
    assert (violations(report.case_results[0]), report.exit_code) == ([], 0)


def test_a_miss_is_known_whoever_made_the_call():
    EvalHarness(scripted("hi"), record="calls.db").run_case(TestCase("other", "x", "hi"))
    results = [
        attempt(scripted("hi"), settings={"replay": "calls.db"}),
        attempt(str, settings={"replay": "calls.db", "scorer": JudgeScorer(scripted("{}"))}),
        attempt(str, settings={"replay": "calls.db", "simulated_user": scripted("hi")}, goal="Be greeted."),
        attempt(str, settings={"replay": "calls.db", "fixture": lambda: scripted("hi").invoke("x")}),
    ]
    assert [result.cause for result in results] == ["replay_miss"] * 4
    assert is_replay_miss(as_released(results[0]))


def test_a_released_results_violations_are_the_same():
    result = attempt(str, "it's a pin", not_contains=["pin", "it's"])
    assert (
        violations(result) == violations(as_released(result)) == ["has the unwanted 'pin'", 'has the unwanted "it\'s"']
    )
