import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from proctor import load_run
from proctor.cli.commands import app
from proctor.cli.options import given

from support import PROCTOR, proctor, write
from support.runs import run_json

AGENT = """
import os
print("importing")

def agent(text):
    open("called", "w").close()
    print("thinking")
    os.write(1, b"from C code")
    return text.upper()
"""
RUN = ["run", "cases.csv", "--agent", "agent.py:agent"]


@pytest.fixture(autouse=True)
def project(in_scratch_folder):
    write("agent.py", AGENT)
    write("cases.csv", "id,input,expected,category\nhi,hi,HI,short\nbye,bye,bye,short\ncity,北京,上海,long\n")


def test_the_report_and_the_exit_code():
    done = proctor(*RUN)
    assert done.returncode == 1
    assert done.stdout.splitlines()[0].split() == ["hi", "PASS", "exact", "1.00"]
    assert done.stdout == f"{load_run('latest')}\n" == proctor("report").stdout
    assert "exact: expected 'bye', got 'BYE'" in done.stdout
    assert proctor(*RUN, "--min-pass-rate", 0.3).returncode == 0


@pytest.mark.parametrize("processes", [0, 1])
def test_json_is_alone_on_standard_output(processes):
    done = proctor(*RUN, "--json", "--processes", processes)
    report = json.loads(done.stdout)
    assert (report["total_cases"], report["by_category"]["short"]["passed"]) == (3, 1)
    assert all(text in done.stderr for text in ("importing", "thinking", "from C code"))


def test_cases_can_be_selected():
    assert run_json("-k", "Y", "--category", "short", file="cases.csv")[1]["case_results"][0]["case_id"] == "bye"


def test_each_of_several_texts_selects_its_cases():
    report = run_json("-k", "hi", "-k", "CITY", file="cases.csv")[1]
    assert [result["case_id"] for result in report["case_results"]] == ["hi", "city"]


def test_a_suites_paths_are_its_own_and_flags_beat_it():
    write("evals/local.py", "def reverse(text):\n    return text[::-1]\ndef short(actual):\n    return len(actual) < 3")
    write(
        "evals/suite.yaml",
        "agent: local.py:reverse\nscorer: local:short\nrepeats: 2\nmin-pass-rate: 0.5\ncases: ../cases.csv",
    )
    done = proctor("run", "evals/suite.yaml", "--repeats", 3)
    assert (done.returncode, load_run("latest").passed, load_run("latest").attempts) == (0, 2, 9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "none.csv"], "no such file"),
        (["run", "cases.csv"], "No agent is named"),
        (["run", "cases.csv", "--agent", "agent.py"], "module:name or file.py:name"),
        (["run", "cases.csv", "--agent", "agent.py:agnet"], "Did you mean 'agent'"),
        (["run", "cases.csv", "--agent", "nowhere:agent"], "No module named 'nowhere'"),
        (["run", "cases.csv", "--agent", "broken.py:agent"], "broken.py, line 2"),
        (["run", "typo.yaml"], "typo.yaml: Unknown setting 'timout'. Did you mean 'timeout'?"),
        (["run", "empty.csv", "--agent", "agent.py:agent"], "holds no cases"),
        ([*RUN, "--scorer", "exat"], "Did you mean 'exact'"),
        ([*RUN, "--scorer", '{"fuzzy": {"threshold": 2}}'], "threshold must be a number from 0 to 1"),
        ([*RUN, "--scorer", "numeric"], "Case 'hi'"),
        ([*RUN, "--min-pass-rate", 80], "min_pass_rate cannot be 80"),
        ([*RUN, "--timeout", -1], "timeout cannot be -1"),
        ([*RUN, "-j", "many"], "Invalid value for"),
        ([*RUN, "--category", "shrot"], "Did you mean 'short'"),
        ([*RUN, "-k", "zzz"], "No case has 'zzz'"),
        ([*RUN, "--field", "input"], "FIELD=COLUMN"),
        ([*RUN, "--baseline", "cases.csv"], "not a baseline"),
        ([*RUN, "--record", "a", "--replay", "b"], "exclude each other"),
        ([*RUN, "--replay", "none.db"], "no recording"),
        ([*RUN, "--out", "agent.py/run"], "Cannot write the run folder"),
        ([*RUN, "--agent", "a=x.py:one", "--agent", "a=x.py:two"], "two variants are called a"),
        ([*RUN, "--timeout", 1, "--timeout", 2], "'--timeout': it takes one value"),
        ([*RUN, "--field", "input=id", "--field", "input=category"], "input is given two columns"),
        ([*RUN, "-k", "hi", "-k", "zzz"], "No case has 'zzz'"),
        ([*RUN, "--max-cost-growth", 0.1], "needs a baseline"),
        (["run", "cases.csv", "--agent", "openai:gpt-4o-mini"], "Cannot create the agent openai:gpt-4o-mini"),
        (["report", "-o", "report.pdf"], "No report format has the suffix of report.pdf"),
        (["report", "latest"], "No run has been made"),
        (["resume", "nowhere"], "not a run folder"),
    ],
)
def test_a_mistake_gets_one_message_before_any_agent_call(arguments, message):
    write("broken.py", "import os\nos.environ['UNSET_SETTING']")
    write("typo.yaml", "timout: 3\ncases: cases.csv")
    write("empty.csv", "input,expected\n")
    done = proctor(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("Error:") > 0) == (2, "", True)
    assert message in done.stderr
    assert not Path("called").exists()
    assert not Path(".proctor").exists()


def test_zero_and_an_empty_mapping_count_as_given():
    context = app.commands["run"].make_context("run", ["--configurable", "{}", "--processes", "0"])
    assert given(context.params) == {"configurable": {}, "processes": 0}


def test_a_console_that_cannot_show_the_text():
    environment = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = proctor(*RUN, env=environment)
    assert (done.returncode, load_run("latest").case_results[2].actual_output) == (1, "北京")
    assert "\\u5317\\u4eac" in done.stdout


def test_report_formats():
    proctor(*RUN)
    assert proctor("report", "-o", "out/page.html").returncode == 0
    assert Path("out/page.html").read_text(encoding="utf-8").lower().lstrip().startswith("<!doctype html")
    assert proctor("report", "latest", "--format", "junit").stdout.startswith("<?xml")
    assert "Choose from: text, json" in proctor("report", "--format", "pdf").stderr


def test_a_closed_pipe_ends_quietly():
    proctor(*RUN)
    with subprocess.Popen(
        [*PROCTOR, "report", "--format", "html"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()


def in_a_terminal(**environment):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    with (
        subprocess.Popen([*PROCTOR, *RUN], stdout=theirs, stderr=theirs, env=environment),
        open(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        shown = b""
        try:
            while chunk := screen.read(4096):
                shown += chunk
        except OSError:  # How Linux reports that the other end has closed.
            pass
    return shown.decode()


def test_a_terminal_gets_a_progress_bar_and_colour_unless_it_says_no():
    shown, plain = in_a_terminal(), in_a_terminal(NO_COLOR="1", COLUMNS="40")
    assert "3/3" in shown
    assert "\x1b[1;32mPASS" in shown
    report = plain[plain.index("hi  ") : plain.index("Stored in")]
    assert "\x1b" not in report
    assert max(map(len, report.splitlines())) <= 40


@pytest.mark.parametrize("command", app.commands)
def test_every_command_has_help_with_an_example(command):
    assert f"Example:\n    proctor {command}" in proctor(command, "--help").stdout
