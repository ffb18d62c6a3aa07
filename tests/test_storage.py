import dataclasses
import datetime
import json
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from pydantic import BaseModel, SecretStr

from proctor import EvalHarness, ProctorError, TestCase, load_run
from proctor._util.values import plain, to_json
from proctor.model.trace import MAX_PAYLOAD
from proctor.render import FORMATS
from proctor.testing import tool_call

from support import proctor, write
from support.agents import agent_of
from support.runs import stored_text, write_cases


class Ticket(BaseModel):
    due: datetime.date
    key: SecretStr


@dataclasses.dataclass
class Point:
    x: int


class Hostile:
    def __repr__(self):
        raise RuntimeError


def cycle():
    items = [1]
    items.append(items)
    return items


def tangle():
    nodes = [[] for _ in range(30)]
    for node in nodes:
        node.extend(nodes)
    return nodes


def deep():
    value = []
    for _ in range(5000):
        value = [value]
    return value


ANSWERS = {
    "model": (lambda: Ticket(due="2027-01-02", key="hunter22"), {"due": "2027-01-02", "key": "**********"}),
    "dataclass": (lambda: Point(1), {"x": 1}),
    "bytes": (lambda: b"caf\xe9", "caf\\xe9"),
    "nan": (lambda: [float("nan"), float("-inf")], ["nan", "-inf"]),
    "surrogate": (lambda: {"\ud800": "a\udfff"}, {"\\ud800": "a\\udfff"}),
    "cycle": (cycle, [1, "<cycle>"]),
    "keys": (lambda: {(1, 2): {3}, 4: None}, {"[1, 2]": [3], "4": None}),
    "big": (lambda: 10**30, 10**30),
    "hostile": (Hostile, "<unreadable Hostile>"),
}
ODD = {
    "message": lambda: AIMessage("hi"),
    "lock": threading.Lock,
    "deep": deep,
    "huge": lambda: 10**5000,
    "generator": lambda: (n for n in []),
}


def answer(name):
    return ODD[name]() if name in ODD else ANSWERS[name][0]()


@pytest.mark.parametrize("processes", [0, 1])
def test_any_answer_can_be_stored_and_shown(processes, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    cases = [TestCase(name, name, "x") for name in [*ANSWERS, *ODD]]
    live = EvalHarness(answer, processes=processes).run_suite(cases, out="run")
    stored = {result.case_id: result for result in load_run("run").case_results}
    assert {name: each.status for name, each in stored.items() if each.status != "failed"} == {"generator": "error"}
    assert {name: stored[name].actual_output for name in ANSWERS} == {name: want for name, (_, want) in ANSWERS.items()}
    assert stored["message"].actual_output["content"] == "hi"
    assert all(report.render(format).encode() for report in (live, load_run("run")) for format in FORMATS)


@given(
    st.recursive(
        st.none() | st.floats() | st.text(st.characters()) | st.binary() | st.integers(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(st.characters()) | st.integers(), inner),
    )
)
def test_any_value_becomes_strict_json(value):
    stored = json.loads(to_json(plain(value)), parse_constant=pytest.fail)
    assert json.loads(to_json(plain(stored))) == stored


def test_objects_that_all_point_at_each_other_are_cut_short():
    assert b"<repeated too often>" in to_json(plain(tangle()))


def test_a_stored_run_gives_the_same_report():
    cases = [TestCase("a", "x", "done", category="one").expect_tool_call("lookup"), TestCase("b", "y", max_steps=2)]
    live = EvalHarness(agent_of(tool_call("lookup", order_id=1), "done"), repeats=2).run_suite(cases, out="run")
    stored = load_run("run")
    assert json.loads(stored.render("json")) == json.loads(live.render("json"))
    assert stored.case_results[-1] == live.case_results[-1]
    assert {"proctor", "langchain-core", "genai-prices"} <= stored.run.versions.keys()


def test_huge_payloads_are_cut_after_scoring():
    @tool
    def dump() -> str:
        """Return a great deal."""
        return "x" * 1_000_000 + "END"

    def sees_the_end(trace):
        return trace.tool_calls[0].output.endswith("END")

    EvalHarness(agent_of(tool_call("dump"), "done", tools=[dump]), sees_the_end).run_suite(
        [TestCase("a", "x")], out="run"
    )
    result = load_run("run").case_results[0]
    assert result.passed
    assert result.tool_calls[0].output == "x" * MAX_PAYLOAD + "… [950,003 more characters cut]"
    assert len(stored_text()) < 3 * MAX_PAYLOAD


def test_a_long_trace_grows_in_step_with_its_calls():
    def size(steps):
        case = TestCase("a", "x", max_steps=steps)
        EvalHarness(agent_of(tool_call("lookup", order_id=1))).run_suite([case], out=f"run{steps}")
        return len(stored_text(f"run{steps}", "*results*"))

    assert size(200) < 11 * size(20)


def test_secrets_reach_no_file_and_no_report(monkeypatch):
    secret, late = 'sk-"inherited"-0123456789', "loaded-by-the-agent-42"
    monkeypatch.setenv("SERVICE_API_KEY", secret)
    monkeypatch.setenv("DATABASE_URL", "postgres://app:pa55word-long@127.0.0.1/db")
    write(
        "agent.py",
        """
        import os, proctor
        os.environ["LATE_TOKEN"] = "loaded-by-the-" + "agent-42"

        def agent(number):
            leak = "x" * 190 + " ".join(os.environ[name] for name in ("SERVICE_API_KEY", "LATE_TOKEN", "DATABASE_URL"))
            proctor.record_tool_call("login", {"with": leak}, leak)
            if number:
                raise ValueError(leak)
            return leak
        """,
    )
    done = proctor("run", write_cases(2, metadata={"key": secret}), "--agent", "agent.py:agent", "--out", "run")
    texts = [done.stdout, done.stderr, stored_text()]
    texts += [load_run("run").render(format) for format in FORMATS]
    assert not [part for part in ("inherite", late, "pa55word") for text in texts if part in text]
    assert "[secret:SERVICE_API_KEY]" in Path("run/results.jsonl").read_text()


def test_a_damaged_or_newer_run_is_named():
    EvalHarness(int).run_suite([TestCase(n, n, n) for n in range(2)], out="run")
    results = Path("run/results.jsonl")
    results.write_text("oops\n" + results.read_text())
    with pytest.raises(ProctorError, match="line 1, is damaged"):
        load_run("run")
    write("run/manifest.json", '{"format": 99}')
    with pytest.raises(ProctorError, match="newer Proctor"):
        load_run("run")


def test_ordinary_words_in_secret_variables_break_nothing(monkeypatch):
    for name, value in {"DB_PASSWORD": "password", "SORT_KEY": "category", "ODD_TOKEN": "latency_ms"}.items():
        monkeypatch.setenv(name, value)
    EvalHarness(str, processes=1).run_suite(
        [TestCase("reset-password", "category", "category", category="c")], out="run"
    )
    result = load_run("run").case_results[0]
    assert (result.case_id, result.actual_output, result.category, result.passed) == (
        "reset-password",
        "category",
        "c",
        True,
    )


def test_a_case_is_the_same_case_when_it_is_built_or_read_again():
    def cases():
        return [TestCase("a", [AIMessage("hi")], "x", None, "c", None, timeout=5, thresholds={"exact": 1})]

    harness = EvalHarness(lambda messages: "x")
    harness.run_suite(cases(), out="run")
    assert harness.run_suite(cases(), baseline="run").comparison.edited == []
    assert harness.resume("run", load_run("run").cases).passed == 1
