import os
import signal
import subprocess
import threading

import pytest

from proctor import EvalHarness, ProctorError, TestCase

from support import PROCTOR, proctor, write
from support.faults import FAULTS
from support.runs import is_gone, lines_in, run_json, wait_until, write_cases


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("fault", FAULTS)
def test_one_bad_case_costs_only_itself(fault, concurrency):
    source, status, cause = FAULTS[fault]
    write("agent.py", source)
    write_cases(10)
    code, report = run_json("--timeout", 1, "-j", concurrency)
    (bad,) = [result for result in report["case_results"] if not result["passed"]]
    assert (code, report["passed"], report["total_cases"]) == (1, 9, 10)
    assert (bad["case_id"], bad["status"]) == ("c3", status)
    assert cause in bad["error"]
    if concurrency == 4 and fault in ("regex", "os._exit", "segfault", "blocked loop"):
        assert any(result["reruns"] for result in report["case_results"] if result["passed"])


def test_the_guilty_case_is_found_among_many_quick_ones():
    write("agent.py", "import os\ndef agent(n):\n    return os._exit(1) if n in (1234, 2900) else n")
    write_cases(3000)
    for options in (["-j", 1], ["-j", 40, "--processes", 2]):
        _, report = run_json(*options)
        assert [result["case_id"] for result in report["case_results"] if not result["passed"]] == ["c1234", "c2900"]
        assert report["total_cases"] == 3000


@pytest.mark.parametrize("earlier", [[], ["--scorer", "fuzzy"]], ids=["alone", "after a quick scorer"])
def test_a_scorer_that_hangs_the_process_is_blamed_and_the_answer_kept(earlier):
    write("agent.py", "def agent(text):\n    return text")
    write("cases.csv", f"id,input,expected\nslow,{'a' * 60}b,(a+)+$\nfine,aa,(a+)+$\n")
    _, report = run_json(*earlier, "--scorer", "regex", "--timeout", 1, file="cases.csv")
    assert [(each["status"], each["actual_output"][-2:]) for each in report["case_results"]] == [
        ("scorer_error", "ab"),
        ("failed" if earlier else "passed", "aa"),
    ]


def test_a_sync_agent_is_called_on_the_thread_that_imported_it_and_may_exit_cleanly():
    write(
        "agent.py",
        """
        import atexit, sqlite3, sys, time
        database, log = sqlite3.connect(":memory:"), open("log", "a")
        atexit.register(log.write, "bye")

        def agent(number):
            print("noise")
            assert not sys.stdin.read()
            time.sleep(600 * (number == 1))
            return database.execute("select ?", [number]).fetchone()[0]
        """,
    )
    write_cases(3)
    assert run_json("--timeout", 1)[1]["passed"] == 2
    assert lines_in("log") == ["bye"]


@pytest.mark.parametrize("prefix", ["", "async "])
def test_files_that_the_agent_leaves_open_are_flushed(prefix):
    write("agent.py", f"log = open('log', 'a')\n{prefix}def agent(n):\n    print(n, file=log)\n    return n")
    write_cases(4)
    for _ in range(3):
        run_json("-j", 4)
    assert len(lines_in("log")) == 12


FAMILY = """
import os, re, subprocess, sys

def agent(number):
    sleeper = [sys.executable, "-c", "import time; time.sleep(120)"]
    pids = [subprocess.Popen(sleeper, start_new_session=apart).pid for apart in (False, True)]
    with open("pids", "a") as file:
        print(os.getpid(), *pids, sep="\\n", file=file)
    if os.path.exists("hang"):
        re.match("(a+)+$", "a" * 60 + "b")
    return number
"""


@pytest.mark.parametrize("ending", [None, signal.SIGKILL, signal.SIGTERM])
def test_no_child_or_grandchild_outlives_the_run(ending):
    write("agent.py", FAMILY)
    write_cases(1)
    if ending:
        write("hang", "")
    with subprocess.Popen([*PROCTOR, "run", "cases.jsonl", "--agent", "agent.py:agent"]) as parent:
        wait_until(lambda: len(lines_in("pids")) == 3)
        if ending:
            parent.send_signal(ending)
    wait_until(lambda: all(is_gone(int(pid)) for pid in lines_in("pids")), 10)
    assert parent.returncode == {None: 0, signal.SIGKILL: -9, signal.SIGTERM: 130}[ending]


def test_processes_share_the_work_and_zero_stays_in_this_one():
    write("agent.py", "import os, time\ndef agent(n):\n    time.sleep(0.05)\n    return [os.getpid(), os.getppid()]")
    write_cases(6)
    assert len({each["actual_output"][0] for each in run_json("--processes", 2)[1]["case_results"]}) == 2
    assert run_json("--processes", 0)[1]["case_results"][0]["actual_output"][1] == os.getpid()


def test_an_agent_that_kills_its_process_on_import_is_a_set_up_error():
    write("agent.py", "import os\nos._exit(0)")
    done = proctor("run", write_cases(1), "--agent", "agent.py:agent")
    assert done.returncode == 2
    assert "exited with code 0 while loading" in done.stderr


def test_the_library_supervises_references_and_lambdas():
    write("crashy.py", "import os\ndef agent(n):\n    return n or os._exit(0)")
    cases = [TestCase(n, n, n) for n in range(3)]
    assert (
        EvalHarness("crashy.py:agent", lambda actual, expected: actual == expected, processes=2).run_suite(cases).passed
        == 2
    )
    assert EvalHarness(lambda n: n or os._exit(0), processes=1).run_suite(cases).passed == 2


def test_an_agent_that_cannot_travel_says_how_to_name_it():
    lock = threading.Lock()
    with pytest.raises(ProctorError, match="module:attr"):
        EvalHarness(lambda n: lock.locked(), processes=1).run_suite([TestCase("a", 1, False)])


@pytest.mark.parametrize("question", ["plain", "a lone \ud800", ("a", "tuple"), {1: {2}}], ids=ascii)
def test_a_child_gets_each_input_as_it_was(question):
    case = TestCase("a", question, ascii(question), max_latency_ms=60_000).expect_no_tools()
    assert EvalHarness("builtins:ascii", processes=1).run_suite([case]).passed == 1
