"""A run with `push` opens its experiment first, and sends results as they finish."""

import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from proctor import EvalHarness, ProctorError, TestCase, load_run
from proctor.langsmith import live

from support import ROOT, write
from support.langsmith_runs import resume_and_push, run_and_push
from support.langsmith_server import Reading
from support.runs import wait_until

CASES = [TestCase(name, name, name.upper()) for name in "abc"]


@pytest.fixture(autouse=True)
def short_pause(monkeypatch):
    monkeypatch.setattr(live, "PAUSE", 0.005)


def inputs_of(server, experiment):
    return sorted(run["inputs"]["input"] for run in server.runs_of(experiment))


def test_results_arrive_while_the_run_goes_on(server):
    def agent(text):
        [experiment] = server.experiments()
        wait_until(lambda: len(server.runs) == "abc".index(text), 10)
        assert not experiment["end_time"]
        return text.upper()

    report = run_and_push(agent, CASES, out="run")
    [experiment] = server.experiments()
    assert (report.passed, inputs_of(server, experiment)) == (3, ["a", "b", "c"])
    assert load_run("run").experiment_url == report.experiment_url
    assert report.experiment_url.endswith(experiment["id"])
    assert (experiment["extra"]["metadata"]["passed"], bool(experiment["end_time"])) == (3, True)
    assert set(server.received.values()) == {1}
    assert not any("original_start_time" in run["extra"]["metadata"] for run in server.runs.values())

    server.requests.clear()
    assert load_run("run").push() == report.experiment_url
    assert server.writes() == []


@pytest.mark.parametrize("is_named", [True, False])
def test_a_missing_permission_is_named_before_the_first_case(server, is_named):
    if is_named:
        server.denied.add("projects:create")
    else:
        server.fail("POST /sessions", 403)
    called = []
    with pytest.raises(ProctorError, match="lacks the permission projects:create"):
        run_and_push(called.append, CASES, out="run")
    assert (called, Path("run").exists(), server.datasets) == ([], False, {})


@pytest.mark.parametrize("reading", [Reading(), Reading("duplicate", conflict_spoils_batch=False)])
@pytest.mark.parametrize("how", [422, 503, "swallow", "lose reply"])
def test_what_is_lost_on_the_way_is_sent_at_the_end(server, how):
    def agent(text):
        if text == "b":
            wait_until(lambda: server.faults[0].times == 0, 10)
        return text.upper()

    server.fail("multipart", how)
    run_and_push(agent, CASES)
    [experiment] = server.experiments()
    assert inputs_of(server, experiment) == ["a", "b", "c"]
    assert len([item for item in server.feedback_of(experiment) if item["run_id"]]) == 6


@pytest.mark.parametrize("how", [403, "swallow"])
def test_a_failed_push_keeps_the_run_and_leaves_no_empty_experiment(server, how):
    server.fail("multipart", how, times=1000)
    with pytest.raises(ProctorError, match="did not complete"):
        run_and_push(str.upper, CASES, out="run")
    assert (load_run("run").passed, server.experiments()) == (3, [])
    server.faults.clear()
    load_run("run").push()
    assert [inputs_of(server, experiment) for experiment in server.experiments()] == [["a", "b", "c"]]


def test_a_folder_that_cannot_be_made_leaves_no_experiment(server):
    write("file", "")
    with pytest.raises(ProctorError, match="Cannot write"):
        run_and_push(str.upper, CASES, out="file/run")
    assert server.experiments() == []


def test_confirmations_are_not_sent(server):
    baseline = EvalHarness(str.upper).run_suite(CASES)
    report = run_and_push(lambda text: text.upper().strip("A"), CASES, baseline=baseline)
    assert report.confirmations
    assert [inputs_of(server, experiment) for experiment in server.experiments()] == [["a", "b", "c"]]


class TestResume:
    @pytest.fixture(autouse=True)
    def stopped_run(self, server):
        def agent(text):
            assert text != "b"
            return text.upper()

        run_and_push(agent, CASES, fail_fast=True, out="run")
        assert [inputs_of(server, experiment) for experiment in server.experiments()] == [["a", "b"]]

    def test_it_goes_on_in_the_same_experiment(self, server):
        resume_and_push(str.upper, CASES, "run")
        [experiment] = server.experiments()
        assert (inputs_of(server, experiment), bool(experiment["end_time"])) == (["a", "b", "c"], True)
        assert set(server.received.values()) == {1}
        resume_and_push(str.upper, CASES, "run")
        assert server.experiments() == [experiment]

    def test_a_retry_never_stands_beside_the_attempt_that_it_replaces(self, server):
        report = resume_and_push(str.upper, CASES, "run", retry_errors=True)
        assert [inputs_of(server, experiment) for experiment in server.experiments()] == [["a", "b"], ["a", "b", "c"]]
        assert report.experiment_url.endswith(server.experiments()[1]["id"])


@pytest.mark.parametrize(("stop_at", "sent"), [("a", []), ("c", [["a", "b"]])])
def test_ctrl_c_sends_what_has_finished_and_leaves_nothing_empty(server, stop_at, sent):
    script = f"""
        import os, signal, time
        from proctor import TestCase
        from support.langsmith_runs import run_and_push

        def agent(text):
            if text == "{stop_at}":
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(60)
            return text

        try:
            run_and_push(agent, [TestCase(name, name, name) for name in "abc"], out="run")
        except KeyboardInterrupt:
            os._exit(130)
    """
    script = f"import sys; sys.path.append({str(ROOT / 'tests')!r})\n{dedent(script)}"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 130
    assert [inputs_of(server, experiment) for experiment in server.experiments()] == sent


class TestUnderPytest:
    @pytest.fixture(autouse=True)
    def project(self):
        write("qa.jsonl", "\n".join(f'{{"id": "{name}", "input": "{name}", "expected": "ok"}}' for name in "abc"))
        write("qa.eval.yaml", "agent: app.py:agent\nname: qa\ncases: qa.jsonl\npush: true\n")
        write("app.py", "def agent(text):\n    open('called', 'w').close()\n    return 'ok'")

    def pytest(self):
        return subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True)

    def test_a_missing_permission_is_found_before_the_first_case(self, server):
        server.denied.add("projects:create")
        assert "lacks the permission projects:create" in self.pytest().stdout
        assert not Path("called").exists()

    def test_a_refused_dataset_costs_no_result(self, server, client):
        client.create_dataset("qa")
        done = self.pytest()
        assert (done.returncode, "--extend-dataset" in done.stdout) == (1, True)
        assert (load_run("latest").passed, server.experiments()) == (3, [])
