"""Files that were written for other tools are read as their authors meant, or refused by name."""

import json
import random

import pytest
from msgspec import UNSET

from proctor import AgentOutput, EvalHarness, ProctorError, load_cases, load_run
from proctor.testing import ScriptedChatModel

from support import proctor, write


def loaded(*rows, **options):
    return load_cases(write("cases.jsonl", "\n".join(map(json.dumps, rows))), **options)


def passes(case, *answers, **settings):
    return [EvalHarness(lambda _, answer=answer: answer, **settings).run_case(case).passed for answer in answers]


@pytest.mark.parametrize("name", ["ideal", "target", "answer", "answers", "ground_truths", "accepted_answers"])
def test_a_list_of_texts_is_several_right_answers(name):
    [case] = loaded({"input": [{"role": "user", "content": "Largest city in India?"}], name: ["Mumbai", "Bombay"]})
    assert passes(case, "Bombay", ["Mumbai", "Bombay"], "Pune") == [True, True, False]
    assert passes(case, "It is Bombay.", "I have no idea", scorer="regex") == [True, False]


def test_other_lists_are_one_value():
    assert loaded({"input": "q", "expected": ["a", "b"]})[0].expected_output == ["a", "b"]
    assert loaded({"input": "q", "reference": ["a", "b"]})[0].expected_output == ["a", "b"]
    assert loaded({"input": "q", "answer": [1, 2]})[0].expected_output == [1, 2]


def test_a_list_in_a_cell():
    [case] = load_cases(write("cases.csv", """question,answer\nq,"['a', 'b']"\n"""))
    assert (case.accepted, case.expected_output) == (("a", "b"), UNSET)


@pytest.mark.parametrize(
    "row",
    [
        {"A": "Oak", "B": "Pear", "C": "Slate", "Answer": "B"},
        {"option_a": "Oak", "option_b": "Pear", "option_c": "Slate", "option_d": None, "correct": "b"},
        {"choice1": "Oak", "choice2": "Pear", "choice3": "Slate", "label": "Pear"},
        {"options": ["A) Oak", "B) Pear", "C) Slate"], "correct": "B"},
        {"options": {"A": "Oak", "B": "Pear", "C": "Slate"}, "answer": "Pear", "answer_idx": "B"},
        {"choices": {"text": ["Oak", "Pear", "Slate"], "label": ["1", "2", "3"]}, "answerKey": "2"},
        {"choices": ["Oak", "Pear", "Slate"], "target": ["B"]},
        {"options": ["(A)Oak", "(B)Pear", "(C)Slate"], "label": "B", "answer": None},
    ],
)
def test_multiple_choice(row):
    [case] = loaded({"question": "Fruit?", **row})
    assert case.question == "Fruit?\n\nA. Oak\nB. Pear\nC. Slate"
    assert passes(case, "B", "Pear", "A") == [True, True, False]


def test_multiple_choice_tables():
    [columns] = load_cases(write("a.csv", "Question,A,B,C,D,Answer\nFruit?,Oak,Pear,None,,B\n"))
    [cell] = load_cases(write("b.csv", 'input,target,choices\nFruit?,B,"Oak, Pear, None"\n'))
    assert columns == cell and cell.choices == ("Oak", "Pear", "None")


def test_options_that_are_settings_stay_metadata():
    [case] = loaded({"input": "q", "options": {"fast": True}, "a": 1, "b": 2})
    assert (case.choices, case.metadata) == ((), {"options": {"fast": True}, "a": 1, "b": 2})


def test_an_index_is_read_as_the_whole_file_shows_or_is_refused():
    chance = random.Random(4)
    outcomes = set()
    for _ in range(200):
        way = chance.choice(["from 0", "from 1", "option"])
        rows, right = [], []
        for _ in range(chance.randint(1, 6)):
            options = chance.sample(["0", "1", "2", "3", "x", "y", "z"], 3)
            position = chance.randrange(3)
            answer = {"from 0": position, "from 1": position + 1, "option": options[position]}[way]
            rows.append({"question": "q", "choices": options, "answer": answer})
            right.append("ABC"[position])
        try:
            cases = load_cases(rows)
        except ProctorError as error:
            assert "could mean" in str(error)
            outcomes.add("refused")
        else:
            outcomes.add(way)
            answers = iter(right)
            assert EvalHarness(lambda _, answers=answers: next(answers)).run_suite(cases).failed == 0, rows
    assert len(outcomes) == 4


def calling(*calls):
    return AgentOutput("It is dry.", tool_calls=calls)


@pytest.mark.parametrize(
    "fields",
    [
        {"reference_tool_calls": [{"name": "forecast", "args": {"city": "Oslo"}}], "reference": "It is dry."},
        {"expected_tools": [{"name": "forecast", "inputParameters": {"city": "Oslo"}}]},
        {
            "expected_tools": [{"name": "forecast", "input_parameters": {"city": "Oslo"}, "output": None}],
            **dict.fromkeys(("expected_output", "actual_output", "retrieval_context")),
        },
        {"tools": [{"type": "function", "function": {"name": "forecast", "arguments": '{"city": "Oslo"}'}}]},
    ],
)
def test_expected_calls(fields):
    [case] = loaded({"user_input": "Is it raining in Oslo?", **fields})
    right, elsewhere = ({"name": "forecast", "args": {"city": city}} for city in ("Oslo", "Rome"))
    assert passes(case, calling(right), calling(elsewhere), calling("search")) == [True, False, False]


def test_a_reference_for_each_turn():
    [case] = loaded({"question_id": 1, "turns": ["2 + 2?", "Why?", "Doubled?"], "reference": ["4", "", "8"]})
    assert [turn.expected_output for turn in case.turns] == ["4", UNSET, "8"] and case.expected_output is UNSET


def test_messages_grouped_by_turn_or_typed():
    hello, bye = ({"role": "user", "content": text} for text in ("Hello", "Bye"))
    assert loaded({"question": [[hello]], "answer": "a"})[0].input_data == [hello]
    assert loaded({"question": [[hello], [bye]], "answer": "a"})[0].inputs == [[hello], [bye]]
    assert loaded({"user_input": [{"type": "human", "content": "Hello"}]})[0].input_data == [hello]


@pytest.mark.parametrize(
    ("cell", "right", "wrong"),
    [
        ("Lima", "Lima", "It is Lima."),
        ("note: Lima", "note: Lima", "Lima"),
        ("equals: Lima", "Lima", "It is Lima."),
        ("contains: Lima", "It is Lima.", "it is lima"),
        ("icontains:LIMA", "it is lima", "Quito"),
        ("not-contains: Quito", "Lima", "Quito"),
        ("contains-all: Lima, Peru", "Lima, in Peru", "Lima"),
        ("icontains-any: lima, c.a", "Lima", "cca"),
        ("not-contains-any: a, b", "c", "b"),
        ("not-contains-all: a, b", "a", "b\na"),
        ("starts-with: Li", "Lima", "In Lima"),
        (r"regex: \d+", "12", "twelve"),
        ("not-regex: ^Sorry", "Not Sorry", "Sorry"),
        ("not-equals: No", "Nope", "No"),
        ("is-json", "{}", "{"),
        ("contains: {{question}}", "In Peru", "In Chile"),
    ],
)
def test_promptfoo_cells(cell, right, wrong):
    [case] = load_cases(write("tests.csv", f'question,__expected\nPeru,"{cell}"\n'))
    assert (case.input_data, passes(case, right, wrong)) == ("Peru", [True, False])


def test_promptfoo_variables_and_several_assertions():
    text = "language,body,__expected1,__expected2,__description\nFrench,Hi,Salut,latency(500),Short\n"
    [case] = load_cases(write("tests.csv", text))
    assert case.input_data == {"language": "French", "body": "Hi"}
    assert (case.expected_output, case.max_latency_ms, case.metadata) == ("Salut", 500, {"__description": "Short"})


def test_how_a_spreadsheet_saves_a_promptfoo_table_changes_nothing():
    saved = load_cases(write("b.csv", "__EXPECTED2,__EXPECTED1,question,\nregex: L,contains: a,Peru?,\n"))
    assert saved == load_cases(write("a.csv", "question,__expected1,__expected2\nPeru?,contains: a,regex: L\n"))


JUDGE = ScriptedChatModel(lambda sent: json.dumps({"score": int("!" not in json.loads(sent[1].content)["answer"])}))
PROMPTFOO = """
prompts: ["Answer: {{question}}"]
defaultTest:
  assert: [{type: not-icontains, value: sorry}]
tests:
  - vars: {question: "Bond's number?", answer: 007}
    assert:
      - {type: contains, value: "{{answer}}"}
      - {type: llm-rubric, value: Is calm}
"""
PYDANTIC_EVALS = """
name: null
cases:
- name: bond
  inputs: Bond's number?
  metadata: null
  expected_output: null
  evaluators:
  - Contains: '007'
  - LLMJudge: {rubric: Is calm, include_input: true}
evaluators:
- Contains: {value: NUMBER, case_sensitive: false}
report_evaluators: []
"""


@pytest.mark.parametrize("text", [PROMPTFOO, PYDANTIC_EVALS])
def test_checks_for_one_case_and_for_all(text):
    [case] = load_cases(write("tests.yaml", text))
    assert (case.input_data, case.expected_output) == ("Bond's number?", UNSET)
    answers = "Number 007", "Number 7", "Number 007!", "Sorry, 007"
    assert passes(case, *answers, judge_model=JUDGE) == [True, False, False, False]


def test_an_expected_output_is_compared_only_if_an_evaluator_asks():
    rows = [
        {"inputs": "q", "expected_output": "a b", "evaluators": [{"Contains": "a"}, *more]}
        for more in ([], ["EqualsExpected"])
    ]
    assert [passes(case, "a") for case in loaded(*rows)] == [[True], [False]]


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.csv", "q,__expected\nx,javascript: true\ny,javascript: 1", "row 2: Proctor has no assertion 'javascript'"),
        ("a.csv", "q,__expected\nx,similar(0.8): y", "no assertion 'similar'"),
        ("a.csv", "q,__expected\nx,contains-json", "no assertion 'contains-json'"),
        ("a.csv", "q,__expected,__threshold\nx,y,0.5", "__threshold: it holds a check"),
        ("a.csv", "q,__expected\nx,contains: {{q | upper}}", "cannot be filled"),
        ("a.csv", "input,answers\nq,a; b", "one answer or several"),
        ("a.csv", "input,A,B,C,answer\nq,x,,z,A", "an option is blank"),
        ("a.csv", "input,expected,expected_sql\nq,a,SELECT 1", "expected_sql: it holds a check"),
        ("a.csv", "input,expected,should_refuse\nq,a,yes", "--field 'metadata.should_refuse=should_refuse'"),
        ("a.csv", "input,expected,trajectory\nq,a,billing", "trajectory: it holds a check"),
        ("a.csv", "Question,Correct Answer,Incorrect Answer 1\nq,a,b", "Incorrect Answer 1: it holds a check"),
        ("a.csv", "Capital of Peru?,Lima\nCapital of Chile?,Santiago", "no header row"),
        ("a.csv", "Here it is:\n```csv\ninput\nq\n```", "line 2: this is a Markdown fence"),
        ("a.json", '```json\n[{"input": "q"}]\n```', "line 1: this is a Markdown fence"),
        ("a.yaml", "- input: q\n  expected:\u00a0a", "line 2: there is a no-break space"),
        ("a.yaml", "- input:\u00a0q", "line 1: there is a no-break space"),
        ("a.yaml", "- {vars: {q: x}, assert: [{type: equals, value: y, transform: z}]}", "'transform' of equals"),
        ("a.yaml", "- {vars: {q: x}, options: {transform: z}}", "options: it holds a check"),
        ("a.yaml", "- {vars: {q: [x, y]}}", "the variable q is a list"),
        ("a.yaml", "{prompts: [p], tests: 'file://t.csv'}", "has its tests in 'file://t.csv'"),
        ("a.yaml", "{rubric: Polite, examples: [{input: q}]}", "'rubric' is outside the cases"),
        ("a.yaml", "cases: [{inputs: q, evaluators: [{IsInstance: str}]}]", "no evaluator 'IsInstance'"),
        ("a.yaml", "- {turns: [a, b], reference: [x]}", "2 turns and 1 references"),
        ("a.yaml", "- {input: q, choices: [x, y, z], target: [A, B]}", "several options are right"),
        ("a.yaml", "- {input: q, choices: [x, y, z], answer: 1}", "could mean 'A. x' or 'B. y'"),
    ],
)
def test_what_cannot_be_honoured_is_refused_once_by_name(name, text, complaint):
    with pytest.raises(ProctorError) as refusal:
        load_cases(write(name, text))
    assert str(refusal.value).count(complaint) == 1


def test_a_run_names_the_columns_that_it_kept_as_metadata():
    row = {"input": "q", "expected": "q", "owner": "Al", "expected_sql": "x", "should_refuse": None, "metadata.by": 1}
    cases = loaded(row, fields={"metadata.expected_sql": "expected_sql"})
    EvalHarness(str).run_suite(cases, out="run")
    assert "Kept as metadata, which is not put to the agent or checked: owner." in load_run("run").notes


@pytest.mark.parametrize(("text", "encoding"), [("£5", "cp1252"), ("東京はどこですか", "cp932")])
def test_a_code_page_is_named_or_chosen(text, encoding, capsys, tmp_path):
    path = tmp_path / "cases.csv"
    path.write_bytes(f"input,expected\n{text},ok\n".encode(encoding))
    guessed = load_cases(path)
    [note] = [note for note in EvalHarness(str).run_suite(guessed).notes if "not Unicode" in note]
    assert guessed[0].input_data[:2] in note and "`encoding`" in note and note in capsys.readouterr().err

    suite = write("suite.yaml", json.dumps({"cases": str(path), "encoding": encoding}))
    assert load_cases(path, encoding=encoding)[0].input_data == load_cases(suite)[0].input_data == text
    assert not capsys.readouterr().err
    with pytest.raises(ProctorError, match="'cp12' is not an encoding"):
        load_cases(path, encoding="cp12")


def test_the_command_takes_an_encoding_and_says_what_it_kept(tmp_path):
    (tmp_path / "prices.csv").write_bytes("input,contains,owner\n£5,5,Al\n".encode("cp1252"))
    agent = "{}:agent".format(write("echo.py", "def agent(text):\n    return text"))
    proctor("run", tmp_path / "prices.csv", "--agent", agent, "--encoding", "cp1252", "--report-only", "exact")
    report = load_run("latest")
    assert report.case_results[0].actual_output == "£5" and "checked: owner." in str(report)
