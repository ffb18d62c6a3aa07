import json
from pathlib import Path

import pytest

from proctor import ProctorError, TestCase, load_ranking, load_run, rescore
from proctor.config.loading import load_suite
from proctor.config.nearby import find_suite
from proctor.config.suite import Suite
from proctor.runs.failed import cases_not_passed
from proctor.runs.lifecycle import Run
from proctor.runs.resume import ResumedRun
from proctor.store.folder import RunFolder, new_folder

from support import proctor, write

CASES = "".join(f"- {{id: {name}, input: {name}, expected: {name.upper()}}}\n" for name in "abcd")


@pytest.fixture(autouse=True)
def project(in_scratch_folder):
    write("suite.yaml", f"agent: agent.py:agent\nprocesses: 0\ncases:\n{CASES}")


def run(broken="", **settings):
    suite, cases = load_suite("suite.yaml", Suite.parse(settings, "test"))
    suite = suite.replace(agent=lambda text: "?" if text in broken else text.upper())
    return Run(suite, cases, out=new_folder("suite")).execute()


def taken(**settings):
    suite, cases = load_suite("suite.yaml", Suite.parse(settings, "test"))
    return "".join(case.case_id for case in cases_not_passed(suite.replace(agent=None), cases))


def test_each_rerun_takes_what_still_fails_and_none_stands_for_the_suite(cli):
    def command(broken, *args):
        write("agent.py", f"def agent(text): return '?' if text in {broken!r} else text.upper()")
        done = proctor("run", *args, "--json")
        return done.returncode, json.loads(done.stdout)

    def ids(report):
        return "".join(result["case_id"] for result in report["case_results"])

    write("suite.yaml", f"min_pass_rate: 0.5\n{Path('suite.yaml').read_text()}")
    code, whole = command("bc")
    assert code == 0
    code, report = command("c", "--failed")
    assert (code, ids(report)) == (1, "bc")  # Half of a part does not meet the suite's floor.
    code, report = command("", "--failed")
    assert (code, ids(report)) == (0, "c")
    assert "1 of 1 case passed; --failed left out 3 other cases" in str(load_run("latest"))
    code, report = command("", "--failed")
    assert (code, ids(report)) == (0, "")

    with pytest.raises(ProctorError, match="made with --failed"):
        cli("baseline", "latest")
    part = load_run("latest").path
    with pytest.raises(
        ProctorError, match="made with --failed"
    ):  # Its cases were chosen because the other failed them.
        load_ranking(whole["path"], part)
    assert rescore(part, cases=[TestCase(name, name, name.upper()) for name in "abcd"]).run.left_out == 3
    Path(part, "results.jsonl").write_text("")
    assert proctor("resume", "latest").returncode == 0

    assert command("", "--baseline", "latest")[1]["comparison"]["baseline"] == whole["path"]
    listed = json.loads(cli("runs", "--json").stdout)
    assert [(each["scope"], each["trend"]) for each in listed] == [
        ("whole", 0.5),
        ("part", None),
        ("part", None),
        ("whole", None),
    ]


def test_it_needs_a_scored_run_of_this_suite():
    run(collect=True)
    run(name="another")
    with pytest.raises(ProctorError, match="needs a scored run"):
        taken()


def test_new_edited_and_unreached_cases_are_taken():
    run()
    assert taken() == ""
    edited = Path("suite.yaml").read_text().replace("expected: A", "expected: other")
    write("suite.yaml", edited + "- {id: e, input: e, expected: E}\n")
    assert taken() == "ae"
    assert run(fail_fast=True).partial
    assert taken() == "abcde"


def test_a_run_of_some_cases_speaks_for_those_alone():
    run("ab")
    run("c", match=["a", "c"])
    assert taken() == "bc"
    assert taken(match=["b", "d"]) == "b"


def test_a_pass_under_other_scorers_mends_nothing():
    report = run("a")
    assert run("a", match="a", scorer={"regex": {"pattern": "[?]"}}).passed == 1
    assert rescore(report.path, lambda actual: True, out=new_folder("suite")).passed == 4
    assert taken() == "a"


@pytest.mark.parametrize("change", [{"agent": "other.py:agent"}, {"scorer": "regex"}, {"timeout": 1}])
def test_passes_of_another_agent_or_under_other_checks_are_not_taken_on_trust(change):
    write("agent.py", "def agent(text): return '?' if text == 'b' else text.upper()")
    Run(*load_suite("suite.yaml", Suite()), out=new_folder("suite")).execute()
    assert len(cases_not_passed(*load_suite("suite.yaml", Suite.parse({"timeout": 60}, "test")))) == 1
    with pytest.raises(ProctorError, match=f"had another {next(iter(change))}"):
        cases_not_passed(*load_suite("suite.yaml", Suite.parse(change, "test")))


def test_a_pass_that_rests_on_harmless_is_not_mixed_with_results_that_do_not():
    def declaring(*names):
        return load_suite("suite.yaml", Suite.parse({"harmless": names}, "test"))

    write("agent.py", "def agent(text): return '?' if text == 'b' else text.upper()")
    report = Run(*declaring("docker"), out=new_folder("suite")).execute()
    assert len(cases_not_passed(*declaring("docker", "make"))) == 1
    with pytest.raises(ProctorError, match="had another harmless"):
        cases_not_passed(*declaring())
    with pytest.raises(ProctorError, match="since it began: the setting harmless"):
        ResumedRun(RunFolder.open(report.path), *declaring()).execute()


def test_a_rescore_with_nothing_to_check_is_refused():
    write("suite.yaml", "processes: 0\ncases: [{input: a}]")
    with pytest.raises(ProctorError, match="Give the rescore --cases"):
        rescore(run(collect=True).path, out="again")
    assert not Path("again").exists()


def test_the_one_suite_nearby():
    write("baseline.json", '{"cases": []}')
    write("cases.yaml", "cases: []")
    write("evals/smoke.yaml", "agent: a:b\ncases: ../cases.yaml")
    assert find_suite() == "suite.yaml"
    Path("suite.yaml").unlink()
    assert Path(find_suite()) == Path("evals/smoke.yaml")
    write("evals/full.suite.json", "{}")
    with pytest.raises(ProctorError, match=r"several suites.*full.suite.json.*smoke.yaml"):
        find_suite()
