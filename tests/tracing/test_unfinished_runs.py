import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelCallLimitMiddleware, ModelRetryMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from proctor import EvalHarness, LangChainAgent, TestCase
from proctor.testing import ScriptedChatModel, tool_call

from support.agents import agent_of, attempt, calls, lookup, notes
from support.provider import Provider, Reply

LOOKUP = tool_call("lookup", order_id=1)


@tool
def refund(amount: int) -> str:
    """Refund, after asking."""
    return f"answer was {interrupt('Refund it?')}"


def asking_agent(**options):
    return agent_of(tool_call("refund", amount=5), "done", tools=[refund], **options)


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver()])
def test_an_interrupt_is_not_an_answer(checkpointer):
    result = attempt(asking_agent(checkpointer=checkpointer))
    assert (result.status, result.passed) == ("interrupted", False)
    assert "Refund it?" in result.error
    assert calls(result) == [("refund", {"amount": 5}, "interrupted")]


def test_a_resumed_tool_is_one_call():
    result = attempt(asking_agent(), approve="yes", expected_output="done", max_steps=3)
    assert result.passed
    assert [(each.status, each.output) for each in result.tool_calls] == [("ok", "answer was yes")]


def test_an_interrupt_is_seen_inside_a_plain_function_unless_it_resumes():
    graph, config = asking_agent(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "1"}}

    def resuming(text):
        graph.invoke({"messages": [("user", text)]}, config)
        return graph.invoke(Command(resume="yes"), config)

    assert attempt(resuming, expected_output="done").passed
    assert attempt(lambda text: asking_agent().invoke({"messages": [("user", text)]})).status == "interrupted"


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize(
    ("approve", "status", "executions"), [(None, "interrupted", 0), (True, "passed", 1), (False, "passed", 0)]
)
def test_approval_middleware(mode, approve, status, executions):
    middleware = HumanInTheLoopMiddleware({"lookup": True}, interrupt_mode=mode)
    result = attempt(agent_of(LOOKUP, "done", middleware=[middleware]), approve=approve)
    assert result.status == status
    assert [each.executions for each in result.tool_calls] == [executions]


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver()])
def test_a_breakpoint_is_an_interrupt(checkpointer):
    graph = agent_of(LOOKUP, "done", interrupt_before=["tools"], checkpointer=checkpointer)
    assert attempt(graph).status == "interrupted"
    assert attempt(graph, approve=True, expected_output="done").passed


def test_every_attempt_gets_a_fresh_thread():
    model = ScriptedChatModel(lambda messages: str(len(messages)))
    graph = create_agent(model, checkpointer=InMemorySaver()).with_config(configurable={"thread_id": "bound"})
    report = EvalHarness(graph, repeats=3).run_suite([TestCase("a", "x", "1"), TestCase("b", "y", "1")])
    assert report.passed == 2


def test_the_recursion_limit_is_a_limit_outcome():
    result = attempt(LangChainAgent(agent_of(LOOKUP), config={"recursion_limit": 10}))
    assert (result.status, result.model_calls) == ("over_budget", 5)
    assert "GraphRecursionError" in result.error


@pytest.mark.parametrize("wrapped", [False, True])
def test_retry_middleware_giving_up_is_a_model_failure(wrapped):
    with Provider([Reply("down", status=500)]) as provider:
        graph = create_agent(provider.openai(), [lookup], middleware=[ModelRetryMiddleware(initial_delay=0)])
        result = attempt((lambda text: graph.invoke({"messages": [("user", text)]})) if wrapped else graph)
    assert (result.status, result.model_calls, result.cost_usd) == ("error", 3, 0)
    assert "down" in result.error


def test_a_canned_answer_is_flagged():
    result = attempt(agent_of(LOOKUP, middleware=[ModelCallLimitMiddleware(run_limit=2)]))
    assert "not from a model" in notes(result)
    assert notes(attempt(agent_of(LOOKUP, "done"))) == ""
