import json
import random
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from proctor import EvalHarness, ProctorError, TestCase, load_run

from support import PROCTOR, proctor, write
from support.runs import lines_in, run_json, wait_until, write_cases

AGENT = """
import os, time
from proctor import AgentOutput

def agent(number):
    with open("calls", "a") as file:
        print(f"c{number}", file=file)
    time.sleep(600 if number == 5 and os.path.exists("hang") else 0.002)
    if number == 2 and os.path.exists("break"):
        raise RuntimeError("broken")
    return AgentOutput(number if number % 7 != 6 else -1, steps=number % 3, tokens=number)
"""
RUN = [*PROCTOR, "run", "cases.jsonl", "--agent", "agent.py:agent", "--out", "run"]
TOTALS = [
    "total_cases",
    "passed",
    "failed",
    "overall_pass_rate",
    "avg_steps",
    "total_tokens",
    "total_cost_usd",
    "scores",
]


@pytest.fixture(autouse=True)
def agent(in_scratch_folder):
    write("agent.py", AGENT)


def stored_ids():
    return [json.loads(line)["case_id"] for line in lines_in("run/results.jsonl") if line.endswith("}")]


def resumed(*options):
    done = proctor("resume", "run", "--json", *options)
    return done.returncode, json.loads(done.stdout)


def hanging_run():
    write("hang", "")
    write_cases(6)
    process = subprocess.Popen([*RUN, "--min-pass-rate", "0"], stdout=subprocess.PIPE, text=True)
    wait_until(lambda: "c5" in lines_in("calls"))
    return process


def test_killed_twenty_times_it_equals_an_unbroken_run():
    write_cases(600)
    _, unbroken = run_json("-j", 4)
    chance = random.Random(1)
    for round_ in range(20):
        before = stored_ids()
        Path("calls").unlink(missing_ok=True)
        target = len(before) + chance.randint(1, 15)
        with subprocess.Popen([*PROCTOR, "resume", "run"] if round_ else [*RUN, "-j", "4"]) as process:
            wait_until(lambda target=target: len(lines_in("run/results.jsonl")) >= target)
            process.kill()
        assert stored_ids()[: len(before)] == before
        assert not set(lines_in("calls")) & set(before)
    assert load_run("run").partial
    _, report = resumed()
    assert sorted(stored_ids()) == sorted(f"c{n}" for n in range(600))
    assert {name: report[name] for name in TOTALS} == {name: unbroken[name] for name in TOTALS}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_gives_a_partial_report_and_the_way_to_go_on(ending):
    with hanging_run() as process:
        process.send_signal(ending)
        output = process.stdout.read()
    assert process.returncode == 130
    assert "PARTIAL" in output
    assert "proctor resume run" in output
    assert (load_run("run").passed, load_run("run").exit_code) == (5, 1)
    Path("hang").unlink()
    assert resumed()[0] == 0
    assert lines_in("calls") == ["c0", "c1", "c2", "c3", "c4", "c5", "c5"]


def test_a_run_that_another_process_holds_is_refused():
    with hanging_run() as process:
        done = proctor("resume", "run")
        process.terminate()
    assert done.returncode == 2
    assert "Another process is running" in done.stderr


def test_a_full_disk_loses_nothing_that_was_stored():
    write_cases(200)

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_001, 20_001))

    done = proctor(*RUN[3:], preexec_fn=small_disk)
    assert done.returncode == 2
    assert "could not be stored" in done.stderr
    assert not Path("run/results.jsonl").read_bytes().endswith(b"\n")
    assert 0 < load_run("run").total_cases < 200
    assert resumed()[1]["total_cases"] == len(stored_ids()) == 200


def test_errors_are_only_run_again_on_request():
    write("break", "")
    write_cases(4)
    run_json("--out", "run")
    Path("break").unlink()
    assert resumed()[1]["errors"] == 1
    code, report = resumed("--retry-errors")
    assert (code, report["passed"], len(report["case_results"]), report["retries"]) == (0, 4, 4, 1)
    assert lines_in("calls") == ["c0", "c1", "c2", "c3", "c2"]


@pytest.mark.parametrize("changed", ["cases.jsonl", "run/cases.jsonl"])
def test_changed_cases_are_refused(changed):
    write_cases(3)
    run_json("--out", "run")
    write_cases(4, changed)
    done = proctor("resume", "run")
    assert done.returncode == 2
    assert "changed since" in done.stderr


def test_it_resumes_from_another_folder_and_without_the_dataset(tmp_path):
    write_cases(3)
    run_json("--out", "run")
    Path("cases.jsonl").unlink()
    write("run/results.jsonl", lines_in("run/results.jsonl")[0] + "\n")
    (tmp_path / "elsewhere").mkdir()
    assert proctor("resume", "../run", cwd="elsewhere").returncode == 0
    assert load_run("run").passed == 3


def test_out_never_overwrites():
    write_cases(2)
    run_json("--out", "run")
    done = proctor(*RUN[3:])
    assert (done.returncode, len(lines_in("calls")), len(stored_ids())) == (2, 2, 2)


def cut_short(run="run", kept=1):
    write(f"{run}/results.jsonl", "".join(f"{line}\n" for line in lines_in(f"{run}/results.jsonl")[:kept]))


PROJECT = {
    "agent.py": "from wording import END\ndef agent(n):\n    from lazy import ZERO\n    return n + END + ZERO",
    "wording.py": "END = 0",
    "lazy.py": "ZERO = 0",
    "checks.py": "def is_small(actual):\n    return actual < 9",
    "notes.py": "",
}


@pytest.mark.parametrize("file", PROJECT)
def test_changed_code_is_refused_unless_the_report_may_say_so(file):
    for name, source in PROJECT.items():
        write(name, source)
    write_cases(3)
    run_json("--out", "run", "--scorer", "checks.py:is_small")
    cut_short()
    write(file, f"{PROJECT[file]}\n# edited")
    done = proctor("resume", "run")
    if file == "notes.py":  # Nothing imports it.
        assert (done.returncode, load_run("run").run.notes) == (0, [])
        return
    assert (done.returncode, len(stored_ids())) == (2, 1)
    assert f"the code in {file}" in done.stderr and "--allow-changes" in done.stderr
    assert resumed("--allow-changes")[0] == 0
    assert f"mixes results from before and after a change: the code in {file}" in proctor("report", "run").stdout


def test_another_agent_scorer_or_setting_is_refused():
    def agent(number):
        return number

    cases = [TestCase(n, n, n) for n in range(3)]
    EvalHarness(agent).run_suite(cases, out="run")
    cut_short()
    for changed, what in [
        (EvalHarness(lambda number: number + 0), "the configuration of the agent"),
        (EvalHarness(agent, "fuzzy"), "the setting scorers"),
        (EvalHarness(agent, timeout=None), "the setting timeout"),
        (EvalHarness(agent, min_pass_rate=0.1), "the setting min_pass_rate"),
    ]:
        with pytest.raises(ProctorError, match=what):
            changed.resume("run", cases)
    report = EvalHarness(agent, concurrency=2, retries=0).resume("run", cases)
    assert (report.passed, report.run.notes) == (3, [])


def test_a_script_may_be_edited_to_resume_but_not_to_change_its_agent():
    script = """
        from proctor import EvalHarness, TestCase
        STEP = %d
        harness, cases = EvalHarness(lambda n: n * STEP), [TestCase(n, n, n) for n in (1, 2)]
        %s
    """

    def run(step, ending):
        return subprocess.run(
            [sys.executable, write("main.py", script % (step, ending))], capture_output=True, text=True
        )

    run(1, "harness.run_suite(cases, out='run')")
    cut_short()
    assert "the code in main.py" in run(2, "harness.resume('run', cases)").stderr
    assert run(1, "print(harness.resume('run', cases).passed)").stdout == "2\n"


def test_mending_the_cause_of_every_error_mixes_nothing():
    write("agent.py", "def agent(n):\n    import missing_package")
    write_cases(8)
    assert run_json("--out", "run")[0] == 2
    write("agent.py", "def agent(n):\n    return n")
    code, report = resumed("--retry-errors")
    assert (code, report["passed"], report["run"]["notes"]) == (0, 8, [])


def test_an_interrupted_rescore_resumes_as_a_rescore():
    write_cases(5)
    run_json("--out", "first")
    proctor("rescore", "first", "--scorer", "fuzzy", "--out", "run")
    cut_short()
    assert "cannot apply" in proctor("resume", "run", "--agent", "agent.py:agent").stderr
    code, report = resumed()
    assert (code, report["scores"]["fuzzy"]["scored"], report["spent_usd"], len(lines_in("calls"))) == (0, 5, 0, 5)

    cut_short()
    harness = EvalHarness("agent.py:agent", "fuzzy")
    assert (harness.resume("run", load_run("run").cases).passed, len(lines_in("calls"))) == (5, 5)


BUILDERS = """
import functools, os, time, uuid
from langchain.agents import create_agent
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

def chat(name="gpt-4o", **options):
    return ChatOpenAI(model=name, base_url=os.environ["URL"], api_key=uuid.uuid4().hex, max_retries=0, **options)

def search(query: str):
    "Searches."

def graph(prompt="V1", tools=(search,), **options):
    return create_agent(chat(**options), list(tools), system_prompt=prompt, checkpointer=InMemorySaver())

def chain(prompt):
    return ChatPromptTemplate([("system", prompt), ("user", "{question}")]) | chat()

def closure(prompt):
    count, seen, started, model = 0, [], time.time(), chat()
    def agent(question):
        nonlocal count
        count += 1
        seen.append(started)
        return model.invoke(prompt + question)
    return agent

def ask(prompt, question):
    return chat().invoke(prompt + question)

class Bot:
    def __init__(self, steps):
        self._steps, self.calls, self.last, self.answers, self.run = steps, 0, "", {}, str(uuid.uuid4())
    def __call__(self, question):
        self.calls += 1
        self.last = self.answers[question] = question
        return question

def agents():
    return [
        *(graph(), graph("V2"), graph(name="gpt-4o-mini"), graph(tools=()), graph(temperature=0.5)),
        *(chain("V1"), chain("V2"), closure("V1"), closure("V2"), Bot(1), Bot(2)),
        *(functools.partial(ask, "V1"), functools.partial(ask, "V2")),
    ]
"""


def test_a_configuration_is_the_same_in_a_new_process_and_after_running(nowhere, monkeypatch):
    write("builders.py", BUILDERS)
    script = """
        import sys
        from builders import agents
        from proctor import EvalHarness, TestCase
        from proctor.agents import as_agent
        from proctor.engine.fingerprint import describe_object
        for agent in agents():
            if sys.argv[1] == "used":
                EvalHarness(agent, retries=0).run_suite([TestCase("a", "hello", "hello")])
            print(describe_object(as_agent(agent)))
    """
    monkeypatch.setenv("URL", nowhere)
    command = [sys.executable, write("main.py", script)]
    fresh, used = (subprocess.check_output([*command, state], text=True).split() for state in ("fresh", "used"))
    assert fresh == used
    assert len(set(fresh)) == 13


def test_an_agent_that_the_environment_configures_otherwise_is_refused(monkeypatch):
    write("agent.py", "import os\nMODEL = os.environ['MODEL']\ndef agent(n):\n    return MODEL and n")
    write_cases(3)
    monkeypatch.setenv("MODEL", "large")
    run_json("--out", "run")
    cut_short()
    monkeypatch.setenv("MODEL", "small")
    done = proctor("resume", "run")
    assert done.returncode == 2
    assert "since it began: the configuration of the agent." in done.stderr
    assert "large" not in repr(load_run("run").run.fingerprint)
    monkeypatch.setenv("MODEL", "large")
    assert resumed()[1]["passed"] == 3


@pytest.mark.parametrize("name", ["'plugins.zero'", "f'plugins.{NAME}'"])
def test_a_module_that_is_imported_by_a_call_counts_as_code(name):
    source = f"import importlib\nNAME = 'zero'\ndef agent(n):\n    return n + importlib.import_module({name}).ZERO"
    write("agent.py", source)
    write("plugins/zero.py", "ZERO = 0")
    write_cases(3)
    run_json("--out", "run")
    cut_short()
    write("plugins/zero.py", "ZERO = 10")
    done = proctor("resume", "run")
    assert done.returncode == 2
    assert "the code in plugins/zero.py" in done.stderr
