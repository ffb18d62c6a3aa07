import json
import os
from pathlib import Path

import pytest
from msgspec import UNSET

from proctor import ProctorError
from proctor.config.cases import load_cases, load_file
from proctor.model.case import TestCase, Turn
from proctor.model.expectations import ExpectedCall

from support import write

ROW = '{"id": "a", "input": "北京"}'


@pytest.mark.parametrize(
    "text",
    ["no", "On", "007", "12:30", "2024-05-20", "1.10", "1e3", "0x1F", "1_000", "+5", "True", "NULL", ".inf", "="],
)
def test_yaml_keeps_the_typed_text(text):
    [case] = load_cases(write("a.yaml", f"- id: {text}\n  input: {text}\n  expected: {text}\n  contains: [{text}]"))
    assert case == TestCase(text, text, text, contains=(text,))
    assert {type(value) for value in (case.case_id, case.input_data, case.expected_output, *case.contains)} == {str}


def test_yaml_data_holds_numbers():
    suite = """
        timeout: 1.50
        push: True
        cases:
          - id: 7
            input: {price: 19.90, zip: 007, country: no}
            expected: 42
            max_tokens: 1e3
            must_pass: yes
            approve: no
            tools: [{name: refund, args: {order: 881, code: "881", amount: 19.90, sure: True, n: !!str 5}}]
    """
    settings, [case] = load_file(write("suite.yaml", suite))
    assert json.dumps(settings) == '{"timeout": 1.5, "push": true}'
    call = ExpectedCall("refund", {"order": 881, "code": "881", "amount": 19.9, "sure": True, "n": "5"})
    given = {"price": 19.9, "zip": "007", "country": "no"}
    assert case == TestCase("7", given, 42, max_tokens=1000, must_pass=True, approve=False, tools=(call,))


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.yaml"])
def test_null_is_an_expected_value(name):
    cases = load_cases(write(name, '[{"input": "a", "expected": null, "tools": null}, {"input": "b", "tools": []}]'))
    assert [(case.expected_output, case.tools) for case in cases] == [(None, None), (UNSET, ())]


def test_conversations():
    text = """
        - id: a
          turns:
            - Hello
            - {input: Refund it, expected: 1.10, tools: refund, approve: yes}
        - {id: b, goal: Get a refund, max_turns: 3}
    """
    turns = (Turn("Hello"), Turn("Refund it", "1.10", tools=(ExpectedCall("refund"),), approve=True))
    assert load_cases(write("a.yml", text)) == [
        TestCase("a", turns=turns),
        TestCase("b", goal="Get a refund", max_turns=3),
    ]


def test_aliases_merge_and_share_nothing():
    text = "- &base {id: a, input: {x: [1]}, max_steps: 2}\n- {id: b, <<: *base}"
    first, second = load_cases(write("a.yaml", text))
    first.input_data["x"].clear()
    assert second == TestCase("b", {"x": [1]}, max_steps=2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.YAML"])
def test_encodings(name, encoding):
    Path(name).write_bytes(f"\r\n{ROW}\r\n\r\n".encode(encoding))
    assert load_cases(Path(name)) == [TestCase("a", "北京")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", f'{{"version": 2, "examples": [{ROW}]}}'),
        ("a.json", f"{ROW}\n{{}}"),
        ("a.yaml", f"---\n{ROW}\n---\n"),
    ],
)
def test_other_shapes(name, text):
    assert load_file(write(name, text)) == ({}, [TestCase("a", "北京")])


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.yaml", "a.tsv", "a.xlsx"])
def test_an_empty_file_has_no_cases(name):
    assert load_file(write(name, "")) == ({}, [])


def test_a_suite_finds_its_cases_beside_itself():
    write("evals/data/cases.csv", "id,ticket,gold,silver\na,t,g,s")
    suite = "$schema: x\nagent: a:b\nfields: {input: ticket, expected: gold}\ncases: data/cases.csv"
    write("evals/suite.yaml", suite)
    assert load_file("evals/suite.yaml") == ({"agent": "a:b"}, [TestCase("a", "t", "g", metadata={"silver": "s"})])
    assert load_cases("evals/suite.yaml", fields={"expected_output": "silver"})[0].expected_output == "s"


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
ALIAS_CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 900))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", f"{ROW}\n\n{ROW}", "line 3: the id 'a' is also used in line 1"),
        ("a.json", f"[{ROW}, {ROW}]", "case 2: the id 'a' is also used in case 1"),
        ("a.yaml", "- id: a\n  input: x\n- id: a\n  input: y", "line 3: the id 'a' is also used in line 1"),
        ("a.jsonl", f"{ROW}\n{{'input': 1}}", "line 2: not valid JSON at column 2"),
        ("a.jsonl", ROW + ROW, "line 1: not valid JSON .* one case on each line"),
        ("a.json", f"[\n{ROW},\n]", "line [23]: not valid JSON"),
        ("a.json", '{"input": 1, "expected": 2, "expected": 3}', "the key 'expected' is given twice"),
        ("a.yaml", "- input: a\n  input: b", "line 2: the key 'input' is given twice"),
        ("a.json", '[{"input": 1, "expected": NaN}]', "case 1, expected: nan is not a JSON value"),
        ("a.json", '["hello"]', "case 1: 'hello' is not a case"),
        ("a.yaml", "- input: Note: this", "line 1: not valid YAML"),
        ("a.yaml", "- input: {{name}}", "line 1: a key must be text"),
        ("a.yaml", "- input: !!python/name:os.system x", "line 1: the tag .* is not supported"),
        ("a.yaml", "- input: a\x07", "not valid YAML"),
        ("a.yaml", "- &a [*a]", "names no finished anchor"),
        ("a.yaml", "- turns: [{input: a, expectd: b}]", "line 1, turns: turn 1: .* Did you mean 'expected'"),
        ("a.yaml", "- {input: a, turns: [b]}", "line 1: turns cannot be combined"),
        ("a.yaml", "- {input: a, thresholds: {fuzzy: 80}}", "from 0 to 1"),
        ("a.yaml", "agent: a:b\ntests: []", "a suite with a `cases` key"),
        ("a.yaml", "cases: a.yaml", "lead back to itself"),
        ("a.yaml", "cases: 3", "cases must be a list"),
        ("a.yaml", "cases: []\nfields: [input]", "fields maps a field to its column"),
        ("a.txt", "hello", "Save it as one of"),
        pytest.param("a.yaml", BOMB, "aliases expand", id="alias bomb"),
        pytest.param("a.yaml", ALIAS_CHAIN + "cases: []", "nested more than 64", id="alias chain"),
        pytest.param("a.yaml", "- " * 100_000, "nested more than 64", id="deep yaml"),
        pytest.param("a.json", "[" * 100_000, "nested more than 64", id="deep json"),
        pytest.param("a.jsonl", '{"input": ' + "[" * 65 + "]" * 65 + "}", "input: .* more than 64", id="deep value"),
        pytest.param("a.jsonl", '{"input": ' + "9" * 5000 + "}", "too many digits", id="long number"),
    ],
)
def test_refusals(name, text, message):
    with pytest.raises(ProctorError, match=f"^{name}.*{message}"):
        load_cases(write(name, text))


def test_files_that_cannot_be_read():
    Path("folder.csv").mkdir()
    Path("latin.json").write_bytes('{"input": "café"}'.encode("cp1252"))
    os.truncate(write("huge.jsonl", ""), 513 * 2**20)
    os.truncate(write("huge.yaml", ""), 65 * 2**20)
    write("suite.yaml", 'cases: "a\\0.csv"')
    for name, message in [
        ("missing.csv", "no such file"),
        ("suite.yaml", "no such file"),
        ("folder.csv", "not a file"),
        ("latin.json", "Save it as UTF-8"),
        ("huge.jsonl", "the limit is 512 MB"),
        ("huge.yaml", "the limit is 64 MB"),
    ]:
        with pytest.raises(ProctorError, match=message):
            load_cases(name)
