"""A graph's store in a database, and a `messages` key that does not say what it holds."""

import asyncio
import operator
import random
from typing import Annotated, TypedDict

import pytest
from langchain_classic.chains import ConversationChain
from langchain_classic.memory import ConversationBufferMemory
from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore

from proctor import EvalHarness, LangChainAgent, TestCase
from proctor.agents.langchain.overlay import Overlay
from proctor.testing import ScriptedChatModel


class Chat(TypedDict):
    messages: Annotated[list, operator.add]


def graph_of(node, **options):
    return StateGraph(Chat).add_node("node", node).add_edge(START, "node").compile(**options)


def remember(state, store: BaseStore):
    store.put(("names",), state["messages"][-1].content, {})
    return {"messages": [AIMessage(" ".join(sorted(item.key for item in store.search(("names",)))))]}


CASES = [TestCase("a", "bob", "ann bob"), TestCase("b", "cy", "ann cy")]


def test_no_case_sees_what_another_wrote_to_a_database():
    with SqliteStore.from_conn_string("store.db") as store:
        store.put(("names",), "ann", {})
        graph = graph_of(remember, store=store)
        assert EvalHarness(LangChainAgent(graph, call="invoke")).run_suite(CASES).passed == 2
        assert EvalHarness(graph).run_suite(CASES).passed == 2
        assert [item.key for item in store.search(("names",))] == ["ann"]
        assert EvalHarness(LangChainAgent(graph, share_store=True)).run_suite(CASES).passed == 1


def test_nor_to_the_database_of_a_graph_that_a_function_calls():
    def agent(name):
        graph.invoke({"messages": [HumanMessage(name)]})
        return " ".join(sorted(item.key for item in store.search(("names",))))

    with SqliteStore.from_conn_string("store.db") as store:
        store.put(("names",), "ann", {})
        graph = graph_of(remember, store=store)
        assert EvalHarness(agent).run_suite(CASES).passed == 2
        assert [item.key for item in store.search(("names",))] == ["ann"]
        assert EvalHarness(agent, fixture=dict).run_case(CASES[0]).passed
        assert store.get(("names",), "bob")


def test_a_function_that_connects_in_each_turn_finds_what_it_wrote():
    async def remember_async(state, store: BaseStore):
        await store.aput(("names",), state["messages"][-1].content, {})

    async def agent(name, history):
        async with AsyncSqliteStore.from_conn_string("store.db") as store:
            await graph_of(remember_async, store=store).ainvoke({"messages": [HumanMessage(name)]})
            return " ".join(sorted(item.key for item in await store.asearch(("names",))))

    cases = [TestCase(name, turns=["ann", name], expected_output=f"ann {name}") for name in ("bob", "cy")]
    assert EvalHarness(agent).run_suite(cases).passed == 2


def test_a_store_whose_batch_calls_its_own_methods_is_still_read():
    class Table(BaseStore):
        abatch = None

        def search(self, prefix, **options):
            return seed.search(prefix)

        def batch(self, ops):
            return [self.search(op.namespace_prefix) for op in ops]

    seed = InMemoryStore()
    seed.put(("names",), "ann", {})
    assert EvalHarness(LangChainAgent(graph_of(remember, store=Table()), call="invoke")).run_suite(CASES).passed == 2


def test_nor_to_an_async_one():
    async def remember_async(state, store: BaseStore):
        await store.aput(("names",), state["messages"][-1].content, {})
        return {"messages": [AIMessage(" ".join(sorted(item.key for item in await store.asearch(("names",)))))]}

    async def run():
        async with AsyncSqliteStore.from_conn_string("store.db") as store:
            await store.aput(("names",), "ann", {})
            return await EvalHarness(graph_of(remember_async, store=store)).arun_suite(CASES)

    assert asyncio.run(run()).passed == 2


@pytest.fixture(params=["memory", "database"])
def store(request):
    with SqliteStore.from_conn_string("store.db") as database:
        yield database if request.param == "database" else InMemoryStore()


def test_nor_to_the_graphs_store_by_another_way(store):
    store.put(("names",), "ann", {})

    def node(state):
        store.put(("names",), state["messages"][-1].content, {})
        return {"messages": [AIMessage(" ".join(sorted(item.key for item in get_store().search(("names",)))))]}

    assert EvalHarness(graph_of(node, store=store)).run_suite(CASES).passed == 2
    assert [item.key for item in store.search(("names",))] == ["ann"]


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainDeprecationWarning")
def test_nor_to_a_chains_memory_outside_the_process():
    rows = [AIMessage("Hello.")]

    class Table(BaseChatMessageHistory):
        messages = property(lambda self: list(rows))
        add_message, clear = rows.append, rows.clear

    model = ScriptedChatModel(
        lambda prompt: " ".join(name for name in ("Hello", "bob", "cy") if name in prompt[0].text)
    )
    chain = ConversationChain(llm=model, memory=ConversationBufferMemory(chat_memory=Table()))
    agent = LangChainAgent(chain, to_answer=operator.itemgetter("response"))
    cases = [TestCase(name, name, f"Hello {name}") for name in ("bob", "cy")]
    assert (EvalHarness(agent).run_suite(cases).passed, len(rows)) == (2, 1)


def test_an_overlay_reads_as_the_store_would_after_the_same_writes():
    rng = random.Random(0)

    def change(*stores):
        place, value = ((rng.choice("ab"),), rng.choice("wxyz")), rng.choice([None, {"n": 1}, {"n": 2}])
        for store in stores:
            store.delete(*place) if value is None else store.put(*place, value)

    def contents(store):
        pages = [store.search((), filter={"n": 1}, limit=2, offset=offset) for offset in range(0, 8, 2)]
        items = [store.get((space,), key) for space in "ab" for key in "wxyz"]
        return sorted((item.namespace, item.key) for page in pages for item in page), [
            each and each.value for each in items
        ]

    for _ in range(50):
        base, plain = InMemoryStore(), InMemoryStore()
        for _ in range(6):
            change(base, plain)
        before, overlay = contents(base), Overlay(base)
        for _ in range(6):
            change(overlay, plain)
            assert contents(overlay) == contents(plain)
        assert contents(base) == before


def reads_objects(state):
    return {"messages": [{"role": "assistant", "content": state["messages"][-1].content.upper()}]}


def reads_dicts(state):
    return {"messages": [AIMessage(state["messages"][-1]["content"].upper())]}


@pytest.mark.parametrize("node", [reads_objects, reads_dicts])
def test_untyped_messages_come_in_the_form_that_the_nodes_read(node):
    assert EvalHarness(graph_of(node)).run_case(TestCase("a", "hi", "HI")).reasons == []
