"""Nothing that a runnable keeps from one attempt reaches the next, and it is given what its own code reads."""

import operator
from collections.abc import Sequence
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_classic.agents import AgentExecutor, create_tool_calling_agent
from langchain_classic.chains import ConversationalRetrievalChain, ConversationChain
from langchain_classic.memory import ConversationBufferMemory
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.cache.memory import InMemoryCache
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import CachePolicy

from proctor import EvalHarness, LangChainAgent, ProctorError, TestCase, Turn
from proctor.testing import ScriptedChatModel, tool_call

from support.agents import agent_of, attempt, lookup


def one_node(node, state=MessagesState, **options):
    return StateGraph(state).add_node("work", node, **options).add_edge(START, "work")


def passes(agent, case):
    return [result.passed for result in EvalHarness(agent, repeats=2).run_suite([case]).case_results]


@pytest.mark.parametrize("wrap", [lambda graph: graph, lambda graph: one_node(graph).compile()])
def test_a_cached_node_does_not_hide_its_tool_from_the_next_attempt(wrap):
    agent = agent_of(tool_call("lookup", order_id=1), "Done.")
    policy = CachePolicy(key_func=lambda state: "always")
    graph = wrap(one_node(agent, cache_policy=policy).compile(cache=InMemoryCache()))
    cases = [TestCase("first", "x", "Done."), TestCase("second", "x").forbid_tool("lookup")]
    assert [result.passed for result in EvalHarness(graph).run_suite(cases).case_results] == [True, False]
    assert attempt(graph, turns=[Turn("x"), Turn("y", "Done.")]).model_calls == 2  # Within an attempt it still works.


@pytest.mark.parametrize(
    "wrap",
    [
        lambda graph: graph | (lambda state: state["messages"][-1]),
        lambda graph: RunnableLambda(lambda text: {"messages": [text]}) | graph | (lambda state: state),
        lambda graph: RunnableLambda(lambda text: 1 / 0).with_fallbacks([(lambda text: {"messages": []}) | graph]),
    ],
)
def test_a_graph_in_a_chain_has_a_fresh_store(wrap):
    def remember(state, runtime):
        count = len(runtime.store.search(("notes",)))
        runtime.store.put(("notes",), str(count), {})
        return {"messages": [AIMessage(str(count))]}

    assert passes(wrap(one_node(remember).compile(store=InMemoryStore())), TestCase("a", "x", "0")) == [True, True]


def executor_with_memory(model):
    prompt = ChatPromptTemplate([("placeholder", "{past}"), ("user", "{input}"), ("placeholder", "{agent_scratchpad}")])
    memory = ConversationBufferMemory(memory_key="past", return_messages=True)
    return AgentExecutor(agent=create_tool_calling_agent(model, [lookup], prompt), tools=[lookup], memory=memory)


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize(
    "build",
    [
        lambda model: ConversationChain(llm=model),
        lambda model: executor_with_memory(model).with_retry(),
        lambda model: executor_with_memory(model) | operator.itemgetter("output"),
    ],
)
def test_a_chain_has_a_fresh_memory(build):
    model = ScriptedChatModel(lambda chat: str(sum(message.text.count("ping") for message in chat)))
    chain = build(model)
    assert passes(chain, TestCase("a", "ping", "1")) == [True, True]
    assert passes(chain, TestCase("a", turns=[Turn("ping", "1"), Turn("ping", "2")])) == [True, True]


@pytest.mark.parametrize("kind", [Annotated[Sequence[BaseMessage], operator.add], list[BaseMessage]])
def test_a_state_that_declares_message_objects_gets_them(kind):
    def shout(state):
        return {"messages": [AIMessage(state["messages"][-1].content.upper())]}

    graph = one_node(shout, TypedDict("State", {"messages": kind})).compile()
    assert attempt(graph, turns=[Turn("a", "A"), Turn("b", "B")]).passed


@pytest.mark.parametrize(
    "keys",
    [("text", "summary"), ("topic", "joke"), ("article", "summary"), ("question", "query", "result", "answer")],
)
def test_a_text_goes_to_the_key_that_the_graph_reads(keys):
    state = TypedDict("State", dict.fromkeys(keys, str))
    graph = one_node(lambda state: {keys[-1]: state[keys[0]].upper()}, state).compile()
    assert attempt(graph, "a", expected_output="A").passed


def test_a_text_is_not_put_in_a_key_by_a_guess():
    graph = one_node(lambda state: {}, TypedDict("State", {"report": str, "label": str})).compile()
    with pytest.raises(ProctorError, match="Give a mapping"):
        attempt(graph)


def test_an_unannotated_factory_is_told_from_an_agent_by_what_it_does():
    def make(config):
        assert config["configurable"] == {}
        return one_node(lambda state: {"messages": [AIMessage("built")]}).compile()

    async def make_later(config):
        return create_agent(ScriptedChatModel(["built"]))

    def ask(config):
        return one_node(lambda state: {"messages": [AIMessage(config)]}).compile().invoke({"messages": []})

    for agent in (make, make_later, ask, lambda config: config):
        assert attempt(agent, "built", expected_output="built").passed


def note_taker(store):
    def take_note(state, runtime):
        runtime.store.put(("notes",), str(len(runtime.store.search(("notes",)))), {})

    return one_node(take_note).compile(store=store)


def test_a_graph_that_a_function_calls_has_a_fresh_store():
    store = InMemoryStore()
    store.put(("notes",), "seed", {})
    graph = note_taker(store)

    def ask(text, history=()):
        graph.invoke({"messages": [text]})
        return len(store.search(("notes",)))

    async def ask_later(text, history):
        await graph.ainvoke({"messages": [text]})
        return len(await store.asearch(("notes",)))

    for agent in (ask, ask_later):
        assert passes(agent, TestCase("a", turns=[Turn("x", 2), Turn("y", 3)])) == [True, True]
    for agent in (LangChainAgent(graph, share_store=True), LangChainAgent(RunnableLambda(ask), share_store=True)):
        attempt(agent)
    assert ask("outside an attempt") == 4


def test_a_fixture_sees_what_is_written_to_its_store():
    store = InMemoryStore()
    result = attempt(lambda text: note_taker(store).invoke({"messages": []}), settings={"fixture": dict})
    assert result.passed and len(store.search(("notes",))) == 1


def test_a_graph_that_a_function_calls_has_a_fresh_cache():
    policy = CachePolicy(key_func=lambda state: "always")
    graph = one_node(agent_of(tool_call("lookup", order_id=1), "Done."), cache_policy=policy)
    graph = graph.compile(cache=InMemoryCache())

    def ask_twice(text):
        return [graph.invoke({"messages": [text]}) for _ in range(2)][-1]

    assert [attempt(ask_twice).model_calls for _ in range(2)] == [2, 2]


def test_a_graph_with_a_question_beside_its_messages_gets_both():
    class State(MessagesState):
        question: str

    def reply(state):
        return {"messages": [AIMessage(state["question"] + state["messages"][-1].text)]}

    graph = one_node(reply, State).compile()
    assert attempt(graph, turns=[Turn("a", "aa"), Turn("b", "bb")]).passed
    assert attempt(graph, turns=[Turn("a", "?a"), Turn("b", "?b")], state={"question": "?"}).passed


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_a_conversational_retrieval_chain_takes_text_and_turns():
    retriever = InMemoryVectorStore(DeterministicFakeEmbedding(size=2)).as_retriever()
    model = ScriptedChatModel(
        lambda chat: "again" if "again" in chat[-1].text or "Human: a" in chat[-1].text else "new"
    )
    chain = ConversationalRetrievalChain.from_llm(model, retriever)
    assert attempt(chain, "a", expected_output="new").passed
    assert attempt(chain, {"question": "a"}, expected_output="new").passed
    assert attempt(chain, turns=[Turn("a", "new"), Turn("b", "again")]).passed


def test_what_a_graph_stores_while_the_agent_loads_is_kept_under_record():
    store = InMemoryStore()

    def build():
        graph = note_taker(store)
        graph.invoke({"messages": []})
        return graph

    assert attempt(build, settings={"record": "calls"}).passed
    assert len(store.search(("notes",))) == 1
