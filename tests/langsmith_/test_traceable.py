"""Functions that are marked `@traceable` are not child runs, so their absence must prove nothing."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langsmith import traceable

from proctor import EvalHarness, TestCase, record_tool_call, rescore
from proctor.testing import ScriptedChatModel


@traceable(run_type="tool")
def delete(is_recorded=False):
    if is_recorded:
        record_tool_call("delete")
    return "gone"


@traceable
def alone(question):
    return "ok"


@traceable
async def alone_async(question):
    return "ok"


@wrap_model_call
def pass_on(request, handler):
    return handler(request)


def no_tools(run):
    return not any(child.run_type == "tool" for child in run.child_runs or [])


@pytest.mark.parametrize(
    ("agent", "status"),
    [
        (alone, "passed"),
        (alone_async, "passed"),
        (create_agent(ScriptedChatModel(["ok"]), middleware=[pass_on]), "passed"),
        (lambda question: delete(), "scorer_error"),
        (traceable(lambda question: alone(question)), "scorer_error"),
        (lambda question: delete(is_recorded=True), "failed"),
    ],
    ids=["target", "async target", "middleware", "tool", "another's target", "recorded"],
)
def test_child_runs(agent, status):
    evaluators = [no_tools, lambda run: bool(run.outputs)]
    live = EvalHarness(agent, evaluators).run_suite([TestCase("a", "go")], out="run")
    for report in (live, rescore("run", evaluators)):
        [result] = report.case_results
        assert (result.status, result.scores["scorer"].value) == (status, 1)
        assert ("record_tool_call" in result.scores["no_tools"].reason) == (status == "scorer_error")
