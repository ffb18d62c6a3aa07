"""How a call went, who made it, and the route through a graph."""

import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy, interrupt
from pydantic import TypeAdapter

from proctor import AgentOutput, EvalHarness, ProctorError, TestCase, Turn, load_cases, record_tool_call
from proctor.render.cases import tool_calls
from proctor.scorers import TrajectoryScorer
from proctor.testing import tool_call

from support import write
from support.agents import agent_of, attempt, lookup
from support.provider import Provider, call
from support.sdk_agents import openai_loop, pydantic_ai_agent

LOOKUP = tool_call("lookup", order_id=1)


@pytest.mark.parametrize("is_handled", [False, True])
def test_a_call_that_the_schema_rejected_meets_no_expectation(is_handled):
    tools = [lookup.model_copy(update={"handle_validation_error": is_handled})]
    result = attempt(agent_of(tool_call("lookup", order_id="x"), "ok", tools=tools), tools=["lookup"])
    assert result.reasons == ["trajectory: missing lookup: the tool's schema rejected lookup(order_id='x')"]


def test_nor_does_one_that_pydantic_ai_rejected():
    with Provider([call("get_order", order_id="x"), "Friday"]) as provider:
        result = attempt(pydantic_ai_agent(provider, str), tools=["get_order"])
    assert "the tool's schema rejected get_order(order_id='x')" in result.reasons[0]


def test_a_call_that_failed_was_made_and_did_not_succeed():
    @tool("lookup")
    def failing(order_id: int) -> int:
        """Its own use of pydantic fails, which is no fault of the arguments."""
        return TypeAdapter(int).validate_python("x")

    failing.handle_validation_error = True
    graph = agent_of(LOOKUP, "ok", tools=[failing])
    verdicts = [attempt(graph, tools=[{"name": "lookup", "succeeded": each}]) for each in (None, False, True)]
    assert [result.passed for result in verdicts] == [True, True, False]
    assert "missing lookup that succeeds: it failed with" in verdicts[2].reasons[0]


def test_success_that_was_not_seen_is_no_pass():
    def reporting(order_id):
        record_tool_call("get_order", {"order_id": order_id}, "late")
        return "late"

    case = TestCase("a", "go").expect_tool_call("get_order", succeeded=True)
    with Provider([call("get_order", order_id=1), "Friday"]) as provider:
        assert (
            "cannot be verified" in EvalHarness(openai_loop(provider, lambda order_id: "x")).run_case(case).reasons[0]
        )
        assert EvalHarness(openai_loop(provider, reporting)).run_case(case).passed
        asking = provider.openai_client().chat.completions.create
        unanswered = attempt(lambda text: asking(model="gpt-4o", messages=[{"role": "user", "content": text}]).id)
    assert tool_calls(unanswered.trace) == ["get_order(order_id=1) [no result seen]"]
    assert not EvalHarness(lambda text: AgentOutput("ok", tool_calls=["get_order"])).run_case(case).passed


@pytest.mark.parametrize(("name", "maker"), [("billing", "billing"), (None, "ask")])
def test_the_agent_that_makes_a_call(name, maker):
    inner = agent_of(LOOKUP, "ok", name=name)

    @tool
    def ask() -> str:
        """Ask billing."""
        return inner.invoke({"messages": ["go"]})["messages"][-1].text

    graph = agent_of(tool_call("ask"), "ok", tools=[ask], name="boss")
    assert attempt(graph, tools=[{"name": "ask", "agent": "boss"}, {"name": "lookup", "agent": maker}]).passed
    wrong = attempt(graph, tools=[{"name": "lookup", "agent": "boss"}])
    assert wrong.reasons == [f"trajectory: missing lookup by boss: it was called by {maker}"]


def test_in_files(tmp_path):
    call = '"[{""name"": ""a"", ""succeeded"": true, ""agent"": ""b""}]"'
    write(tmp_path / "a.csv", f"id,input,tools,nodes,notes\nx,go,{call},a -> b/c > Send mail,fine")
    rest = "tools: {name: a, succeeded: yes, agent: b}, nodes: [a, b/c, Send mail], notes: fine"
    write(tmp_path / "a.yaml", f"- {{id: x, input: go, {rest}}}")
    case = TestCase("x", "go", nodes=["a", "b/c", "Send mail"], metadata={"notes": "fine"})
    for name in ("a.csv", "a.yaml"):
        assert load_cases(tmp_path / name) == [case.expect_tool_call("a", succeeded=True, agent="b")]


class State(TypedDict):
    log: Annotated[list, operator.add]


def graph_of(*edges, **nodes):
    builder = StateGraph(State)
    for name in dict.fromkeys(name for edge in edges for name in edge.split() if name != START):
        builder.add_node(name, nodes.get(name, lambda state: {}), retry_policy=RetryPolicy(0.001, jitter=False))
    for edge in edges:
        builder.add_edge(*edge.split())
    return builder.compile()


def route(graph, nodes, approve=None, **options):
    case = TestCase("a", {"log": []}, nodes=nodes.split(), approve=approve)
    return EvalHarness(graph, TrajectoryScorer(**options)).run_case(case).scores["trajectory"]


FORK = ("__start__ a", "a b", "a c", "b d", "c d")


@pytest.mark.parametrize(
    ("nodes", "options", "value", "reason"),
    [
        ("a b c d", {"extra_calls": False}, 1, ""),
        ("a c b d", {"extra_calls": False}, 1, ""),
        ("a d", {}, 1, ""),
        ("a b d", {"extra_calls": False}, 0.75, "unexpected node c. The route was a > b > c > d"),
        ("d a", {}, 0.5, "was visited out of order"),
        ("d a", {"ordered": False}, 1, ""),
        ("a a", {"partial_credit": False}, 0, "missing the node a"),
    ],
)
def test_a_route_with_no_model(nodes, options, value, reason):
    score = route(graph_of(*FORK), nodes, **options)
    assert (score.value, score.passed) == (value, value == 1) and reason in score.reason


@pytest.mark.parametrize(
    ("nodes", "passes", "is_whole"),
    [
        ("a b c d", True, True),
        ("a b/x b/y c d", True, True),
        ("a c/a b/x c/y b/y d", True, True),
        ("a b b/x d", True, False),
        ("b/y b/x", False, False),
        ("b/x b", False, False),
        ("d b/x", False, False),
        ("c/x", False, False),
    ],
)
def test_subgraphs_that_run_in_parallel(nodes, passes, is_whole):
    graph = graph_of(*FORK, b=graph_of("__start__ x", "x y"), c=graph_of("__start__ a", "a y"))
    assert (route(graph, nodes).passed, route(graph, nodes, extra_calls=False).passed) == (passes, is_whole)


def test_a_node_that_is_resumed_or_retried_is_visited_once():
    failures = [ConnectionError()]

    def flaky(state):
        if failures:
            raise failures.pop()

    inner = graph_of("__start__ x", "x b", "b y", b=lambda state: {"log": [interrupt("ok?")]})
    graph = graph_of(*FORK, b=inner, d=flaky)
    assert route(graph, "a c b b/x b/b b/y d", approve=True, extra_calls=False).passed
    assert not route(graph, "b/b b/b", approve=True).passed


def test_each_turn_has_its_own_route():
    graph = agent_of("hello", LOOKUP, "late")
    turns = [Turn("hi", nodes="model"), Turn("where?", nodes=["model", "tools", "model"])]
    assert EvalHarness(graph, TrajectoryScorer(extra_calls=False)).run_case(TestCase("a", turns=turns)).passed
    assert "turn 1: missing the node" in EvalHarness(graph).run_case(TestCase("a", turns=turns[::-1])).reasons[0]


def test_an_entrypoints_tasks_keep_their_order():
    @task
    def first():
        return 1

    @task
    def second():
        return 2

    @entrypoint()
    def flow(given):
        return first().result() + second().result()

    assert (route(flow, "first second").passed, route(flow, "second first").passed) == (True, False)


def test_a_wrong_route_is_refused_and_no_graph_is_no_pass():
    with pytest.raises(ProctorError, match=r"Unknown node 'tool'\. Did you mean 'tools'"):
        attempt(agent_of("ok"), nodes=["model", "tool"])
    with pytest.raises(ProctorError, match="nodes is empty"):
        TestCase("a", "go", nodes=[])
    assert attempt(str.upper, nodes=["a", "b"]).reasons == [
        "trajectory: no graph was seen, so its route cannot be verified"
    ]
