import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from proctor import load_run

from support import ROOT, proctor, write

EXAMPLE = ROOT / "examples" / "support"
SUITE = EXAMPLE / "suite.yaml"


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.delenv("SUPPORT_MODEL", raising=False)


def test_the_plain_function_example():
    script = ROOT / "examples" / "plain_function.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert "2 of 2 cases passed" in done.stdout


def test_the_support_agent_passes_and_its_second_version_is_caught():
    # Repeats refund and cancel the same orders again, so they pass only if each attempt has its own database.
    first = proctor("run", SUITE, "--repeats", 2)
    assert first.returncode == 0, first.stdout
    assert "A scripted model replied, and its prices are illustrative" in first.stdout
    report = load_run("latest")
    assert (report.passed, len(report.by_category), report.unpriced_calls) == (30, 6, 0)
    assert report.avg_steps > 3 and report.total_tokens > 0 and report.total_cost_usd > 0
    recovered = [call for result in report.case_results for call in result.tool_calls if call.mocked]
    assert [(call.name, call.status, call.executions) for call in recovered] == [("get_order", "ok", 2)] * 2

    second = proctor("run", SUITE, "--agent", f"{EXAMPLE}/agent.py:agent_v2", "--baseline", "latest")
    assert second.returncode == 1
    comparison = load_run("latest").comparison
    assert comparison.verdict == "regressed"
    assert comparison.broke == ["look-up-then-cancel", "number-comes-later", "follow-up-question"]
    assert comparison.changes["tokens"].difference < 0


def test_an_agent_that_only_says_that_it_has_cancelled_fails_by_the_state():
    done = proctor("run", SUITE, "--agent", f"{EXAMPLE}/agent.py:agent_dry_run", "-k", "cancel-processing")
    [result] = load_run("latest").case_results
    passes = {name: score.passed for name, score in result.scores.items()}
    assert passes == {"trajectory": True, "keyword": True, "state": False}
    assert "at orders.882, expected 'cancelled', got 'processing'" in done.stdout


def test_the_rag_example_passes_and_worse_retrieval_is_caught():
    folder = ROOT / "examples" / "rag"
    assert proctor("run", folder / "suite.yaml").returncode == 0
    assert load_run("latest").scores["grounded"].scored == 8
    second = proctor("run", folder / "suite.yaml", "--agent", f"{folder}/assistant.py:agent_v2", "--baseline", "latest")
    assert second.returncode == 1
    assert load_run("latest").comparison.broke == ["flat-tyre", "helmet", "stolen"]
    assert "retrieval: missing 'punctures.md'" in second.stdout and "grounded: no support for" in second.stdout


def test_the_script_decides_from_what_it_is_told_and_what_the_tools_return():
    write(
        "new.csv",
        """
        id,input,contains,forbidden_tools
        a,Any news on 887?,TRK-2716,cancel_order
        b,Do cancel 883,already delivered,cancel_order
        c,How much is a microphone?,$120.00,get_order
        d,Refund 123,no order 123,refund_order
        """,
    )
    done = proctor(
        "run", "new.csv", "--agent", f"{EXAMPLE}/agent.py:agent", "--fixture", f"{EXAMPLE}/shop.py:fresh_shop"
    )
    assert done.returncode == 0, done.stdout


class Provider(BaseHTTPRequestHandler):
    """Speaks OpenAI's chat protocol: it asks for order 881, and then answers with what the tool returned."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        last = request["messages"][-1]
        call = {"id": "1", "type": "function", "function": {"name": "get_order", "arguments": '{"order_id": 881}'}}
        message = {"content": last["content"]} if last["role"] == "tool" else {"content": None, "tool_calls": [call]}
        reply = {
            "model": request["model"],
            "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *args):
        pass


def test_one_variable_switches_to_a_provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        env = {**os.environ, "SUPPORT_MODEL": "openai:gpt-4o-mini", "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "unused"}
        done = proctor("run", SUITE, "-k", "where-is-order", env=env)
        server.shutdown()
    assert done.returncode == 0, done.stdout
    assert "scripted" not in done.stdout
    assert [request["model"] for request in server.requests] == ["gpt-4o-mini"] * 2
    assert server.requests[0]["tools"][0]["function"]["parameters"]["properties"].keys() == {"order_id"}
    report = load_run("latest")
    assert report.total_tokens == 2200
    assert report.total_cost_usd == pytest.approx(2 * (1000 * 0.15 + 100 * 0.60) / 1e6)
