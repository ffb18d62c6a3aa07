"""What providers and compatible servers send beyond a plain tool loop, and what is no model's traffic at all."""

import contextlib
import copy
import json
import random
import subprocess
import sys

import pytest

from proctor.model.trace import Usage
from proctor.tracing.wire.formats import format_for, looks_like_model_call
from proctor.tracing.wire.tools import TEXT_CALL

from support.provider import Reply
from support.provider_formats import FRAMES, Exchange, format_at, frame, responses_message, sse

CHAT, RESPONSES, ANTHROPIC = "/v1/chat/completions", "/v1/responses", "/v1/messages"
GEMINI, CONVERSE = "/v1beta/models/gemini:generateContent", "/model/nova/converse"
USAGE = {"prompt_tokens": 100, "completion_tokens": 10}
DONE = b"data: [DONE]\n\n"
BLOB = "QUJD" * 5000


def encoded(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def reply_of(path, body, content_type=""):
    return format_for(path).read_reply(encoded(body), content_type)


def stream_of(*events):
    return b"".join(map(sse, events))


def delta(finish_reason=None, index=0, **fields):
    return {"choices": [{"index": index, "delta": fields, "finish_reason": finish_reason}]}


def calls_of(reply):
    return [(call.name, call.args, call.status, call.provider_side) for call in reply.tool_calls]


@pytest.mark.parametrize(
    ("path", "body", "model"),
    [
        ("/openai/deployments/mine/chat/completions", {"messages": []}, "mine"),
        ("/openai/deployments/mine/embeddings", {"input": "a"}, "mine"),
        ("/v1/projects/p/locations/l/publishers/google/models/gemini%3AgenerateContent", {"contents": []}, "gemini"),
        (
            "/model/arn%3Aaws%3Abedrock%3A%3Aprofile%2Fnova%3A0/converse",
            {"messages": []},
            "arn:aws:bedrock::profile/nova:0",
        ),
        ("/model/cohere.embed-v4/invoke", {"texts": ["a"]}, "cohere.embed-v4"),
        (
            "/v1/publishers/google/models/text-embedding-005:predict",
            {"instances": [{"content": "a"}]},
            "text-embedding-005",
        ),
        ("/v1/responses/", {"prompt": {"id": "pmpt_1"}}, ""),
    ],
)
def test_the_model_may_be_in_the_path(path, body, model):
    assert format_for(path).read_request(path, encoded(body)).model == model


@pytest.mark.parametrize("path", [ANTHROPIC, "/responses", "/api/chat", "/v2/chat", "/completions", "/embeddings"])
@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"to=7&text=hi",
        [1],
        {"text": "hi"},
        {"messages": [{"text": "hi"}]},
        {"input": "hi"},
        {"prompt": "hi"},
        {"model": "Corolla"},
    ],
)
def test_a_shops_own_request_is_no_model_call(path, body):
    with pytest.raises(ValueError):
        format_for(path).read_request(path, encoded(body))
    assert not looks_like_model_call(path, encoded(body))


@pytest.mark.parametrize(
    ("path", "body", "is_paid"),
    [
        ("/v1/chat", {"model": "command", "message": "hi"}, True),
        ("/v2/rerank", {"model": "rerank", "query": "a", "documents": ["b"]}, True),
        ("/v1/images/edits", b"--boundary", True),
        ("/v1/audio/transcriptions", b"--boundary", True),
        ("/v1/messages/batches", {}, True),
        ("/v1/threads/thread_1/runs", {"assistant_id": "a"}, True),
        ("/model/meta.llama3%3A0/invoke", {"prompt": "hi"}, True),
        ("/agents/A/agentAliases/B/sessions/C/text", {}, True),
        ("/v1/projects/p/locations/l/publishers/google/models/imagen:predict", {}, True),
        ("/models/org/name", {"inputs": "hi"}, True),
        ("/", {"inputs": "hi", "parameters": {}}, True),
        ("/v1/models/meta/llama/predictions", {"input": {}}, True),
        ("/v1/responses/compact", {"model": "m", "input": []}, True),
        ("/v1/messages/count_tokens", {"model": "m", "messages": []}, False),
        ("/v1/publishers/anthropic/models/count-tokens:rawPredict", {"model": "m", "messages": []}, False),
        ("/v1beta/models/gemini:countTokens", {"contents": []}, False),
        ("/v1/responses/input_tokens", {"model": "m", "input": "a"}, False),
        ("/v1/moderations", {"model": "m", "input": "a"}, False),
        ("/tokenize", {"model": "m", "prompt": "a"}, False),
        ("/api/show", {"model": "m"}, False),
        ("/threads/7/runs", {"assistant_id": "graph", "input": {}}, False),
        ("/orders", {"model": "Corolla", "year": 2020}, False),
    ],
)
def test_requests_that_no_format_reads(path, body, is_paid):
    assert format_for(path) is None
    assert looks_like_model_call(path, encoded(body)) == is_paid


def test_a_format_is_imported_when_its_path_is_seen():
    code = (
        "import sys; from proctor.tracing.wire.formats import format_for\n"
        "format_for('/orders'); format_for('/model/nova/converse'); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"bedrock", "chat", "gemini", "botocore"} & {name.rpartition(".")[2] for name in modules} == {"bedrock"}


def piece(name=None, arguments=None, **more):
    return {"function": {"name": name, "arguments": arguments}, **more}


@pytest.mark.parametrize(
    "pieces",
    [
        pytest.param(
            [piece("a", '{"x"', index=0), piece("b", "", index=1), piece(None, ":1}", index=0)], id="interleaved"
        ),
        pytest.param([piece("a", '{"x"', id="1"), piece(None, ":1}"), piece("b", "{}", id="2")], id="no index"),
        pytest.param([piece("a", '{"x":1}', id="1", index=0), piece("b", "", id="2", index=0)], id="one index"),
        pytest.param([piece("a", '{"x":1}', id=""), piece("b", "{}", id="")], id="no index or id"),
        pytest.param([piece("a", {"x": 1}, id="1", index=0), piece("b", {}, id="1", index=1)], id="objects, one id"),
        pytest.param([piece("a", '{"x"', index=0), piece("a", ":1}", index=0), piece("b", index=1)], id="name again"),
        pytest.param(
            [piece("a", '{"x"', id="1"), piece("", ":1}", id="2"), piece("b", id="3")], id="id for each delta"
        ),
    ],
)
def test_tool_call_deltas(pieces):
    reply = reply_of(CHAT, stream_of(*(delta(tool_calls=[each]) for each in pieces)))
    assert calls_of(reply) == [("a", {"x": 1}, "not_run", False), ("b", {}, "not_run", False)]


def test_the_same_call_twice_is_two_calls():
    assert len(reply_of(CHAT, stream_of(*[delta(tool_calls=[piece("a", "{}", index=0)])] * 2)).tool_calls) == 2


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"function_call": {"name": "a", "arguments": '{"x": 1}'}}, ("a", {"x": 1}, "not_run", False)),
        ({"tool_calls": [piece("a", '{"x": ')]}, ("a", {}, "invalid", False)),
        ({"tool_calls": [piece("a", "[1]")]}, ("a", {}, "invalid", False)),
        (
            {"tool_calls": [{"type": "custom", "custom": {"name": "a", "input": "ls"}}]},
            ("a", {"input": "ls"}, "not_run", False),
        ),
        ({"tool_calls": [{"id": "1", "type": "teleport", "teleport": {}}]}, ("teleport", {}, "not_run", False)),
        ({"executed_tools": [{"type": "search", "arguments": '{"q": 1}'}]}, ("search", {"q": 1}, "ok", True)),
    ],
)
def test_kinds_of_call_in_chat(fields, expected):
    message = {"role": "assistant", "content": None, **fields}
    whole, streamed = reply_of(CHAT, {"choices": [{"message": message}]}), reply_of(CHAT, stream_of(delta(**fields)))
    assert calls_of(whole) == calls_of(streamed) == [expected]
    assert format_for(CHAT).read_message(encoded(message)) == [whole.message]


def test_the_first_choice_is_the_message_and_every_choice_has_its_calls_read():
    reply = reply_of(CHAT, stream_of(delta(index=1, content="B", tool_calls=[piece("b")]), delta(content="A")))
    assert reply.message == {"role": "assistant", "content": "A"}
    assert [call.name for call in reply.tool_calls] == ["b"]


def test_thinking_is_not_content():
    content = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}, {"type": "text", "text": "Li"}]
    assert reply_of(CHAT, stream_of(delta(content=content), delta(content="ma"))).message["content"] == "Lima"


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_the_forms_of_server_sent_events(end):
    lines = [b'\xef\xbb\xbfdata:{"choices":', b": comment", b'data: [{"delta": {"content": "a\\ud83d"}}]}', b""]
    lines += [
        b"event: ping",
        b"data: ping",
        b"",
        b"id: 2",
        b'data: {"choices": [{"delta": {"content": "b"}}], "p": NaN}',
    ]
    assert reply_of(CHAT, end.join(lines)).message["content"] == "a?b"


def test_a_broken_event_is_not_skipped():
    with pytest.raises(ValueError):
        reply_of(CHAT, stream_of(delta(content="a")) + b'data: {"choices": [{\n\n' + stream_of(delta("stop")))


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, stream_of(delta(content="a")) + b'error: {"message": "Too busy"}\n\n'),
        (CHAT, {"error": {"message": "Too busy"}}),
        (GEMINI, stream_of({"candidates": []}) + b'{\n  "error": {\n    "message": "Too busy"\n  }\n}\n'),
        (RESPONSES, stream_of({"type": "response.failed", "response": {"error": {"message": "Too busy"}}})),
        (RESPONSES, stream_of({"type": "error", "code": "server_error", "message": "Too busy"})),
        (ANTHROPIC, {"type": "error", "error": {"message": "Too busy"}}),
    ],
)
def test_an_error_with_http_200(path, body):
    assert reply_of(path, body).error["message"] == "Too busy"


def test_a_running_count_is_not_the_usage():
    events = [delta(content="a") | {"usage": USAGE | {"completion_tokens": 1}}, delta("stop") | {"usage": USAGE}]
    assert reply_of(CHAT, stream_of(events[0])).usage is None
    assert reply_of(CHAT, stream_of(*events)).usage == Usage(100, 10)
    assert reply_of(CHAT, stream_of(delta("stop")) + DONE).usage is None
    assert reply_of(CHAT, stream_of(delta("stop") | {"x_groq": {"usage": USAGE}})).usage == Usage(100, 10)


@pytest.mark.parametrize(
    ("more", "usage", "usd"),
    [
        (
            {"prompt_tokens_details": None, "completion_tokens_details": {"reasoning_tokens": None}},
            Usage(100, 10),
            None,
        ),
        ({"prompt_cache_hit_tokens": 60}, Usage(100, 10, cache_read=60), None),
        (
            {"prompt_tokens_details": {"cached_tokens": 90, "cache_write_tokens": 90}},
            Usage(100, 10, cache_write=90),
            None,
        ),
        (
            {"completion_tokens_details": {"reasoning_tokens": 1000}, "total_tokens": 1110},
            Usage(100, 1010, reasoning=1000),
            None,
        ),
        ({"total_tokens": 150}, Usage(100, 10, other_tokens=40), None),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None, None),
        ({"completion_tokens": None}, None, None),
        ({"cost": 0.25}, Usage(100, 10), 0.25),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, Usage(100, 10), 5.25),
        ({"cost": {"total_cost": 0.25}}, Usage(100, 10), 0.25),
    ],
)
def test_usage_from_compatible_servers(more, usage, usd):
    reply = reply_of(CHAT, {"choices": [], "usage": USAGE | more})
    assert (reply.usage, reply.billed_usd) == (usage, usd)


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ({"type": "web_search_call", "action": {"query": "a"}}, ("web_search", {"query": "a"}, "ok", True)),
        (
            {"type": "code_interpreter_call", "code": "1", "status": "failed"},
            ("code_interpreter", {"code": "1"}, "failed", True),
        ),
        ({"type": "image_generation_call", "result": BLOB}, ("image_generation", {}, "ok", True)),
        ({"type": "mcp_call", "name": "a", "arguments": "{}", "error": "no"}, ("a", {}, "failed", True)),
        ({"type": "mcp_approval_request", "name": "a", "arguments": "{}"}, ("a", {}, "not_run", False)),
        (
            {"type": "custom_tool_call", "call_id": "1", "name": "a", "input": "ls"},
            ("a", {"input": "ls"}, "not_run", False),
        ),
        (
            {"type": "computer_call", "call_id": "1", "action": {"type": "click"}},
            ("computer", {"type": "click"}, "not_run", False),
        ),
        (
            {"type": "shell_call", "call_id": "1", "action": {"commands": []}},
            ("shell", {"commands": []}, "not_run", False),
        ),
        ({"type": "teleport", "call_id": "1", "to": "Lima"}, ("teleport", {"to": "Lima"}, "not_run", False)),
    ],
)
def test_kinds_of_call_in_responses(item, expected):
    output = [{"type": "mcp_list_tools", "tools": []}, responses_message("a"), {"id": "item_1", **item}]
    reply = reply_of(RESPONSES, {"output": output})
    assert calls_of(reply) == [expected]
    assert BLOB not in str(reply.tool_calls[0].output)
    (sent_back,) = format_for(RESPONSES).read_request(RESPONSES, encoded({"model": "m", "input": output})).messages
    assert format_for(RESPONSES).read_message(sent_back) == [reply.message]


def test_a_hosted_shell_has_its_result_in_the_reply():
    output = [{"type": "shell_call", "call_id": "1"}, {"type": "shell_call_output", "call_id": "1", "output": "a"}]
    (call,) = reply_of(RESPONSES, {"output": output}).tool_calls
    assert (call.provider_side, call.status, call.output) == (True, "ok", "a")


def test_responses_that_are_not_complete():
    body = {"output": [], "status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    assert reply_of(RESPONSES, body).finish_reason == "max_output_tokens"
    with pytest.raises(ValueError, match="background"):
        reply_of(RESPONSES, {"output": [], "status": "queued"})


def test_anthropics_own_tools():
    content = [
        {"type": "server_tool_use", "id": "1", "name": "web_search", "input": {"query": "a"}},
        {"type": "web_search_tool_result", "tool_use_id": "1", "content": {"error_code": "unavailable"}},
        {"type": "mcp_tool_use", "id": "2", "name": "ask", "input": {}},
        {"type": "mcp_tool_result", "tool_use_id": "2", "content": "yes"},
        {"type": "future_tool_use", "id": "3", "name": "teleport", "input": {}},
    ]
    reply = reply_of(ANTHROPIC, {"content": content})
    assert calls_of(reply) == [
        ("web_search", {"query": "a"}, "failed", True),
        ("ask", {}, "ok", True),
        ("teleport", {}, "not_run", False),
    ]
    assert reply.tool_calls[1].output == "yes"
    assert format_for(ANTHROPIC).read_message(encoded({"role": "assistant", "content": content})) == [reply.message]


def test_anthropic_counts_compaction_and_advice_apart():
    counts = {"input_tokens": 100, "output_tokens": 10}
    iterations = [counts | {"type": kind} for kind in ("compaction", "advisor_message", "message")]
    reply = reply_of(ANTHROPIC, {"content": [], "usage": counts | {"iterations": iterations}})
    assert reply.usage == Usage(200, 20, other_tokens=110)


def candidate(*parts, **more):
    return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}]}


def test_gemini_as_a_json_array_with_its_own_tools():
    counts = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "toolUsePromptTokenCount": 5}
    counts |= {"candidatesTokenCount": 10, "thoughtsTokenCount": 30, "totalTokenCount": 145}
    events = [
        candidate({"executableCode": {"code": "1/0"}}),
        candidate({"codeExecutionResult": {"outcome": "OUTCOME_FAILED"}}),
        candidate({"text": "a"}, finishReason="STOP", groundingMetadata={"webSearchQueries": ["q"]})
        | {"usageMetadata": counts},
    ]
    body = json.dumps(events, indent=2).encode()
    reply = reply_of(GEMINI, body)
    assert calls_of(reply) == [
        ("google_search", {"queries": ["q"]}, "ok", True),
        ("code_execution", {"code": "1/0"}, "failed", True),
    ]
    assert reply.usage == Usage(105, 40, cache_read=60, reasoning=30)
    cut = reply_of(GEMINI, body[:-20])
    assert (cut.usage, len(cut.tool_calls)) == (None, 1)


def test_gemini_streams_arguments_by_path():
    values = [("$.to.city", "stringValue", "Li"), ("$.to.city", "stringValue", "ma"), ("$.days[0]", "numberValue", 0)]
    parts = [{"name": "go"}, *({"partialArgs": [{"jsonPath": path, key: value}]} for path, key, value in values), {}]
    reply = reply_of(GEMINI, stream_of(*(candidate({"functionCall": part}) for part in parts)))
    assert calls_of(reply) == [("go", {"to": {"city": "Lima"}, "days": [0]}, "not_run", False)]


def test_a_call_that_gemini_withheld_is_invalid():
    said = "Unexpected tool call: Model tried to call an undeclared function: refund"
    reply = reply_of(GEMINI, candidate(finishReason="UNEXPECTED_TOOL_CALL", finishMessage=said))
    assert calls_of(reply) == [("refund", {}, "invalid", False)]


def test_bedrocks_cache_counts_are_parts_of_the_input():
    usage = {"inputTokens": 1, "outputTokens": 10, "cacheReadInputTokens": 20, "cacheWriteInputTokens": 300}
    usage |= {"totalTokens": 331, "cacheDetails": [{"ttl": "1h", "inputTokens": 200}]}
    reply = reply_of(CONVERSE, frame("messageStart", {}) + frame("metadata", {"usage": usage}), FRAMES)
    assert reply.usage == Usage(321, 10, cache_read=20, cache_write=300, cache_write_1h=200)


def test_cohere():
    call, usage = piece("a", "", id="1"), {"billed_units": {"input_tokens": 100.0, "output_tokens": 10}}
    message = {"content": [{"type": "text", "text": "Hi"}], "tool_calls": [piece("a", '{"x":1}', id="1")]}
    streamed = stream_of(
        {"type": "message-start", "id": "r"},
        {"type": "content-delta", "delta": {"message": {"content": {"text": "Hi"}}}},
        {"type": "tool-call-start", "index": 0, "delta": {"message": {"tool_calls": call}}},
        {"type": "tool-call-delta", "index": 0, "delta": {"message": {"tool_calls": piece(None, '{"x":1}')}}},
        {"type": "message-end", "delta": {"usage": usage}},
    )
    reply = reply_of("/v2/chat", {"id": "r", "message": message, "usage": usage})
    assert reply == reply_of("/v2/chat", streamed)
    assert (reply.message["content"], reply.usage) == ("Hi", Usage(100, 10))
    assert calls_of(reply) == [("a", {"x": 1}, "not_run", False)]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (ANTHROPIC, {"content": [{"type": "tool_result", "tool_use_id": "1", "content": "no", "is_error": True}]}),
        (CONVERSE, {"content": [{"toolResult": {"toolUseId": "1", "content": [{"text": "no"}], "status": "error"}}]}),
        (GEMINI, {"parts": [{"function_response": {"id": "1", "response": {"error": "no"}}}]}),
    ],
)
def test_a_failed_tool(path, message):
    assert format_for(path).read_message(encoded({"role": "user", **message})) == [
        {"role": "tool", "content": "no", "tool_call_id": "1", "status": "error"}
    ]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (CHAT, {"content": ["Look", {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{BLOB}"}}]}),
        (RESPONSES, {"content": [{"type": "input_text", "text": "Look"}, {"type": "input_file", "file_data": BLOB}]}),
        (ANTHROPIC, {"content": [{"type": "text", "text": "Look"}, {"type": "image", "source": {"data": BLOB}}]}),
        (GEMINI, {"parts": [{"text": "Look"}, {"inlineData": {"data": BLOB}}]}),
        (CONVERSE, {"content": [{"text": "Look"}, {"image": {"source": {"bytes": BLOB}}}]}),
        ("/api/chat", {"content": "Look", "images": [BLOB]}),
    ],
)
def test_inline_files_are_not_kept(path, message):
    (read,) = format_for(path).read_message(encoded({"role": "user", **message}))
    text, file = read["content"]
    assert text == {"type": "text", "text": "Look"}
    assert "characters of inline data" in str(file)
    assert len(str(file)) < 200


def places_in(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


@pytest.mark.parametrize("path", [CHAT, RESPONSES, ANTHROPIC, GEMINI, CONVERSE, "/api/chat", "/v1/embeddings"])
def test_a_reply_with_any_value_changed_is_read_or_refused(path):
    server, chance = format_at(path), random.Random(path)
    request = {"model": "m", "input": "a", "stream_options": {"include_usage": True}}
    exchange = Exchange(path, request, Reply("a b", thinking="c"), "r", [("a", '{"x": 1}', "1")])
    whole = server.whole(exchange)
    events = [] if "data" in whole else json.loads(json.dumps(list(server.events(exchange, whole))))
    replies = []
    for _ in range(400):
        is_streamed = events and chance.random() < 0.5
        changed = copy.deepcopy(events if is_streamed else whole)
        holder, key = chance.choice(list(places_in(changed)))
        holder[key] = chance.choice([None, -1, 1.5, 10**400, True, "", "x", [], [None], {}, {"type": 1}])
        try:
            body = b"".join(map(server.encode, changed)) if is_streamed else changed
        except (TypeError, KeyError, AttributeError):  # The server cannot write it.
            continue
        with contextlib.suppress(ValueError):
            replies.append(reply_of(path, body, server.stream_type if is_streamed else ""))
    assert len(replies) > 100
    for reply in replies:
        assert reply.usage is None or min(reply.usage.input_tokens, reply.usage.output_tokens) >= 0
        assert all(isinstance(call.name, str) and isinstance(call.args, dict) for call in reply.tool_calls)
        content = reply.message["content"] if reply.message else ""
        assert isinstance(content, str) or all(isinstance(part, dict) for part in content)


@pytest.mark.parametrize(
    ("said", "is_call"),
    [("Action: pay", True), ("So.\r\nAction 2: pay", True), ("Next Action: none", False), ("AAction: no", False)],
)
def test_an_action_is_a_call_only_where_it_opens_a_line(said, is_call):
    assert bool(TEXT_CALL.search(said)) == is_call
