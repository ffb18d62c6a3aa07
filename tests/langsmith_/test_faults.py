"""Whatever goes wrong, and whichever way the open questions are answered, everything arrives exactly once."""

import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import msgspec
import pytest

from proctor import EvalHarness, ProctorError, TestCase, load_run
from proctor.langsmith import connection, experiment, push, readback, sender
from proctor.model.trace import ToolCall, Trace

from support import PROCTOR, proctor, write
from support.langsmith_server import Reading

# Between them, these hold every answer to every question, and each kind of resent feedback beside both kinds of batch.
READINGS = {
    "conflict": Reading(closed_is_final=True, counts_batch_items=True),
    "conflict, partial": Reading(conflict_spoils_batch=False, has_feedback_stats=False),
    "overwrite": Reading("overwrite", drops_early_feedback=True),
    "overwrite, partial": Reading("overwrite", conflict_spoils_batch=False, closed_is_final=True),
    "duplicate": Reading("duplicate", delete_takes_all_copies=False),
    "duplicate, partial": Reading("duplicate", conflict_spoils_batch=False),
}
OLDER_SERVERS = {"uncompressed": Reading(compresses=False, counts_batch_items=True), "no info": Reading(has_info=False)}
WRITES = ["POST /datasets", "POST .*/examples", "POST /sessions", "multipart", "POST /feedback", "PATCH /sessions"]
READS = ["GET /datasets", "GET /examples", "GET /feedback"]
FAULTS = {
    "429": [(request, 429, 5) for request in [*WRITES, *READS, "query"]],
    "5xx": [("multipart", 500, 13), *((request, 503, 5) for request in [*WRITES, *READS, "query"])],
    "dropped": [("multipart", "drop", 13), *((request, "drop", 5) for request in WRITES + READS)],
    "lost reply": [(request, "lose reply", 1) for request in WRITES + READS],
    "swallowed": [("multipart", "swallow", 1), ("POST /feedback", "swallow", 1)],
}
ATTEMPTS = 30


def under(readings):
    return pytest.mark.parametrize("reading", readings.values(), ids=readings)


@pytest.fixture
def report(monkeypatch):
    """Three requests' worth: each attempt has a child run and two scores."""
    monkeypatch.setattr(experiment, "LARGE_REQUEST", connection.RequestSize(50, 10**6))
    report = EvalHarness(str.upper).run_suite([TestCase(f"c{n}", "a", "A") for n in range(ATTEMPTS)])
    trace = Trace((ToolCall(name="search"),))
    report.case_results = [msgspec.structs.replace(result, trace=trace) for result in report.case_results]
    return report


def assert_exactly_once(server, attempts=ATTEMPTS, runs_each=2):
    [project] = server.experiments()
    feedback = Counter((item["run_id"], item["key"]) for item in server.feedback_of(project))
    roots = server.runs_of(project, roots=True)
    wanted = [(run["id"], key) for run in roots for key in ("exact", "passed")[bool(run.get("error")) :]]
    wanted += [(None, key) for key in ("pass_rate", "avg_correctness", "pass_rate:default")]
    assert feedback == Counter(wanted)
    assert sorted(run["reference_example_id"] for run in roots) == sorted(e["id"] for e in server.examples())
    assert (len(roots), len(server.runs), len(server.datasets)) == (attempts, attempts * runs_each, 1)
    assert project["end_time"]


@under(READINGS)
@pytest.mark.parametrize("faults", FAULTS.values(), ids=FAULTS)
def test_one_or_two_pushes_ride_out(server, client, report, faults, monkeypatch):
    monkeypatch.setattr(connection, "WRITE_TIMEOUT", 0.1)
    for fault in faults:
        server.fail(*fault)
    with suppress(ProctorError):
        push(report, client=client)
    if not report.experiment_url:
        push(report, client=client)
    assert_exactly_once(server)
    assert all(fault.times == 0 for fault in server.faults)


@under({"conflict": READINGS["conflict"]})
@pytest.mark.parametrize("faults", FAULTS.values(), ids=FAULTS)
def test_so_does_a_masked_push_through_the_sdks_queue(server, report, faults, monkeypatch):
    test_one_or_two_pushes_ride_out(server, server.client(hide_inputs=True), report, faults, monkeypatch)


@under(OLDER_SERVERS)
def test_older_servers(server, client, report):
    server.fail("POST /runs", "lose reply")
    push(report, client=client)
    assert_exactly_once(server)


def test_a_read_back_that_is_cut_off(server, client, report, monkeypatch):
    monkeypatch.setattr(connection, "WRITE_TIMEOUT", 5.0)
    server.fail("query", "drop", times=3)
    push(report, client=client)
    assert_exactly_once(server)


@under({"counts items": READINGS["conflict"]})
def test_large_requests_are_given_up_when_refused(server):
    EvalHarness(str.upper).run_suite([TestCase(f"c{n}", "a", "A") for n in range(100)]).push()
    assert [refusal[1] for refusal in server.refusals] == [422]
    assert_exactly_once(server, 100, runs_each=1)


def test_a_client_without_a_queue(server, report):
    server.fail("POST /runs$", 503, times=4, after=7)
    push(report, client=server.client(auto_batch_tracing=False, hide_inputs=True))
    assert_exactly_once(server)


@under(READINGS)
@pytest.mark.parametrize("lag", [0.1, 0.5], ids=["within patience", "beyond it"])
def test_delayed_reads(server, client, report, lag, monkeypatch):
    monkeypatch.setattr(connection, "WRITE_TIMEOUT", 2.0 if lag < 0.2 else 0.3)
    server.lag = lag
    if lag < 0.2:
        push(report, client=client)
        assert set(server.received.values()) == {1}
    else:
        with suppress(ProctorError):  # It may run out of patience, and then a second push has to finish the job.
            push(report, client=client)
        time.sleep(lag)
    server.lag = 0
    push(report, client=client)
    assert_exactly_once(server)


@under(READINGS)
def test_a_kill_midway(server, monkeypatch):
    EvalHarness(str.upper).run_suite([TestCase(f"c{n}", "a", "A") for n in range(400)], out="run")
    killed = threading.Event()

    def kill_once_runs_arrive():
        if server.runs:
            process.kill()
            process.wait()
            killed.set()

    server.fail("multipart", kill_once_runs_arrive, times=1000)
    process = subprocess.Popen([*PROCTOR, "push", "run"])
    assert killed.wait(60)
    assert server.runs
    assert not server.experiments()[0]["end_time"]
    assert load_run("run").experiment_url is None

    server.faults.clear()
    server.lag = 0.1
    monkeypatch.setattr(connection, "WRITE_TIMEOUT", 0.3)
    push(load_run("run"))
    assert_exactly_once(server, 400, runs_each=1)


@pytest.mark.parametrize(("how", "why"), [("swallow", "does not show them"), (429, "usage limit"), (403, "role")])
def test_what_did_not_arrive_is_named_and_only_that_is_sent_again(server, client, report, how, why, caplog):
    server.fail("multipart", how, times=1000, after=1)
    with pytest.raises(ProctorError, match=rf"\d+ runs and \d+ scores are missing \(case 'c\d+'.*{why}"):
        push(report, client=client)
    assert (report.experiment_url, server.experiments()[0]["end_time"], caplog.text) == (None, None, "")

    server.faults.clear()
    push(report, client=client)
    assert_exactly_once(server)
    assert set(server.received.values()) == {1}


def test_a_push_that_failed_long_ago_is_not_waited_for(server, client):
    report = EvalHarness(str.upper).run_suite([TestCase("a", "a", "A")], out="run")
    server.fail("POST /feedback", 422, times=1000)
    with pytest.raises(ProctorError):
        push(report, client=client)
    server.faults.clear()
    time.sleep(connection.WRITE_TIMEOUT)
    server.requests.clear()
    push(report, client=client)
    assert sum("query" in sent.line for sent in server.requests) == 2  # one before sending, one after


def test_a_broken_push_is_finished_days_later(server, client, report, monkeypatch):
    server.fail("multipart", 422, times=1000, after=1)
    with pytest.raises(ProctorError):
        push(report, client=client)

    class Later(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + server.skew

    server.skew = timedelta(days=3)
    server.faults.clear()
    for module in (experiment, readback, sender):
        monkeypatch.setattr(module, "datetime", Later)
    push(report, client=client)
    assert_exactly_once(server)


@under({"closed is final": READINGS["conflict"]})
class TestResume:
    @pytest.fixture(autouse=True)
    def stopped_run(self):
        write("qa.jsonl", "\n".join(f'{{"id": "{n}", "input": "{n}", "expected": "ok"}}' for n in range(3)))
        agent = """
            from pathlib import Path

            def agent(text):
                if text == "1" and not Path("mended").exists():
                    raise RuntimeError("down")
                return "ok"
        """
        write("app.py", agent)
        proctor("run", "qa.jsonl", "--agent", "app.py:agent", "--fail-fast", "--out", "run")
        Path("mended").touch()

    def test_a_partial_run_is_completed_in_the_same_experiment(self, server):
        url = push(load_run("run"))
        [project] = server.experiments()
        assert (len(server.runs), project["end_time"], project["extra"]["metadata"]["missing_attempts"]) == (2, None, 1)
        proctor("resume", "run")
        assert push(load_run("run")) == url
        assert_exactly_once(server, 3, runs_each=1)
        assert [item["score"] for item in server.feedback_of(project) if item["key"] == "pass_rate"] == [0.6667]

    def test_a_retried_attempt_makes_a_new_experiment(self, server):
        url = push(load_run("run"))
        proctor("resume", "run", "--retry-errors")
        assert push(load_run("run")) != url
        old, new = server.experiments()
        assert [len(server.runs_of(old)), len(server.runs_of(new))] == [2, 3]
        assert not any(run.get("error") for run in server.runs_of(new))
        assert push(load_run("run")).endswith(new["id"])
