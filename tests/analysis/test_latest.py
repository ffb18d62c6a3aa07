"""Which run `latest` names, as a baseline and elsewhere."""

import os
import shutil
from pathlib import Path

import pytest

from proctor import EvalHarness, ProctorError, load_run
from proctor.runs import last_good

from support import proctor, write
from support.runs import run_json, write_cases

GOOD, BAD = "agent.py:agent", "agent.py:worse"


@pytest.fixture(autouse=True)
def files():
    write("agent.py", "def agent(n):\n    return n\ndef worse(n):\n    return max(n, 1)")
    write_cases(4)


def run(agent, *options, file="cases.jsonl"):
    return run_json("--processes", 0, *options, agent=agent, file=file)


def gated(agent, *options):
    """The exit code, and the run that was taken for the baseline."""
    code, report = run(agent, "--baseline", "latest", *options)
    return code, report["comparison"]["baseline"]


def test_a_run_that_regressed_does_not_become_the_baseline():
    run(GOOD, "--out", "good")
    assert gated(BAD) == gated(BAD, "--out", "again") == (1, "good")
    assert load_run("latest").path == "again"
    assert all("good" in load_run("latest").render(format) for format in ("text", "markdown", "html"))
    assert gated(GOOD, "--out", "mended") == (0, "good")
    assert gated(BAD) == (1, "mended")


def test_a_failure_that_was_not_excused_is_not_known_the_second_time():
    run(GOOD, "--out", "good")
    with open("cases.jsonl", "a") as file:
        file.write('{"id": "new", "input": 1, "expected": 2}\n')
    assert gated(GOOD) == gated(GOOD) == (1, "good")
    run(GOOD, "--out", "accepted")
    assert gated(GOOD) == (0, "accepted")


def test_only_a_whole_run_of_this_suite_counts():
    run(GOOD, "--out", "good")
    run(BAD, "-k", "c0")
    run(BAD, "--category", "default")
    run(BAD, "--fail-fast")
    run(BAD, file=write_cases(4, "other.jsonl"))
    run(GOOD, "--out", "deleted")
    shutil.rmtree("deleted")
    assert proctor("rescore", "good", "--scorer", "numeric").returncode == 0
    assert gated(BAD, "-k", "c0") == (1, "good")
    assert run(BAD, "--baseline", "latest", file=os.path.abspath("cases.jsonl"))[1]["comparison"]["baseline"] == "good"


def test_a_suite_that_selects_its_own_cases_has_a_baseline():
    write("suite.yaml", "{cases: cases.jsonl, match: [c0, c1]}")
    run(GOOD, file="suite.yaml")
    assert run(BAD, "--baseline", "latest", file="suite.yaml")[0] == 1


def test_with_no_such_run_it_says_what_to_do():
    run(GOOD, "-k", "c0")
    done = proctor("run", "cases.jsonl", "--agent", GOOD, "--baseline", "latest")
    assert done.returncode == 2 and "Run it once without a baseline" in done.stderr


def test_in_python_the_suite_is_told_by_its_cases_and_a_bad_run_is_read_once(monkeypatch):
    run(GOOD, "--out", "good")
    gated(BAD, "--out", "bad")
    run(GOOD, file=write("other.csv", "id,input,expected\nc0,a,a"))
    cases = load_run("good").cases
    read = []
    monkeypatch.setattr(last_good, "load_run", lambda path: read.append(str(path)) or load_run(path))
    for _ in range(2):
        assert EvalHarness(int).run_suite(cases, baseline="latest").comparison.baseline == "good"
    assert read == ["bad", "good", "good"]


def test_a_folder_with_no_history_still_gives_its_runs():
    run(GOOD, "--out", "good")
    os.remove(".proctor/history.jsonl")
    assert gated(BAD) == gated(BAD) == (1, "good")


def test_a_run_that_did_not_start_hides_the_one_before():
    assert proctor("run", "cases.jsonl", "--agent", "agent.py:gone").returncode == 2
    assert not Path(".proctor").exists()

    run(GOOD, "--out", "good")
    assert proctor("run", "cases.jsonl", "--agent", "agent.py:gone").returncode == 2
    done = proctor("report", "--format", "markdown")
    assert (done.returncode, done.stdout) == (2, "")
    assert "did not start" in done.stderr and "good" in done.stderr
    with pytest.raises(ProctorError, match="did not start"):
        load_run("latest")

    assert gated(GOOD) == (0, "good")
    assert load_run("latest").exit_code == 0
    assert proctor("run", "cases.jsonl", "--no-such-flag").returncode == 2
    assert "did not start" in proctor("report").stderr
