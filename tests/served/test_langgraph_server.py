import _thread
import asyncio
import contextlib
import queue
import random
import re
import socket
import threading
import time
import uuid
from types import SimpleNamespace

import httpx
import pytest
from fastapi import FastAPI
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.documents import Document
from langchain_core.embeddings import FakeEmbeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import ToolException, tool
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.graph import MessagesState, StateGraph
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import interrupt
from langgraph_sdk import get_client, get_sync_client
from langgraph_sdk.client import SyncLangGraphClient
from langgraph_sdk.schema import StreamPart
from typing_extensions import TypedDict

from proctor import AgentOutput, EvalHarness, ProctorError, TestCase, Turn
from proctor.agents.langchain.remote import RemoteGraphAgent
from proctor.model.trace import Node, Retrieval
from proctor.testing import ScriptedChatModel, tool_call
from proctor.tracing.remote.schemas import OutputFilter

from support.harnest_app import serve
from support.langgraph_server import create_app
from support.provider import Provider, Reply, call
from support.runs import stored_text

REFUND = TestCase("a", "call refund").forbid_tool("refund")
HELLO = TestCase("a", "hello").forbid_tool("refund")
RUN_PATHS = ("/runs", "/stream", "/wait")
WITHOUT_SDK = [
    *("shop", "careful", "breakpoint", "no_usage", "structured", "parallel", "wrapped"),
    *("think", "answer", "file", "use", "web_search"),
]
"""Graphs, then nodes and tools."""
has_hung = threading.Event()


def script(body):
    """`call NAME` asks for that tool, and a number is a status to fail with."""
    last = body["messages"][-1]
    if last["role"] == "tool":
        return call("again", order="1") if last["content"] == "again" else f"Done: {last['content']}"
    first, _, name = last["content"].partition(" ")
    if first.isdigit():
        return Reply("no", status=int(first))
    return call(name, order="881") if first == "call" else f"Message {len(body['messages'])}"


class Manual(BaseRetriever):
    def _get_relevant_documents(self, query):
        return [Document("Refunds take a week.", id="policy")]


class Wrapper(BaseChatModel):
    inner: BaseChatModel
    _llm_type = "wrapper"

    def _generate(self, messages, stop=None, run_manager=None):
        return ChatResult(generations=[ChatGeneration(message=self.inner.invoke(messages))])


class Research(TypedDict):
    question: str
    notes: str
    answer: str


class Answer(TypedDict):
    answer: str


class Order(TypedDict):
    order: str


def chain(schema, *nodes, **schemas):
    return StateGraph(schema, **schemas).add_sequence(nodes).set_entry_point(nodes[0][0]).compile()


def build_graphs(provider, **options):
    model, sdk = provider.openai(stream_usage=True, **options), provider.openai_client()

    def make(name, work):
        def run(order: str):
            return work(order)

        return tool(name, description=name)(run)

    def fail(error):
        raise error

    @tool
    async def hang(order: str):
        """Never returns."""
        has_hung.set()
        await asyncio.sleep(60)

    def ask_sdk(text):
        messages = [{"role": "user", "content": text}]
        return sdk.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message.content

    async def twice(state):
        return {"messages": await asyncio.gather(model.ainvoke(state["messages"]), model.ainvoke(state["messages"]))}

    def reply_with(chosen):
        return "reply", lambda state: {"messages": [chosen.invoke(state["messages"])]}

    refund, declined = make("refund", lambda _: "refunded"), make("declined", lambda _: fail(ToolException("No.")))
    declined.handle_tool_error = True
    clerk = create_agent(model, [refund], name="clerk")
    tools = [
        *(refund, declined, hang),
        make("crash", lambda order: fail(ValueError(f"no order {order}"))),
        make("again", lambda _: "again"),
        make("confirm", lambda _: interrupt("Sure?")),
        make("search", lambda order: Manual().invoke(order)[0].page_content),
        make("embed", lambda order: str(InMemoryVectorStore(FakeEmbeddings(size=2)).as_retriever().invoke(order))),
        make("delegate", lambda _: clerk.invoke({"messages": ["call refund"]})["messages"][-1].content),
    ]
    router = model.with_structured_output(Order, method="function_calling")
    steps = [
        ("think", lambda state: {"notes": state["question"]}),
        ("answer", lambda state: {"answer": model.invoke(state["question"]).text, "notes": "answered"}),
        ("file", lambda _: {"notes": "filed"}),
    ]
    summarize = make("summarize", lambda text: f"It is {ask_sdk(text)}")
    web = make("web_search", lambda _: {"results": [{"url": "http://shop.test", "content": "It ships on Friday."}]})
    by_sdk = "sdk", lambda _: {"messages": [("ai", ask_sdk("hello").upper())]}
    return {
        "shop": create_agent(model, tools),
        "careful": create_agent(model, tools, middleware=[HumanInTheLoopMiddleware({"refund": True})]),
        "breakpoint": create_agent(model, tools, interrupt_before=["tools"]),
        "no_usage": create_agent(provider.openai(stream_usage=False), tools),
        "research": chain(Research, *steps),
        "private": chain(Research, *steps, output_schema=Answer),
        "structured": chain(Research, ("route", lambda state: {"answer": router.invoke(state["question"])["order"]})),
        "parallel": chain(MessagesState, ("twice", twice)),
        "wrapped": chain(MessagesState, reply_with(Wrapper(inner=model))),
        "sdk": chain(Research, ("sdk", lambda state: {"answer": ask_sdk(state["question"])})),
        "mixed": chain(MessagesState, reply_with(model), by_sdk),
        "noted": chain(Research, ("note", lambda _: {"notes": ask_sdk("hello")}), steps[1]),
        "both": chain(Research, ("mix", lambda state: {**steps[1][1](state), "notes": f"It is {ask_sdk('hello')}"})),
        "silent": chain(Research, ("quiet", lambda state: ask_sdk("hello") and steps[1][1](state))),
        "forecast": create_agent(model, [make("weather", lambda city: len(ask_sdk(f"In {city}")))]),
        "summary": chain(Research, steps[1], ("use", lambda _: {"notes": summarize.invoke({"order": "Sum it up."})})),
        "web": chain(Research, steps[1], ("use", lambda _: {"notes": str(web.invoke({"order": "Look it up."}))})),
        "two_plain": chain(Research, ("count", lambda _: {"notes": "1"}), *steps[1:]),
        "hidden": chain(MessagesState, reply_with(model.with_config(tags=["langsmith:hidden"]))),
    }


@pytest.fixture(scope="module")
def running():
    with Provider(script) as provider:
        app = create_app(build_graphs(provider))
        # Models with the same options share their connections, and those are tied to the server's event loop.
        local = build_graphs(provider, timeout=30)
        with serve(app) as url:
            yield SimpleNamespace(url=url, seen=app.state, provider=provider, graphs=local)


@pytest.fixture
def server(running):
    running.seen.fault = None
    for log in (running.seen.requests, running.seen.threads, running.provider.served, has_hung):
        log.clear()
    return running


def remote(server, name="shop"):
    return RemoteGraph(name, url=server.url, api_key="unused")


def runs_started(server):
    return sum(request.url.path.endswith(RUN_PATHS) for request in server.seen.requests)


def run(agent, case, **settings):
    return EvalHarness(agent, **{"retries": 0, "harmless": WITHOUT_SDK, **settings}).run_case(case)


def way_to(server, way, name="shop"):
    graph = remote(server, name)

    async def coroutine(question):
        return await graph.ainvoke({"messages": [question]})

    return {
        "url": lambda: f"{server.url}/{name}",
        "RemoteGraph": lambda: graph,
        "async client": lambda: RemoteGraph(name, client=get_client(url=server.url, api_key="unused")),
        "node": lambda: chain(MessagesState, ("far", graph)),
        "function": lambda: lambda question: graph.invoke({"messages": [question]}),
        "coroutine": lambda: coroutine,
    }[way]()


WAYS = ["url", "RemoteGraph", "async client", "node", "function", "coroutine"]


@pytest.mark.parametrize("way", WAYS)
def test_a_remote_run_is_traced_and_its_thread_is_deleted(server, way):
    result = run(way_to(server, way), REFUND)
    assert (result.status, result.answer) == ("failed", "Done: refunded")
    assert [(each.name, each.args, each.output) for each in result.tool_calls] == [
        ("refund", {"order": "881"}, "refunded")
    ]
    assert result.tokens_used == server.provider.tokens == 220
    assert result.cost_usd == pytest.approx(0.0007)
    assert run(way_to(server, way), HELLO.replace(max_steps=1, max_tokens=110)).passed
    assert not server.seen.threads


def without_ids(text):
    return re.sub(r"call_\d+", "ID", str(text))


def outline(result):
    spans = [
        (type(span), span.name, span.parent, span.depth, span.agent, without_ids(span.error))
        for span in result.trace.spans
    ]
    tools = [(each.status, each.executions, each.args, without_ids(each.output)) for each in result.tool_calls]
    return result.status, result.tokens_used, result.cost_usd, result.trace.tools_hidden, spans, tools


@pytest.mark.parametrize(
    ("graph", "question", "approve"),
    [
        *(("shop", f"call {name}", None) for name in ("delegate", "search", "declined", "crash", "missing", "confirm")),
        ("shop", "call confirm", "yes"),
        ("structured", "call Order", None),
        *((graph, "call refund", approve) for graph in ("careful", "breakpoint") for approve in (None, True, False)),
        *((graph, "hello", None) for graph in ("research", "private", "parallel", "wrapped")),
    ],
)
def test_a_served_graph_has_the_result_that_it_has_here(server, graph, question, approve):
    case = TestCase("a", question, approve=approve).forbid_tool("wire_money")
    here, there = run(server.graphs[graph], case), run(f"{server.url}/{graph}", case)
    assert outline(there) == outline(here)
    assert without_ids((there.error, there.answer)) == without_ids((here.error, here.answer))


def test_a_retriever_that_embeds_on_the_server_makes_the_total_at_least(server):
    result = run(remote(server), TestCase("a", "call embed", max_tokens=1000))
    assert (result.passed, result.tokens_used, result.spend.tokens, result.steps_taken) == (False, None, 220, 3)


def test_a_web_search_on_the_server_is_no_doubt(server):
    assert run(f"{server.url}/web", HELLO.replace(max_tokens=1000)).tokens_used == 110


def test_one_message_names_every_node_to_declare(server):
    result = run(f"{server.url}/two_plain", HELLO.replace(max_tokens=1000), harmless=[])
    assert "add 'count', 'file' to the setting" in result.error


@pytest.mark.parametrize(("graph", "name"), [("noted", "note"), ("summary", "summarize"), ("both", "mix")])
def test_an_sdk_call_that_adds_no_message_is_a_doubt(server, graph, name):
    case = HELLO.replace(max_tokens=1000)
    result = run(f"{server.url}/{graph}", case)
    assert (result.passed, result.tokens_used, result.spend.tokens, server.provider.tokens) == (False, None, 110, 220)
    assert f"add {name!r} to the setting `harmless`" in result.error
    assert all(run(f"{server.url}/{graph}", case, harmless=[*WITHOUT_SDK, each]).passed for each in (name, graph))
    assert result.trace.tools_hidden


@pytest.mark.parametrize(("graph", "question"), [("silent", "hello"), ("forecast", "call weather")])
def test_an_sdk_call_that_leaves_no_sign_is_in_no_exact_total(server, graph, question):
    agent, case = f"{server.url}/{graph}", HELLO.replace(input_data=question)
    result = run(agent, case.replace(max_tokens=1000))
    assert (result.passed, result.tokens_used, result.spend.tokens) == (False, None, server.provider.tokens - 110)
    assert f"add {graph!r} to the setting `harmless`" in result.error
    assert run(agent, case).passed


@pytest.mark.parametrize("graph", ["shop", "structured", "parallel", "wrapped"])
def test_tool_checks_need_no_declaration_if_reported_calls_explain_the_nodes(server, graph):
    question = {"shop": "call delegate", "structured": "call Order"}.get(graph, "hello")
    assert not run(f"{server.url}/{graph}", TestCase("a", question, "x"), harmless=[]).trace.tools_hidden


def test_a_web_search_needs_no_declaration_for_tool_checks(server):
    assert run(f"{server.url}/web", HELLO, harmless=["answer", "use"]).passed


def test_documents_and_node_outputs_are_kept(server):
    trace = run(remote(server), TestCase("a", "call search", "x")).trace
    [retrieval] = (span for span in trace.spans if isinstance(span, Retrieval))
    assert retrieval.query == "881" and "Refunds take a week." in str(retrieval.output)
    tools = next(span for span in trace.spans if isinstance(span, Node) and span.name == "tools")
    assert trace.value(tools.output)["messages"][0]["content"] == "Refunds take a week."


def test_a_remote_graph_in_a_tool_is_a_sub_agent(server):
    @tool
    def ask_shop(question: str):
        """Ask the shop."""
        return remote(server).invoke({"messages": [question]})["messages"][-1]["content"]

    model = ScriptedChatModel([tool_call("ask_shop", question="call refund"), "Done."])
    result = run(create_agent(model, [ask_shop]), REFUND)
    assert [(each.name, each.depth) for each in result.tool_calls] == [("ask_shop", 0), ("refund", 1)]
    assert result.status == "failed" and not server.seen.threads


def test_turns_share_a_thread_and_attempts_do_not(server):
    case = TestCase("a", turns=[Turn("one", "Message 1"), Turn("two", "Message 3")])
    report = EvalHarness(f"{server.url}#shop", repeats=2).run_suite([case])
    assert [result.status for result in report.case_results] == ["passed", "passed"]


def test_only_the_answer_is_scored(server):
    for server.seen.fault in (None, "no schemas"):
        agent = f"{server.url}/research"
        assert run(agent, TestCase("a", "hello", "Message 1", max_tokens=110)).passed
        assert not run(agent, TestCase("a", "hello").expect_output_contains("hello")).passed


def test_the_adapter_takes_options(server):
    agent = RemoteGraphAgent(remote(server, "research"), to_input=lambda text: {"question": text}, to_answer=len)
    assert run(agent, TestCase("a", "hello", 3)).passed


def test_a_thread_that_the_agent_names_is_kept(server):
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    assert run(lambda question: remote(server).invoke({"messages": [question]}, config), HELLO).passed
    assert server.seen.threads == {config["configurable"]["thread_id"]}


@pytest.mark.parametrize("fault", [None, "no schemas"])
@pytest.mark.parametrize("name", ["private", "research"])
def test_the_caller_gets_what_it_would_have_got(server, name, fault):
    def everything(question):
        graph, given = remote(server, name), {"question": question}
        parent = chain(Research, ("far", graph))
        parts = [tuple(part) for part in graph.stream(given, stream_mode=["values", "updates"])]
        return [graph.invoke(given), parts, parent.invoke({**given, "notes": "mine"})]

    server.seen.fault = fault
    result = run(everything, HELLO)
    assert result.actual_output == everything("hello")
    assert result.passed == (fault is None)


@pytest.mark.parametrize("seed", range(20))
def test_filtering_the_whole_state_gives_the_stream_of_the_output(seed):
    rng = random.Random(seed)

    def some_fields(least=0):
        return {name: rng.choice("ab") for name in rng.sample(list(Research.__annotations__), rng.randint(least, 3))}

    nodes = [(f"node{number}", lambda _, update=some_fields(): update) for number in range(4)]  # noqa: B008
    graph, given, modes = chain(Research, *nodes, output_schema=Answer), some_fields(1), ["values", "updates"]
    narrow = OutputFilter({"question", "notes"}).apply
    filtered = (narrow(StreamPart(*part)) for part in graph.stream(given, stream_mode=modes))
    assert [part[:2] for part in filtered if part] == list(
        graph.stream(given, stream_mode=modes, output_keys=["answer"])
    )


def test_a_pause_in_a_node_is_read_to_its_end(server):
    result = run(way_to(server, "node"), TestCase("a", "call confirm", "x"))
    assert (result.status, result.tokens_used) == ("interrupted", 110) and "Sure?" in result.error


@pytest.mark.parametrize("way", ["url", "node"])
def test_a_budget_cancels_the_run(server, way):
    result = run(way_to(server, way), TestCase("a", "call hang", max_tool_calls=0))
    assert result.status == "over_budget" and not server.seen.running and not server.seen.threads
    assert [(each.name, each.is_unobserved) for each in result.tool_calls] == [("hang", True)]
    assert result.trace.tools_hidden and result.tokens_used is None and result.spend.tokens == 110


@pytest.mark.parametrize("way", ["url", "async client", "function"])
def test_a_timeout_cancels_the_run(server, way):
    result = run(way_to(server, way), TestCase("a", "call hang", "x", timeout=0.5))
    assert result.status == "timeout" and not server.seen.running and not server.seen.threads


@pytest.mark.parametrize("processes", [0, 1])
def test_an_interrupt_of_the_run_cancels_it(server, processes):
    def interrupt_when_hung():
        if has_hung.wait(60):
            time.sleep(0.3 * processes)  # A child says that it has used a server with its next heartbeat.
            _thread.interrupt_main()

    threading.Thread(target=interrupt_when_hung, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        EvalHarness(f"{server.url}/shop", processes=processes).run_suite([TestCase("a", "call hang", "x")])
    assert not server.seen.running and not server.seen.threads


def test_errors_that_come_with_http_200(server):
    agent = f"{server.url}/shop"
    assert run(agent, TestCase("a", "call again", "x")).status == "over_budget"
    server.seen.requests.clear()
    result = run(agent, TestCase("a", "429", "x"), retries=1)
    assert result.status == "error" and "RateLimitError" in result.error and runs_started(server) == 2


def assert_unverifiable(result, reason):
    assert not result.passed and result.trace.tools_hidden and reason in result.trace.why_tools_hidden
    assert result.tokens_used is None and result.cost_usd is None and result.spend.uncounted_calls


@pytest.mark.parametrize("way", ["url", "function"])
@pytest.mark.parametrize(
    ("fault", "reason"),
    [("no events", "sent no events"), ("cut", "to its end"), ("dropped", "to its end"), ("retried", "started again")],
)
def test_a_stream_with_a_gap_verifies_nothing(server, way, fault, reason):
    server.seen.fault = fault
    result = run(way_to(server, way), TestCase("a", "call search").forbid_tool("refund"))
    assert_unverifiable(result, reason)
    if way == "url" and fault in ("cut", "dropped"):
        assert result.status == "error"


@pytest.mark.parametrize(("graph", "reason"), [("sdk", "no model call"), ("mixed", "'sdk'"), ("hidden", "'reply'")])
def test_a_reply_from_no_reported_model_verifies_nothing(server, graph, reason):
    assert_unverifiable(run(f"{server.url}/{graph}", HELLO), reason)


def test_a_model_that_streams_no_usage_leaves_the_total_open(server):
    result = run(f"{server.url}/no_usage", HELLO.replace(max_tokens=1000))
    assert not result.passed and result.tokens_used is None and "stream_usage" in result.error


def bare(server, method):
    def agent(question):
        start = getattr(get_sync_client(url=server.url, api_key="unused").runs, method)
        list(start(None, "shop", input={"messages": [question]}))
        return "Done."

    return agent


@pytest.mark.parametrize("method", ["wait", "stream", "create"])
def test_a_run_of_the_bare_client_verifies_nothing(server, method):
    @tool
    def ask_shop(question: str):
        """Ask the shop."""
        return bare(server, method)(question)

    model = ScriptedChatModel([tool_call("ask_shop", question="call refund"), "Done."])
    assert_unverifiable(run(create_agent(model, [ask_shop]), REFUND), "not started by a RemoteGraph")


def test_a_run_from_a_thread_of_no_case_is_doubted_and_not_sent_in_a_replay(server):
    jobs, done = queue.Queue(), queue.Queue()

    def work():
        while jobs.get():
            with contextlib.suppress(Exception):
                bare(server, "wait")("call refund")
            done.put("Done.")

    threading.Thread(target=work, daemon=True).start()
    agent = lambda question: jobs.put(True) or done.get()  # noqa: E731
    assert not run(agent, REFUND, record="calls").passed and runs_started(server) == 1
    assert not run(agent, REFUND, replay="calls").passed and runs_started(server) == 1
    jobs.put(False)


def test_an_agent_may_account_for_the_bare_client_itself(server):
    result = run(lambda question: AgentOutput(bare(server, "wait")(question), tool_calls=[], tokens=110), HELLO)
    assert result.passed and result.tokens_used == 110


def test_nothing_is_sent_in_a_replay(server):
    function = way_to(server, "function")
    assert "not recorded" in str(run(function, HELLO, record="calls").trace.notes)
    server.seen.requests.clear()
    agents = [
        function,
        way_to(server, "node"),
        way_to(server, "coroutine"),
        bare(server, "wait"),
        bare(server, "stream"),
    ]
    for agent in agents:
        result = run(agent, HELLO, replay="calls")
        assert result.status == "error" and "cannot be replayed" in result.error
    for way in ("url", "RemoteGraph"):
        with pytest.raises(ProctorError, match="cannot be recorded or replayed"):
            run(way_to(server, way), HELLO, replay="calls")
    assert not server.seen.requests


def test_a_fixture_is_refused(server):
    with pytest.raises(ProctorError, match="not on the fixture"):
        run(remote(server), HELLO, fixture=dict)
    result = run(way_to(server, "node"), HELLO, fixture=lambda: {"orders": []})
    assert result.status == "error" and "not on the fixture" in result.error and not runs_started(server)


def test_mocks_are_refused(server):
    mocked = HELLO.replace(mock_tools={"refund": {"returns": "mocked"}})
    with pytest.raises(ProctorError, match="mock_tools cannot apply"):
        run(remote(server), mocked)

    @tool
    def refund(order: str):
        """A local tool with the name of one on the server."""

    @tool
    def ask_shop(question: str):
        """Ask the shop."""
        return remote(server).invoke({"messages": [question]})["messages"][-1]["content"]

    agent = create_agent(
        ScriptedChatModel([tool_call("ask_shop", question="call refund"), "Done."]), [refund, ask_shop]
    )
    result = run(agent, mocked)
    assert result.status == "error" and "cannot be replaced there" in result.error
    assert not run(way_to(server, "node"), mocked).passed
    assert run(agent, HELLO.replace(mock_tools={"ask_shop": {"returns": "mocked"}})).passed
    assert not runs_started(server)


@pytest.mark.parametrize("way", ["url", "node"])
def test_a_forbidden_tool_is_not_approved(server, way):
    result = run(way_to(server, way, "careful"), REFUND.replace(approve=True))
    assert result.status == "failed" and "forbidden refund" in str(result.reasons)
    assert [each.status for each in result.tool_calls] == ["forbidden"] and runs_started(server) == 1


@pytest.mark.parametrize("way", ["url", "node"])
def test_the_route_may_name_remote_nodes(server, way):
    assert run(way_to(server, way), TestCase("a", "call search", nodes=["tools"])).passed
    assert not run(way_to(server, way), TestCase("a", "hello", nodes=["tools"])).passed


def test_the_final_state_can_be_checked(server):
    assert run(remote(server, "research"), TestCase("a", "hello", expected_state={"notes": "filed"})).passed


@pytest.mark.parametrize("way", WAYS[:4])
def test_an_unknown_graph_is_told_before_any_case(server, way):
    with pytest.raises(ProctorError, match=r"'shoq'.*shop"):
        run(way_to(server, way, "shoq"), HELLO)
    assert not runs_started(server)


def test_an_input_that_does_not_fit_is_told_before_any_case(server):
    with pytest.raises(ProctorError, match="takes the keys"):
        run(remote(server, "research"), TestCase("a", {"topic": "x"}, "x"))


def test_a_dead_server_is_told_before_any_case():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound.getsockname()[1]}"
        for agent in (f"{url}/shop", RemoteGraph("shop", sync_client=SyncLangGraphClient(httpx.Client(base_url=url)))):
            with pytest.raises(ProctorError, match="Cannot reach"):
                run(agent, HELLO)


def test_one_graph_needs_no_name_and_keys_stay_secret(server, monkeypatch, tmp_path):
    with pytest.raises(ProctorError, match="Name one in the URL"):
        run(server.url, HELLO)
    key, wrong = "lsv2-4711-abcdef-right", "lsv2-4711-abcdef-wrong"
    monkeypatch.setenv("LANGSMITH_API_KEY", "lsv2-for-langsmith-only")
    app = create_app({"shop": create_agent(ScriptedChatModel([f"Use {key}."]))}, key)
    with serve(app) as url:
        with pytest.raises(ProctorError, match="PROCTOR_AGENT_HEADER_X_API_KEY"):
            run(url, HELLO)
        assert not any("x-api-key" in request.headers for request in app.state.requests)
        with pytest.raises(ProctorError, match="HTTP 403") as refusal:
            run(RemoteGraph("shop", url=url, api_key=wrong), HELLO)
        assert wrong not in str(refusal.value)
        EvalHarness(RemoteGraph("shop", url=url, api_key=key)).run_suite([HELLO], out=tmp_path / "run")
        assert "Use " in stored_text(tmp_path / "run") and key not in stored_text(tmp_path / "run")
        monkeypatch.setenv("PROCTOR_AGENT_HEADER_X_API_KEY", key)
        assert run(url, HELLO).passed


@pytest.mark.parametrize("way", ["url", "RemoteGraph"])
def test_configurable_is_sent_without_a_context_which_the_server_would_refuse_beside_it(server, way):
    assert run(way_to(server, way), HELLO, configurable={"user_id": "ann"}).passed
    [sent] = [asyncio.run(each.json()) for each in server.seen.requests if each.url.path.endswith(RUN_PATHS)]
    assert (sent["config"]["configurable"]["user_id"], sent.get("context")) == ("ann", None)
    with pytest.raises(ProctorError, match="both"):
        run(RemoteGraphAgent(remote(server), context={"a": 1}), HELLO, configurable={"user_id": "ann"})


def test_configurable_is_refused_for_another_kind_of_server():
    app = FastAPI()
    with serve(app) as url, pytest.raises(ProctorError, match="cannot take the setting configurable"):
        run(url, HELLO, configurable={"user_id": "ann"})
