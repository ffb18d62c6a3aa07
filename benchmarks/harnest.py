"""What the Harnest runner adds to a case, against bare client calls: python benchmarks/harnest.py [ROUNDS].

The app answers at once with a fixed response of two model calls and one tool call. The runner's time covers loading the
dataset, scoring, pricing, storing the run and writing every report. Imports are warmed up first. Figures are medians.
"""

import contextlib
import io
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from fastapi import FastAPI
from fastapi.testclient import TestClient

from proctor.harnest import run

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import harnest_host

SIZES = (1_000, 10_000)
ANSWER = "It ships on Friday."
MODEL_CALL = {"type": "agent_metadata", "model": "gpt-4o-mini", "usage": {"inputTokens": 200, "outputTokens": 20}}
OUTPUT = [
    {"type": "tool_call", "id": "1", "name": "get_order", "arguments": {"order_id": 881}},
    MODEL_CALL,
    {"type": "tool_result", "callId": "1", "name": "get_order", "output": "Friday"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]},
    MODEL_CALL,
]
app = FastAPI()


@app.post("/responses")
async def respond(body: dict):
    return {"status": "completed", "sessionId": "s", "outputText": ANSWER, "output": OUTPUT}


def bare(client, cases):
    began = time.perf_counter()
    for case in cases:
        assert client.post("/responses", json={"input": case["input"]}).json()["outputText"] == case["expected"]
    return time.perf_counter() - began


def with_runner(client, cases):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        project, reports = Path(folder), Path(folder, "reports")
        reports.mkdir()
        (project / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
        began = time.perf_counter()
        assert run(harnest_host.EvalRunnerContext(client, project, reports, {"suite": "cases"})).status == "passed"
        return time.perf_counter() - began


def milliseconds_per_case(way, size):
    cases = [{"id": f"c{n}", "input": f"Order {n}?", "expected": ANSWER, "tools": ["get_order"]} for n in range(size)]
    with TestClient(app) as client:
        return way(client, cases) / size * 1000


def main(rounds=3):
    harnest_host.install()
    milliseconds_per_case(with_runner, 10)
    print("| Cases | Bare client, ms per case | Runner, ms per case | Added, ms per case |\n|--:|--:|--:|--:|")
    for size in SIZES:
        pairs = [[milliseconds_per_case(way, size) for way in (bare, with_runner)] for _ in range(rounds)]
        without, within = map(statistics.median, zip(*pairs, strict=True))
        print(f"| {size:,} | {without:.2f} | {within:.2f} | {within - without:.2f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
