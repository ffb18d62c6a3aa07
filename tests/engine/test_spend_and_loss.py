import contextlib
import os
import resource
import sqlite3
from pathlib import Path

import pytest

from proctor import EvalHarness, ProctorError, TestCase, Turn, load_run
from proctor.scorers import JudgeScorer
from proctor.store.pieces import name_of

from support import proctor, write
from support.agents import agent_of, scripted
from support.provider import Provider, Reply
from support.runs import write_cases


def cases(count):
    return [TestCase(n, f"case {n}", "hi") for n in range(count)]


@pytest.mark.parametrize("is_traced", [True, False])
def test_a_cost_cap_stops_at_unknown_spend_that_gave_no_answer(is_traced):
    with Provider(["hi"]) as provider:
        model = provider.openai("unpriced")

        def agent(text):
            if is_traced:
                model.invoke(text)
            raise ValueError("after paying")

        report = EvalHarness(agent, max_total_cost=0.25).run_suite(cases(20))
    assert (report.attempts, "cannot be enforced" in report.stopped) == (1, True)


@pytest.mark.parametrize(
    ("scorer", "case"),
    [
        (None, TestCase("a", "x")),
        (["fuzzy", "keyword", "regex", lambda actual, expected: True], TestCase("a", turns=[Turn("x")], timeout=1)),
        ("trajectory", TestCase("a", "x", "an expected value that no scorer reads")),
    ],
)
def test_a_run_with_nothing_to_check_is_refused_first(scorer, case):
    asked = []
    with pytest.raises(ProctorError, match="No case has anything to check"):
        EvalHarness(asked.append, scorer).run_suite([case], out="run")
    assert (asked, os.listdir()) == ([], [])


@pytest.mark.parametrize(
    ("scorer", "case"),
    [
        ("json", TestCase("a", "1")),
        ({"keyword": {"contains": "x"}}, TestCase("a", "x")),
        (None, TestCase("a", "x", max_latency_ms=1e6)),
        (None, TestCase("a", turns=[Turn("x", tools=())])),
    ],
)
def test_any_check_will_do(scorer, case):
    assert EvalHarness(str, scorer).run_suite([case]).passed == 1


def test_the_command_refuses_it_too():
    write("cases.csv", "input,notes\nhello,none")
    done = proctor("run", "cases.csv", "--agent", "builtins:str")
    assert (done.returncode, "No case has anything to check" in done.stderr) == (2, True)


@pytest.mark.parametrize("helper", ["judge", "simulated user"])
def test_a_helpers_wrong_key_stops_the_run_as_the_agents_does(helper):
    with Provider([Reply("Incorrect API key", status=401)]) as provider:
        if helper == "judge":
            report = EvalHarness(str, JudgeScorer(provider.openai())).run_suite(cases(30))
        else:
            goals = [TestCase(n, goal="Chat.", contains="x") for n in range(30)]
            report = EvalHarness(lambda chat: "x", simulated_user=provider.openai()).run_suite(goals)
    assert (len(provider.requests), report.exit_code) == (5, 2)
    assert "Incorrect API key" in report.stopped


def test_a_tools_connection_error_is_not_a_set_up_fault():
    def lookup(order_id: int) -> str:
        """Look an order up."""
        raise ConnectionError("the shop is down")

    report = EvalHarness(agent_of({"name": "lookup", "args": {"order_id": 1}}, tools=[lookup])).run_suite(cases(8))
    assert (report.errors, report.stopped, report.exit_code) == (8, None, 1)


def test_a_full_recording_keeps_the_paid_answers(monkeypatch):
    write("agent.py", "from langchain_openai import ChatOpenAI\nagent = ChatOpenAI()")
    write_cases(30, expected="hi")
    with Provider(["hi"]) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        EvalHarness(scripted("hi"), record="calls.db").run_case(TestCase("other", "hi"))
        with contextlib.closing(sqlite3.connect("calls.db")) as database:  # Larger than the run's other files get.
            database.execute("CREATE TABLE padding AS SELECT zeroblob(500000)")
        size = os.path.getsize("calls.db")
        done = proctor(
            *("run", "cases.jsonl", "--agent", "agent.py:agent", "--record", "calls.db"),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        )
    report = load_run("latest")
    assert (done.returncode, report.errors, report.passed) == (2, 0, len(provider.requests))
    assert report.partial and "calls.db cannot be used" in done.stderr


@pytest.mark.parametrize("reply", ["{not JSON", '{"ms": 1}'])
@pytest.mark.parametrize("mode", ["record", "replay"])
def test_a_damaged_recording_is_never_the_agents_error(mode, reply):
    with Provider(["hi"]) as provider:
        EvalHarness(provider.openai(), record="calls.db").run_suite(cases(4))
        with contextlib.closing(sqlite3.connect("calls.db")) as database, database:
            name = name_of(reply.encode())
            database.execute("INSERT INTO pieces VALUES (?, 0, 0, '', 0, ?)", [name, reply])
            database.execute("""UPDATE exchanges SET reply = ? WHERE scope LIKE '["1"%'""", [name])
        report = EvalHarness(provider.openai(), **{mode: "calls.db"}).run_suite(cases(4))
    assert (report.exit_code, report.errors, report.passed) == (2, 0, 2 if mode == "record" else 1)
    assert "delete it and record again" in report.stopped


@pytest.mark.parametrize("processes", [0, 1])
def test_an_agent_that_changes_folder_moves_nothing(processes):
    write(
        "agent.py",
        """
        import os
        from proctor.testing import ScriptedChatModel
        os.chdir("data")

        def agent(number):
            assert number or os.path.basename(os.getcwd()) == "data"
            os.chdir(os.path.dirname(__file__) + "/data/deeper")
            return ScriptedChatModel([str(number)]).invoke("x")
        """,
    )
    write("check.py", "def same(actual, expected):\n    return actual.text == str(expected)")
    Path("data/deeper").mkdir(parents=True)
    options = "--record", "calls.db", "--scorer", "check.py:same", "--processes", processes
    assert proctor("run", write_cases(3), "--agent", "agent.py:agent", *options).returncode == 0
    assert (load_run("latest").passed, Path("calls.db").exists()) == (3, True)
    assert [path.name for path in Path("data").rglob("*")] == ["deeper"]


def test_the_caller_gets_its_folder_back(tmp_path):
    Path("elsewhere").mkdir()
    report = EvalHarness(lambda text: os.chdir(tmp_path / "elsewhere") or "hi").run_suite(cases(2), out="run")
    assert (Path.cwd(), load_run(report.path).passed) == (tmp_path, 2)


@pytest.mark.parametrize(("parallel", "status"), [(False, "timeout"), (True, "passed")])
def test_replayed_calls_take_their_recorded_time(parallel, status):
    with Provider(["hi"], delay=0.7) as provider:
        model = provider.openai()

        def agent(text):
            asked = [f"{text} {number}" for number in range(3)]
            return (model.batch(asked) if parallel else list(map(model.invoke, asked)))[-1]

        EvalHarness(agent, record="calls.db").run_suite(cases(1))
        for mode in ("record", "replay"):
            report = EvalHarness(agent, timeout=1.9, **{mode: "calls.db"}).run_suite(cases(1))
            assert (report.case_results[0].status, len(provider.requests)) == (status, 3)
