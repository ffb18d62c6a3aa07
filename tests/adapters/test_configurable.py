"""The setting `configurable` reaches a graph as it would through LangGraph's server."""

from dataclasses import dataclass

import pytest
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel

from proctor import EvalHarness, LangChainAgent, ProctorError, TestCase, load_run, rescore
from proctor.testing import ScriptedChatModel

from support import proctor, write
from support.agents import attempt
from support.runs import stored_text

ANN = {"configurable": {"user_id": "ann", "other": 1}}
CASES = [TestCase("a", "Who?", "ann")]


@dataclass
class Plain:
    user_id: str
    tier: str = "free"


class Checked(BaseModel, extra="forbid"):
    user_id: str
    tier: str = "free"


def saying(read, schema=None):
    def reply(state, config: RunnableConfig, runtime):
        return {"messages": [("ai", read(config["configurable"], runtime.context))]}

    return StateGraph(MessagesState, context_schema=schema).add_node(reply).add_edge(START, "reply").compile()


GRAPH = saying(lambda options, context: options.get("user_id", "nobody"))


def test_it_is_in_the_config_and_does_not_stay_in_the_agent():
    agent = LangChainAgent(GRAPH, config={"configurable": {"user_id": "bob"}})
    assert [attempt(agent, settings=settings).answer for settings in (ANN, {})] == ["ann", "bob"]


@pytest.mark.parametrize("schema", [Plain, Checked])
def test_the_context_takes_the_keys_that_it_declares(schema):
    graph = saying(lambda options, context: f"{context.user_id} {context.tier}", schema)
    assert attempt(graph, settings=ANN).answer == "ann free"


def test_with_no_schema_it_is_the_context():
    assert attempt(saying(lambda options, context: context["user_id"]), settings=ANN).answer == "ann"


def test_values_that_do_not_fit_the_context_are_refused():
    with pytest.raises(ProctorError, match=r"(?s)configurable does not fit.*user_id"):
        attempt(saying(lambda *_: "", Checked), settings={"configurable": {"user_id": []}})


def test_each_attempt_has_its_own_copy():
    graph = saying(lambda options, context: options["names"].pop())
    report = EvalHarness(graph, repeats=2, configurable={"names": ["bob", "ann"]}).run_suite(CASES)
    assert [result.answer for result in report.case_results] == ["ann", "ann"]


def test_a_factory_and_its_graph_get_it():
    def build(config: RunnableConfig):
        return saying(lambda options, context: config["configurable"]["user_id"] + options["user_id"])

    assert attempt(build, settings=ANN).answer == "annann"


@pytest.mark.parametrize("agent", [lambda text: text, ScriptedChatModel(["ann"]), lambda: ScriptedChatModel(["ann"])])
def test_it_is_refused_where_it_cannot_apply(agent):
    with pytest.raises(ProctorError, match="cannot take the setting configurable"):
        attempt(agent, settings=ANN)


def test_a_thread_id_is_refused():
    with pytest.raises(ProctorError, match="own thread_id"):
        EvalHarness(GRAPH, configurable={"thread_id": "1"})


def test_a_resume_notices_a_change_and_a_rescore_refuses_one():
    EvalHarness(GRAPH, **ANN).run_suite(CASES, out="run")
    assert EvalHarness(GRAPH, **ANN).resume("run", CASES).passed == rescore("run").passed == 1
    with pytest.raises(ProctorError, match="the setting configurable"):
        EvalHarness(GRAPH, configurable={"user_id": "bob"}).resume("run", CASES)
    with pytest.raises(ProctorError, match="configurable cannot apply"):
        rescore("run", **ANN)


def test_a_key_in_it_is_not_stored_and_its_mask_is_not_passed_on():
    key = "made-up-4711-for-a-graph"
    EvalHarness(GRAPH, configurable={"keys": {"SEARCH_API_KEY": key}}).run_suite(CASES, out="run")
    assert key not in stored_text("run")
    with pytest.raises(ProctorError, match="masked"):
        EvalHarness(GRAPH, configurable=load_run("run").run.settings["configurable"])


def test_a_key_in_a_list_is_not_stored():
    configurable = {"servers": [{"api_key": "made-up-4711"}], "api_keys": ["made-up-4712"]}
    EvalHarness(GRAPH, configurable=configurable).run_suite(CASES, out="run")
    assert "made-up" not in stored_text("run")


def test_the_flag_reaches_a_project_in_a_child_process():
    write("langgraph.json", '{"graphs": {"who": "./who.py:graph"}}')
    write(
        "who.py",
        "from langgraph.func import entrypoint\n"
        "@entrypoint()\n"
        "def graph(text: str, config): return '{user_id} {graph_id}'.format(**config['configurable'])",
    )
    write("suite.yaml", "agent: langgraph.json\nconfigurable: {user_id: bob}\ncases: [{input: x, expected: ann who}]")
    done = proctor("run", "suite.yaml", "--configurable", '{"user_id": "ann"}')
    assert (done.returncode, load_run("latest").passed) == (0, 1), done.stdout + done.stderr
