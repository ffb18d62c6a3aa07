import csv
import json
from contextlib import suppress
from pathlib import Path

import jsonschema
import msgspec
import openpyxl
import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from proctor import ProctorError, load_cases
from proctor._util.values import to_json
from proctor.config.schema import suite_schema
from proctor.datasets.fields import READERS
from proctor.model.case import TestCase, Turn
from proctor.model.expectations import ExpectedCall

CASE_SCHEMA = {"$ref": "#/$defs/Case", "$defs": suite_schema()["$defs"]}
AWKWARD = [
    "007",
    "no",
    "None",
    "1e3",
    "1.10",
    "12:30",
    "a,b;c\td|e",
    '"',
    "two\nlines",
    "question",
    "[1]",
    "{x}",
    "北京",
]
texts = st.sampled_from(AWKWARD) | st.text(
    st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1, max_size=12
)
cells = texts.filter(str.strip)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=4)
mappings = st.dictionaries(texts, values, max_size=2)
counts, amounts = st.integers(1, 10**9), st.floats(0.001, 10**6)


def tuples(items, **sizes):
    return st.lists(items, max_size=2, **sizes).map(tuple)


EXPECTATIONS = {
    "tools": tuples(st.builds(ExpectedCall, texts, st.none() | mappings, st.none() | counts)),
    **dict.fromkeys(["forbidden_tools", "contains", "not_contains"], tuples(texts)),
}
OPTIONS = {
    **EXPECTATIONS,
    **dict.fromkeys(["max_steps", "baseline_steps", "max_tokens", "max_tool_calls", "max_turns"], counts),
    **dict.fromkeys(["max_cost_usd", "max_latency_ms", "timeout"], amounts),
    **dict.fromkeys(["metadata", "state"], mappings),
    "category": cells.map(str.strip),
    "must_pass": st.booleans(),
    "approve": st.booleans() | mappings,
    "scorers": tuples(st.sampled_from(["fuzzy", {"regex": {"pattern": "a,b"}}])),
    "thresholds": st.dictionaries(texts, st.floats(0, 1), max_size=2),
    "unchecked": tuples(texts),
}
turns = st.fixed_dictionaries({"input_data": values}, optional={"expected_output": values, **EXPECTATIONS})


def suites(content):
    options = {**OPTIONS, "expected_output": content}
    questions = st.one_of(
        st.fixed_dictionaries({"input_data": content}),
        st.fixed_dictionaries({"goal": cells.map(str.strip)}),
        st.fixed_dictionaries({"turns": tuples(turns.map(lambda turn: Turn(**turn)), min_size=1)}),
    )
    rows = st.lists(st.tuples(questions, st.fixed_dictionaries({}, optional=options)), max_size=3)
    return rows.map(lambda rows: [TestCase(str(n), **asked, **rest) for n, (asked, rest) in enumerate(rows)])


def rows_of(cases):
    return json.loads(msgspec.json.encode(cases))


def table_of(cases):
    def cell(value):
        return value if isinstance(value, str) else json.dumps(value)

    return [list(READERS), *([cell(row.get(name, "")) for name in READERS] for row in rows_of(cases))]


class Dumper(yaml.SafeDumper):
    """Spells texts and numbers as JSON does. PyYAML would leave the text `1e3` bare."""


Dumper.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))
Dumper.add_representer(float, lambda dumper, number: dumper.represent_scalar("tag:yaml.org,2002:float", repr(number)))


def test_every_field_can_be_written_and_is_in_the_schema():
    assert (
        set(READERS)
        == set(TestCase.__struct_fields__)
        == set(CASE_SCHEMA["$defs"]["Case"]["properties"]) - {"id", "input", "expected"}
    )


@given(suites(values))
def test_stored_cases_and_json_read_back(cases):
    Path("cases.jsonl").write_bytes(b"".join(to_json(case.storable()) + b"\n" for case in cases))
    Path("cases.json").write_text(json.dumps({"cases": rows_of(cases)}))
    assert load_cases("cases.jsonl") == load_cases("cases.json") == cases
    for row in rows_of(cases):
        jsonschema.Draft202012Validator(CASE_SCHEMA).validate(row)


@given(suites(values))
def test_yaml_reads_back(cases):
    Path("cases.yaml").write_text(yaml.dump(rows_of(cases), Dumper=Dumper))
    assert load_cases("cases.yaml") == cases


@given(suites(cells), st.sampled_from(",\t|"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_csv_reads_back(cases, separator, encoding):
    with open("cases.csv", "w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows(table_of(cases))
    assert load_cases("cases.csv") == cases


@given(suites(cells))
def test_xlsx_reads_back(cases):
    book = openpyxl.Workbook()
    for row in table_of(cases):
        book.active.append(row)
        for cell in book.active[book.active.max_row]:
            cell.data_type = "s"  # not a formula, even if it starts with =
    book.save("cases.xlsx")
    assert load_cases("cases.xlsx") == cases


@pytest.mark.parametrize("row", [{"max_steps": "many"}, {"tools": [{"args": {}}]}, {"turns": [{"input": 1, "x": 2}]}])
def test_the_schema_rejects_mistakes(row):
    jsonschema.Draft202012Validator.check_schema(CASE_SCHEMA)
    assert not jsonschema.Draft202012Validator(CASE_SCHEMA).is_valid(row)


KEYS = [
    *READERS,
    *[
        "cases",
        "fields",
        "inputs",
        "outputs",
        "input.a",
        "metadata.a",
        "name",
        "args",
        "index",
        "data",
        "query",
        "eval_cases",
    ],
]
KEYS += ["eval_id", "conversation", "user_content", "parts", "expected_tool_use"]
keys = st.sampled_from(KEYS)
junk = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=8)
PIECES = [*KEYS, *AWKWARD, *",;\t\n\r\"'{}[]:-&*!#\\ \0", "sep=", "<<: ", "- ", ": ", "\\ud800"]


@given(junk | st.lists(st.dictionaries(keys, junk).map(lambda row: {"input": "x", **row}), max_size=2))
def test_any_document_gives_cases_or_a_clear_error(document):
    Path("cases.json").write_text(json.dumps(document))
    with suppress(ProctorError):
        assert all(isinstance(case, TestCase) for case in load_cases("cases.json"))


@given(st.binary() | st.lists(st.sampled_from(PIECES)).map(lambda pieces: "".join(pieces).encode()))
@example(b'sep="\ninput\na')
@example(b'{"input": "\\ud800"}')
def test_any_bytes_give_cases_or_a_clear_error(data):
    for name in ("cases.csv", "cases.json", "cases.jsonl", "cases.yaml", "cases.xlsx"):
        Path(name).write_bytes(data)
        with suppress(ProctorError):
            assert all(isinstance(case, TestCase) for case in load_cases(name))
