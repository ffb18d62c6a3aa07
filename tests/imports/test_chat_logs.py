"""Chat logs as a run, and what a rescore may conclude from them."""

import json
import random
from pathlib import Path

import pytest
from click.testing import CliRunner
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, FunctionMessage, HumanMessage, ToolMessage, messages_to_dict

from proctor import ProctorError, import_traces, load_cases, load_run, rescore
from proctor.cli.commands import app
from proctor.model.expectations import ExpectedCall
from proctor.scorers import TrajectoryScorer
from proctor.tracing.imported import files

from support import public_data, write

USAGE = {"prompt_tokens": 100, "completion_tokens": 10}
TOOLS = [{"type": "function", "function": {"name": "get_order"}}, {"type": "function", "function": {"name": "refund"}}]
QUESTION = {"role": "user", "content": "Where is 881?"}
CALL = {"id": "c1", "type": "function", "function": {"name": "get_order", "arguments": '{"id": 881}'}}
REQUEST = {"role": "assistant", "content": None, "tool_calls": [CALL], "usage": USAGE}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "Friday"}
ANSWER = {"role": "assistant", "content": "It ships soon.", "usage": USAGE}
OPENAI = [QUESTION, REQUEST, RESULT, ANSWER]

_COUNTS = {"input_tokens": 100, "output_tokens": 10}
_THINKING = {"type": "thinking", "thinking": "Friday?"}
_USE = {"type": "tool_use", "id": "c1", "name": "get_order", "input": {"id": 881}}
ANTHROPIC = [
    QUESTION,
    {"role": "assistant", "content": [_USE], "usage": _COUNTS},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Friday"}]},
    {"role": "assistant", "content": [_THINKING, {"type": "text", "text": "It ships soon."}], "usage": _COUNTS},
]
_METADATA = {**_COUNTS, "total_tokens": 110}
LANGCHAIN = [
    HumanMessage("Where is 881?"),
    AIMessage("", tool_calls=[{"name": "get_order", "args": {"id": 881}, "id": "c1"}], usage_metadata=_METADATA),
    ToolMessage("Friday", tool_call_id="c1"),
    AIMessage([_THINKING, {"type": "text", "text": "It ships soon."}], usage_metadata=_METADATA),
]


def log(*records, name="log.jsonl"):
    return write(name, "".join(json.dumps(record) + "\n" for record in records))


def imported(messages, **fields):
    return import_traces(log({"messages": messages, "model": "gpt-4o-mini", **fields}))


def checked(report, **checks):
    return rescore(report.path, cases=[case.replace(**checks) for case in report.cases]).case_results[0]


@pytest.mark.parametrize(
    "messages",
    [OPENAI, ANTHROPIC, dumpd(LANGCHAIN), messages_to_dict(LANGCHAIN), [each.model_dump() for each in LANGCHAIN]],
)
def test_every_form_gives_the_same_trace(messages):
    report = imported(messages)
    [result], [case] = report.case_results, report.cases
    assert (case.input_data, result.answer, result.status) == ("Where is 881?", "It ships soon.", "collected")
    assert (result.model_calls, result.steps_taken, result.tokens_used) == (2, 3, 220)
    assert result.cost_usd == pytest.approx(2 * (100 * 0.15 + 10 * 0.6) / 1e6)
    assert [(call.name, call.args, call.output) for call in result.tool_calls] == [("get_order", {"id": 881}, "Friday")]
    assert not report.has_verdict
    assert checked(report, forbidden_tools=["refund"], max_tokens=220, max_steps=3, contains=["soon"]).passed
    assert not checked(report, contains=["Friday"]).passed
    assert not checked(report, forbidden_tools=["get_order"]).passed


def test_a_log_must_show_that_it_keeps_tool_calls():
    def passes(*conversations):
        report = import_traces(log(*({"messages": messages, "tools": TOOLS} for messages in conversations)))
        return checked(report, forbidden_tools=["refund"]).passed

    assert not passes([QUESTION, ANSWER])
    assert passes([QUESTION, ANSWER], OPENAI)
    assert not passes([QUESTION, {**ANSWER, "content": "Let me look."}, ANSWER], OPENAI)
    assert not passes([QUESTION, {**ANSWER, "finish_reason": "tool_calls"}], OPENAI)


def test_a_request_with_its_response():
    response = {"model": "gpt-4o", "choices": [{"message": {"role": "assistant", "content": "Soon."}}], "usage": USAGE}
    request = {"messages": [QUESTION], "tools": TOOLS, "api_key": "hunter2hunter2"}
    report = import_traces(log({"request": request, "response": response, "timestamp": "2026-11-02T00:00Z"}))
    [result] = report.case_results
    assert (result.answer, result.tokens_used, result.started_at) == ("Soon.", 110, 1793577600)
    assert checked(report, tools=[]).passed
    assert "hunter2" not in Path(report.path, "cases.jsonl").read_text()


@pytest.mark.parametrize(
    "messages",
    [
        [QUESTION, ANSWER],
        [QUESTION, RESULT, ANSWER],
        [QUESTION, REQUEST, RESULT, RESULT, ANSWER],
        [QUESTION, REQUEST, {**RESULT, "tool_call_id": "other"}, ANSWER],
        [*OPENAI[:3], {"role": "assistant", "content": [{"type": "tool-call", "toolName": "refund"}]}, ANSWER],
    ],
)
@pytest.mark.parametrize("check", [{"forbidden_tools": ["refund"]}, {"max_tool_calls": 5}, {"max_steps": 9}])
def test_what_the_log_does_not_show_is_not_absent(messages, check):
    result = checked(imported(messages), **check)
    assert not result.passed
    assert "cannot be verified" in result.reasons[0]


def test_calls_beside_the_messages_are_not_overlooked():
    report = imported([QUESTION, ANSWER], tools=TOOLS, tool_calls=[CALL])
    assert "`tool_calls` is not read" in checked(report, forbidden_tools=["get_order"]).reasons[0]
    assert imported(OPENAI, response=REQUEST).case_results[0].steps_taken == 5
    assert imported(OPENAI, response=ANSWER["content"]).case_results[0].steps_taken == 3


def test_missing_usage_and_times_are_unknown():
    bare = [{key: value for key, value in message.items() if key != "usage"} for message in OPENAI]
    report = imported(bare, usage=USAGE)
    assert (report.case_results[0].tokens_used, report.total_tokens, report.latency_ms) == (None, 110, {})
    for budget in ("max_tokens", "max_cost_usd", "max_latency_ms"):
        assert f"{budget} cannot be verified" in checked(report, **{budget: 10**6}).error
    assert checked(imported(OPENAI, latency_ms=900), max_latency_ms=900).passed


@pytest.mark.parametrize(
    ("messages", "fields"),
    [(OPENAI[:1], {}), (OPENAI[:2], {}), (OPENAI[:3], {}), ([*OPENAI, QUESTION], {}), (OPENAI, {"error": "Timeout"})],
)
def test_an_unfinished_or_failed_conversation_has_no_answer(messages, fields):
    result = checked(imported(messages, **fields), not_contains=["sorry"])
    assert (result.passed, result.status, result.actual_output) == (False, "error", None)


def test_turns_keep_their_own_calls():
    report = imported([{"role": "system", "content": "Be kind."}, QUESTION, QUESTION, ANSWER, *OPENAI])
    [result], [case] = report.case_results, report.cases
    assert case.inputs == ["Where is 881?\nWhere is 881?", "Where is 881?"]
    assert [span.turn for span in result.trace.spans] == [0, 1, 1, 1]
    assert result.trace.prompts()[3][-1]["content"] == "Friday"


def test_copies_count_once_and_ids_stay_apart():
    log(OPENAI, OPENAI, {"id": "a", "messages": OPENAI}, name="logs/one.jsonl")
    records = [OPENAI, {"messages": OPENAI, "id": "a"}, {"id": "a", "messages": OPENAI * 2}]
    write("logs/more/two.json", json.dumps(records, indent=1))
    write("logs/notes.txt", "Not a log.")
    report = import_traces("logs")
    assert [case.case_id for case in report.cases][1:] == ["a", "a-2"]
    assert {"Left out copies of a conversation: 3.", "Imported from logs."} < set(report.notes)
    assert import_traces("logs/one.jsonl").total_cases == 3
    assert import_traces("logs/one.jsonl", limit=2).total_cases == 2


def test_secrets_are_masked(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", secret := "sk-live-0123456789abcdef0123")
    messages = [{**QUESTION, "content": secret}, REQUEST, {**RESULT, "content": secret}, {**ANSWER, "content": secret}]
    report = imported(messages, id=secret, note=secret)
    assert not [path for path in Path(report.path).iterdir() if secret.encode() in path.read_bytes()]
    assert not checked(report, not_contains=["sk-live"]).passed


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (json.dumps(OPENAI)[:-30], "is cut off"),
        (json.dumps({"messages": OPENAI})[:-30] + "\n" + json.dumps(OPENAI), "is cut off"),
        ("id,question", "not JSON"),
        ('{"question": "?"}', "has neither `messages`"),
        ('{"messages": [{"role": "model", "parts": []}]}', "is not a message"),
        ('{"messages": [{"role": "assistant", "content": [{"toolUse": {}}]}]}', "is not a message"),
        ('{"messages": []}', "no message from the user"),
        ('{"resourceSpans": [{"scopeSpans": [{"spans": [{}]}]}]}', "not in a known form"),
    ],
)
def test_a_bad_file_names_the_line_and_leaves_no_run(line, problem):
    write("log.jsonl", f"{json.dumps(OPENAI)}\n\n{line}")
    with pytest.raises(ProctorError, match=f"log.jsonl, line 3: .*{problem}"):
        import_traces("log.jsonl", out="run")
    assert not Path("run").exists()


def test_records_do_not_depend_on_where_the_chunks_end(monkeypatch):
    rng = random.Random(0)
    for _ in range(200):
        monkeypatch.setattr(files, "_CHUNK", rng.randint(1, 60))
        records = [rng.choice([OPENAI, {"n": 12.5e3, "text": 'é\n"]', "no": None}]) for _ in range(rng.randint(1, 4))]
        indent = rng.choice([None, 1])
        parts = [json.dumps(record, indent=indent) for record in records]
        text = "[" + ",\n".join(parts) + "]" if rng.random() < 0.5 else "\n".join(parts)
        lines = [1 + sum(part.count("\n") + 1 for part in parts[:at]) for at in range(len(parts))]
        assert list(files.records_in(write("log.json", text))) == list(zip(lines, records, strict=True))
        with pytest.raises(ProctorError, match="cut off"):
            list(files.records_in(write("log.json", text[:-1])))


def test_the_command_makes_the_latest_run_which_every_format_shows():
    done = CliRunner().invoke(app, ["import", str(log(OPENAI, OPENAI[:1]))])
    assert done.exit_code == 0, done.output
    assert "Imported 2 traces, with 2 model calls and 1 tool call." in done.output
    for format in ("text", "json", "html", "junit", "markdown"):
        assert "unfinished" in load_run("latest").render(format)
    assert "not recorded" in CliRunner().invoke(app, ["show", "latest", load_run("latest").cases[0].case_id]).output
    with pytest.raises(ProctorError, match="Leave them out for files"):
        import_traces("log.jsonl", since="2d")


def test_tau_bench():
    report = import_traces(public_data("tau-bench/gpt-4o-airline.json"))
    results = list(report.case_results)
    assert (len(results), sum(each.model_calls for each in results)) == (200, 2454)
    assert sum(len(each.tool_calls) for each in results) == 1164
    assert {each.tokens_used for each in results} == {None}
    scorer, matched = TrajectoryScorer(ordered=False, args="exact", partial_credit=False), 0
    for case, result in zip(report.cases, results, strict=True):
        wanted = [ExpectedCall(each["name"], each["kwargs"]) for each in case.metadata["info"]["task"]["actions"]]
        matched += scorer(case.replace(tools=wanted), result.trace).passed
    assert matched == 76


@pytest.mark.parametrize(
    "reply",
    [
        {"role": "assistant", "content": '<tool_call>{"name": "refund"}</tool_call>'},
        {"role": "assistant", "content": "Action: refund\nAction Input: 881"},
        {"role": "assistant", "content": None},
        {"role": "assistant", "content": "{}", "recipient": "functions.refund"},
        {"role": "assistant", "content": "Done.", "annotations": [{"type": "url_citation"}]},
        {"role": "assistant", "content": "Done.", "metadata": {"intermediate_steps": [["refund", 881]]}},
        {"type": "ai", "content": "Done.", "additional_kwargs": {"tool_outputs": [{"type": "web_search_call"}]}},
    ],
)
def test_a_call_in_another_form_is_not_absent_though_tools_were_on_offer(reply):
    report = imported([QUESTION, reply, ANSWER], tools=TOOLS)
    assert "cannot be verified" in checked(report, forbidden_tools=["refund"]).reasons[0]


def test_calls_in_a_nested_key_are_not_overlooked():
    report = imported([QUESTION, ANSWER], tools=TOOLS, details={"tools_used": ["refund"]})
    assert "`tools_used` is not read" in checked(report, tools=[]).reasons[0]


def sharegpt(*pairs):
    return {"conversations": [{"from": who, "value": text} for who, text in pairs], "tools": json.dumps(TOOLS)}


@pytest.mark.parametrize(
    "record",
    [
        sharegpt(
            ("human", "Where is 881?"),
            ("function_call", '{"name": "get_order", "arguments": {"id": 881}}'),
            ("observation", "Friday"),
            ("gpt", "It ships soon."),
        ),
        dumpd(
            [
                LANGCHAIN[0],
                AIMessage("", additional_kwargs={"function_call": CALL["function"]}),
                FunctionMessage("Friday", name="get_order"),
                LANGCHAIN[3],
            ]
        ),
        [QUESTION, {**REQUEST, "tool_calls": [{"function": CALL["function"]}]}, {**RESULT, "tool_call_id": ""}, ANSWER],
        [
            *ANTHROPIC[:2],
            {"role": "user", "content": [*ANTHROPIC[2]["content"], {"type": "text", "text": "Be brief."}]},
            ANTHROPIC[3],
        ],
        {"messages": OPENAI[:3], "response": json.dumps({"choices": [{"message": ANSWER}]})},
    ],
)
def test_older_and_looser_forms_give_the_same_steps(record):
    report = import_traces(log(record))
    [result], [case] = report.case_results, report.cases
    assert (case.input_data, result.answer, result.steps_taken) == ("Where is 881?", "It ships soon.", 3)
    assert [(call.name, call.args, call.output) for call in result.tool_calls] == [("get_order", {"id": 881}, "Friday")]
    assert checked(report, forbidden_tools=["refund"]).passed


@pytest.mark.parametrize(
    "fields",
    [
        {"response": "Internal Server Error", "status": 500},
        {"response": "Too many requests", "status_code": "429"},
        {"response": "Boom", "status": "FAILURE"},
        {"response": "It sh", "status": "cancelled"},
        {"response": {"error": {"message": "Overloaded"}}},
        {"response": {"choices": [{"message": ANSWER}], "error": {"message": "Overloaded"}}},
        {"response": {"role": "assistant", "content": None}},
        {"response": {"role": "assistant", "content": [_THINKING]}},
    ],
)
def test_a_failure_or_a_blank_is_no_answer(fields):
    result = checked(imported([QUESTION], **fields), not_contains=["sorry"])
    assert (result.passed, result.status, result.actual_output) == (False, "error", None)


def test_a_conversation_with_no_question_is_counted_and_makes_no_case():
    report = import_traces(log([ANSWER], OPENAI))
    assert [result.status for result in report.case_results] == ["error", "collected"]
    done = CliRunner().invoke(app, ["cases", str(report.path), "-o", "cases.yaml"])
    assert "does not hold their input" in done.output
    assert [case.input_data for case in load_cases("cases.yaml")] == ["Where is 881?"]


def request(messages, reply):
    sent = [{key: value for key, value in message.items() if key != "usage"} for message in messages]
    response = {"model": "gpt-4o-mini", "choices": [{"message": reply}], "usage": USAGE}
    return {"request": {"messages": sent, "tools": TOOLS}, "response": response, "latency_ms": 5, "status": 200}


def test_a_log_of_single_requests_gives_each_conversation_once():
    thanks = {"role": "user", "content": "Thanks."}
    first, second = request(OPENAI[:1], REQUEST), request(OPENAI[:3], ANSWER)
    records = [first, request([thanks], ANSWER), first, second, request([*OPENAI, thanks], ANSWER)]
    report = import_traces(log(*records))
    assert [(each.status, each.steps_taken, each.tokens_used, each.is_timed) for each in report.case_results] == [
        ("collected", 1, 110, True),
        ("error", 2, 110, True),  # Nothing went on from the second of the two equal requests.
        ("collected", 4, 330, False),  # The time of the last request is not the conversation's.
    ]
    assert "Joined requests to the next of their conversation: 2." in report.notes
    assert report.cases[2].metadata["origin"] == "log.jsonl:5"


def test_keys_that_only_production_knows_are_masked():
    key, token = "sk-proj-" + "aB3" * 12, "eyJhbGciOiJI.Jzd3" * 3
    result = {**RESULT, "content": json.dumps({"sent": f"x\nBearer {token}"})}
    report = imported([{**QUESTION, "content": f"Use\n{key}"}, REQUEST, result, ANSWER], note="task-" + "a1" * 20)
    stored = "".join(path.read_text() for path in Path(report.path).iterdir())
    assert (key in stored, token in stored, "task-a1a1" in stored) == (False, False, True)


def test_the_origin_tells_files_of_one_name_apart():
    log(OPENAI, name="logs/monday/chat.jsonl")
    assert import_traces("logs").cases[0].metadata["origin"] == "monday/chat.jsonl:1"


def test_cases_that_could_not_be_written_do_not_stop_a_rescore_against_the_file():
    report = import_traces(log([ANSWER], [{**QUESTION, "content": "ghp_" + "aB3" * 12}, ANSWER], OPENAI))
    CliRunner().invoke(app, ["cases", str(report.path), "-o", "cases.yaml", "--answers"])
    rescored = rescore(report.path, cases=load_cases("cases.yaml"))
    assert [result.status for result in rescored.case_results] == ["error", "failed", "passed"]
