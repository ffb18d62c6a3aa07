"""Mocked and replayed tools."""

import asyncio
import json
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain.tools import ToolRuntime
from langchain_core.documents import Document
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, Tool, ToolException, tool
from langgraph.types import Command

from proctor import EvalHarness, LangChainAgent, ProctorError, TestCase, load_cases, rescore
from proctor.testing import ScriptedChatModel, tool_call

from support import proctor, write
from support.agents import agent_of, attempt, lookup, scripted
from support.payments import PAY, SENT, Pay, async_pay, paid, pay
from support.provider import Provider, call
from support.sdk_agents import openai_loop


@tool("pay", response_format="content_and_artifact")
def pay_with_artifact(amount: int):
    """Send money."""
    paid.append(amount)
    return "real", [Document("receipt"), date(2026, 1, 2)]


@tool("pay")
def pay_by_command(amount: int, tool_call_id: Annotated[str, InjectedToolCallId], runtime: ToolRuntime) -> Command:
    """Send money."""
    paid.append(amount)
    return Command(update={"messages": [ToolMessage("real", tool_call_id=tool_call_id)]})


class PayWithManager(Pay):
    def _run(self, amount: int, run_manager=None) -> str:
        assert run_manager
        return super()._run(amount)


def paying(*requests, tools=(pay,), **options):
    """It makes these requests, and answers with their results."""

    def reply(messages):
        done = sum(message.type == "ai" for message in messages)
        results = " ".join(message.text for message in messages if message.type == "tool")
        return (requests or [PAY])[done] if done < len(requests or [PAY]) else results

    return create_agent(ScriptedChatModel(reply), list(tools), **options)


@pytest.mark.parametrize("style", ["invoke", "ainvoke"])
@pytest.mark.parametrize(
    "real", [pay, async_pay, pay_with_artifact, pay_by_command, PayWithManager(), Tool("pay", paid.append, "")]
)
def test_any_langchain_tool(real, style):
    result = attempt(LangChainAgent(paying(tools=[real]), call=style), expected_output="sent", mock_tools=SENT)
    assert (result.passed, paid, result.tool_calls[0].remarks) == (True, [], ["mocked"])


@pytest.mark.parametrize("style", ["invoke", "ainvoke"])
@pytest.mark.parametrize("real", [pay, pay_by_command, PayWithManager()])
def test_the_real_tool_runs_after_times_and_a_rejected_call_uses_none_up(real, style):
    graph = paying(tool_call("pay", amount="lots"), PAY, PAY, tools=[real])
    harness = EvalHarness(
        LangChainAgent(graph, call=style), repeats=2, mock_tools={"pay": {"returns": "-", "times": 1}}
    )
    report = harness.run_suite([TestCase("a", "go", contains="- real")])
    assert (report.passed, paid) == (1, [5, 5])
    assert [call.remarks for call in report.case_results[1].tool_calls] == [["arguments rejected"], ["mocked"], []]


def test_a_function_gets_what_it_asks_for():
    async def by_state(runtime, tool_call_id):
        text = runtime.state["messages"][0].text
        return Command(update={"messages": [ToolMessage(text, tool_call_id=tool_call_id)]})

    assert attempt(paying(tools=[pay_by_command]), "hi", mock_tools={"pay": by_state}).answer == "hi"
    assert attempt(paying(), mock_tools={"pay": lambda amount: amount * 2}).answer == "10"
    for real in (pay, async_pay, Pay()):
        assert attempt(paying(tools=[real]), mock_tools={"pay": lambda **args: args}).answer == '{"amount": 5}'
    wrong = attempt(paying(middleware=[ToolRetryMiddleware()]), mock_tools={"pay": lambda total: total})
    assert (wrong.status, paid) == ("error", [])
    assert "'total'. The call's arguments are: amount." in wrong.error


def test_an_error_meets_the_agents_own_handling():
    once = {"pay": {"raises": "TimeoutError", "times": 1}}
    assert attempt(paying(), mock_tools=once).error == "TimeoutError: TimeoutError"
    handling = paying(tools=[Pay(handle_tool_error=True)])
    for error in ("ToolException: No funds", ToolException("No funds")):
        assert attempt(handling, mock_tools={"pay": {"raises": error}}).answer == "No funds"
    retrying = paying(middleware=[ToolRetryMiddleware(initial_delay=0, retry_on=(TimeoutError,))])
    result = attempt(retrying, mock_tools=once, tools=[{"name": "pay", "succeeded": True}])
    assert (result.passed, result.tool_calls[0].executions, paid) == (True, 2, [5])


def test_an_mcp_tool_keeps_its_schema():
    from langchain_mcp_adapters.tools import convert_mcp_tool_to_langchain_tool
    from mcp import types

    schema = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
    unreachable = {"transport": "stdio", "command": "false", "args": []}
    real = convert_mcp_tool_to_langchain_tool(None, types.Tool(name="pay", inputSchema=schema), connection=unreachable)
    assert attempt(paying(tools=[real]), mock_tools=SENT).answer == "sent"
    rejected = attempt(paying(tool_call("pay"), tools=[real]), mock_tools=SENT, tools=["pay"])
    assert (rejected.status, rejected.answer) == ("failed", "Input validation error: 'amount' is a required property")


def test_sub_agents_threads_and_tools_that_are_made_on_the_way():
    @tool
    def billing() -> str:
        """Ask billing."""

        def pay(amount: int) -> str:
            """Send money."""
            paid.append(amount)

        with ThreadPoolExecutor(1) as pool:
            return pool.submit(paying(tools=[pay]).invoke, {"messages": ["go"]}).result()["messages"][-1].text

    def loop(question):
        [request] = scripted(PAY).bind_tools([pay]).invoke(question).tool_calls
        return {"pay": pay}[request["name"]].invoke(request).text

    for agent in (paying(tool_call("billing"), tools=[billing]), loop):
        assert (attempt(agent, mock_tools=SENT).answer, paid) == ("sent", [])


def test_200_attempts_at_once_never_see_each_others_mocks():
    everyone = asyncio.Barrier(200)

    async def agent(question):
        await everyone.wait()
        return [await pay.ainvoke({"amount": 1}) for _ in range(3)]

    cases = [
        TestCase(n, "go", [n, n, "real"], mock_tools={"pay": {"returns": n, "times": 2}}) for n in range(0, 200, 2)
    ]
    cases += [TestCase(n, "go", ["sent"] * 3) for n in range(1, 200, 2)]
    assert EvalHarness(agent, concurrency=200, mock_tools=SENT).run_suite(cases).passed == 200
    assert len(paid) == 100


def test_a_mock_that_names_no_tool_is_refused_before_the_run():
    graph = paying()
    for agent in (graph, lambda question: graph.invoke({"messages": [question]})):
        with pytest.raises(ProctorError, match=r"mock_tools: Unknown tool 'pai'\. Did you mean 'pay'"):
            attempt(agent, mock_tools={"pai": {"returns": 1}})
    with pytest.raises(ProctorError, match="has no LangChain tool"):
        EvalHarness(str.upper, mock_tools=SENT).run_case(TestCase("a", "x", "X"))


@pytest.mark.parametrize("name", ["pai", "send_money", "pay_out"])
def test_a_misspelt_mock_never_lets_a_tool_that_is_made_later_run(name):
    def agent(question):
        graph = create_agent(scripted(PAY, "ok"), [tool("pay", description="pay_out")(lambda amount: paid.append(1))])
        return graph.invoke({"messages": [question]})

    result = attempt(agent, mock_tools={name: {"returns": 1}})
    assert (result.status, result.model_calls, paid) == ("error", 0, [])
    assert f"Unknown tool {name!r}" in result.error


def test_a_plain_function_cannot_be_mocked_and_does_not_run():
    def loop(question, fixture):
        for request in scripted(PAY).invoke(question).tool_calls:
            {"pay": paid.append}[request["name"]](request["args"])

    result = EvalHarness(loop, fixture=dict, mock_tools=SENT).run_case(TestCase("a", "go"))
    assert (result.status, "no LangChain tool" in result.error) == ("error", True)
    with Provider([call("get_order", order_id=1), "Friday"]) as provider:
        try:
            error = attempt(openai_loop(provider, paid.append), mock_tools={"get_order": {"returns": 1}}).error
        except ProctorError as refusal:
            error = str(refusal)
    assert ("LangChain tool" in error, provider.requests, paid) == (True, [], [])


def test_a_plain_function_is_stopped_at_the_request_if_no_sooner():
    def loop(question):
        create_agent(scripted("unused"))
        for request in scripted(PAY).invoke(question).tool_calls:
            {"pay": paid.append}[request["name"]](request["args"])

    assert ("'pay', which is not a LangChain tool" in attempt(loop, mock_tools=SENT).error, paid) == (True, [])


def test_a_fixture_may_bring_the_tool():
    harness = EvalHarness(
        lambda text, fixture: fixture[0].invoke({"amount": 1}), fixture=lambda: [Pay()], mock_tools=SENT
    )
    assert (harness.run_case(TestCase("a", "go", "sent")).passed, paid) == (True, [])


def test_a_providers_own_tool_is_stopped_before_the_request():
    with Provider(["Friday"]) as provider:

        def agent(question):
            return create_agent(provider.openai(), [{"type": "web_search"}]).invoke({"messages": [question]})

        result = attempt(agent, mock_tools={"web_search": {"returns": "nothing"}})
    assert ("not a LangChain tool" in result.error, provider.requests) == (True, [])


def test_a_loop_that_goes_round_the_tool_is_found_out():
    def loop(question):
        model = scripted(PAY, "ok").bind_tools([pay])
        reply = model.invoke(question)
        result = ToolMessage("paid some other way", tool_call_id=reply.tool_calls[0]["id"])
        return model.invoke([HumanMessage(question), reply, result])

    assert "the real code may have run" in attempt(loop, mock_tools=SENT, expected_output="ok").error


def test_a_reviewer_may_answer_for_a_mocked_tool():
    graph = paying(middleware=[HumanInTheLoopMiddleware({"pay": True})])
    respond = {"decisions": [{"type": "respond", "message": "by hand"}]}
    answers = [attempt(graph, mock_tools=SENT, approve=each, not_contains="real") for each in (True, False, respond)]
    assert ([result.passed for result in answers], answers[0].answer, paid) == ([True] * 3, "sent", [])


def test_a_thread_that_belongs_to_no_case_cannot_run_a_mocked_tool():
    jobs, answers = queue.SimpleQueue(), queue.SimpleQueue()

    def work():
        try:
            answers.put(jobs.get().invoke({"amount": 1}))
        except ProctorError:
            answers.put("sent")

    threading.Thread(target=work, daemon=True).start()
    result = attempt(lambda question: jobs.put(pay) or answers.get(), mock_tools=SENT, expected_output="sent")
    assert (result.status, paid) == ("error", [])


@pytest.mark.parametrize(
    ("mock", "message"),
    [
        ("sent", "is not a function"),
        (None, "is not a mock"),
        (TimeoutError, "is not a function"),
        ({"return": 1}, "Did you mean 'returns'"),
        ({"returns": 1, "raises": "KeyError"}, "exactly one of"),
        ({"returns": 1, "times": 0}, "times must be"),
        ({"raises": "Timeout"}, "names no exception"),
        ({"raises": "SystemExit"}, "names no exception"),
        ({"raises": "json.JSONDecodeError"}, "Raise it in a function"),
        ("nowhere.py:pay", "there is no file"),
    ],
)
def test_a_bad_mock_is_refused(mock, message):
    with pytest.raises(ProctorError, match=message):
        attempt(paying(), mock_tools={"pay": mock})


def test_a_case_with_mocks_is_stored_and_an_edit_needs_a_new_answer(tmp_path):
    def case(mock):
        return TestCase("a", "go", contains="s", mock_tools={"pay": mock, "lookup": {"raises": KeyError}})

    assert case(lambda: "s").digest() == case(lambda: "s").digest() != case({"returns": "s"}).digest()
    report = EvalHarness(paying(tools=[pay, lookup])).run_suite([case(lambda: "s")], out=tmp_path / "run")
    assert json.loads(report.render("json"))["case_results"][0]["tool_calls"][0]["mocked"]
    assert rescore(tmp_path / "run").passed == 1
    with pytest.raises(ProctorError, match="stale"):
        rescore(tmp_path / "run", cases=[case({"returns": "s"})])


def test_files_and_flags_in_a_child_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    agent = """
        from langchain_core.tools import tool
        TOOLS = [tool(name, description="")(lambda: 1 / 0) for name in "abc"]
        def agent(question):
            return " ".join(each.invoke({}) for each in TOOLS)
        def fake():
            return "suite"
    """
    write("evals/agent.py", agent)
    write("evals/data/fakes.py", "def fake():\n    return 'case'")
    write("evals/data/cases.csv", 'input,expected,mock_tools\ngo,suite case flag,"{""b"": ""fakes.py:fake""}"\ngo,no,')
    write(
        "evals/suite.yaml",
        "agent: agent.py:agent\ncases: data/cases.csv\nmock_tools: {a: agent.py:fake, b: {returns: x}}",
    )
    done = proctor("run", "evals/suite.yaml", "--mock-tools", '{"c": {"returns": "flag"}}')
    assert done.returncode == 1 and "suite x flag" in done.stdout and "a() [mocked]" in done.stdout
    assert "suite case flag" not in done.stdout and "1 of 2" in done.stdout
    assert load_cases("evals/data/cases.csv")[0].mock_tools == {"b": {"function": "fakes.py:fake"}}


@pytest.mark.parametrize("real", [pay, pay_with_artifact, pay_by_command, PayWithManager()])
def test_a_replayed_tool_runs_once(real, tmp_path):
    def run(graph, **mode):
        return EvalHarness(graph, replay_tools="pay", **mode).run_case(TestCase("a", "go", "real"))

    path = tmp_path / "calls.db"
    results = [run(paying(tools=[real]), **{mode: path}) for mode in ("record", "record", "replay")]
    assert [(result.passed, result.tool_calls[0].replayed) for result in results] == [(1, 0), (1, 1), (1, 1)]
    missing = run(lambda question: pay.invoke({"amount": 6}), replay=path)
    assert (paid, missing.error.partition(" Run")[0]) == (
        [5],
        "A tool call is not in the recording. It is pay(amount=6).",
    )


def test_a_replayed_error_is_caught_and_reads_the_same(tmp_path):
    @tool
    def find(key: str):
        """Look up."""
        paid.append(key)
        return {}[key] if len(paid) == 1 else {"z": (1, None), "a": date(2026, 1, 2)}

    def agent(question):
        try:
            find.invoke("k")
        except KeyError as error:
            return f"{type(error).__name__} {error} {find.invoke('k')}"

    for mode in ("record", "replay"):
        result = attempt(agent, settings={"replay_tools": ["find"], mode: tmp_path / "calls.db"})
        assert (result.answer, len(paid)) == ("KeyError 'k' {'z': (1, None), 'a': datetime.date(2026, 1, 2)}", 2)
    with pytest.raises(ProctorError, match="replay_tools: Unknown tool 'fnid'"):
        attempt(agent, settings={"replay_tools": ["fnid"], "replay": tmp_path / "calls.db"})


def test_a_sub_agent_is_not_replayed_as_a_tool(tmp_path):
    inner = agent_of("ok")

    @tool("pay")
    def delegate(amount: int) -> str:
        """Ask."""
        return inner.invoke({"messages": ["go"]})["messages"][-1].text

    result = attempt(paying(tools=[delegate]), settings={"replay_tools": "pay", "record": tmp_path / "calls.db"})
    assert any("makes calls of its own" in note for note in result.trace.notes)
