import csv
import random
from pathlib import Path

import pytest
from langchain.agents import create_agent
from msgspec import UNSET

import proctor
from proctor import EvalHarness, ProctorError, TestCase, Turn, load_cases, rescore
from proctor.datasets.writing import DatasetFile
from proctor.testing import ScriptedChatModel, tool_call

from support import write

TEXTS = [
    *("007", "no", "NO", "tRUE", "null", "~", "", " ", "1e3", "1.10", "12:30", "0x1f", ".5", "-5", "2024-01-01", "<<"),
    *("=1+1", "+1", "@x", "-a", "a,b", "a;b", 'say "hi"', "it's", "a: b", "# c", "- d", "[1]", '{"a": 1}', '["a"]'),
    *("a\nb", "a\n", "a\n\n", "\n a", "a \n  \nb", "\r\n", "\t", "\x00", "\x1b", "\x85", "\u2028", "\ufeff", "\xa0"),
    *("北京", "é😀", "!json 1", "```", "input", "none", "---", "...", "*a", "&a", "sep=;", "nan", "\\"),
]


def random_value(rng, depth=0):
    kind = rng.randrange(8 if depth < 2 else 6)
    if kind == 6:
        return [random_value(rng, depth + 1) for _ in range(rng.randrange(3))]
    if kind == 7:
        return {rng.choice(TEXTS): random_value(rng, depth + 1) for _ in range(rng.randrange(3))}
    if kind == 5:
        return rng.choice([None, True, False, 0, 7, -1, 1.0, 1e16, 1e-7, 10**20])
    return "".join(rng.choices(TEXTS, k=rng.choice([1, 1, 2])))


def random_case(rng, number):
    def checks():
        calls = [{"name": "find", "args": {"q": random_value(rng)}}, "stop"]
        return {
            "expected_output": rng.choice([UNSET, random_value(rng), random_value(rng)]),
            "tools": rng.choice([None, [], calls]),
            "contains": rng.choice([(), ["007", "=a, b"]]),
        }

    labels = {"case_id": f"{rng.choice(TEXTS)}{number}", "metadata": {"note": random_value(rng)}}
    if rng.random() < 0.25:
        return TestCase(**labels, turns=[Turn(random_value(rng), **checks()) for _ in range(2)])
    return TestCase(**labels, input_data=random_value(rng), max_steps=rng.choice([None, 3]), **checks())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("suffix", ["yaml", "jsonl", "csv", "tsv"])
def test_cases_load_back_as_they_were(suffix, seed):
    rng, path = random.Random(seed), Path(f"cases.{suffix}")
    written = []
    for start in (0, 60):
        cases = [random_case(rng, number) for number in range(start, start + 60)]
        known = DatasetFile(path, {}).add(cases)
        written += [case for case in cases if not any(case is each for each in known)]
    assert len(written) > 90
    loaded = load_cases(path)
    assert loaded == written
    assert [case.digest() for case in loaded] == [case.digest() for case in written]  # Tells 1 from 1.0 and True.
    if suffix == "csv":
        with path.open(newline="", encoding="utf-8") as file:
            cells = [cell.lstrip() for row in csv.reader(file) for cell in row]
        assert [cell for cell in cells if cell.startswith(("=", "+", "@", "-a"))] == []


NEW = [TestCase("old", "Größe 北?", "=1"), TestCase("again", "hi", "another answer")]


@pytest.mark.parametrize(
    ("name", "encoding", "before", "after"),
    [
        ("a.yaml", "utf-8", "# Mine\n- id: old  # why\n  input: hi", ""),
        ("a.yaml", "utf-16", "  - {id: old, input: hi}\r\n", ""),
        ("a.yaml", "utf-8-sig", "# é😀\ncases:\n  - id: old\n    input: hi\n", "\n# Slow\ntimeout: 5\n"),
        ("a.yaml", "utf-8", "cases:\n- id: old\n  input: hi\n", "timeout: 5\n"),
        ("a.jsonl", "utf-8", '{"id":"old",  "question":"hi"}', ""),
        ("a.csv", "utf-8-sig", "Answer,Question,Owner,id\r\nx,hi,Zoë,old\r\n", ""),
        ("a.csv", "cp1252", "sep=;\nid;input;expected\nold;hi;Die Größe der Straße für Bären", ""),
        ("a.tsv", "utf-16", "id\tinput\texpected\nold\thi\tx\n", ""),
    ],
)
def test_a_file_keeps_every_byte_that_it_had(name, encoding, before, after):
    path = Path(name)
    path.write_bytes((before + after).encode(encoding))
    [old] = load_cases(path)
    assert DatasetFile(path, {}).add(NEW) == NEW[1:]
    assert path.read_bytes().startswith(before.encode(encoding))
    text = path.read_bytes().decode(encoding)
    assert text.endswith(after)
    assert text.count("\r\n") in (0, text.count("\n"))
    assert load_cases(path) == [old, NEW[0].replace(case_id="old-2")]


@pytest.mark.parametrize("text", ["", "# To do\n", "[]", "cases: []  # none\ntimeout: 5", "cases:\ntimeout: 5", "---"])
def test_a_yaml_file_with_no_case_yet(text):
    DatasetFile(write("a.yaml", text), {}).add(NEW)
    assert load_cases("a.yaml") == NEW


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("a.csv", "input\nhi\n", "no column for expected"),
        ("a.yaml", "[{input: hi}]\n", "begins with '- '"),
        ("a.yaml", "cases: other.csv\n", "keeps its cases in other.csv"),
        ("a.yaml", "- input: 'open\n", "not valid YAML"),
        ("a.jsonl", '[{"input": "hi"}]\n', "Nothing was written"),
        ("a.json", "[]", "cannot be written"),
    ],
)
def test_a_file_that_cannot_take_them_is_left_alone(name, text, problem):
    with pytest.raises(ProctorError, match=problem):
        DatasetFile(write(name, text), {}).add(NEW)
    assert Path(name).read_text() == text


def test_only_what_was_seen_whole_becomes_an_expectation(cli, monkeypatch):
    monkeypatch.setenv("HARVEST_API_KEY", secret := "sk-harvest-0123456789")

    def agent(text):
        if text != "untraced":
            proctor.record_tool_call("find", {"key": secret if text == "masked" else text})
        if text == "crash":
            raise KeyError(text)
        return {"masked": secret, "cut": "abc… [9 more characters cut]"}.get(text, text.upper())

    names = ["fine", "untraced", "masked", "cut", "crash"]
    cases = [*(TestCase(name, name) for name in names), TestCase("twin", "fine"), TestCase("key", secret)]
    report = EvalHarness(agent, collect=True).run_suite(cases, out="run")
    said = cli("cases", "run", "-o", "a.yaml", "--answers", "--tools").stderr
    written = load_cases("a.yaml")
    assert [(case.case_id, case.expected_output, case.tools and case.tools[0].args) for case in written] == [
        ("fine", "FINE", {"key": "fine"}),
        ("untraced", "UNTRACED", None),
        ("masked", UNSET, None),
        ("cut", UNSET, {"key": "cut"}),
        ("crash", UNSET, None),
    ]
    assert written[0].metadata == {"origin": f"{report.run.id}/fine"}
    assert all(name in said for name in ("untraced", "masked", "crash", "twin", "key"))
    assert cli("cases", "run", "-o", "a.yaml").stderr.startswith("Added 0 cases")


def test_of_duplicates_the_one_with_an_answer_is_kept(cli):
    answers = iter([{}, {"a": "yes"}, {"a": "no"}])
    cases = [TestCase(name, "a") for name in ("crashed", "answered", "later")]
    EvalHarness(lambda text: next(answers)[text], collect=True).run_suite(cases, out="run")
    assert "duplicates: crashed, later" in cli("cases", "run", "-o", "a.yaml", "--answers").stderr
    assert [(case.case_id, case.expected_output) for case in load_cases("a.yaml")] == [("answered", "yes")]


def test_a_hidden_trajectory_is_no_expectation(cli):
    EvalHarness(lambda text: proctor.record_tool_call("find", {}) or text, collect=True).run_suite(
        [TestCase("a", "a")], out="run"
    )
    results = Path("run/results.jsonl")
    results.write_text(results.read_text().replace('"trace":{', '"trace":{"tools_hidden":true,'))
    cli("cases", "run", "-o", "a.yaml", "--tools")
    assert load_cases("a.yaml")[0].tools is None


def test_a_cases_own_checks_stay_and_a_wrong_answer_is_not_expected(cli):
    cases = [TestCase("right", "a", "A"), TestCase("wrong", "b", contains="z")]
    EvalHarness(str.upper).run_suite(cases, out="run")
    for flag, case in zip(("--passed", "--failed"), cases, strict=True):
        cli("cases", "run", "-o", f"{case.case_id}.jsonl", flag, "--answers")
        assert [each.digest() for each in load_cases(f"{case.case_id}.jsonl")] == [case.digest()]


@pytest.mark.parametrize("suffix", ["yaml", "jsonl", "csv"])
def test_the_agent_passes_what_was_collected_from_it(cli, suffix):
    def get_order(order_id: int) -> str:
        """Look up an order."""
        return "Friday"

    def agent():
        return create_agent(ScriptedChatModel([tool_call("get_order", order_id=881), "Friday", "Bye"]), [get_order])

    EvalHarness(agent(), collect=True).run_suite([TestCase("chat", turns=["Where is 881?", "Thanks"])], out="run")
    cli("cases", "run", "-o", f"a.{suffix}", "--answers", "--tools")
    [case] = cases = load_cases(f"a.{suffix}")
    assert [(turn.expected_output, len(turn.tools)) for turn in case.turns] == [("Friday", 1), ("Bye", 0)]
    assert EvalHarness(agent()).run_suite(cases).passed == rescore("run", cases=cases).passed == 1
