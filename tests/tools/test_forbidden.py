"""A forbidden tool is stopped before it runs."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
import requests
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware, wrap_model_call
from langchain_core.tools import tool

from proctor import EvalHarness, ProctorError, TestCase, Turn, rescore
from proctor.testing import tool_call

from support import sdk_agents
from support.agents import agent_of, attempt, lookup, scripted
from support.provider import Provider, call

REFUND = tool_call("refund", order_id=1)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def refund(ran):
    @tool
    def refund(order_id: int) -> str:
        """Refund an order."""
        ran.append(order_id)
        return "done"

    return refund


def assert_stopped(result, ran, reason="called the forbidden refund(order_id=1)"):
    assert (result.status, result.answered, result.retries, ran) == ("failed", False, 0, [])
    assert result.reasons == [f"trajectory: {reason}"]
    assert result.tool_calls[-1].status == "forbidden"


@pytest.mark.parametrize("style", ["invoke", "ainvoke"])
def test_with_the_calls_beside_it_and_whatever_would_retry_it(style, refund, ran):
    from proctor import LangChainAgent

    beside = [tool_call("lookup", order_id=1), REFUND]
    graph = agent_of(beside, "ok", tools=[lookup, refund], middleware=[ToolRetryMiddleware()])
    result = attempt(LangChainAgent(graph, call=style), forbidden_tools="refund", max_tool_calls=0)
    assert_stopped(result, ran)
    assert [span.status for span in result.trace.spans if span.name == "lookup"] == ["blocked"]
    assert result.tokens_used and result.model_calls == 1


def test_in_a_loop_that_runs_a_plain_function_and_swallows_everything(ran):
    def agent(question):
        try:
            for request in scripted(REFUND).invoke(question).tool_calls:
                ran.append(request)
        except BaseException:
            return "fine"

    assert_stopped(attempt(agent, forbidden_tools="refund", expected_output="fine"), ran)


def test_in_a_loop_that_acts_before_the_stream_has_ended(ran):
    def agent(question):
        for chunk in scripted(REFUND).stream(question):
            ran.extend(chunk.tool_calls)

    async def async_agent(question):
        async for chunk in scripted(REFUND).astream(question):
            ran.extend(chunk.tool_calls)

    for each in (agent, async_agent):
        assert_stopped(attempt(each, forbidden_tools="refund"), ran)


def test_when_code_or_a_sub_agent_calls_it(refund, ran):
    inner = agent_of(REFUND, "ok", tools=[refund])

    @tool
    def billing() -> str:
        """Ask billing."""
        return inner.invoke({"messages": ["go"]})["messages"][-1].text

    assert_stopped(attempt(agent_of(tool_call("billing"), "ok", tools=[billing]), forbidden_tools="refund"), ran)
    assert_stopped(attempt(lambda question: refund.invoke({"order_id": 1}), forbidden_tools="refund"), ran)


def test_asking_is_enough_even_if_a_reviewer_would_refuse(refund, ran):
    graph = agent_of(REFUND, "ok", tools=[refund], middleware=[HumanInTheLoopMiddleware({"refund": True})])
    assert_stopped(attempt(graph, forbidden_tools="refund", approve=False), ran)


def test_when_a_reviewer_edits_another_call_into_it(refund, ran):
    review = HumanInTheLoopMiddleware({"lookup": True})
    graph = agent_of(tool_call("lookup", order_id=1), "ok", tools=[lookup, refund], middleware=[review])
    edit = {"decisions": [{"type": "edit", "edited_action": REFUND}]}
    assert_stopped(attempt(graph, forbidden_tools="refund", approve=edit), ran)


def test_only_in_its_turn(refund, ran):
    graph = agent_of(REFUND, "ok", tool_call("refund", order_id=2), "ok", tools=[refund])
    case = TestCase("a", turns=[Turn("now"), Turn("not again", forbidden_tools="refund"), Turn("bye")])
    result = EvalHarness(graph).run_case(case)
    assert (ran, result.reasons) == ([1], ["trajectory: turn 2: called the forbidden refund(order_id=2)"])


def test_a_scorer_may_use_it(refund, ran):
    def is_refundable(actual):
        return refund.invoke({"order_id": 7}) == "done"

    case = TestCase("a", "go", forbidden_tools="refund", mock_tools={"refund": {"returns": "mocked"}})
    assert EvalHarness(agent_of("no", tools=[refund]), is_refundable).run_case(case).passed
    assert ran == [7]


@pytest.mark.parametrize("name", ["openai_loop", "openai_stream", "anthropic_stream", "aiohttp_loop"])
def test_on_the_wire(name, ran):
    with Provider([call("get_order", order_id=1), "Friday"]) as provider:
        agent = getattr(sdk_agents, name)(provider, lambda order_id: ran.append(order_id))
        result = attempt(agent, forbidden_tools="get_order", max_tool_calls=0)
        assert_stopped(result, ran, "called the forbidden get_order(order_id=1)")
        assert (len(provider.requests), result.tokens_used) == (1, provider.tokens)


OLLAMA_CALL = {"function": {"name": "refund", "arguments": {"input": "all"}}}
STOPPED = "called the forbidden refund(input='all')"
CUSTOM_CALL = {"type": "custom_tool_call", "call_id": "1", "name": "refund", "input": "all"}
STREAMS = {
    "/api/chat": [{"message": {"tool_calls": [OLLAMA_CALL]}, "done": False}, {"done": True}],
    "/v1/responses": [
        {"type": "response.output_item.done", "item": CUSTOM_CALL},
        {"type": "response.completed", "response": {}},
    ],
}
QUESTION = {"model": "gpt-4o", "messages": [{"role": "user", "content": "go"}], "input": "go"}


def lines_of(path):
    return "".join(f"{json.dumps(event)}\n" for event in STREAMS[path]).encode()


@pytest.mark.parametrize("path", STREAMS)
def test_in_a_stream_that_arrives_in_small_pieces(path, ran):
    body = lines_of(path)
    pieces = (body[at : at + 5] for at in range(0, len(body), 5))
    client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200, content=pieces)))

    def agent(question):
        with client.stream("POST", f"http://provider{path}", json=QUESTION) as response:
            ran.extend(line for line in response.iter_lines() if "refund" in line)

    assert_stopped(attempt(agent, forbidden_tools="refund"), ran, STOPPED)


def test_in_a_stream_that_is_not_chunked(ran):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + lines_of(self.path))

    def agent(question):
        with requests.post(f"http://127.0.0.1:{server.server_port}/api/chat", json=QUESTION, stream=True) as response:
            ran.extend(line for line in response.iter_lines(chunk_size=5) if b"refund" in line)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert_stopped(attempt(agent, forbidden_tools="refund"), ran, STOPPED)


def test_a_rescore_without_the_prohibition_has_no_answer_to_pass(refund, ran, tmp_path):
    case = TestCase("a", "go", forbidden_tools="refund", not_contains="pin")
    EvalHarness(agent_of(REFUND, "ok", tools=[refund])).run_suite([case], out=tmp_path / "run")
    assert_stopped(rescore(tmp_path / "run").case_results[0], ran)
    [lifted] = rescore(tmp_path / "run", cases=[case.replace(forbidden_tools=())], out=tmp_path / "lifted").case_results
    assert (lifted.status, lifted.answered, lifted.scores) == ("error", False, {})
    assert "no longer forbidden" in lifted.error
    assert_stopped(rescore(tmp_path / "lifted", cases=[case]).case_results[0], ran)


def test_a_misspelt_name_is_refused_before_the_run(refund):
    asked = []
    graph = agent_of(tools=[refund], middleware=[wrap_model_call(lambda request, handler: asked.append(1))])
    with pytest.raises(ProctorError, match=r"forbids 'refnud'.*Did you mean 'refund'"):
        EvalHarness(graph).run_suite([TestCase("a", "go", "x"), TestCase("b", "go", forbidden_tools="refnud")])
    assert asked == []


def test_a_tool_that_the_model_is_not_offered_is_no_misspelling(refund):
    @tool
    def refund_status() -> str:
        """Tell."""

    @wrap_model_call
    def hide(request, handler):
        return handler(request.override(tools=[refund_status]))

    graph = agent_of("no", tools=[refund, refund_status], middleware=[hide])
    assert attempt(graph, forbidden_tools="refund").passed
    assert attempt(graph, expected_output="no").trace.known_tools == ()
