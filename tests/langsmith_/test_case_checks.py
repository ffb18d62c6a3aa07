from proctor import EvalHarness, TestCase, load_cases
from proctor.testing import ScriptedChatModel


def test_accepted_choices_and_rubric_come_back_from_a_pushed_dataset(server):
    cases = [
        TestCase("city", "City?", accepted=["Mumbai", "B"]),
        TestCase("fruit", "Fruit?", 1, choices=["Oak", "Pear"]),
        TestCase("calm", "Hello", rubric="Is calm"),
    ]
    harness = EvalHarness(lambda question: "B", judge_model=ScriptedChatModel('{"score": 0}'))
    harness.run_suite(cases).push(dataset="checks")
    pulled = sorted(load_cases("langsmith://checks"), key=lambda case: case.input_data)
    assert [case.digest() for case in pulled] == [case.digest() for case in cases]
    assert [result.passed for result in harness.run_suite(pulled).case_results] == [True, True, False]
