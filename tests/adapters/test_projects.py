"""A LangGraph project runs from its langgraph.json, and its factories are built once and closed."""

import asyncio
import contextlib
import gc
import json
import os
import sys
from pathlib import Path

import pytest
from langchain_core.runnables import RunnableConfig

from proctor import EvalHarness, ProctorError, TestCase, load_run
from proctor.cli.environment import load_environment
from proctor.cli.starter import write_starter
from proctor.config.loading import load_suite
from proctor.config.suite import Suite
from proctor.runs.lifecycle import Run

from support import proctor, write
from support.agents import agent_of, attempt
from support.runs import is_gone, lines_in, stored_text, wait_until

SECRET = "sk-made-up-for-a-project-4711"
GRAPH = """
import contextlib, os
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, MessagesState, StateGraph
from langgraph_sdk.runtime import ServerRuntime

def log(event):
    with open("events", "a") as file:
        print(event, file=file)

def saying(text):
    reply = lambda state: {"messages": [AIMessage(text() if callable(text) else text)]}
    return StateGraph(MessagesState).add_node("reply", reply).add_edge(START, "reply")
"""


@pytest.fixture(autouse=True)
def own_imports_and_variables(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    variables, modules = dict(os.environ), set(sys.modules)
    yield
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    for name in sys.modules.keys() - modules:
        members = vars(sys.modules[name])
        if str(tmp_path) in str(members.get("__file__") or members.get("__path__")):
            del sys.modules[name]


def project(source, graphs="./graph.py:graph", file="graph.py", **settings):
    write(Path("app", file), GRAPH + source)
    graphs = graphs if isinstance(graphs, dict) else {"agent": graphs}
    return str(write("app/langgraph.json", json.dumps({"dependencies": ["."], "graphs": graphs, **settings})))


@pytest.mark.parametrize("has_init", [True, False])
@pytest.mark.parametrize("entry", ["./src/bot/bot.py:graph", "bot.bot:graph", {"path": "./src/bot/bot.py"}, None])
def test_a_src_layout_whose_file_has_its_packages_name(entry, has_init):
    source = "from bot.words import A\nfrom .words import B\ngraph = saying(A + B).compile()"
    agent = project(source, {"agent": entry}, "src/bot/bot.py")
    write("app/src/bot/words.py", "A, B = 'h', 'i'")
    if has_init:
        write("app/src/bot/__init__.py", "")
    assert attempt(agent if entry else "app/src/bot/bot.py:graph").answer == "hi"


def test_a_graph_is_chosen_by_name_and_runs_in_its_folder_with_its_dependencies(tmp_path):
    write("library/src/phrases/__init__.py", "HELLO = 'hello'")
    write("app/name.txt", "Ann")
    source = "import phrases\none = saying('one')\ntwo = saying(lambda: phrases.HELLO + open('name.txt').read())"
    graphs = {"one": "./graph.py:one", "Number Two": "./graph.py:two"}
    file = project(source, graphs, dependencies=["langchain", "../library"])
    assert attempt(f"{file}:Number Two").answer == "helloAnn"
    assert Path.cwd() == tmp_path
    write("evals/suite.yaml", "agent: ../app/langgraph.json:one\ncases: [{input: x}]")
    assert attempt(load_suite("evals/suite.yaml", Suite())[0].agent).answer == "one"
    with pytest.raises(ProctorError, match=r"has the graphs one, Number Two\. Name one: app/langgraph\.json:one"):
        EvalHarness(Path(file))
    with pytest.raises(ProctorError, match=r"Unknown graph 'on'\. Did you mean 'one'"):
        EvalHarness(f"{file}:on")


@pytest.mark.parametrize("env", [".env.test", {"TONE": "dry", "CITY": "Lima", "SHOP_KEY": SECRET}])
def test_its_env_beats_a_file_that_is_only_near_and_its_secrets_are_masked(env, monkeypatch):
    monkeypatch.setenv("CITY", "Cusco")
    write(".env", "TONE=loud")
    write("app/.env.test", f"TONE=dry\nCITY=Lima\nSHOP_KEY={SECRET}")
    load_environment(None)
    file = project("graph = saying(' '.join(map(os.getenv, ['TONE', 'CITY', 'SHOP_KEY'])))", env=env)
    assert EvalHarness(file).run_suite([TestCase("a", "x", f"dry Cusco {SECRET}")], out="run").passed == 1
    assert "dry Cusco [secret:SHOP_KEY]" in stored_text()
    assert SECRET not in stored_text()


def test_the_process_that_stores_and_pushes_a_run_has_the_env_too():
    suite = Suite(agent=project("graph = saying('hi')", env={"SHOP_KEY": SECRET}), processes=1)
    Run(suite, [TestCase("a", "x", "hi")]).check()
    assert os.environ["SHOP_KEY"] == SECRET


def test_a_resume_notices_another_setting_and_not_another_key():
    def harness(**env):
        return EvalHarness(project("graph = saying('hi')", env=env))

    cases = [TestCase("a", "x", "hi")]
    harness(SHOP_MODEL="small", SHOP_KEY=SECRET).run_suite(cases, out="run")
    assert harness(SHOP_MODEL="small", SHOP_KEY=SECRET[::-1]).resume("run", cases).passed == 1
    with pytest.raises(ProctorError, match="the configuration of the agent"):
        harness(SHOP_MODEL="large", SHOP_KEY=SECRET).resume("run", cases)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("{", "is not valid JSON"),
        ("[]", "names no graph"),
        ({"graphs": {"agent": 3}}, "needs a path"),
        ({"graphs": {"agent": "./graph.ts:graph"}}, "is not in Python"),
        ({"graphs": {"agent": "./gone.py:graph"}}, "there is no file"),
        ({"graphs": {"agent": "./graph.py:number"}}, "'agent' is a int"),
        ({"graphs": {"agent": "./graph.py:broken"}}, r"Cannot build the agent with agent: KeyError.*graph\.py, line"),
        ({"graphs": {"agent": "./graph.py:empty"}}, "returned a NoneType, which is no graph"),
        ({"graphs": {"agent": "./graph.py:greedy"}}, "takes nothing, a RunnableConfig"),
        ({"graphs": {"agent": "./needs.py:graph"}}, "No module named 'not_there'.*Install the project's"),
        ({"env": [1]}, "env must be"),
        ({"dependencies": "."}, "dependencies must be"),
        ({"store": {"index": {"dims": 1}}}, "store cannot be made"),
    ],
)
def test_a_mistake_is_named(settings, message):
    source = "graph = saying('hi')\nnumber = 3\nempty = lambda: None\ngreedy = lambda one, two: graph\n"
    file = project(source + "async def broken():\n    return {}['key']")
    write("app/needs.py", "import not_there")
    if isinstance(settings, dict):
        settings = json.dumps(json.loads(Path(file).read_text()) | settings)
    write(file, settings)
    with pytest.raises(ProctorError, match=message):
        attempt(file)


RETURNS = "    log('open')\n    return saying('hi')"
YIELDS = "    log('open')\n    yield saying('hi').compile()\n    log('closed')"


@pytest.mark.parametrize(
    "source",
    [
        f"def graph():\n{RETURNS}",
        f"def graph(settings):\n    assert settings['configurable']['graph_id'] == 'agent'\n{RETURNS}",
        f"async def graph(config: RunnableConfig):\n{RETURNS}",
        f"def graph(runtime: 'ServerRuntime[dict]', config):\n    assert runtime.execution_runtime\n{RETURNS}",
        f"@contextlib.contextmanager\ndef graph(*, config):\n{YIELDS}",
        f"@contextlib.asynccontextmanager\nasync def graph(config, runtime: ServerRuntime):\n{YIELDS}",
        f"async def graph():\n{YIELDS}",
    ],
)
def test_a_factory_is_built_once_and_closed(source, tmp_path):
    harness = EvalHarness(project(source.replace("log('closed')", f"open({str(tmp_path / 'closed')!r}, 'x')")))
    assert [harness.run_case(TestCase("a", "x", "hi")).passed for _ in range(2)] == [True, True]
    assert (lines_in("app/events"), Path("closed").exists()) == (["open"], False)
    if "yield" in source:
        del harness
        wait_until(lambda: gc.collect() is None or Path("closed").exists(), 5)


def test_the_store_that_a_factory_is_given_is_the_attempts_own():
    source = """
def graph(runtime: ServerRuntime):
    runtime.store.put(("notes",), "seed", {"text": "tea"})
    def count():
        found = runtime.store.search(("notes",), query="tea")
        runtime.store.put(("notes",), str(len(found)), {"text": "more"})
        return str([item.score for item in found])
    return saying(count)

def embed(texts):
    return [[1.0] for text in texts]
"""
    file = project(source, store={"index": {"dims": 1, "embed": "./graph.py:embed"}})
    report = EvalHarness(file, repeats=2).run_suite([TestCase("a", "x", "[1.0]")])
    assert [result.answer for result in report.case_results] == ["[1.0]"] * 2


def test_an_async_factory_runs_on_the_loop_of_the_cases_and_ends_with_it():
    events = []

    async def build(config: RunnableConfig):
        events.append(asyncio.get_running_loop())
        yield agent_of("hi")
        events.append("closed")

    async def main():
        for _ in range(2):
            assert (await harness.arun_suite([TestCase("a", "x", "hi")])).passed == 1
        return asyncio.get_running_loop()

    harness = EvalHarness(build)
    first, second = asyncio.run(main()), asyncio.run(main())
    assert events == [first, "closed", second, "closed"]


async def yielding_factory():
    yield agent_of("hi")


async def async_factory(name):
    return agent_of("hi")


@pytest.mark.parametrize(
    "factory",
    [
        lambda config: agent_of("hi"),
        lambda name: agent_of("hi").builder,
        async_factory,
        lambda name: lambda text: text,
        lambda name: contextlib.asynccontextmanager(yielding_factory)(),
        lambda text: agent_of("hi").stream({"messages": [text]}),
    ],
)
def test_a_graph_is_never_an_answer(factory):
    result = attempt(factory, not_contains="sorry")
    assert (result.status, "which is no answer" in result.error) == ("error", True)


MCP_SERVER = """
import os
from mcp.server.fastmcp import FastMCP

server = FastMCP("shop", log_level="ERROR")

@server.tool()
def whoami() -> str:
    "Say which process serves."
    return f"{os.getpid()}"

server.run()
"""
MCP_GRAPH = """
import sys
from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from proctor.testing import ScriptedChatModel, tool_call

@contextlib.asynccontextmanager
async def graph(config):
    client = MultiServerMCPClient({"shop": {"transport": "stdio", "command": sys.executable, "args": ["server.py"]}})
    async with client.session("shop") as session:
        log("open")
        yield create_agent(ScriptedChatModel([tool_call("whoami"), "It is 42."]), await load_mcp_tools(session))
    log("closed")
"""


def test_init_and_run_on_a_project_with_a_stdio_mcp_server():
    project(MCP_GRAPH, {"agent": "./graph.py:graph", "other": "./graph.py:graph"}, env=".env")
    write("app/server.py", MCP_SERVER)
    assert "agent.py" not in write_starter(Path("app"))
    assert '# agent: "langgraph.json:other"' in Path("app/suite.yaml").read_text()
    done = proctor("run", "app/suite.yaml", "--repeats", 3, "-j", 3, "--answer-path", "messages.-1")
    assert done.returncode == 0, done.stdout + done.stderr
    [pid] = {result.tool_calls[0].output[0]["text"] for result in load_run("latest").case_results}
    assert (lines_in("app/events"), is_gone(int(pid))) == (["open", "closed"], True)


def test_init_in_a_folder_of_the_project(monkeypatch):
    project("from support.agents import agent_of\ngraph = agent_of('42')")
    monkeypatch.chdir("app")
    write_starter(Path("evals"))
    suite, cases = load_suite("evals/suite.yaml", Suite())
    assert EvalHarness(suite.agent).run_suite(cases).passed == 1


def test_the_case_of_init_can_be_checked_on_a_graph_that_calls_no_model():
    project("graph = saying('42').compile()")
    write_starter(Path("app"))
    suite, cases = load_suite("app/suite.yaml", Suite())
    assert EvalHarness(suite.agent).run_suite(cases).passed == 1
