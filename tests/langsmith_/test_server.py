"""The stand-in itself: the SDK's own `evaluate` works against it, and it refuses what LangSmith refuses."""

import time
import uuid
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from langsmith import evaluate
from langsmith.utils import LangSmithConflictError, LangSmithError

from support.langsmith_server import API_KEY, Reading


def a_run(project, **changes):
    run_id, start = str(uuid.uuid4()), changes.pop("start", datetime.now(UTC))
    return {
        "id": run_id,
        "trace_id": run_id,
        "dotted_order": f"{start:%Y%m%dT%H%M%S%fZ}{run_id}",
        "session_id": str(project.id),
        "name": "run",
        "run_type": "chain",
        "start_time": start,
        "inputs": {},
        **changes,
    }


@pytest.mark.parametrize("reading", [Reading(), Reading(compresses=False)])
def test_the_sdks_own_evaluate_passes(server, client):
    client.create_dataset("qa")
    client.create_examples(
        dataset_name="qa", examples=[{"inputs": {"n": n}, "reference_outputs": {"n": 1}} for n in range(3)]
    )

    def exact(outputs, reference_outputs):
        return outputs == reference_outputs

    def count(outputs):
        return len(outputs)

    evaluate(lambda inputs: inputs, data="qa", evaluators=[exact], summary_evaluators=[count], client=client)
    client.flush()

    [experiment] = server.experiments()
    assert server.refusals == []
    assert experiment["end_time"]
    assert sorted(run["outputs"]["n"] for run in server.runs_of(experiment)) == [0, 1, 2]
    assert len(server.runs) == 7  # the other four trace the evaluators
    scores = sorted((item["key"], item["score"]) for item in server.feedback_of(experiment))
    assert scores == [("count", 3), ("exact", False), ("exact", False), ("exact", True)]


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"start": datetime.now(UTC) - timedelta(hours=25)}, 422),
        ({"run_type": "agent"}, 422),
        ({"inputs": "text"}, 422),
        ({"trace_id": str(uuid.uuid4())}, 400),
        ({"parent_run_id": str(uuid.uuid4())}, 400),
    ],
)
def test_one_bad_run_spoils_its_request(server, client, changes, status):
    project = client.create_project("p")
    client.multipart_ingest([a_run(project), a_run(project, **changes)])
    assert [refusal[1] for refusal in server.refusals] == [status]
    assert not server.runs


def test_a_run_is_written_once(server, client):
    run = a_run(client.create_project("p"))
    client.multipart_ingest([dict(run)])
    client.multipart_ingest([run | {"name": "again"}])
    assert [refusal[1] for refusal in server.refusals] == [409]
    assert server.runs[run["id"]]["name"] == "run"


@pytest.mark.parametrize("feedback", [{"key": "k", "score": 100_000}, {"key": "k" * 181, "score": 1}])
def test_feedback_out_of_bounds_is_refused(client, feedback):
    with pytest.raises(LangSmithError, match="422"):
        client.create_feedback(project_id=client.create_project("p").id, **feedback)


def test_names_and_example_ids_stay_taken(client):
    example = {"id": uuid.uuid4(), "inputs": {}}
    dataset = client.create_dataset("d")
    client.create_project("p")
    client.create_examples(dataset_id=dataset.id, examples=[example])
    client.delete_example(example["id"])
    for again in (
        lambda: client.create_dataset("d"),
        lambda: client.create_project("p"),
        lambda: client.create_examples(dataset_id=dataset.id, examples=[example]),
    ):
        with pytest.raises(LangSmithConflictError):
            again()


def test_reads_lag_and_look_back_one_day(server, client):
    project = client.create_project("p")
    client.multipart_ingest([a_run(project)])

    def found():
        query = {"project_ids": [str(project.id)]}
        reply = httpx.post(f"{server.url}/api/v2/runs/query", json=query, headers={"x-api-key": API_KEY})
        return len(reply.json()["items"])

    server.lag = time.monotonic()
    assert found() == 0
    server.lag = 0
    assert found() == 1
    server.skew = timedelta(days=2)
    assert found() == 0
