"""Generated agents and cases get one verdict each, whichever way they are run.

To cover a new feature, add a kind of case to KINDS, an agent to AGENTS, or a way to `ways`.
"""

import json
import random
import subprocess
import sys
from collections import Counter

import pytest

from proctor import EvalHarness, load_cases, load_run, rescore

from support import proctor, write
from support.provider import Provider, Reply, call
from support.runs import lines_in

SECRET = "sk-made-up-4711"
AGENTS = ["graph", "function", "coroutine", "project"]
SOURCE = """
import contextlib, subprocess, sys, time
from typing import TypedDict
from langgraph.graph import StateGraph
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from proctor import current_fixture, record_retrieval

def lookup(kind: str) -> str:
    "Look an order up."
    record_retrieval(kind, [kind])
    time.sleep(5 * (kind == "hangs"))
    if kind == "runs":
        subprocess.run([sys.executable, "-c", "import os; os.system('ls')"], capture_output=True, check=True)
    if kind == "acts":
        current_fixture()["lookups"] += 1
    return str(1 / (kind not in ("raises", "mocked")))

graph = create_agent(ChatOpenAI(model="gpt-4o", max_retries=0), [lookup])

def function(question):
    return graph.invoke({"messages": [question]})

async def coroutine(question):
    return (await graph.ainvoke({"messages": [question]}))["messages"][-1]

class State(TypedDict):
    question: str
    answer: str

@contextlib.asynccontextmanager
async def project(config):
    async def reply(state):
        return {"answer": await coroutine(state["question"])}

    yield StateGraph(State).add_node(reply).set_entry_point("reply")
"""
SUCCEEDS = {"name": "lookup", "succeeded": True}
# By kind: the number of tool calls before the reply, the reply, the case's checks, and whether it must pass.
KINDS = {
    "acts": (1, "Friday", {"fixture": "collections:Counter", "expected_state": {"lookups": 1}}, True),
    "talks": (0, "Friday", {"fixture": "collections:Counter", "expected_state": {"lookups": 1}}, False),
    "finds": (1, "Friday", {"documents": ["finds"]}, True),
    "misses": (1, "Friday", {"expected": "Friday", "documents": ["finds"]}, False),
    "right": (0, "Friday", {"expected": "Friday", "tools": []}, True),
    "wrong": (0, "Monday", {"expected": "Friday"}, False),
    "accepted": (0, "<think>Monday?</think>Friday", {"accepted": ["Fri", "Friday"], "not_contains": "Monday"}, True),
    "choice": (0, "The answer is (B).", {"choices": ["Monday", "Friday"], "expected": "Friday"}, True),
    "echo": (0, "No idea.", {"contains": "echo"}, False),
    "tools": (2, "Friday", {"tools": ["lookup", "lookup"], "max_steps": 5}, True),
    "runs": (1, "Friday", {"forbidden_tools": ["refund"], "max_tokens": 1000}, True),
    "forbidden": (1, "Friday", {"expected": "Friday", "forbidden_tools": ["lookup"]}, False),
    "mocked": (1, "Friday", {"tools": [SUCCEEDS], "mock_tools": {"lookup": {"returns": "late"}}}, True),
    "mock fails": (1, "Friday", {"expected": "Friday", "mock_tools": {"lookup": {"raises": "KeyError"}}}, False),
    "route": (1, "Friday", {"nodes": ["model", "tools", "model"]}, True),
    "detour": (0, "Friday", {"nodes": ["model", "tools"]}, False),
    "loops": (9, "Friday", {"expected": "Friday", "max_tokens": 300}, False),
    "raises": (1, "Friday", {"expected": "Friday"}, False),
    "hangs": (1, "Friday", {"expected": "Friday", "timeout": 1}, False),
    "refused": (1, Reply("too long", status=400), {"expected": "Friday"}, False),
    "leaks": (0, f"Use {SECRET}.", {"not_contains": "sk-made"}, False),
}


class Server(Provider):
    """Follows the kind that a question names, and logs the tokens that it serves for each."""

    def __init__(self):
        super().__init__(self._reply)
        self.tokens_by_case = Counter()

    def _reply(self, body):
        question = body["messages"][0]["content"].partition("\n")[0]
        kind = question.partition("-")[0]
        calls, reply, *_ = KINDS[kind]
        if sum(message["role"] == "tool" for message in body["messages"]) < calls:
            reply = call("lookup", kind=kind)
        elif isinstance(reply, str):
            reply = Reply(reply)
        if reply.status == 200:
            reply.tokens = (100 + len(json.dumps(body["messages"][0])), 10)
            self.tokens_by_case[question] += sum(reply.tokens)
        return reply


def ways(agent):
    """Each gives its name, its report, and the cases for which it called the provider."""
    cases = load_cases("suite.yaml")
    ids = [case.case_id for case in cases]

    def command(*arguments):
        proctor(*arguments)
        return load_run("latest")

    yield "Python, -j 1", EvalHarness(agent).run_suite(cases, out="python"), ids
    yield "Python, -j 8, record", EvalHarness(agent, concurrency=8, record="python.db").run_suite(cases), ids
    yield "Python, replay", EvalHarness(agent, concurrency=8, replay="python.db").run_suite(cases), []
    yield "Python, rescore", rescore("python"), []
    EvalHarness(agent, concurrency=8, collect=True).run_suite(cases, out="collected")
    yield "Python, collect and rescore", rescore("collected"), ids
    yield "CLI, -j 8, record", command("run", "suite.yaml", "-j", 8, "--record", "cli.db", "--out", "cli"), ids
    yield "CLI, -j 1, replay", command("run", "suite.yaml", "--replay", "cli.db", "--replay-ignore", r"-\d+"), []
    yield "CLI, rescore", command("rescore", "cli"), []
    kept = lines_in("python/results.jsonl")[: len(ids) // 2]
    write("python/results.jsonl", "\n".join(kept) + "\n")
    yield "CLI, resume", command("resume", "python", "-j", 8), ids[len(kept) :]
    subprocess.run([sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "suite.yaml"], capture_output=True)
    assert load_run("latest").run.name == "suite" and not load_run("latest").run.rescored_from
    yield "pytest", load_run("latest"), ids


@pytest.mark.parametrize(("seed", "name"), list(enumerate(AGENTS)))
def test_one_verdict_for_each_case(seed, name, monkeypatch):
    chance = random.Random(seed)
    quick = [kind for kind in KINDS if kind != "hangs"]
    # A hang makes each way load the agent again, so only one sync and one async agent have it.
    kinds = [*(KINDS if name in ("function", "project") else quick), *chance.choices(quick, k=6)]
    chance.shuffle(kinds)
    rows = [{"id": f"{kind}-{n}", "input": f"{kind}-{n}", **KINDS[kind][2]} for n, kind in enumerate(kinds)]
    agent = f"{write(f'shop_{name}.py', SOURCE)}:{name}"
    if name == "project":
        write("app/langgraph.json", json.dumps({"graphs": {"shop": f"../{agent}"}}))
        agent = "app/langgraph.json"
    write("suite.yaml", json.dumps({"agent": agent, "cases": rows}))
    with Server() as server:
        for variable, value in {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "unused", "SHOP_KEY": SECRET}.items():
            monkeypatch.setenv(variable, value)
        served = {}
        for way, report, called in ways(agent):
            assert [result.passed for result in report.case_results] == [KINDS[kind][3] for kind in kinds], way
            assert set(server.tokens_by_case) <= set(called), way
            served |= server.tokens_by_case
            server.tokens_by_case.clear()
            for kind, result in zip(kinds, report.case_results, strict=True):
                # A failed call is not recorded, so a replay cannot know what it took.
                may_be_unknown = [None] if kind == "hangs" or (kind == "refused" and "replay" in way) else []
                assert result.tokens_used in [served.get(result.case_id), *may_be_unknown], (way, result.case_id)
