"""The real ChatOpenAI client against a loopback provider: under a rate limit, and recorded and replayed."""

import json
import sys
import tempfile
import time
from pathlib import Path

import workloads
from measure import HERE, PROCTOR, print_header, print_row, whole_process, write_cases

sys.path.append(str(HERE.parent / "tests"))
from support.provider import Provider, call

AGENT = """
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

def upper(text: str) -> str:
    "Put the text in upper case."
    return text.upper()

model = ChatOpenAI(model="gpt-4o", base_url={url!r}, api_key="unused", max_retries={retries})
graph = create_agent(model, [upper])
"""


def run(folder, provider, agent, *options, retries=2):
    (folder / "agent.py").write_text(AGENT.format(url=provider.url, retries=retries))
    measured = whole_process(
        [*PROCTOR, "run", "cases.jsonl", "--agent", f"agent.py:{agent}", "--json", *options], folder
    )
    return measured.seconds, json.loads(measured.output)


def rate_limit(folder):
    print_header(
        "1,000 cases at -j 200, 50 requests a second", "Passed", "Share of the limit", "Refused", "Whole process"
    )
    write_cases(folder / "cases.jsonl", workloads.pairs(1000))
    for retries, burst in ((2, 50), (0, 50), (2, 5), (0, 5)):
        served = []

        def script(body, served=served):
            served.append(time.monotonic())
            return body["messages"][0]["content"].upper()

        with Provider(script, delay=0.05, per_second=50, burst=burst) as provider:
            seconds, report = run(folder, provider, "model", "-j", 200, retries=retries)
        share = (len(served) - burst) / (served[-1] - served[0]) / 50
        setting = f"Bursts of {burst}, {retries} retries in the SDK"
        print_row(setting, f"{report['passed']:,}", f"{share:.0%}", provider.refused, f"{seconds:.1f} s")


def replay(folder):
    def script(body):
        last = body["messages"][-1]
        return call("upper", text=last["content"]) if last["role"] == "user" else last["content"]

    print_header("200 cases of two 500 ms calls, -j 8, whole process", "Recording", "Replay", "Ratio", "Requests")
    write_cases(folder / "cases.jsonl", workloads.pairs(200))
    for processes in (1, 2):
        options = ["-j", 8, "--processes", processes]
        with Provider(script, delay=0.5) as provider:
            live, first = run(folder, provider, "graph", *options, "--record", f"{processes}.db")
            provider.requests.clear()
            replays = [run(folder, provider, "graph", *options, "--replay", f"{processes}.db") for _ in range(3)]
        again, second = sorted(replays, key=lambda each: each[0])[1]
        assert all(first[name] == second[name] for name in ("scores", "avg_steps", "total_tokens"))
        cells = f"{live:.1f} s", f"{again:.2f} s", f"{live / again:.1f}x", len(provider.requests)
        print_row(f"--processes {processes}", *cells)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["rate_limit", "replay"]:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[name](Path(scratch))
