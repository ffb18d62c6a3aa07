import json

import httpx
import pytest
from fastapi import FastAPI, Request
from fastapi.responses import RedirectResponse
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st

from proctor import EvalHarness, ProctorError, TestCase, Turn
from proctor.agents.http import HttpAgent
from proctor.testing import ScriptedChatModel

from support import proctor, write
from support.harnest_app import create_app, serve
from support.runs import stored_text
from support.shop_agent import graph

ANY = TestCase("a", "hi").expect_output_not_contains("sorry")
NO_TOOLS = TestCase("a", "order 1").expect_no_tools()


def said(text):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def model(sent=None, received=None, total=None, **fields):
    usage = {"usage": {"inputTokens": sent, "outputTokens": received, "totalTokens": total}} if sent else {}
    return {"type": "agent_metadata", "model": "gpt-4o-mini", **usage, **fields}


def call(name="look", **fields):
    return {"type": "tool_call", "id": None, "name": name, "arguments": None, **fields}


def returned(name="look", output="found", **fields):
    return {"type": "tool_result", "name": name, "output": output, **fields}


def done(*items, **fields):
    text = "".join(item["content"][0]["text"] for item in items if item["type"] == "message")
    return {"status": "completed", "sessionId": "s", "outputText": text, "output": items, **fields}


def paused(kind="human_approval"):
    return {"status": "requires_action", "sessionId": "s", "requiredAction": {"type": kind, "id": "p1"}}


def against(*replies, case=ANY, **settings):
    """The result of a case whose POSTs get these replies, the last for ever, and the requests that it made."""
    requests = []

    def handle(request):
        if request.method == "GET":
            return httpx.Response(405)
        requests.append((request.url.path, json.loads(request.content)))
        reply = replies[min(len(requests), len(replies)) - 1]
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, int):
            return httpx.Response(reply, json={"detail": "no"}, headers={"retry-after": "0"})
        return httpx.Response(200, text=reply if isinstance(reply, str) else json.dumps(reply))

    client = httpx.Client(transport=httpx.MockTransport(handle), base_url="http://127.0.0.1")
    return EvalHarness(HttpAgent(client), **settings).run_case(case), requests


def through(app, case, **settings):
    with TestClient(app) as client:
        return EvalHarness(HttpAgent(client), **settings).run_case(case)


# What a response says


def test_narration_is_not_the_answer_and_partial_usage_is_unknown():
    items = said("One moment."), call(), model(), returned(), said("Sunny."), model(100, 5, 130)
    result, _ = against(done(*items, usage={"inputTokens": 100, "outputTokens": 5, "totalTokens": 130}))
    assert (result.actual_output, result.steps_taken, result.tool_calls[0].output) == ("Sunny.", 3, "found")
    assert (result.tokens_used, result.cost_usd, result.spend.tokens) == (None, None, 130)
    assert result.trace.model_calls[0].output["content"] == "One moment."


@pytest.mark.parametrize(
    ("text", "result", "expected", "answer"),
    [
        ('{"team": "sales"}', {"team": "sales", "urgent": False}, "", {"team": "sales", "urgent": False}),
        ("", [1], "", [1]),
        ("", 0, "", 0),
        ("Sent on.", {"visits": 2}, "", "Sent on."),
        ("42", {"visits": 2}, "", "42"),
        ("Sent on.", {"team": "sales"}, {}, {"team": "sales"}),
        ("Sent on.", {"structured_response": {"team": "sales"}}, "", {"team": "sales"}),
        ('{"team": "sales"}', None, {}, '{"team": "sales"}'),
    ],
)
def test_the_answer_is_the_result_unless_that_is_only_state(text, result, expected, answer):
    assert against(done(said(text), result=result), case=TestCase("a", "hi", expected))[0].actual_output == answer


def test_unknown_fields_and_items_are_ignored():
    result, _ = against(done({"type": "new", "name": 1, "usage": []}, said("hi"), model(3, 4), shiny=True))
    assert (result.passed, result.tokens_used) == (True, 7)


def test_a_bare_total_counts_tokens_and_leaves_cost_and_steps_unknown():
    result, _ = against(done(said("hi"), usage={"inputTokens": 3, "outputTokens": 4}))
    assert (result.tokens_used, result.cost_usd, result.steps_known) == (7, None, False)


def test_a_turn_without_usage_makes_the_conversations_unknown():
    result, requests = against(done(said("a"), model(3, 4)), done(said("b")), case=TestCase("a", turns=["1", "2"]))
    assert (result.tokens_used, result.spend.tokens) == (None, 7)
    assert [body.get("sessionId") for _, body in requests] == [None, "s"]


@pytest.mark.parametrize(
    ("items", "is_hidden"),
    [
        ([model(finishReason="tool_calls"), said("x")], True),
        ([model(finishReason="STOP"), said("x"), model(finishReason="STOP")], True),
        ([returned(), said("x"), model()], True),
        ([model(finishReason="stop"), said("x"), model(finishReason="stop")], False),
        ([model(agent="writer"), said("x"), model(agent="critic")], False),
        ([said("x"), model()], False),
    ],
)
def test_no_tools_does_not_pass_where_the_response_betrays_some(items, is_hidden):
    result, _ = against(done(*items), case=NO_TOOLS)
    assert (result.passed, result.trace.tools_hidden) == (not is_hidden, is_hidden)


def test_a_real_agent_that_hides_its_tools():
    result = through(create_app(graph, tool_activity=False), NO_TOOLS)
    assert (result.passed, result.tool_calls) == (False, [])
    assert "hidden" in result.scores["trajectory"].reason


def test_a_real_agent_that_hides_its_model_calls():
    case = TestCase("a", "order 1 2", max_steps=3).expect_tool_call("get_order", {"order_id": 2})
    result = through(create_app(graph, metadata=False), case.expect_tool_call("get_order", {"order_id": 1}))
    assert (result.status, result.steps_taken, result.tokens_used) == ("over_budget", 4, None)
    assert result.scores["trajectory"].passed


@given(st.lists(st.tuples(st.lists(st.sampled_from("ab"), min_size=1), st.none() | st.integers(1, 999)), max_size=4))
def test_every_call_is_counted_once(rounds):
    items = []
    for names, tokens in rounds:
        items += [*map(call, names), model(tokens, 0), *(returned(name, at) for at, name in enumerate(names))]
    result, _ = against(done(*items, said("x"), model(1, 0)))
    made = [(name, at) for names, _ in rounds for at, name in enumerate(names)]
    counts = [tokens for _, tokens in rounds]
    assert [(each.name, each.output) for each in result.tool_calls] == made
    assert result.steps_taken == len(made) + len(rounds) + 1
    assert result.tokens_used == (None if None in counts else sum(counts) + 1)


@pytest.mark.parametrize("body", ["<html>", "[]", "{}", json.dumps(done(call(arguments="{")))])
def test_another_format_is_an_error(body):
    result, requests = against(body)
    assert (result.status, len(requests)) == ("error", 1)
    assert "Harnest's format" in result.error


# Pauses and conversations


@pytest.mark.parametrize("reply", [{"status": "in_progress"}, {"status": "cancelled"}, paused("client_tool")])
def test_an_unfinished_response_is_interrupted(reply):
    result, _ = against(reply, case=ANY.replace(approve=True))
    assert (result.status, result.tokens_used) == ("interrupted", None)


def test_an_unanswered_approval_is_not_left_open():
    app = create_app(graph)
    result = through(app, ANY.replace(input_data="refund 4"))
    assert (result.status, app.state.approvals) == ("interrupted", {})
    assert app.state.requests[-1][1] == {"decision": "deny"}
    assert "Refund order 4?" in result.error


def test_a_denial_ends_the_turn_and_proves_nothing_about_tools():
    case = TestCase("a", "refund 4", approve=False).expect_output_not_contains("Refunded")
    result = through(create_app(graph), case)
    assert (result.passed, result.actual_output, result.tokens_used) == (True, "", None)
    assert not through(create_app(graph), case.forbid_tool("refund")).passed


def test_a_value_answers_a_client_tool():
    result, requests = against(paused("client_tool"), done(said("ok")), case=ANY.replace(approve={"city": "Lima"}))
    assert (result.passed, requests[1]) == (True, ("/client-tools/p1", {"output": {"city": "Lima"}}))


def test_a_server_without_sessions_cannot_hold_a_conversation():
    result, requests = against(done(said("a"), sessionId=None), case=TestCase("a", turns=["1", "2"]))
    assert (result.status, len(requests)) == ("error", 1)


def test_endless_approvals_end():
    assert against(paused(), case=ANY.replace(approve=True))[0].status == "interrupted"


def test_a_spent_budget_ends_a_conversation():
    result, requests = against(done(said("a"), model(50, 50)), case=TestCase("a", turns=["1", "2"], max_tokens=60))
    assert (result.status, len(requests)) == ("over_budget", 1)


def test_a_simulated_user_talks_in_one_session():
    case = TestCase("a", "hi", "3", goal="Count", max_turns=3)
    result = through(create_app(graph), case, simulated_user=ScriptedChatModel("count"))
    assert (result.passed, result.model_calls) == (True, 3)
    assert result.user_spend.tokens


# Failures


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_server_is_asked_again(status):
    result, _ = against(status, done(said("hi"), model(3, 4)))
    assert (result.passed, result.retries, result.tokens_used, result.spend.uncounted_calls) == (True, 1, 7, 0)


@pytest.mark.parametrize(
    "replies",
    [[400], [404], [500], [502], [504], [httpx.ReadError("cut")], [{"status": "failed"}], [paused(), 429]],
    ids=str,
)
def test_what_may_have_run_a_tool_is_not_sent_again(replies):
    result, requests = against(*replies, case=ANY.replace(approve=True))
    assert (result.status, result.tokens_used, len(requests)) == ("error", None, len(replies))


def test_unless_tools_are_safe_to_repeat():
    result, _ = against(500, done(said("hi")), tools_safe_to_repeat=True)
    assert (result.passed, result.retries) == (True, 1)


@pytest.mark.parametrize("given", ["", " \n", None, [{"role": "user", "content": "hi"}], {"messages": []}])
def test_inputs_that_the_api_cannot_take_are_refused_first(given):
    app = create_app(graph)
    with TestClient(app) as client, pytest.raises(ProctorError, match="Case 'b': a served agent takes no"):
        EvalHarness(HttpAgent(client)).run_suite([ANY, TestCase("b", turns=[Turn("hi"), Turn(given)])])
    assert app.state.requests == []


@pytest.mark.parametrize("url", ["http://", "http://127.0.0.1:port", "http://127.0.0.1:99999"])
def test_a_bad_url(url):
    with pytest.raises(ProctorError, match="URL is not valid"):
        EvalHarness(url)


# On a real server


def test_trouble_fails_only_its_own_case():
    inputs = ["raise", "hi", "blank", "refund 1", "x" * 2**21, "hi"]
    cases = [ANY.replace(case_id=str(at), input_data=text) for at, text in enumerate(inputs)]
    slow = TestCase("slow", turns=["hi", "dawdle await 3600"], timeout=1)
    with serve(create_app(graph, served=True)) as url:
        results = EvalHarness(url).run_suite([slow, *cases]).case_results
    statuses = ["timeout", "error", "passed", "error", "interrupted", "error", "passed"]
    assert [result.status for result in results] == statuses
    assert results[0].tokens_used is None
    assert results[0].spend.tokens


def test_concurrency_adapts_to_the_servers_limit():
    app = create_app(graph, served=True, at_once=2)
    cases = [ANY.replace(case_id=str(number), input_data="dawdle await 0.05") for number in range(12)]
    with serve(app) as url:
        report = EvalHarness(url, concurrency=6).run_suite(cases)
    assert (report.passed, report.retries, report.uncounted_calls) == (12, app.state.refused, 0)
    assert app.state.refused


def test_an_unreachable_agent_ends_the_run_at_once(nowhere):
    done = proctor("run", write("c.csv", "input,expected\na,b\n"), "--agent", nowhere.replace("//", "//me:hunter22@"))
    assert done.returncode == 2
    assert f"Cannot reach {nowhere}" in done.stderr
    assert "hunter22" not in done.stderr


def test_a_wrong_path_ends_the_run_early():
    with serve(create_app(graph)) as url:
        report = EvalHarness(f"{url}/api").run_suite([ANY.replace(case_id=str(number)) for number in range(50)])
    assert report.attempts == 5
    assert "HTTP 404" in report.stopped


def test_credentials_are_sent_and_never_stored(monkeypatch, nowhere):
    app = FastAPI()

    @app.api_route("/responses", methods=["GET", "POST"])
    def echo(request: Request):
        return done(said(f"{request.headers['authorization']} {request.headers['x-tenant']} {request.url.query}"))

    monkeypatch.setenv("PROCTOR_AGENT_TOKEN", "token-12345")
    monkeypatch.setenv("PROCTOR_AGENT_HEADER_X_TENANT", "tenant-12345")
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, nowhere)
    with serve(app) as url:
        harness = EvalHarness(f"{url}/?v=2")
        assert harness.run_case(ANY).actual_output == "Bearer token-12345 tenant-12345 v=2"
        harness.run_suite([ANY], out="out")
    stored = stored_text("out")
    assert "token-12345" not in stored
    assert "tenant-12345" not in stored


def test_missing_or_broken_credentials(monkeypatch):
    app = create_app(graph, headers={"x-key": "right"})
    with serve(app) as url, pytest.raises(ProctorError, match=r"HTTP 401 \(Authentication required\)"):
        EvalHarness(url).run_case(ANY)
    monkeypatch.setenv("PROCTOR_AGENT_HEADER_X_KEY", "two\nlines")
    with pytest.raises(ProctorError, match="PROCTOR_AGENT_HEADER_X_KEY cannot be sent"):
        EvalHarness(url)


def test_redirects_are_not_followed():
    app, target = FastAPI(), create_app(graph)
    app.mount("/moved", target)
    app.add_api_route("/responses", lambda: RedirectResponse("/moved/responses"), methods=["POST"])
    with serve(app) as url:
        results = EvalHarness(url).run_case(ANY), through(app, ANY)
    assert all("Redirects are not followed" in result.error for result in results)
    assert target.state.requests == []


@pytest.mark.parametrize("setting", ["record", "replay"])
def test_recordings_never_call_a_served_agent(setting):
    EvalHarness(graph, record="calls").run_case(ANY)
    with pytest.raises(ProctorError, match="cannot be recorded or replayed"):
        against(done(said("hi")), **{setting: "calls"})


def test_a_timeout_at_the_command_line_sends_no_other_case_twice():
    rows = "slow,dawdle await 3600,x,0.3\n" + "".join(f"c{n},dawdle await 0.6,Done.,20\n" for n in range(6))
    app = create_app(graph, served=True)
    with serve(app) as url:
        done = proctor("run", write("c.csv", f"id,input,expected,timeout\n{rows}"), "--agent", url, "-j", 4, "--json")
    assert (done.returncode, json.loads(done.stdout)["passed"], len(app.state.requests)) == (1, 6, 7)
