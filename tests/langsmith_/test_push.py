"""What a pushed experiment holds."""

import asyncio
import json
import os
import time
import uuid
from datetime import timedelta
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from langsmith import Client

from proctor import AgentOutput, EvalHarness, ProctorError, Score, TestCase, load_run
from proctor.langsmith import check_access, push
from proctor.langsmith.upload import AttemptUpload, derived_id, feedback_key
from proctor.model.result import CaseResult
from proctor.testing import ScriptedChatModel, tool_call

from support import proctor, write
from support.langsmith_server import TENANT, Reading, moment

CASES = [TestCase("a", "a", "A", category="easy"), TestCase("b", "b", "wrong", category="hard")]


def upper(text):
    return text.upper()


def get_order(order_id: int) -> str:
    """Look up an order."""
    return "arrives Friday"


def order_agent():
    model = ScriptedChatModel([tool_call("get_order", order_id=881), "Friday"], usage=(100, 20))
    return create_agent(model, [get_order])


def only_experiment(server):
    [experiment] = server.experiments()
    return experiment


def roots(server):
    return {run["extra"]["metadata"]["case_id"]: run for run in server.runs.values() if not run.get("parent_run_id")}


def scores(server, run=None):
    feedback = server.feedback_of(only_experiment(server))
    return {item["key"]: item for item in feedback if item["run_id"] == (run and run["id"])}


def test_an_experiment_as_a_langsmith_user_expects_it(server):
    report = EvalHarness(upper, repeats=2).run_suite(CASES, out="run")
    url = report.push(dataset="letters", experiment="nightly")

    experiment, [dataset] = only_experiment(server), server.datasets.values()
    assert (dataset["name"], experiment["name"]) == ("letters", "nightly")
    assert url.endswith(f"/o/{TENANT}/datasets/{dataset['id']}/compare?selectedSessions={experiment['id']}")
    assert url == report.experiment_url == load_run("run").experiment_url
    assert experiment["end_time"]
    assert (experiment["num_examples"], experiment["num_repetitions"]) == (2, 2)

    examples = {example["id"]: example for example in server.examples()}
    rows = [
        (examples[run["reference_example_id"]]["outputs"], run["inputs"], run["outputs"])
        for run in server.runs_of(experiment)
    ]
    assert sorted(rows, key=str) == [
        *[({"output": "A"}, {"input": "a"}, {"output": "A"})] * 2,
        *[({"output": "wrong"}, {"input": "b"}, {"output": "B"})] * 2,
    ]
    failed = scores(server, roots(server)["b"])
    assert {key: item["score"] for key, item in failed.items()} == {"exact": 0, "passed": 0}
    assert failed["exact"]["comment"] == report.case_results[2].scores["exact"].reason != ""

    assert {key: item["score"] for key, item in scores(server).items()} == {
        "pass_rate": 0.5,
        "avg_correctness": 0.5,
        "pass@2": 0.5,
        "pass^2": 0.5,
        "pass_rate:easy": 1,
        "pass_rate:hard": 0,
    }
    metadata = experiment["extra"]["metadata"]
    assert {row["category"]: row["passed"] for row in metadata["categories"]} == {"easy": 1, "hard": 0}
    assert not {"total_tokens", "total_cost_usd", "avg_steps"} & metadata.keys()  # unknown, so not 0
    assert server.refusals == []


def test_model_and_tool_calls_are_child_runs(server):
    case = TestCase("eta", "Where is order 881?", "Friday", max_steps=6, baseline_steps=2)
    EvalHarness(order_agent(), pricing={"input": 0.01, "output": 0.05}).run_suite([case]).push()

    runs = sorted(server.runs.values(), key=lambda run: run["dotted_order"])
    first, tool, second = (run for run in runs if run["run_type"] != "chain")
    assert all(run["parent_run_id"] in server.runs for run in runs[1:])
    assert (tool["name"], tool["inputs"], tool["outputs"]) == (
        "get_order",
        {"order_id": 881},
        {"output": "arrives Friday"},
    )
    assert [message["role"] for message in second["inputs"]["messages"]] == ["user", "assistant", "tool"]
    assert second["outputs"]["choices"][0]["message"]["content"] == "Friday"
    usage = first["extra"]["metadata"]["usage_metadata"]
    assert (usage["input_tokens"], usage["output_tokens"], usage["total_cost"]) == (100, 20, pytest.approx(0.002))
    assert (usage["input_cost"], usage["output_cost"]) == (0.001, 0.001)
    assert first["extra"]["metadata"]["ls_model_name"] == "scripted"
    assert scores(server, runs[0])["efficiency"]["score"] == 0.6667
    assert (scores(server)["total_tokens"]["score"], scores(server)["total_cost_usd"]["score"]) == (240, 0.004)
    assert only_experiment(server)["extra"]["metadata"]["models"] == ["scripted"]


def test_examples_are_kept_in_step_by_case_id_and_never_deleted(server, client):
    EvalHarness(upper).run_suite(CASES).push(dataset="d")
    before = {example["metadata"]["case_id"]: example for example in server.examples()}
    client.update_examples(dataset_name="d", updates=[{"id": before["a"]["id"], "split": "gold"}])
    EvalHarness(upper).run_suite([TestCase("a", "changed"), TestCase("c", "c", "C")]).push(dataset="d")

    after = {example["metadata"]["case_id"]: example for example in server.examples()}
    assert after.keys() == {"a", "b", "c"}
    assert after["b"] == before["b"]
    assert (after["a"]["id"], after["a"]["inputs"], after["a"]["outputs"]) == (
        before["a"]["id"],
        {"input": "changed"},
        {},
    )
    assert after["a"]["metadata"]["dataset_split"] == ["gold"]
    version = server.experiments()[1]["extra"]["metadata"]["dataset_version"]
    assert server.examples(as_of=moment(version)) == server.examples()

    server.requests.clear()
    EvalHarness(upper).run_suite([TestCase("a", "changed"), CASES[1]]).push(dataset="d")
    assert not [line for line in server.writes() if "examples" in line]


@pytest.mark.parametrize("reading", [Reading(), Reading(conflict_spoils_batch=False)])
def test_an_example_deleted_in_langsmith_is_made_again(server, client):
    EvalHarness(upper).run_suite(CASES).push()
    client.delete_example(server.examples()[0]["id"])
    for _ in range(2):
        EvalHarness(upper).run_suite([*CASES, TestCase("c", "c", "C")]).push()
    assert sorted(example["metadata"]["case_id"] for example in server.examples()) == ["a", "b", "c"]


def test_pushing_a_finished_run_again_writes_nothing(server, client):
    url = EvalHarness(upper).run_suite(CASES, out="run").push(dataset="d", experiment="e")
    experiment = only_experiment(server)
    experiment["name"] = "renamed"
    client.create_feedback(roots(server)["a"]["id"], "exact", score=0, session_id=experiment["id"])  # a person's
    client.create_feedback(project_id=experiment["id"], key="pass_rate", score=0.1)
    server.requests.clear()
    assert load_run("run").push() == url
    assert server.writes() == []


def test_two_runs_may_ask_for_one_name(server):
    urls = {EvalHarness(upper).run_suite(CASES).push(experiment="nightly") for _ in range(2)}
    assert len(urls) == 2
    assert [len(server.runs_of(experiment)) for experiment in server.experiments()] == [2, 2]


def test_a_week_old_run(server):
    report = EvalHarness(order_agent()).run_suite([TestCase("eta", "Where?", "Friday")])
    [result] = report.case_results
    report.case_results = [msgspec.structs.replace(result, started_at=time.time() - 7 * 86400, latency_ms=1500.0)]
    push(report)
    root = roots(server)["eta"]
    assert moment(root["end_time"]) - moment(root["start_time"]) == timedelta(seconds=1.5)
    assert (server.now() - moment(root["extra"]["metadata"]["original_start_time"])).days == 7


def test_a_replayed_attempt_shows_no_latency(server):
    cases = [TestCase("eta", "Where?", "Friday")]
    EvalHarness(order_agent(), record="calls").run_suite(cases)
    EvalHarness(order_agent(), replay="calls").run_suite(cases).push()
    assert all(run["start_time"] == run["end_time"] for run in server.runs.values())
    assert roots(server)["eta"]["name"] == "Agent (replayed)"
    assert only_experiment(server)["extra"]["metadata"]["latency_ms"] == {}


def test_awkward_values_arrive(server, setenv):
    setenv(SHOP_TOKEN="hunter2hunter2", LANGSMITH_NOTE="uses hunter2hunter2")
    answers = {
        "odd": {"nan": float("nan"), "big": 10**30, "text": "\ud800 北京", 3: {b"bytes"}},
        "huge": "x" * 26_000_000,
        "secret": "hunter2hunter2",
        "costly": AgentOutput("ok", tokens=3_000_000),
    }

    def passed(actual):
        return {"results": [{"key": "passed", "score": 1}, {"key": "k" * 200, "score": 1}]}

    EvalHarness(answers.get, passed).run_suite([TestCase(name, name, category="c" * 300) for name in answers]).push()
    found = roots(server)
    assert found["odd"]["outputs"] == {"nan": "nan", "big": 10**30, "text": "\\ud800 北京", "3": ["bytes"]}
    assert "too large" in found["huge"]["outputs"]["proctor_omitted"]
    assert sorted(map(len, scores(server, found["odd"]))) == [len("passed"), len("proctor_passed"), 180]
    assert "hunter2" not in server.everything_received()
    assert server.refusals == []


def test_large_runs_are_split_across_requests(server):
    cases = [TestCase(str(n), "q", "a") for n in range(5)]
    EvalHarness(lambda _: "x" * 5_000_000).run_suite(cases).push()
    assert (len(server.runs), server.refusals) == (5, [])


def test_it_works_inside_an_event_loop(server):
    async def notebook_cell():
        return (await EvalHarness(upper).arun_suite(CASES)).push()

    assert asyncio.run(notebook_cell())
    assert len(server.runs) == 2


@pytest.mark.parametrize("own_client", [False, True])
def test_a_sampling_rate_drops_nothing(server, setenv, own_client):
    setenv(LANGSMITH_TRACING_SAMPLING_RATE="0.01")
    client = server.client() if own_client else None
    EvalHarness(upper, repeats=10).run_suite(CASES).push(client=client)
    assert len(server.runs) == 20
    assert not client or client.tracing_sample_rate == 0.01


def test_the_workspace_is_named_in_every_request(server, setenv):
    server.needs_workspace = True
    with pytest.raises(ProctorError, match="LANGSMITH_WORKSPACE_ID"):
        check_access()
    setenv(LANGSMITH_WORKSPACE_ID=TENANT, LANGSMITH_ENDPOINT=f"{server.url}/api/v1")
    EvalHarness(upper).run_suite(CASES).push()
    assert len(server.runs) == 2


def test_an_unreachable_server(nowhere, server):
    with pytest.raises(ProctorError, match="cannot be reached"):
        check_access(server.client(api_url=nowhere))


def test_a_web_page_in_place_of_the_api(server):
    server.fail("", "page", times=9)
    with pytest.raises(ProctorError, match="not its site"):
        check_access()


class TestCommandLine:
    @pytest.fixture(autouse=True)
    def project(self):
        write("qa.jsonl", '{"id": "a", "input": "a", "expected": "A"}\n')
        agent = """
            from pathlib import Path
            from langchain_core.runnables import RunnableLambda
            from openevals.exact import exact_match

            def agent(text):
                Path("called").touch()
                return RunnableLambda(str.upper).invoke(text)
        """
        write("app.py", agent)

    RUN = ("run", "qa.jsonl", "--agent", "app.py:agent", "--scorer", "app.py:exact_match", "--out", "run")

    def test_a_key_and_tracing_are_no_request_to_push(self, server, setenv):
        setenv(LANGSMITH_TRACING="true")
        assert proctor(*self.RUN).returncode == 0
        assert server.requests == []

    def test_ambient_tracing_gives_no_second_trace(self, server, setenv):
        setenv(LANGSMITH_TRACING="true")
        done = proctor(*self.RUN, "--push")
        assert done.returncode == 0
        assert json.loads(Path("run/langsmith.json").read_text())["url"] in done.stdout + done.stderr
        assert len({run["trace_id"] for run in server.runs.values()}) == 1
        assert [dataset["name"] for dataset in server.datasets.values()] == ["qa"]

    @pytest.mark.parametrize("key", ["", "lsv2_wrong_key"])
    def test_bad_credentials_are_found_before_the_agent_runs(self, server, setenv, key):
        setenv(LANGSMITH_API_KEY=key)
        done = proctor(*self.RUN, "--push")
        assert (done.returncode, Path("called").exists()) == (2, False)
        assert "LANGSMITH_API_KEY" in done.stderr

    def test_a_failed_push_exits_with_2_and_keeps_the_run(self, server):
        server.fail("multipart", 422, times=1000)
        done = proctor(*self.RUN, "--push")
        assert done.returncode == 2
        assert "missing (case 'a'" in " ".join(done.stderr.split())
        assert (load_run("run").passed, load_run("run").experiment_url) == (1, None)
        server.faults.clear()
        assert push(load_run("run")) in proctor("push", "run").stdout


@given(st.floats(0, 4e9), st.text())
def test_ids_are_version_7_and_keys_fit(seconds, text):
    assert uuid.UUID(derived_id(seconds, text)).version == 7
    assert 0 < len(feedback_key(text * 40)) <= 180


@given(st.floats(0, 4e9), st.floats(1e9, 4e9), st.floats(-3600, 1e8))
def test_any_start_time_is_moved_into_the_window(started, now, age):
    attempt = AttemptUpload(CaseResult("a", True, 1.0, "", 0, 0, 1.0, None, started_at=started), uuid.uuid4())
    now = moment("1970-01-01") + timedelta(seconds=now)
    opened = now - timedelta(seconds=age)
    start = attempt.start_by(now, opened)
    assert abs(now - start) < timedelta(hours=24)
    assert start >= opened


@pytest.mark.skipif("PROCTOR_LIVE_LANGSMITH_KEY" not in os.environ, reason="PROCTOR_LIVE_LANGSMITH_KEY is not set")
def test_against_the_real_service():
    """Leaves a dataset called proctor-live-test, with one more experiment, in the key's workspace."""
    endpoint = os.environ.get("PROCTOR_LIVE_LANGSMITH_ENDPOINT", "https://api.smith.langchain.com")
    client = Client(endpoint, api_key=os.environ["PROCTOR_LIVE_LANGSMITH_KEY"])
    report = EvalHarness(order_agent(), repeats=2).run_suite([TestCase("eta", "Where?", "Friday", max_steps=4)])
    url = report.push(dataset="proctor-live-test", client=client)
    assert report.push(dataset="proctor-live-test", client=client) == url
    feedback = client.list_feedback(session=url.rpartition("=")[2], level="run")
    assert [item.score for item in feedback if item.key == "passed"] == [1, 1]


def test_a_label_that_an_earlier_release_stored_is_still_a_label(server):
    report = EvalHarness(upper).run_suite(CASES[:1])
    report.case_results[0].scores["tone"] = msgspec.json.decode('{"value": null, "reason": "polite"}', type=Score)
    report.push()
    tone = scores(server, roots(server)["a"])["tone"]
    assert (tone["value"], tone.get("comment")) == ("polite", None)


@pytest.mark.parametrize("fault", ["its runs predate it", "it is too old to query"])
def test_an_open_experiment_that_the_sdk_cannot_load_is_not_continued(server, fault):
    report = EvalHarness(upper, fail_fast=True).run_suite(CASES[::-1], out="run")
    url = report.push()
    old = only_experiment(server)
    if fault == "its runs predate it":
        del old["extra"]["metadata"]["proctor_format"]
    else:
        old["start_time"] = (server.now() - timedelta(days=402)).isoformat()
    assert report.push() != url
    assert [status for _, status, _ in server.refusals if status != 409] == []


@pytest.mark.parametrize("options", [{}, {"omit_traced_runtime_info": True}])
def test_our_own_requests_store_what_the_sdks_queue_stores(server, setenv, options):
    """A mask that changes nothing makes a push go through the SDK. This also tests `private.runtime_details`."""
    setenv(LANGSMITH_NOTE="nightly")

    def several(outputs):
        graded = {"score": 1 / 3, "correction": {"a": 1}, "evaluator_info": {"v": 2}, "extra": {"x": 1}}
        return [{"key": "graded", "feedback_config": {"type": "continuous"}, **graded}, {"key": "tone", "value": False}]

    harness = EvalHarness(order_agent(), [several, lambda actual: 1 / 0], report_only="tone")
    report = harness.run_suite([TestCase("eta", "Where?")])
    report.push(experiment="direct", client=server.client(**options))
    report.push(experiment="queued", client=server.client(hide_metadata=lambda data: data, **options))

    def comparable(experiment):
        own = ("id", "_id", "_time", "_at", "_order", "_stored")
        items = [*server.runs_of(experiment), *(item for item in server.feedback_of(experiment) if item["run_id"])]
        for item in items:
            source = item.get("feedback_source") or {}
            item["feedback_source"] = {key: value for key, value in source.items() if value is not None}
        items.sort(key=lambda item: (item.get("key", ""), item.get("name", ""), str(item.get("outputs"))))
        return [{key: key.endswith(own) or value for key, value in item.items() if value is not None} for item in items]

    direct, queued = map(comparable, server.experiments())
    assert len(direct) == 11
    assert direct == queued
    assert ("LANGSMITH_NOTE" in str(direct)) == ("runtime" in str(direct)) == (not options)
