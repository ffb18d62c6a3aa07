import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from proctor import load_run
from proctor.pytest_plugin.options import _command_line

from support import proctor, write
from support.langsmith_server import LangSmithServer
from support.runs import stored_text

XDIST = ("-p", "xdist", "-n", "2")
AGENT = """
    import os, time
    import proctor

    open("loads", "a").write("x")

    def agent(text):
        open("calls", "a").write(text + " ")
        print("thinking about", text)
        proctor.record_tool_call("shout", {"text": text})
        if text == "hang":
            time.sleep(60)
        if text == "crash":
            os._exit(3)
        if text == "raise":
            raise KeyError("no such order")
        if text == os.environ.get("FLAKY") and open("calls").read().split().count(text) == 1:
            return "?"
        return "?" if text == os.environ.get("BROKEN") else text.upper()

    def priced(text):
        return proctor.AgentOutput(text.upper(), input_tokens=1000, output_tokens=0)
"""


def run_pytest(*args, **env):
    """Other plugins are left out, as they would take most of the time."""
    command = [sys.executable, "-m", "pytest", "-p", "proctor", "-rA", "--junitxml=junit.xml", *args]
    env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200", **env}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=env, timeout=60)
    assert "INTERNALERROR" not in done.stdout + done.stderr, done.stdout + done.stderr
    tests = ElementTree.parse("junit.xml").iter("testcase")
    done.outcomes = {test.get("name"): next((part.tag for part in test), "passed") for test in tests}
    return done


def write_suite(*ids, settings="", name="shout.eval.yaml"):
    """An id is the case's input too. `wrong` cannot pass, and `vital` must but cannot."""
    write("agent.py", AGENT)
    checks = {"wrong": "expected: right", "vital": "expected: right, must_pass: true"}
    cases = "".join(f"- {{id: {id}, input: {id}, {checks.get(id, f'expected: {id.upper()}')}}}\n" for id in ids)
    write(name, f"agent: agent.py:agent\n{settings}\ncases:\n{cases}")


def statuses():
    return {result.case_id: result.status for result in load_run("latest").case_results}


def calls():
    return Path("calls").read_text().split()


# Suite files


def test_each_case_is_a_test_and_a_failure_shows_its_reasons():
    write_suite("one", "wrong", "raise")
    write("eval_config.yaml", "learning_rate: 3")
    done = run_pytest("-rf", "-v")
    assert "shout.eval.yaml::one PASSED" in done.stdout
    assert (done.returncode, done.outcomes) == (1, {"one": "passed", "wrong": "failure", "raise": "failure"})
    for shown in ("'right'", "tool: shout(text='wrong')", "thinking about wrong", 'raise KeyError("no such order")'):
        assert shown in done.stdout
    assert "1 of 3 cases passed" in done.stdout
    assert "src/proctor" not in done.stdout and "thinking about one" not in done.stdout
    assert Path("loads").read_text() == "x"
    assert statuses() == {"one": "passed", "wrong": "failed", "raise": "error"}
    assert len(os.listdir(".proctor/runs")) == 1
    assert "1 of 3 cases passed" in proctor("report", "latest").stdout


def test_selecting_and_stopping():
    write_suite("one", "wrong", "two", name="suite.yaml")
    assert run_pytest("suite.yaml", "-k", "two or one").returncode == 0
    assert statuses() == {"one": "passed", "two": "passed"} and not load_run("latest").partial

    assert run_pytest("suite.yaml", "-x").outcomes == {"one": "passed", "wrong": "failure"}
    assert calls() == ["one", "two", "one", "wrong"]
    proctor("resume", "latest")
    assert statuses() == {"one": "passed", "wrong": "failed", "two": "passed"}

    assert run_pytest("suite.yaml", "--lf").outcomes == {"wrong": "failure"}
    assert run_pytest("suite.yaml::two").outcomes == {"two": "passed"}


def test_a_hang_or_a_crash_costs_only_its_case():
    write_suite("hang", "one", "crash", "two", settings="timeout: 0.5")
    assert run_pytest().returncode == 1
    assert statuses() == {"hang": "timeout", "one": "passed", "crash": "error", "two": "passed"}


def test_xdist_stores_one_run_in_the_order_of_the_cases():
    ids = [f"c{number}" for number in range(12)]
    write_suite(*ids, "wrong", settings="repeats: 2\nmin_pass_rate: 0.95")
    done = run_pytest(*XDIST)
    assert (done.returncode, done.outcomes["wrong"], done.outcomes["(gate)"]) == (1, "skipped", "failure")
    report = load_run("latest")
    attempts = [(result.case_id, result.repeat) for result in report.case_results]
    assert attempts == [(id, repeat) for id in (*ids, "wrong") for repeat in (0, 1)]
    assert len(os.listdir(".proctor/runs")) == 1
    assert Path("loads").read_text() == "xx"


def test_a_case_must_pass_every_repeat():
    write_suite("one", "two")
    done = run_pytest("--proctor", "repeats=3", FLAKY="two")
    assert done.outcomes == {"one": "passed", "two": "failure"}
    assert "2 of 3 attempts passed" in done.stdout
    assert load_run("latest").flaky == 1


def test_a_minimum_pass_rate_decides_at_the_end():
    write_suite("one", "wrong", "vital", "two", settings="min_pass_rate: 0.5")
    done = run_pytest("-k", "not vital")
    assert (done.returncode, done.outcomes["wrong"], done.outcomes["(gate)"]) == (0, "skipped", "passed")

    done = run_pytest("-k", "not vital", BROKEN="one")
    assert done.returncode == 1 and "33.3% is below 50" in done.stdout
    assert run_pytest("--lf", "-k", "not vital", BROKEN="one").outcomes == done.outcomes

    done = run_pytest()
    assert (done.returncode, done.outcomes["vital"]) == (1, "failure")


def test_a_baseline_excuses_known_failures_and_noise_but_not_a_break():
    write_suite("one", "two", "wrong")
    run_pytest()
    proctor("baseline", "latest")
    os.remove("calls")

    done = run_pytest("--proctor", "baseline=baseline.json", FLAKY="two")
    assert (done.returncode, calls()) == (0, ["one", "two", "two", "wrong"])
    assert load_run("latest").comparison.verdict == "unchanged"

    done = run_pytest("--proctor", "baseline=baseline.json", BROKEN="two")
    assert done.outcomes == {"one": "passed", "two": "failure", "wrong": "skipped", "(gate)": "failure"}
    from_pytest = load_run("latest").comparison
    proctor("run", "shout.eval.yaml", "--baseline", "baseline.json", env={**os.environ, "BROKEN": "two"})
    assert (from_pytest.verdict, from_pytest.flips) == ("regressed", load_run("latest").comparison.flips)


def test_a_new_case_that_fails_is_a_failed_test_each_time():
    write_suite("one")
    run_pytest()
    write_suite("one", "wrong")
    for _ in range(2):
        done = run_pytest("--proctor", "baseline=latest")
        assert (done.returncode, done.outcomes) == (1, {"one": "passed", "wrong": "failure", "(gate)": "failure"})


def test_a_flip_that_chance_explains_is_not_a_failed_test():
    write_suite("a", "b", "c", "d", "e", "f")
    agent = "calls = []\ndef agent(text):\n    calls.append(text)\n    return '?' if {} else text.upper()"
    write("agent.py", agent.format(False))
    run_pytest()
    write("agent.py", agent.format("text == 'a' or (text != 'f' and calls.count(text) == 1)"))
    done = run_pytest("--proctor", "baseline=latest", "--proctor", "processes=0")
    assert (done.returncode, done.outcomes["a"]) == (0, "skipped")
    assert load_run("latest").comparison.within_chance == ["a"]


@pytest.mark.parametrize("has_history", [True, False])
def test_a_run_under_k_is_not_the_latest_baseline(has_history):
    write_suite("one", "two")
    run_pytest()
    whole = load_run("latest").path
    run_pytest("-k", "two", BROKEN="two")
    if not has_history:
        os.remove(".proctor/history.jsonl")
    done = run_pytest("--proctor", "baseline=latest", BROKEN="two")
    assert (done.outcomes["two"], load_run("latest").comparison.baseline) == ("failure", whole)


def test_each_value_of_a_parameter_has_its_own_latest_baseline():
    write_tests(
        "one two",
        """
        @pytest.mark.parametrize("model", ["good", "poor"])
        @pytest.mark.proctor(CASES)
        def test_shout(evaluate, model):
            evaluate(lambda text: text if (model, text) == ("poor", "two") else text.upper())
        """,
    )
    run_pytest()
    assert run_pytest("--proctor", "baseline=latest").returncode == 0


@pytest.mark.parametrize("mistake", ["repeat=2", "agent=agent.py:gone"])
def test_a_suite_that_does_not_load_hides_the_run_before(mistake):
    write_suite("one")
    run_pytest()
    run_pytest("--proctor", mistake)
    assert "did not start" in proctor("report").stderr


@pytest.mark.parametrize("workers", [(), XDIST], ids=["one process", "xdist"])
@pytest.mark.parametrize("broken", [1, 10])
def test_it_finds_what_the_command_finds_and_stops_confirming_after_five_breaks(broken, workers):
    ids = [f"c{number}" for number in range(10)]
    write_suite(*ids)
    proctor("run", "shout.eval.yaml", "--out", "base")
    write("agent.py", AGENT.replace('text == os.environ.get("BROKEN")', f"text in {ids[:broken]}"))

    os.remove("calls")
    assert proctor("run", "shout.eval.yaml", "--baseline", "base").returncode == 1
    from_command, paid = load_run("latest").comparison, sorted(calls())
    os.remove("calls")
    done = run_pytest("--proctor", "baseline=base", *workers)
    comparison = load_run("latest").comparison
    assert (done.returncode, comparison.verdict, comparison.broke) == (1, "regressed", from_command.broke)
    if broken == 1:
        assert (sorted(calls()), comparison.flips) == (paid, from_command.flips)
    elif not workers:
        assert len(calls()) == 10 + 5 * 9
    assert sorted(name for name, outcome in done.outcomes.items() if outcome == "failure") == ["(gate)", *ids[:broken]]


def test_a_repeated_option_is_honoured_or_refused():
    write_suite("one", "two", "three")
    assert list(run_pytest("--proctor", "match=one", "--proctor", "match=two").outcomes) == ["one", "two"]
    assert "takes one value" in run_pytest("--proctor", "repeats=2", "--proctor=repeats=3").stdout
    assert run_pytest("--proctor", "repeats=3", PYTEST_ADDOPTS="--proctor repeats=2").returncode == 0
    assert load_run("latest").attempts == 9


def test_mocks_and_lists_that_are_typed_add_to_those_of_addopts():
    given = ['mock_tools={"pay": {"returns": 1}}', "replay_tools=search", 'mock_tools={"mail": {"returns": 2}}']
    config = SimpleNamespace(getoption=lambda name: [*given, "replay-tools=fetch"])
    assert _command_line(config) == {
        "mock_tools": {"pay": {"returns": 1}, "mail": {"returns": 2}},
        "replay_tools": ["search", "fetch"],
    }


def test_a_cost_cap_skips_the_rest_and_fails_the_session():
    write_suite("one", "two", "three", settings="max_total_cost: 2\npricing: {input: 1, output: 1}")
    done = run_pytest("--proctor", "agent=agent.py:priced")
    assert done.outcomes == {"one": "passed", "two": "passed", "three": "skipped", "(gate)": "failure"}
    assert done.returncode == 1 and load_run("latest").partial


def test_a_push_comes_at_the_end():
    write_suite("one", "two", settings="push: true")
    with LangSmithServer() as server:
        done = run_pytest(**server.env)
        [experiment] = server.experiments()
        assert len(server.runs_of(experiment, roots=True)) == 2
    assert done.returncode == 0 and f"Pushed to {load_run('latest').experiment_url}" in done.stdout


@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT")
def test_ctrl_c_keeps_what_has_finished():
    write_suite("one", "hang", "two")
    write("calls", "")
    with subprocess.Popen([sys.executable, "-m", "pytest"], stdout=subprocess.PIPE, text=True) as process:
        while "hang" not in calls() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert "partial" in process.communicate(timeout=20)[0]
    assert statuses() == {"one": "passed"}


@pytest.mark.parametrize(
    ("settings", "args", "message"),
    [
        ("repeat: 2", (), "Did you mean 'repeats'?"),
        ("dask: local", (), "dask cannot run one test at a time"),
        ("max_total_cost: 1", XDIST, "cannot be enforced across xdist's workers"),
        ("", ("--proctor", "repeats"), "Write --proctor SETTING=VALUE"),
        ("scorer: fuzy", (), "Did you mean 'fuzzy'?"),
        ("baseline: gone.json", (), "is not a run folder"),
        ("push: true", (), "LANGSMITH_API_KEY"),
    ],
)
def test_a_mistake_is_refused_before_any_call(settings, args, message):
    write_suite("one", "two", settings=settings)
    done = run_pytest(*args)
    assert done.returncode and message in done.stdout
    assert "src/proctor" not in done.stdout
    assert not Path("calls").exists() and not Path(".proctor").exists()


def test_another_plugin_keeps_its_yaml_files():
    write("theirs.yaml", "steps: []")
    write(
        "conftest.py",
        """
        import pytest

        class Step(pytest.Item):
            def runtest(self):
                pass

        class Steps(pytest.File):
            def collect(self):
                yield Step.from_parent(self, name="step")

        def pytest_collect_file(file_path, parent):
            return Steps.from_parent(parent, path=file_path) if file_path.suffix == ".yaml" else None
        """,
    )
    assert run_pytest("theirs.yaml").outcomes == {"step": "passed"}


def test_a_flip_is_confirmed_in_the_process_that_saw_it():
    write_suite("one", "two")
    run_pytest()
    write("agent.py", "seen = []\ndef agent(text):\n    seen.append(text)\n    return seen[0].upper()")
    assert run_pytest("--proctor", "baseline=latest").returncode == 1
    assert load_run("latest").comparison.broke == ["two"]


def test_a_run_that_pytest_left_partial_does_not_resume_with_other_code():
    write_suite("wrong", "one")
    run_pytest("-x")
    write("agent.py", "def agent(text): return text.upper()")
    done = proctor("resume", "latest")
    assert (done.returncode, "the code in agent.py" in done.stderr) == (2, True)


# Marked tests

HEADER = """
        import pytest
        from proctor import TestCase

        CASES = [TestCase(name, name, name.upper(), category="short" if len(name) < 4 else "long") for name in NAMES]
"""


def write_tests(names, body):
    write("test_it.py", f"\n        NAMES = {names.split()}{HEADER}{body}")


def test_the_stored_run_agrees_with_the_tests():
    write_tests(
        "one wrong asserted skipped unready forgot",
        """
        @pytest.fixture
        def agent(case, tmp_path, monkeypatch):
            monkeypatch.chdir(tmp_path)
            assert case.case_id != "unready"
            return lambda text: "?" if case.case_id == "wrong" else text.upper()

        @pytest.mark.proctor(CASES)
        def test_shout(evaluate, agent, case):
            if case.case_id == "skipped":
                pytest.skip()
            if case.case_id != "forgot":
                assert evaluate(agent).actual_output != "ASSERTED"
        """,
    )
    done = run_pytest()
    assert list(done.outcomes.values()) == ["passed", "failure", "failure", "skipped", "error", "failure"]
    assert "Nothing was checked" in done.stdout and "src/proctor" not in done.stdout
    assert statuses() == {
        "one": "passed",
        "wrong": "failed",
        "asserted": "failed",
        "unready": "error",
        "forgot": "error",
    }
    assert not load_run("latest").partial and len(os.listdir(".proctor/runs")) == 1


def test_each_marked_test_and_each_variant_has_its_own_run():
    write("evals/cases.csv", "id,input,expected,category\na,x,X,letters\nb,1,1,digits")
    write(
        "evals/scorers.py",
        """
        class Same:
            def __init__(self):
                open("loads", "a").write("x")

            def __call__(self, actual, expected):
                return actual == expected
        """,
    )
    write(
        "evals/test_it.py",
        """
        import pytest

        @pytest.mark.parametrize("method", ["upper", "lower"])
        @pytest.mark.proctor("cases.csv", scorer="scorers.py:Same")
        def test_method(evaluate, method):
            evaluate(lambda text: getattr(text, method)())

        class TestGroup:
            @pytest.mark.proctor("cases.csv", agent=lambda text: text.upper())
            def test_marker_agent(self, evaluate):
                evaluate()
        """,
    )
    done = run_pytest()
    assert [name for name, outcome in done.outcomes.items() if outcome != "passed"] == ["test_method[lower-a]"]
    runs = sorted((run.run.name, run.passed) for run in map(load_run, Path(".proctor/runs").iterdir()))
    assert runs == [("test_marker_agent", 2), ("test_method", 1), ("test_method", 2)]
    assert "proctor: evals/test_it.py::test_method[lower]" in done.stdout
    assert Path("loads").read_text() == "xx"
    assert list(run_pytest("-k", "digits and marker").outcomes) == ["test_marker_agent[b]"]


@pytest.mark.parametrize("workers", [(), XDIST], ids=["one process", "xdist"])
def test_a_flip_is_confirmed_with_fresh_fixtures(workers):
    write_tests(
        "one two six",
        """
        import os

        @pytest.fixture
        def agent(case):
            print("set-up", file=open(case.case_id, "a"))
            is_wrong = case.case_id == os.environ.get("BROKEN") or (
                case.case_id == os.environ.get("FLAKY") and len(open(case.case_id).readlines()) == 2
            )
            yield lambda text: "?" if is_wrong else text.upper()
            print("tear-down", file=open("log", "a"))

        @pytest.mark.proctor(CASES)
        def test_shout(evaluate, agent):
            evaluate(agent)
        """,
    )
    run_pytest()
    done = run_pytest("--proctor", "baseline=latest", *workers, BROKEN="one", FLAKY="two")
    report = load_run("latest")
    assert (done.returncode, report.comparison.broke, report.comparison.flaky) == (1, ["one"], ["two"])
    assert [done.outcomes[f"test_shout[{name}]"] for name in ("one", "two", "six")] == ["failure", "skipped", "passed"]
    assert len(Path("log").read_text().split()) == 6 + len(report.confirmations)


def test_a_failure_that_depends_on_earlier_tests_is_confirmed_with_what_they_left():
    write_tests(
        "one skip two",
        """
        import os

        @pytest.fixture(scope="module")
        def memory():
            yield []
            print("tear-down", file=open("log", "a"))
            assert not os.environ.get("BROKEN"), "left open"

        @pytest.mark.proctor(CASES, repeats=2)
        def test_shout(evaluate, memory, case):
            if case.case_id == "skip":
                pytest.skip()
            memory.append(case.case_id)
            evaluate(lambda text: memory[0 if os.environ.get("BROKEN") else -1].upper())
        """,
    )
    run_pytest()
    done = run_pytest("--proctor", "baseline=latest", BROKEN="1")
    assert (done.returncode, load_run("latest").comparison.broke) == (1, ["two"])
    assert Path("log").read_text().split() == ["tear-down"] * 2
    assert "left open" in done.stdout


LEFT_OVER = """
        import os

        @pytest.fixture(scope="module")
        def memory():
            return []

        @pytest.mark.proctor(CASES)
        def test_shout(evaluate, memory, case):
            if case.case_id == "one":
                memory.append(os.environ.get("LEFT", ""))
            answers = {"two": "".join(["TWO", *memory])}
            if case.case_id == "six":
                memory.clear()
                answers["six"] = "SIX" + os.environ.pop("FLAKY", "")
            evaluate(lambda text: answers.get(text, text.upper()))
"""


@pytest.mark.parametrize("workers", [(), ("-p", "xdist", "-n", "1")], ids=["one process", "xdist"])
def test_a_flip_is_confirmed_before_a_later_test_clears_its_cause(workers):
    write_tests("one two six", LEFT_OVER)
    run_pytest()
    done = run_pytest("--proctor", "baseline=latest", *workers, LEFT="!")
    assert (done.returncode, load_run("latest").comparison.broke) == (1, ["two"])


def test_a_pass_after_the_last_test_clears_no_flip():
    """`six` shows the suite to be less steady than it looked, so `two` needs further attempts."""
    write_tests("one two six", LEFT_OVER)
    run_pytest("--proctor", "repeats=2")
    done = run_pytest("--proctor", "baseline=latest", "--proctor", "repeats=2", LEFT="!", FLAKY="1")
    assert (done.returncode, load_run("latest").comparison.verdict) == (1, "inconclusive")
    assert "'two' failed in its place among the tests" in done.stdout


def test_each_attempt_gets_a_new_instance_of_the_tests_class():
    write_tests(
        "one two",
        """
        import os

        class TestShout:
            def setup_method(self):
                self.uses = getattr(self, "uses", 0) + 1

            @pytest.mark.proctor(CASES)
            def test_shout(self, evaluate):
                broken = os.environ.get("BROKEN") if self.uses == 1 else None
                evaluate(lambda text: "?" if text == broken else text.upper())
        """,
    )
    assert run_pytest("--proctor", "repeats=3").returncode == 0
    done = run_pytest("--proctor", "baseline=latest", BROKEN="two")
    assert (done.returncode, load_run("latest").comparison.broke) == (1, ["two"])
    assert "0 of 3 attempts passed" in run_pytest("--proctor", "repeats=3", BROKEN="two").stdout


def test_a_fixture_that_fails_the_second_time_confirms_nothing():
    write_tests(
        "one two",
        """
        import os

        @pytest.fixture
        def agent(tmp_path_factory, case):
            tmp_path_factory.mktemp(case.case_id, numbered=False)
            return lambda text: "?" if text == os.environ.get("FLAKY") else text.upper()

        @pytest.mark.proctor(CASES)
        def test_shout(evaluate, agent):
            evaluate(agent)
        """,
    )
    run_pytest()
    done = run_pytest("--proctor", "baseline=latest", FLAKY="two")
    report = load_run("latest")
    assert (done.returncode, report.comparison.verdict, report.confirmations) == (1, "inconclusive", [])
    assert "could not be run again: FileExistsError" in done.stdout


def test_where_agents_run():
    write_tests(
        "one two",
        """
        import asyncio, threading, time

        @pytest.mark.proctor(CASES)
        def test_async_agent_has_one_loop(evaluate, loops=set()):
            async def agent(text):
                loops.add(asyncio.get_running_loop())
                return text.upper() * len(loops)
            evaluate(agent)

        @pytest.mark.anyio
        @pytest.mark.parametrize("anyio_backend", ["asyncio"])
        @pytest.mark.proctor(CASES)
        async def test_async_test_lends_its_loop(aevaluate, anyio_backend):
            loop = asyncio.get_running_loop()
            async def agent(text):
                return asyncio.get_running_loop() is loop and text.upper()
            await aevaluate(agent)

        @pytest.mark.proctor(CASES, timeout=None)
        def test_no_timeout_stays_on_the_thread(evaluate):
            evaluate(lambda text: threading.current_thread() is threading.main_thread() and text.upper())

        @pytest.mark.proctor(CASES, timeout=0.2)
        def test_hang(evaluate):
            evaluate(lambda text: time.sleep(60) if text == "one" else text.upper())
        """,
    )
    done = run_pytest("-p", "anyio")
    assert len(done.outcomes) == 8
    assert [name for name, outcome in done.outcomes.items() if outcome != "passed"] == ["test_hang[one]"]
    assert "Timed out after 0.2 s" in done.stdout


def test_a_recording_answers_only_its_own_tests():
    write_tests(
        "one two",
        """
        import os
        from proctor.testing import ScriptedChatModel

        model = ScriptedChatModel(lambda messages: os.environ.get("REPLY") or messages[-1].text.upper())

        @pytest.mark.proctor(CASES)
        def test_model(evaluate):
            evaluate(model)
            assert model.invoke("one").text == os.environ.get("REPLY", "ONE")
        """,
    )
    assert run_pytest("--proctor", "record=calls.db").returncode == 0
    assert run_pytest("--proctor", "replay=calls.db", REPLY="changed").returncode == 0
    assert load_run("latest").replayed_calls == 2


def test_secrets_and_control_characters_stay_out_of_the_output():
    write_tests(
        "one",
        """
        import os

        @pytest.mark.proctor(CASES)
        def test_leak(evaluate):
            evaluate(lambda text: int("\\x1b[2J" + os.environ["SHOP_KEY"]))
        """,
    )
    done = run_pytest(SHOP_KEY="made-up-value")
    written = done.stdout + Path("junit.xml").read_text() + stored_text(load_run("latest").path)
    assert "[secret:SHOP_KEY]" in done.stdout
    assert "made-up-value" not in written and "\x1b" not in written


def test_misuse_is_explained():
    write("test_a.py", "import pytest\n@pytest.mark.proctor('cases.csv')\ndef test_it(): pass")
    write("test_b.py", "import pytest\n@pytest.mark.proctor\ndef test_it(evaluate): pass")
    write("test_e.py", "import pytest\n@pytest.mark.proctor([])\n@pytest.mark.proctor([])\ndef test_it(evaluate): pass")
    write("test_c.py", "def test_it(evaluate): pass")
    write("test_d.py", "import pytest\n@pytest.mark.proctor([])\ndef test_it(evaluate): pass")
    done = run_pytest("--continue-on-collection-errors")
    assert list(done.outcomes.values()) == ["error"] * 5
    assert "marked proctor twice" in done.stdout
    for message in ("must take the `evaluate` fixture", "Write @pytest.mark.proctor(", "needs cases", "are no cases"):
        assert message in done.stdout


def test_a_session_without_suites_imports_and_writes_nothing():
    write(
        "test_it.py",
        """
        import sys

        def test_it(request):
            assert request.config.pluginmanager.has_plugin("proctor")
            ours = {name for name in sys.modules if name.startswith(("proctor", "msgspec", "langchain", "yaml"))}
            plugin = {"pytest_plugin", "private", "session"}
            assert {name.split(".")[-1] for name in ours} == {"proctor", "_util", "version", *plugin}
        """,
    )
    done = run_pytest()
    assert done.returncode == 0, done.stdout
    assert "proctor:" not in done.stdout and not Path(".proctor").exists()


def test_pytest_rewrites_the_users_asserts_and_not_proctors():
    write(
        "test_it.py",
        """
        from proctor.model import result

        def test_it():
            assert "@pytest_ar" in globals() and "@pytest_ar" not in vars(result)
        """,
    )
    done = run_pytest()
    assert done.returncode == 0, done.stdout


REPEATED = """
    import itertools
    import pytest
    from proctor import TestCase

    calls = {}

    def count(name):
        return next(calls.setdefault(name, itertools.count()))

    @pytest.fixture
    def orders(case):
        number = count("fixture " + case.case_id)
        assert (case.case_id, number) != ("set-up", 0), "no database"
        yield {}
        assert (case.case_id, number) != ("tear-down", 1), "still locked"
        assert (case.case_id, number) != ("last-tear-down", 2), "left open"

    IDS = ["always", "first", "last", "assertion", "set-up", "tear-down", "last-tear-down", "skipped"]

    @pytest.mark.proctor([TestCase(id, id, "cancelled") for id in IDS], repeats=3)
    def test_cancel(evaluate, orders, case):
        if case.case_id == "skipped":
            pytest.skip()
        number = count(case.case_id)

        def agent(text):
            if {"first": 0, "last": 2}.get(text, number) == number:
                orders["881"] = "cancelled"
            return orders.get("881", "open")

        evaluate(agent)
        assert (case.case_id, number) != ("assertion", 1), "too slow"
"""


def test_each_repeat_of_a_marked_test_has_its_own_fixtures():
    write("test_orders.py", REPEATED)
    done = run_pytest()
    assert list(done.outcomes.values()) == ["passed", *["failure"] * 5, "error", "skipped"]
    passes = {}
    for result in load_run("latest").case_results:
        passes.setdefault(result.case_id, []).append(result.passed)
    assert passes == {
        "always": [True, True, True],
        "first": [True, False, False],
        "last": [False, False, True],
        "assertion": [True, False, True],
        "set-up": [False, True, True],
        "tear-down": [True, False, True],
        "last-tear-down": [True, True, False],
    }
    assert all(text in done.stdout for text in ("1 of 3 attempts passed", "too slow", "no database", "still locked"))


def test_a_collected_answer_is_skipped_and_stored():
    write_suite("wrong", "raise", settings="collect: true")
    assert sorted(run_pytest().outcomes.values()) == ["failure", "skipped"]
    assert [result.status for result in load_run("latest").case_results] == ["collected", "error"]
