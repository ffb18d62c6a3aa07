"""Each feature through each interface, at a usual size and at ten times that. Name rows to run only those.

Every cell is a whole process that stores its run, and is checked to have passed. The agents answer at once.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

from measure import HERE, PROCTOR, print_header, print_row, whole_process

SIZES = (300, 3_000)
AGENTS = """
import proctor

def label(text):
    return f"team {len(text) % 7}"

def search(text):
    proctor.record_retrieval(text, [f"page-{len(text)}-{rank}.md" for rank in range(20)])
    return label(text)

def shop():
    return {"orders": {str(number): {"status": "open", "items": ["pen", "ink"]} for number in range(200)}}

def cancel(text, fixture):
    fixture["orders"]["7"]["status"] = "cancelled"
    return label(text)
"""
GRAPH = """
from langchain.agents import create_agent
from proctor.testing import ScriptedChatModel, tool_call

def pay(amount: int) -> str:
    "Send money."
    return "sent"

graph = create_agent(ScriptedChatModel([tool_call("pay", amount=5), "Paid."]), [pay])
"""


def labelled(text):
    return {"expected": f"team {len(text) % 7}"}


def finds(text):
    return {"documents": [f"page-{len(text)}-{rank}.md" for rank in (0, 4, 9)]}


def cancels(text):
    return {"expected_state": {"orders": {"7": {"status": "cancelled"}}}}


def pays(text):
    return {"tools": ["pay"]}


# By name: the suite's settings, a case's checks, and the interfaces that do not offer the feature.
FEATURES = {
    "Plain": ({"agent": "agents.py:label"}, labelled, []),
    "Classification metrics": ({"agent": "agents.py:label", "metrics": ["classification"]}, labelled, []),
    "A baseline": ({"agent": "agents.py:label", "baseline": "base"}, labelled, []),
    "Retrieval of 20 documents": ({"agent": "agents.py:search"}, finds, ["Harnest"]),
    "A fixture of 200 orders": ({"agent": "agents.py:cancel", "fixture": "agents.py:shop"}, cancels, ["Harnest"]),
    "A graph": ({"agent": "graph.py:graph"}, pays, ["Harnest"]),
    "A graph with a mock": ({"agent": "graph.py:graph", "mock_tools": {"pay": {"returns": "ok"}}}, pays, ["Harnest"]),
    "Three variants": (
        {"variants": {name: {"agent": "agents.py:label"} for name in "abc"}},
        labelled,
        ["pytest", "Harnest"],
    ),
}
INTERFACES = {
    "Python": [sys.executable, HERE / "interfaces.py", "--python"],
    "CLI": [*PROCTOR, "run", "suite.yaml"],
    "pytest": [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload", "-p", "proctor", "suite.yaml"],
    "Harnest": [sys.executable, HERE / "interfaces.py", "--harnest"],
}


def through_python():
    import proctor

    settings = json.loads(Path("suite.yaml").read_text())
    cases = proctor.load_cases(settings.pop("cases"))
    if variants := settings.pop("variants", None):
        agents = {name: variant["agent"] for name, variant in variants.items()}
        reports = proctor.compare_agents(agents, cases, out="python").reports.values()
    else:
        baseline = settings.pop("baseline", None)
        harness = proctor.EvalHarness(settings.pop("agent"), **settings)
        reports = [harness.run_suite(cases, out="python", baseline=baseline)]
    assert all(report.passed == len(cases) for report in reports)


def through_harnest():
    from fastapi import FastAPI
    from fastapi.testclient import TestClient

    from proctor.harnest import run

    sys.path.insert(0, str(HERE.parent / "tests"))
    from support import harnest_host

    app = FastAPI()

    @app.post("/responses")
    async def respond(body: dict):
        return {
            "status": "completed",
            "sessionId": "s",
            "outputText": labelled(body["input"])["expected"],
            "output": [],
        }

    harnest_host.install()
    reports = Path("reports").absolute()
    reports.mkdir()
    with TestClient(app) as client:
        context = harnest_host.EvalRunnerContext(client, Path.cwd(), reports, {"suite": "suite.yaml"})
        assert run(context).status == "passed"


def seconds_by_interface(settings, checks, missing, size):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        texts = (f"Ticket {number}: {'help ' * (number % 40)}" for number in range(size))
        rows = ({"id": f"c{number}", "input": text, **checks(text)} for number, text in enumerate(texts))
        Path("cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
        Path("suite.yaml").write_text(json.dumps({**settings, "cases": "cases.jsonl"}))
        Path("agents.py").write_text(AGENTS)
        Path("graph.py").write_text(GRAPH)
        if "baseline" in settings:
            whole_process([*PROCTOR, "run", "cases.jsonl", "--agent", settings["agent"], "--out", "base"], folder)
        return {name: whole_process(INTERFACES[name], folder).seconds for name in INTERFACES if name not in missing}


def main(words):
    print_header(f"Seconds for {SIZES[0]:,} and {SIZES[1]:,} cases", *INTERFACES)
    for feature, details in FEATURES.items():
        if all(word in feature for word in words):
            small, large = (seconds_by_interface(*details, size) for size in SIZES)
            print_row(
                feature, *(f"{small[name]:.2f}, {large[name]:.2f}" if name in small else "–" for name in INTERFACES)
            )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--python"]:
            through_python()
        case ["--harnest"]:
            through_harnest()
        case words:
            main(words)
