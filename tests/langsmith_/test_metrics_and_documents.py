"""A run's metrics and its retrieved documents in an experiment."""

import pytest

from proctor import EvalHarness, TestCase, record_retrieval

CASES = [TestCase("1", "q", "ham"), TestCase("2", "q", "secret-label")]


def summary(server):
    [experiment] = server.experiments()
    return {item["key"]: item["score"] for item in server.feedback_of(experiment) if not item["run_id"]}


def own(results):
    return {"pass_rate": -2, "huge": 1e9, "broken": float("nan")}


def test_metrics_are_summary_scores(server):
    EvalHarness(lambda question: "ham", metrics=["classification", own]).run_suite(CASES).push()
    scores = summary(server)
    assert (scores["macro_f1"], scores["recall:secret-label"]) == (pytest.approx(1 / 3, abs=1e-4), 0)
    assert (scores["pass_rate"], scores["metric:pass_rate"]) == (0.5, -2) and not scores.keys() & {"huge", "broken"}
    metadata = server.experiments()[0]["extra"]["metadata"]
    assert metadata["metrics"]["huge"] == 1e9 and metadata["confusion"]["secret-label"] == {"ham": 1}


def test_labels_stay_here_under_a_mask(server):
    harness = EvalHarness(lambda question: "ham", metrics="classification", min_metrics={"recall:secret-label": 1})
    harness.run_suite(CASES).push(client=server.client(hide_outputs=True))
    assert summary(server)["accuracy"] == 0.5 and "secret-label" not in server.everything_received()


def test_documents_arrive_in_the_form_that_langsmith_displays(server):
    hit = {"id": "a", "text": "Five days.", "source": "a.md", "score": 0.5}
    harness = EvalHarness(lambda question: record_retrieval(question, ["b", hit]))
    harness.run_suite([TestCase("1", "q", documents="a")]).push()
    [run] = [run for run in server.runs.values() if run["run_type"] == "retriever"]
    shown = {"id": "a", "type": "Document", "page_content": "Five days.", "metadata": {"source": "a.md", "score": 0.5}}
    assert (run["inputs"], run["outputs"]["documents"][1]) == ({"query": "q"}, shown)
    scores = {item["key"]: item["score"] for item in server.feedback_of(server.experiments()[0])}
    assert (scores["retrieval"], scores["retrieval_mrr"]) == (1, 0.5)
