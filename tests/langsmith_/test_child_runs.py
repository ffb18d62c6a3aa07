"""An evaluator finds the runs that it would under `evaluate`."""

import pytest
from langchain_core.output_parsers import JsonOutputParser, StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langsmith import evaluate

from proctor import EvalHarness, TestCase, rescore
from proctor.testing import tool_call

from support.agents import agent_of, scripted

CASE = TestCase("a", {"question": "Where is 881?"})


def graph():
    agent = agent_of(tool_call("lookup", order_id=881), "Friday.")
    return lambda inputs: agent.invoke({"messages": [inputs["question"]]})


def chain():
    parser = JsonOutputParser().with_fallbacks([StrOutputParser()])
    return ChatPromptTemplate.from_template("{question}") | scripted("Friday.") | parser


def shape(run):
    """Proctor names a model's run after the model, and has its inputs and outputs in OpenAI's form."""
    own = () if run.run_type == "llm" else (run.name, sorted(run.inputs), sorted(run.outputs or ()))
    return run.run_type, own, bool(run.error), sorted(run.tags), [shape(child) for child in run.child_runs]


@pytest.mark.parametrize("build", [graph, chain])
def test_the_tree_is_that_of_evaluate_also_in_a_rescore(build, client):
    seen = []

    def look(run):
        seen.append([shape(child) for child in run.child_runs])
        return True

    client.create_dataset("qa")
    client.create_examples(dataset_name="qa", examples=[{"inputs": CASE.input_data}])
    evaluate(build(), data="qa", evaluators=[lambda run, example: look(run)], client=client)
    EvalHarness(build(), look).run_suite([CASE], out="run")
    rescore("run", look)
    theirs, live, rescored = seen
    assert theirs[0][-1]
    assert theirs == live == rescored


def nothing_failed(run):
    return not run.error and all(map(nothing_failed, run.child_runs))


def test_a_failed_parser_is_found_or_the_check_is_not_made():
    assert EvalHarness(chain(), nothing_failed).run_case(CASE).status == "failed"
    EvalHarness(chain(), collect=True).run_suite([CASE], out="collected")
    assert rescore("collected", nothing_failed).case_results[0].status == "failed"

    plain = EvalHarness(chain(), lambda actual: True).run_suite([CASE], out="plain")
    assert plain.case_results[0].trace.runnables is None
    assert "Run the agent again" in rescore("plain", nothing_failed).case_results[0].error
    assert rescore("plain", lambda run: run.outputs == {"output": "Friday."}).passed == 1
