"""A data file that decides a verdict is part of what two runs must share."""

import json
import shutil
import subprocess
import sys

import pytest

from proctor import EvalHarness, TestCase, compare, load_run

from support import proctor, write

CHECKS = """
import json, os
from pathlib import Path

with open("limit.json") as file:
    LIMIT = json.load(file)

def at_import(actual): return len(actual) < LIMIT
def in_call(actual): return len(actual) < json.loads((Path(__file__).parent / "limit.json").read_text())
def shop(): return {"limit": LIMIT}
def anything(actual): return True

def agent(text): return text * int(Path("prompt.txt").read_text())

NOTES = Path("notes.txt")
def writer(text): return NOTES.write_text(os.environ["NOTE"]) and text
def has_notes(actual): return bool(NOTES.read_text())
"""


@pytest.fixture(autouse=True)
def project(in_scratch_folder):
    write("graded.py", CHECKS)
    write("cases.csv", "id,input\na,one\nb,two\n")
    write("limit.json", "5")
    write("prompt.txt", "1")


def run(scorer, *options, agent="agent"):
    return proctor("run", "cases.csv", "--agent", f"graded.py:{agent}", "--scorer", f"graded.py:{scorer}", *options)


@pytest.mark.parametrize("scorer", ["at_import", "in_call"])
def test_a_looser_file_does_not_hide_a_broken_agent(scorer):
    assert run(scorer, "--out", "base").returncode == 0
    load_run("base").save_baseline("base.json")
    write("prompt.txt", "9")
    assert run(scorer, "--baseline", "base.json").returncode == 1
    write("limit.json", "500")
    assert run(scorer, "--baseline", "base.json", "--out", "new").returncode == 3
    assert "limit.json, which a scorer" in load_run("new").comparison.explanation


def test_the_agents_own_file_and_another_folder_are_no_change(monkeypatch, tmp_path_factory):
    run("at_import", "--out", "base")
    monkeypatch.chdir(shutil.copytree(".", tmp_path_factory.mktemp("moved") / "project"))
    write("prompt.txt", "01")
    assert run("at_import", "--baseline", "base").returncode == 0
    write("limit.json", "500")
    assert run("at_import", "--baseline", "base").returncode == 3


def test_a_file_that_the_agent_writes_for_the_scorer_is_no_change(monkeypatch):
    for out, note in {"first": "one", "base": "one", "other": "two", "new": "two"}.items():
        monkeypatch.setenv("NOTE", note)
        assert run("has_notes", "--out", out, agent="writer").returncode == 0
    assert compare("base", "new").verdict == "unchanged"


def test_a_fixtures_file_is_compared_also_after_a_rescore():
    for out, limit in {"base": "5", "new": "500"}.items():
        write("limit.json", limit)
        write("cases.csv", "id,input\na,one\n")  # One case, so that the starting states are not compared.
        assert run("anything", "--fixture", "graded.py:shop", "--out", out).returncode == 0
    assert proctor("rescore", "new", "--out", "again").returncode == 0
    assert proctor("rescore", "base", "--out", "old").returncode == 0
    for pair in [("base", "new"), ("base", "again"), ("old", "new")]:
        assert compare(*pair).verdict == "inconclusive"


def test_the_file_of_a_cases_own_scorer_is_compared_in_a_run_with_no_folder():
    cases = [TestCase("a", "one", "one", scorers=["graded.py:in_call"])]
    base = EvalHarness(str).run_suite(cases)
    assert EvalHarness(str).run_suite(cases, baseline=base).comparison.verdict == "unchanged"
    write("limit.json", "500")
    assert EvalHarness(str).run_suite(cases, baseline=base).comparison.verdict == "inconclusive"


def test_pytest_compares_it():
    run("in_call", "--out", "base")
    suite = {"agent": "graded.py:agent", "cases": "cases.csv", "scorers": ["graded.py:in_call"]}
    write("eval_graded.yaml", json.dumps(suite))
    for limit, verdict in [("5", "unchanged"), ("500", "inconclusive")]:
        write("limit.json", limit)
        subprocess.run([sys.executable, "-m", "pytest", "eval_graded.yaml"], check=True, capture_output=True)
        assert compare("base", "latest").verdict == verdict
