import shutil
from pathlib import Path

import pytest

from proctor import EvalHarness, TestCase
from proctor.model.label import Label

from support.labels import labels_of

RUN = ".proctor/runs/one"
ANSWERS = {"text": "42", "data": {"total": 1.0}, "choice\n\nA. Oak\nB. Pear": "A"}
CASES = [
    TestCase("text", "text"),
    TestCase("data", "data"),
    TestCase("choice", "choice", choices=["Oak", "Pear"]),
    TestCase("chat", turns=["first", "second"]),
    TestCase("crash", "unknown", 7),
]


@pytest.fixture(autouse=True)
def run():
    EvalHarness(lambda said: ANSWERS[said] if isinstance(said, str) else "turn", collect=True).run_suite(CASES, out=RUN)


def shown(client, case_id):
    return client.get("/api/details", params={"run": "one", "case": case_id}).json()["attempts"][0]["labelling"]


def post(client, seen, label, **options):
    body = {"attempt": seen["attempt"], "label": label, "seen": seen["version"]}
    return client.post("/api/labels?run=one", json=body, **options)


def test_a_correction_has_the_type_of_the_answer(client):
    typed = {"text": "43", "data": '{"total": 2.0, "id": 12345678901234567891}', "crash": "8"}
    for case_id, text in typed.items():
        assert post(client, shown(client, case_id), {"passed": False, "correction": text}).json()["isSaved"]
    corrections = {case_id: label.correction for (case_id, _), label in labels_of(RUN).items()}
    assert corrections == {"text": "43", "data": {"total": 2.0, "id": 12345678901234567891}, "crash": 8}

    data = shown(client, "data")
    assert post(client, data, data["label"] | {"note": "later"}).json()["isSaved"]
    assert labels_of(RUN)["data", 0] == Label(False, "later", corrections["data"])


def test_a_label_that_makes_no_sense_is_refused(client):
    for case_id, label, message in [
        ("data", {"passed": False, "correction": "{total: 2}"}, "as JSON"),
        ("data", {"passed": False, "correction": '{"total":1.0}'}, "the one that the agent gave"),
        ("text", {"passed": False, "correction": " "}, "is empty"),
        ("text", {"passed": True, "correction": "43"}, "comes with a fail"),
        ("text", {"passed": "yes"}, "not a label"),
        ("choice", {"passed": False, "correction": "Elm"}, "A. Oak, B. Pear"),
        ("chat", {"passed": False, "correction": "three", "turn": 3}, "one of its turns"),
        ("chat", {"passed": False, "correction": "three"}, "one of its turns"),
    ]:
        response = post(client, shown(client, case_id), label)
        assert (response.is_client_error, message in response.text) == (True, True), response.text
    assert not Path(RUN, "labels.jsonl").exists()


def test_an_answer_that_was_replaced_since_it_was_shown_is_not_labelled(client):
    seen = shown(client, "text")
    shutil.rmtree(RUN)
    EvalHarness(str, collect=True).run_suite(CASES, out=RUN)
    assert "no longer holds this answer" in post(client, seen, {"passed": True}).text
    assert labels_of(RUN) == {}


def test_a_conversation_that_crashed_offers_the_failing_turn_for_correction(client):
    shutil.rmtree(RUN)
    answers = ["one"]
    EvalHarness(lambda _: answers.pop(), collect=True).run_suite([TestCase("chat", turns=["a", "b", "c"])], out=RUN)
    seen = shown(client, "chat")
    assert (seen["answers"], seen["lastTurn"]) == (["one"], 2)


def test_another_site_cannot_write_a_label(client):
    response = post(client, shown(client, "text"), {"passed": True}, headers={"Origin": "http://other.test"})
    assert (response.status_code, labels_of(RUN)) == (403, {})


def test_a_case_can_be_read_beside_damaged_labels(client):
    Path(RUN, "labels.jsonl").write_text("oops\n")
    assert "line 1, is damaged" in shown(client, "text")["problem"]
