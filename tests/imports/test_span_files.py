"""OTLP files as a run."""

import json
import random

import pytest

from proctor import ProctorError, import_traces, rescore

from support import public_data, write

START = 1_793_577_600
QUESTION = {"role": "user", "parts": [{"type": "text", "content": "Where is 881?"}]}
REQUEST = {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "get_order", "arguments": {}}]}
RESULT = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "Friday"}]}
ANSWER = {"role": "assistant", "parts": [{"type": "reasoning", "content": "Hm"}, {"type": "text", "content": "Soon."}]}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "get_order", "gen_ai.tool.call.id": "c1"}


def span(id, parent, start, end, attributes, **fields):
    typed = {int: "intValue", str: "stringValue"}
    return {
        "traceId": "ab",
        "spanId": id,
        "parentSpanId": parent,
        "name": id,
        "startTimeUnixNano": str((START + start) * 10**9),
        "endTimeUnixNano": str((START + end) * 10**9),
        "attributes": [{"key": key, "value": {typed[type(value)]: str(value)}} for key, value in attributes.items()],
        **fields,
    }


def chat(prompt, reply):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o-mini"}
    attributes |= {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}
    if reply:
        attributes |= {"gen_ai.input.messages": json.dumps(prompt), "gen_ai.output.messages": json.dumps([reply])}
    return attributes


ROOT = span("root", "", 0, 9, {})
FIRST = span("first", "root", 1, 2, chat([QUESTION], REQUEST))
RUN = span("tool", "root", 3, 5, {**TOOL, "gen_ai.tool.call.result": "Friday"})
LAST = span("last", "root", 6, 8, chat([QUESTION, REQUEST, RESULT], ANSWER))
WHOLE = [FIRST, RUN, LAST, ROOT]


def export(spans, name="spans.jsonl"):
    lines = (json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [each]}]}]}) for each in spans)
    return write(name, "\n".join(lines))


def checked(spans, **checks):
    report = import_traces(export(spans))
    return rescore(report.path, cases=[case.replace(**checks) for case in report.cases]).case_results[0]


@pytest.mark.parametrize(
    ("name", "model_calls", "tokens", "answer"),
    [
        ("genai-anthropic-sdk", 2, 220, "Answer 881"),
        ("genai-pydantic-ai", 2, 220, "Answer 881"),
        ("openinference-openai-agents", 2, 220, "Answer 881"),
        ("genai-official-openai", 2, 320, "Answer 881"),
        ("openinference-smolagents", 1, 110, "Ships 881"),
    ],
)
def test_what_real_instrumentations_wrote(name, model_calls, tokens, answer):
    report = import_traces(public_data(f"spans/{name}.jsonl"))
    [result], [case] = report.case_results, report.cases
    assert (case.input_data, result.answer, result.trace.tools_hidden) == ("Where is order 881?", answer, False)
    assert (result.model_calls, result.tokens_used) == (model_calls, tokens)
    assert result.cost_usd > 0
    [call] = result.tool_calls
    assert (call.name, call.args, call.status) == ("get_order", {"order_id": 881}, "ok")
    assert "Ships 881" in call.output


def test_times_are_the_traces_own():
    result = checked(WHOLE, forbidden_tools=["refund"], max_tokens=220, max_steps=3, max_latency_ms=9000)
    assert (result.passed, result.answer, result.started_at, result.latency_ms) == (True, "Soon.", START, 9000)
    assert [(each.start_ms, each.end_ms) for each in result.trace.spans] == [(1000, 2000), (3000, 5000), (6000, 8000)]


def test_spans_in_any_order_and_in_several_files_count_once():
    spans = [{**each, "traceId": f"{number:02}"} for number in range(20) for each in WHOLE]
    spans.append({**ROOT, "traceId": "health"})
    random.Random(0).shuffle(spans)
    export(spans[:60], "spans/a.jsonl")
    export(spans[30:], "spans/b.jsonl")
    report = import_traces("spans")
    assert [(each.steps_taken, each.tokens_used, each.answer) for each in report.case_results] == [
        (3, 220, "Soon.")
    ] * 20
    assert "Left out traces with no span of an agent, a model or a tool: 1." in report.notes


@pytest.mark.parametrize(
    "spans",
    [
        [FIRST, {**RUN, "parentSpanId": "lost"}, LAST, ROOT],
        [FIRST, {**RUN, "droppedAttributesCount": 2}, LAST, ROOT],
        [LAST, span("root", "", 0, 9, {"input.value": "?", "output.value": "Soon."})],
        [*WHOLE, span("other", "root", 2, 3, {"ai.toolCall.name": "refund"})],
        [*WHOLE, span("hidden", "root", 2, 3, {"input.value": "__REDACTED__"})],
    ],
)
@pytest.mark.parametrize("check", [{"forbidden_tools": ["refund"]}, {"max_tokens": 999}])
def test_a_gap_makes_absence_unverifiable(spans, check):
    assert "cannot be verified" in checked(spans, **check).reasons[0]


@pytest.mark.parametrize("model", [chat([], None), chat([QUESTION], ANSWER)])
def test_a_hidden_reply_or_no_offer_of_tools_proves_nothing(model):
    root = span("root", "", 0, 9, {"input.value": "?", "output.value": "Soon."})
    assert "cannot be verified" in checked([span("model", "root", 1, 2, model), root], tools=[]).reasons[0]


@pytest.mark.parametrize(
    ("spans", "error"),
    [
        (WHOLE[:3], "unfinished"),
        ([*WHOLE[:3], {**ROOT, "status": {"code": 2, "message": "Boom"}}], "Boom"),
        ([FIRST, RUN, ROOT], "which text is the answer"),
        ([*WHOLE, span("title", "root", 8, 9, chat([{**QUESTION, "parts": []}], ANSWER))], "which text is the answer"),
        ([span("model", "root", 1, 2, chat([], None)), ROOT], "does not hold its input"),
    ],
)
def test_traces_with_no_answer(spans, error):
    result = checked(spans, not_contains=["sorry"])
    assert (result.passed, result.actual_output) == (False, None)
    assert error in result.error


def test_a_call_that_two_libraries_describe_counts_once_and_parallel_calls_twice():
    inner = {**LAST, "spanId": "inner", "parentSpanId": "last"}
    assert checked([*WHOLE, inner], max_steps=3).tokens_used == 220
    assert checked([*WHOLE, {**LAST, "spanId": "beside"}], max_steps=3).tokens_used == 330


def test_retrievals_and_a_root_whose_parent_is_in_another_service():
    found = {"retrieval.documents.0.document.id": "faq", "retrieval.documents.0.document.content": "Fridays"}
    search = span("search", "tool", 3, 4, {"openinference.span.kind": "RETRIEVER", "input.value": "881", **found})
    spans = [*WHOLE[:3], search, {**ROOT, "parentSpanId": "gateway", "flags": 0x301}]
    result = checked(spans, documents=["faq"], forbidden_tools=["refund"])
    [retrieval] = result.trace.retrievals
    assert (result.passed, retrieval.query, retrieval.documents[0].text, retrieval.depth) == (True, "881", "Fridays", 1)


def test_a_cycle_is_refused():
    with pytest.raises(ProctorError, match="line 1, in the trace ab: a span is its own ancestor"):
        import_traces(export([{**FIRST, "parentSpanId": "first"}, ROOT]))


def test_messages_that_openllmetry_numbers():
    asked = {
        "llm.request.type": "chat",
        "gen_ai.request.model": "gpt-4o-mini",
        "llm.request.functions.0.name": "refund",
    }
    asked |= {"gen_ai.usage.prompt_tokens": 100, "gen_ai.usage.completion_tokens": 10}
    asked |= {"gen_ai.usage.cache_read_input_tokens": 64}
    asked |= {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Where is 881?"}
    call = {"tool_calls.0.id": "c1", "tool_calls.0.name": "get_order", "tool_calls.0.arguments": '{"id": 881}'}
    first = asked | {f"gen_ai.completion.0.{key}": value for key, value in call.items()}
    last = asked | {f"gen_ai.prompt.1.{key}": value for key, value in call.items()}
    last |= {"gen_ai.prompt.2.role": "tool", "gen_ai.prompt.2.tool_call_id": "c1", "gen_ai.prompt.2.content": "Friday"}
    last |= {"gen_ai.completion.0.content": "Soon."}
    result = checked([span("first", "root", 1, 2, first), span("last", "root", 3, 4, last), ROOT], max_steps=3)
    assert (result.passed, result.answer, result.tokens_used) == (True, "Soon.", 220)
    assert [(call.name, call.args, call.output) for call in result.tool_calls] == [("get_order", {"id": 881}, "Friday")]
    assert result.trace.model_calls[0].usage.cache_read == 64
    assert checked([span("only", "", 1, 2, asked | {"gen_ai.completion.0.content": "Soon."})], tools=[]).passed


@pytest.mark.parametrize("counts", [{"input_tokens": 100}, {"input_tokens": 0, "output_tokens": 0}])
def test_half_a_count_or_zeros_are_no_usage(counts):
    attributes = {key: value for key, value in chat([QUESTION], ANSWER).items() if "usage" not in key}
    attributes |= {f"gen_ai.usage.{key}": value for key, value in counts.items()}
    assert "cannot be verified" in checked([span("model", "", 1, 2, attributes)], max_tokens=999).reasons[0]


@pytest.mark.parametrize(
    "spans",
    [
        [*WHOLE, span("other", "first", 1, 2, {"ai.toolCall.name": "refund"})],
        [{**FIRST, "parentSpanId": "other"}, *WHOLE[1:], span("other", "root", 1, 2, {"ai.toolCall.name": "refund"})],
    ],
)
def test_an_unknown_tool_span_is_a_gap_also_in_or_around_a_known_call(spans):
    assert "cannot be verified" in checked(spans, forbidden_tools=["refund"]).reasons[0]
