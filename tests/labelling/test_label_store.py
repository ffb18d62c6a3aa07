import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pydantic import BaseModel

from proctor import AgentOutput, EvalHarness, ProctorError, TestCase, import_traces, load_run, rescore
from proctor.model.label import AttemptKey, Label
from proctor.store.labels import LabelConflict, LabelFile, RunLabels

from support import write
from support.labels import key_of, label, labels_of

CASES = [TestCase("a", "x", "X"), TestCase("b", "y", "no")]
PASS, FAIL = Label(True), Label(False, "wrong")


class City(BaseModel):
    name: str


@pytest.fixture
def file():
    EvalHarness(str.upper).run_suite(CASES, out="run")
    return LabelFile(Path("run"))


def test_a_label_can_be_changed_and_taken_back_and_changes_no_result(file):
    before = {path: path.read_bytes() for path in Path("run").iterdir()}, load_run("run").to_dict()
    key = key_of("run", "a")
    assert file.put(key, PASS, seen=None) == PASS
    file.put(key, FAIL, seen=PASS)
    assert labels_of("run") == {("a", 0): FAIL}
    assert ({path: path.read_bytes() for path in before[0]}, load_run("run").to_dict()) == before
    file.put(key, None, seen=FAIL)
    assert file.read() == {}


def test_only_a_label_that_was_seen_is_replaced(file):
    key = key_of("run", "a")
    file.put(key, PASS, seen=None)
    for new in (FAIL, None):
        with pytest.raises(LabelConflict) as caught:
            file.put(key, new, seen=None)
        assert caught.value.current == PASS
    assert file.put(key, PASS, seen=None) == PASS  # The same request again, after its answer was lost.


def test_of_writers_that_race_for_one_label_one_wins(file):
    key = key_of("run", "a")

    def put(number):
        try:
            return LabelFile(Path("run")).put(key, Label(True, str(number)), seen=None)
        except LabelConflict:
            return None

    with ThreadPoolExecutor(8) as pool:
        assert list(filter(None, pool.map(put, range(16)))) == [file.read()[key]]


def test_two_processes_that_are_killed_lose_no_label_that_they_reported(file):
    script = """
import itertools, pathlib, sys
from proctor.model.label import AttemptKey, Label
from proctor.store.labels import LabelFile
for number in itertools.count():
    LabelFile(pathlib.Path("run")).put(AttemptKey(sys.argv[1], number, ""), Label(True, "x" * 20_000), seen=None)
    print(number, flush=True)
"""
    writers = {name: subprocess.Popen([sys.executable, "-c", script, name], stdout=subprocess.PIPE) for name in "ab"}
    reported = set()
    try:
        for name, writer in writers.items():
            reported |= {(name, int(writer.stdout.readline())) for _ in range(10)}
    finally:
        for name, writer in writers.items():
            writer.kill()
            reported |= {(name, int(line)) for line in writer.stdout}
            writer.communicate()
    file.put(key_of("run", "a"), PASS, seen=None)
    assert {(key.case_id, key.repeat) for key in file.read()} >= reported


def test_a_write_that_is_cut_at_any_byte_harms_no_other_label(file):
    first, second, third = (AttemptKey(name, 0, "") for name in "abc")
    file.put(first, PASS, seen=None)
    start = file.path.stat().st_size
    file.put(second, Label(False, "é北\u2028"), seen=None)
    whole = file.path.read_bytes()
    for end in range(start, len(whole)):
        file.path.write_bytes(whole[:end])
        file.put(third, FAIL, seen=None)
        assert list(file.read()) == ([first, second, third] if end == len(whole) - 1 else [first, third])


@pytest.mark.parametrize(
    ("line", "message"),
    [(b"oops", "line 2, is damaged"), (b"\xff", "line 2, is damaged"), (b'{"format": 2}', "format 2, from a newer")],
)
def test_a_line_that_cannot_be_read_is_named_and_kept(file, cli, line, message):
    label("run", "a", True)
    file.path.write_bytes(content := file.path.read_bytes() + line + b"\n")
    with pytest.raises(ProctorError, match=message):
        file.put(key_of("run", "b"), PASS, seen=None)
    assert file.path.read_bytes() == content
    shown = cli("show", "run", "a")
    assert message in shown.stderr
    assert "Scores" in shown.stdout


def test_nothing_is_written_through_a_link_or_into_a_run_that_is_gone(file):
    key, other = key_of("run", "a"), write("other.txt", "mine")
    file.path.symlink_to(other.absolute())
    with pytest.raises(ProctorError, match="is a link"):
        file.put(key, PASS, seen=None)
    shutil.rmtree("run")
    with pytest.raises(ProctorError, match="is gone"):
        file.put(key, PASS, seen=None)
    assert (other.read_text(), Path("run").exists()) == ("mine", False)


def test_secrets_are_masked_and_do_not_move_a_label(monkeypatch):
    secret = "sk-9f8e7d6c5b4a39281706"
    EvalHarness(str, collect=True).run_suite([TestCase("a", f"say {secret}")], out="run")
    label("run", "a", True)
    monkeypatch.setenv("SHOP_API_KEY", secret)
    assert labels_of("run") == {("a", 0): PASS}
    stored = label("run", "a", False, note=f"it leaked {secret}", correction={"key": secret})
    assert stored.note == "it leaked [secret:SHOP_API_KEY]"
    assert secret not in Path("run/labels.jsonl").read_text()


def test_a_run_can_be_labelled_while_it_goes_on():
    def agent(text):
        if text == "y":
            label("run", "a", True)
        return text.upper()

    assert EvalHarness(agent).run_suite(CASES, out="run").errors == 0
    assert labels_of("run") == {("a", 0): PASS}


def test_a_retry_does_not_inherit_the_label_of_the_error_that_it_replaces():
    answers = {"x": "X"}
    harness = EvalHarness(lambda text: answers[text])
    harness.run_suite(CASES, out="run")
    label("run", "a", True)
    label("run", "b", False)
    answers["y"] = "no"
    assert harness.resume("run", CASES, retry_errors=True).passed == 2
    assert labels_of("run") == {("a", 0): PASS}
    assert RunLabels(load_run("run")).stale == 1


def test_a_folder_that_is_written_again_takes_no_old_label(file):
    label("run", "a", True)
    old, key = file.path.read_bytes(), key_of("run", "b")
    shutil.rmtree("run")
    EvalHarness(str.upper).run_suite(CASES, out="run")
    file.path.write_bytes(old)
    file.put(key, FAIL, seen=None)
    assert labels_of("run") == {}


def test_a_rescore_has_the_labels_that_the_run_had():
    def agent(text):
        return AgentOutput(City(name=text * 20_000), tool_calls=[{"name": "find", "args": {"q": text}}])

    EvalHarness(agent, collect=True, repeats=2).run_suite(
        [TestCase("a", "x"), TestCase("b", turns=["y", "z"])], out="run"
    )
    label("run", "a", False, repeat=1, note="wrong")
    label("run", "b", True)
    cases = [TestCase("a", "x", "edited"), TestCase("b", turns=["y", "z"], contains="y")]
    rescore("run", "exact", cases=cases, out="again")
    assert labels_of("again") == labels_of("run") == {("a", 1): FAIL, ("b", 0): PASS}
    label("again", "b", False)
    assert labels_of("run")["b", 0] == PASS


def test_an_imported_log_keeps_its_label_through_a_rescore():
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    [case] = import_traces(write("log.jsonl", json.dumps({"messages": messages}) + "\n"), out="run").cases
    label("run", case.case_id, True)
    rescore("run", {"keyword": {"contains": ["Hello"]}}, out="again")
    assert labels_of("again") == {(case.case_id, 0): PASS}


def test_show_prints_the_label_of_each_attempt_as_text(cli):
    EvalHarness(str.upper, repeats=2).run_suite(CASES, out="run")
    label("run", "a", False, repeat=1, note="too \x1b[31mloud", correction="quiet")
    first, second = cli("show", "run", "a").stdout.split("Attempt 2")
    assert "Label" not in first
    assert second.endswith("Label\n  fail\n  Note  too \\x1b[31mloud\n  Corrected answer  quiet\n")
