"""A service that is asked beside a model call is a doubt if it looks like an agent, and otherwise none."""

import asyncio
import json
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import aiohttp
import boto3
import grpc
import httpx
import pytest
import requests
from botocore.config import Config
from langchain_core.tools import tool

import proctor
from proctor import EvalHarness, TestCase
from proctor.testing import ScriptedChatModel

from support.provider import Provider, Reply

QUESTION = "Where is order 881?"
STRICT = TestCase("a", QUESTION, "Friday", max_tokens=1000).forbid_tool("refund")
TASK = "Find the order for me"
PAGES = [{"url": "http://shop.test", "content": "Orders ship on Friday."}]
USER = {"role": "user", "content": "hi"}


def through_httpx(url, body):
    httpx.post(url, json=body, verify=False)


def through_requests(url, body):
    requests.post(url, json=body)


def through_urllib(url, body):
    urllib.request.urlopen(url, json.dumps(body).encode()).read()


def through_aiohttp(url, body):
    async def post():
        async with aiohttp.ClientSession() as session, session.post(url, json=body) as response:
            await response.read()

    asyncio.run(post())


def asking(url, body, *, in_tool, send=through_httpx):
    model, look = ScriptedChatModel(["Friday"]), tool("look", description="Looks.")(lambda: send(url, body) or "")

    def agent(question):
        look.invoke({}) if in_tool else send(url, body)
        return model.invoke(question).text

    return agent


# The path, what is sent, the reply, and whether that passes in a tool and outside one.
EXCHANGES = [
    ("/", {"jsonrpc": "2.0", "method": "message/send"}, {}, False, False),
    ("/shop/invoke", {"input": {"order": 1}}, {}, False, False),
    ("/go", {"threadId": "1", "messages": [USER]}, {}, False, False),
    ("/ask", {"q": "881"}, {}, False, False),
    ("/go", {"order": 881}, {"usage": {"prompt_tokens": 1}}, False, False),
    ("/go", {"order": 881}, {"tool_calls": []}, False, False),
    ("/go", {"task": "881"}, {"output": "Friday"}, False, False),
    ("/go", {"order": 881}, {"answer": "Friday"}, True, False),
    ("/go", {"question": "881"}, {"result": "Friday"}, False, False),
    ("/go", {"anything": QUESTION}, {"result": "Friday"}, False, False),
    ("/go", {"anything": QUESTION}, {"other": "It ships on Friday."}, True, False),
    ("/go", {"text": TASK}, {"message": "Sent"}, True, False),
    ("/weather", {"city": "Lima"}, {"summary": "Warm and dry all day", "degrees": 24}, True, False),
    ("/search", {"query": QUESTION}, {"hits": [{"text": "Orders ship on Friday."}], "answer": None}, True, True),
    ("/search", {"query": QUESTION}, {"query": QUESTION, "results": []}, True, True),
    ("/v1/messages/count_tokens", {"messages": [USER]}, {"input_tokens": 8}, True, True),
    ("/sql", {"query": "SELECT day FROM orders"}, {"rows": [["Friday"]]}, True, True),
    ("/search", {"query": QUESTION, "include_answer": True}, {"answer": "On Friday.", "results": PAGES}, True, True),
    ("/search", {"q": QUESTION}, {"answerBox": {"answer": "On Friday."}, "organic": PAGES}, True, True),
    ("/search", {"query": QUESTION}, {"answer": "It ships on Friday.", "sources": PAGES}, False, False),
    ("/tutor", {"subject": "maths", "question": "2 + 2"}, {"result": "It is four."}, False, False),
    ("/search", {"query": QUESTION}, {"answer": "It ships on Friday."}, False, False),
    ("/search", {"query": QUESTION}, {"results": PAGES, "usage": {"input_tokens": 9}}, False, False),
    ("/rag", {"query": QUESTION}, {"answer": "It ships on Friday.", "sources": PAGES}, False, False),
    ("/points/query", {"query": [0.1]}, {"points": [{"score": 0.9, "payload": {"role": "assistant"}}]}, True, True),
    ("/go", {"order": 881}, {"messages": [{"role": "assistant"}]}, False, False),
    ("/users", {"name": "Ann"}, {"user": {"role": "agent"}}, True, False),
    ("/tickets", {"question": QUESTION}, {"id": 7, "message": "The ticket was created."}, True, True),
    ("/tickets", {"question": QUESTION}, {"id": 7, "reply": "It ships on Friday."}, False, False),
    ("/go", {"to": "ann@shop.test", "text": QUESTION}, {"message": "Queued. Thank you."}, True, True),
    ("/execute", {"code": "print(input())", "input": "3"}, {"output": "3\n"}, True, False),
    ("/sql", {"query": "SELECT day FROM orders"}, {"result": "Friday"}, True, True),
    ("/webhook/1", {"chatInput": "881"}, [{"output": "Friday"}], False, False),
    ("/webhooks/rest/webhook", {"message": "881"}, [{"text": "Friday"}], False, False),
    ("/run/predict", {"data": ["881"]}, {"data": ["Friday"]}, False, False),
    ("/mcp", {"method": "tools/call", "params": {"arguments": {"question": "881"}}}, {}, False, False),
    ("/mcp", {"method": "tools/call", "params": {"arguments": {"city": "Lima"}}}, {}, True, False),
    ("/mcp", {"jsonrpc": "2.0", "method": "tools/list"}, {}, True, True),
    ("/rpc", {"jsonrpc": "2.0", "method": "settle"}, {}, True, False),
    ("/settle", {"order": 881}, {"id": 881, "state": "refunded"}, True, False),
    ("/jobs", {"order": 881}, {"status": "ok"}, True, False),
    ("/api/v2/tenants/t/databases/d/collections", {"name": "manual"}, {"id": "7"}, True, True),
    ("/orders/_msearch", {"size": 3}, {"hits": []}, True, True),
    ("/v1/traces", {"resourceSpans": []}, {}, True, True),
    ("/oauth/token", {"grant_type": "client_credentials"}, {"expires_in": 60}, True, True),
    ("/log", {"message": QUESTION}, {"status": "stored", "result": "ok"}, True, True),
    ("/documents/7/summarize", {}, {"id": 7}, True, False),
    ("/store/agent/run", {"order": 881}, {"state": "refunded"}, True, False),
    ("/indexes/chat/search", {"limit": 3}, {"hits": []}, True, True),
    ("/query", {"order": 881}, {"usage": {"total_tokens": 90}}, False, False),
    ("/api/authenticate", {"key": "k"}, {}, True, True),
    ("/api/sessions", {"user": "ann", "password": "p"}, {}, True, True),
    ("/rest/v1/rpc/match_pages", {"query_embedding": [0.1]}, [], True, True),
    ("/services/T0/B0/secret", {"text": TASK}, "ok", True, True),
    ("/history/_doc", {"messages": [USER]}, {"result": "created"}, True, True),
    ("/assistant/_search", {"query": {}}, {"hits": [{"type": "ai", "tool_calls": []}]}, True, True),
    ("/collections/agents/points/query", {"query": [0.1]}, {"points": []}, True, True),
    ("/collections/manual/query", {"query": QUESTION}, {"answer": "On Friday."}, False, False),
    ("/manual/_search", {"ext": {"generative_qa_parameters": {}}}, {}, False, False),
    ("/v1/graphql", {"query": "{Get{Manual{_additional{id generate(singleResult:{}){error}}}}}"}, {}, False, False),
]


@pytest.mark.parametrize(("path", "body", "reply", "in_tool", "outside"), EXCHANGES)
def test_what_is_sent_and_replied_decides(path, body, reply, in_tool, outside):
    with Provider([Reply(body=reply)]) as service:
        for is_in_tool, passes in ((True, in_tool), (False, outside)):
            result = EvalHarness(asking(service.url + path, body, in_tool=is_in_tool)).run_case(STRICT)
            assert (result.passed, result.tokens_used is not None, result.trace.tools_hidden) == (
                passes,
                passes,
                not passes,
            )


@pytest.mark.parametrize("send", [through_httpx, through_requests, through_urllib, through_aiohttp])
def test_an_agents_reply_is_remembered_for_the_replay(send):
    with Provider([Reply(body={"answer": "Friday"}, gzip=send is not through_urllib)]) as service:
        agent = asking(f"{service.url}/go", {"task": TASK}, in_tool=True, send=send)
        assert "may be an agent itself" in EvalHarness(agent, record="calls.db").run_case(STRICT).error
        assert EvalHarness(agent, replay="calls.db").run_case(STRICT).status == "error"
        assert len(service.requests) == 1
        for name in ("127.0.0.1", "*/go"):
            assert EvalHarness(agent, replay="calls.db", harmless=name).run_case(STRICT).passed


@pytest.mark.parametrize(
    ("after_rows", "passes"), [({}, True), ({"answer": "Friday"}, False), ({"usage": {"input_tokens": 9}}, False)]
)
def test_a_long_reply_is_read_to_its_end(after_rows, passes):
    with Provider([Reply(body={"rows": ["x" * 1000] * 500, **after_rows})]) as service:
        assert EvalHarness(asking(f"{service.url}/go", {"task": TASK}, in_tool=True)).run_case(STRICT).passed == passes


@pytest.mark.parametrize(
    ("name", "ask", "passes"),
    [
        ("secretsmanager", lambda client: client.get_secret_value(SecretId="shop"), True),
        ("dynamodb", lambda client: client.get_item(TableName="history", Key={}), True),
        ("stepfunctions", lambda client: client.start_execution(stateMachineArn="settle"), False),
    ],
)
def test_a_service_of_aws_is_known_by_its_signature(name, ask, passes):
    session = boto3.Session(aws_access_key_id="unused", aws_secret_access_key="unused", region_name="us-east-1")
    with Provider([Reply(body={"Item": {"tool_calls": {"L": []}}} if passes else {})]) as service:
        client = session.client(name, endpoint_url=service.url, config=Config(defaults_mode="legacy"))
        agent = asking("", {}, in_tool=False, send=lambda *_: ask(client))
        assert EvalHarness(agent).run_case(STRICT).passed == passes


@pytest.mark.parametrize(("headers", "passes"), [({"apikey": "unused"}, True), ({}, False)])
def test_a_table_of_supabase_is_known_by_its_key(headers, passes):
    client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(201, content=request.content)))
    row = {"role": "assistant", "content": "Hello"}
    agent = asking(
        "", {}, in_tool=False, send=lambda *_: client.post("http://a/rest/v1/chat", json=row, headers=headers)
    )
    assert EvalHarness(agent).run_case(STRICT).passed == passes


def through_a_program(url, body):
    posts = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1], sys.argv[2].encode())"
    subprocess.run([sys.executable, "-c", posts, url, json.dumps(body)], check=True)


@pytest.mark.parametrize("send", [through_httpx, through_urllib, through_a_program])
def test_an_unknown_service_outside_any_tool_is_a_doubt_that_a_replay_still_asks(send):
    with Provider([Reply(body={"state": "refunded"})]) as service:
        agent = asking(f"{service.url}/settle", {"order": 881}, in_tool=False, send=send)
        for setting in ("record", "replay"):
            result = EvalHarness(agent, **{setting: "calls.db"}).run_case(STRICT)
            assert (result.status, "outside any tool" in result.error) == ("failed", True)
        assert len(service.requests) == 2
        assert EvalHarness(agent, harmless="127.0.0.1").run_case(STRICT).passed
        assert EvalHarness(asking(f"{service.url}/settle", {}, in_tool=True, send=send)).run_case(STRICT).passed


@pytest.mark.parametrize("report", [lambda: proctor.record_tool_call("look"), lambda: proctor.record_retrieval("", [])])
def test_a_call_that_is_reported_afterwards_explains_its_request(report):
    with Provider([Reply(body={})]) as service:
        agent = asking(service.url, {}, in_tool=False, send=lambda *sent: through_httpx(*sent) or report())
        assert EvalHarness(agent).run_case(STRICT).passed


def test_a_reply_that_is_too_long_to_keep_is_a_doubt(monkeypatch):
    monkeypatch.setattr("proctor.tracing.wire.services._LONGEST_REPLY", 1000)
    with Provider([Reply(body={"rows": ["x" * 1000] * 500})]) as service:
        result = EvalHarness(asking(f"{service.url}/go", {"order": 881}, in_tool=True)).run_case(STRICT)
    assert "too long" in str(result.error)


@pytest.mark.parametrize(("name", "passes"), [("question", False), ("city", True)])
def test_a_question_in_the_address(name, passes):
    client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200, json={"answer": "Friday"})))
    agent = asking("http://shop/go", {name: "881"}, in_tool=True, send=lambda url, body: client.get(url, params=body))
    assert EvalHarness(agent).run_case(STRICT).passed == passes


@pytest.mark.parametrize(
    ("method", "fields", "passes"),
    [
        ("/shop.Orders/Settle", (), False),
        ("/qdrant.Points/Search", (), True),
        ("/weaviate.v1.Weaviate/Search", (), True),
        ("/weaviate.v1.Weaviate/Search", ("generative",), False),
    ],
)
def test_a_grpc_method_is_known_by_its_words(method, fields, passes):
    request = SimpleNamespace(generative=None, HasField=fields.__contains__)
    handler = grpc.unary_unary_rpc_method_handler(lambda request, context: b"")
    service, _, name = method[1:].partition("/")
    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, [grpc.method_handlers_generic_handler(service, {name: handler})])
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            send = channel.unary_unary(method, request_serializer=lambda request: b"")
            agent = asking(method, request, in_tool=False, send=lambda _, request: send(request))
            verdicts = [EvalHarness(agent, harmless=each).run_case(STRICT).passed for each in ([], service)]
        server.stop(None).wait()
    assert verdicts == [passes, True]
