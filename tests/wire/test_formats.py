"""Each format's reader, against what the provider's own SDK makes of the same bytes."""

import json

import pytest

from proctor.model.trace import Usage
from proctor.tracing.wire.formats import format_for

from support.provider import Provider, Reply

SYSTEM, QUESTION = "Be brief.", "Where is order 7?"
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
FUNCTION = {"name": "lookup", "description": "Finds an order.", "parameters": SCHEMA}
CALLS = [("lookup", {"order": "7 é 北京", "deep": {"n": [1, None]}}), ("lookup", {"order": "8"})]
SCRIPT = [Reply("Let me look, 北京 first.", CALLS, (120, 17), thinking="Hm, an order."), Reply("It is in Lima.")]

# Each of these asks, answers the tool calls, and asks again. It yields the SDK's view of each reply:
# its text, its calls, and its tokens in and out.


def chat(provider, streamed):
    api = provider.openai_client().chat.completions
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    request = {"model": "a-model", "messages": messages, "tools": [{"type": "function", "function": FUNCTION}]}
    while True:
        if streamed:
            with api.stream(**request, stream_options={"include_usage": True}) as stream:
                reply = stream.get_final_completion()
        else:
            reply = api.create(**request)
        message = reply.choices[0].message
        calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or ()]
        yield message.content, calls, reply.usage.prompt_tokens, reply.usage.completion_tokens
        messages += [message, *({"role": "tool", "tool_call_id": c.id, "content": "Lima"} for c in message.tool_calls)]


def responses(provider, streamed):
    api = provider.openai_client().responses
    items = [{"role": "user", "content": QUESTION}]
    request = {"model": "a-model", "instructions": SYSTEM, "input": items, "tools": [{"type": "function", **FUNCTION}]}
    while True:
        if streamed:
            with api.stream(**request) as stream:
                reply = stream.get_final_response()
        else:
            reply = api.create(**request)
        asked = [item for item in reply.output if item.type == "function_call"]
        calls = [(call.name, json.loads(call.arguments)) for call in asked]
        yield reply.output_text, calls, reply.usage.input_tokens, reply.usage.output_tokens
        items += reply.output
        items += [{"type": "function_call_output", "call_id": call.call_id, "output": "Lima"} for call in asked]


def anthropic_loop(send):
    messages = [{"role": "user", "content": QUESTION}]
    tools = [{"name": "lookup", "input_schema": SCHEMA}]
    while True:
        reply = send(system=SYSTEM, messages=messages, tools=tools, max_tokens=99)
        asked = [block for block in reply.content if block.type == "tool_use"]
        text = "".join(block.text for block in reply.content if block.type == "text")
        yield text, [(call.name, call.input) for call in asked], reply.usage.input_tokens, reply.usage.output_tokens
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": "Lima"} for call in asked]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def anthropic(provider, streamed, client=None, model="a-model"):
    api = (client or provider.anthropic_client()).messages

    def send(**request):
        if not streamed:
            return api.create(model=model, **request)
        with api.stream(model=model, **request) as stream:
            return stream.get_final_message()

    return anthropic_loop(send)


def anthropic_on_bedrock(provider, streamed):
    from anthropic import AnthropicBedrock

    keys = {"aws_access_key": "unused", "aws_secret_key": "unused", "aws_region": "us-east-1"}
    return anthropic(provider, streamed, AnthropicBedrock(base_url=provider.url, **keys), "us.anthropic.a-model:0")


def anthropic_on_vertex(provider, streamed):
    from anthropic import AnthropicVertex

    client = AnthropicVertex(base_url=provider.url, region="global", project_id="shop", access_token="unused")
    return anthropic(provider, streamed, client)


def gemini(provider, streamed):
    client = provider.gemini_client()
    contents = [{"role": "user", "parts": [{"text": QUESTION}]}]
    config = {"system_instruction": SYSTEM, "tools": [{"function_declarations": [FUNCTION]}]}
    request = {"model": "a-model", "contents": contents, "config": config}
    while True:
        if streamed:
            chunks = list(client.models.generate_content_stream(**request))
        else:
            chunks = [client.models.generate_content(**request)]
        parts = [part for chunk in chunks for part in chunk.parts]
        calls = [(part.function_call.name, part.function_call.args) for part in parts if part.function_call]
        text, usage = "".join(part.text or "" for part in parts if not part.thought), chunks[-1].usage_metadata
        yield text, calls, usage.prompt_token_count, usage.candidates_token_count
        results = [{"function_response": {"name": name, "response": {"output": "Lima"}}} for name, _ in calls]
        contents += [{"role": "model", "parts": parts}, {"role": "user", "parts": results}]


def ollama(provider, streamed):
    client = provider.ollama_client()
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    while True:
        reply = client.chat("a-model", messages, tools=[{"type": "function", "function": FUNCTION}], stream=streamed)
        chunks = list(reply) if streamed else [reply]
        text = "".join(chunk.message.content for chunk in chunks)
        asked = [call for chunk in chunks for call in chunk.message.tool_calls or ()]
        calls = [(call.function.name, call.function.arguments) for call in asked]
        yield text, calls, chunks[-1].prompt_eval_count, chunks[-1].eval_count
        messages.append({"role": "assistant", "content": text, "tool_calls": asked})
        messages += [{"role": "tool", "tool_name": name, "content": "Lima"} for name, _ in calls]


def converse(provider, streamed):
    client = provider.bedrock_client()
    messages = [{"role": "user", "content": [{"text": QUESTION}]}]
    tools = {"tools": [{"toolSpec": {"name": "lookup", "inputSchema": {"json": SCHEMA}}}]}
    request = {"modelId": "us.a-model:0", "system": [{"text": SYSTEM}], "messages": messages, "toolConfig": tools}
    while True:
        if streamed:
            text, asked, usage = joined_converse_stream(client.converse_stream(**request)["stream"])
        else:
            reply = client.converse(**request)
            blocks, usage = reply["output"]["message"]["content"], reply["usage"]
            text, asked = "".join(b.get("text", "") for b in blocks), [b["toolUse"] for b in blocks if "toolUse" in b]
        yield text, [(use["name"], use["input"]) for use in asked], usage["inputTokens"], usage["outputTokens"]
        results = [{"toolResult": {"toolUseId": use["toolUseId"], "content": [{"text": "Lima"}]}} for use in asked]
        messages.append({"role": "assistant", "content": [{"text": text}, *({"toolUse": use} for use in asked)]})
        messages.append({"role": "user", "content": results})


def joined_converse_stream(events):
    text, asked = "", []
    for event in events:
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        text += delta.get("text", "")
        if "contentBlockStart" in event:
            asked.append(event["contentBlockStart"]["start"]["toolUse"] | {"input": ""})
        elif "toolUse" in delta:
            asked[-1]["input"] += delta["toolUse"]["input"]
    return text, [use | {"input": json.loads(use["input"])} for use in asked], event["metadata"]["usage"]


CLIENTS = [chat, responses, anthropic, anthropic_on_bedrock, anthropic_on_vertex, gemini, ollama, converse]


def read(traffic):
    path, sent, received, content_type = traffic
    format_ = format_for(path)
    request = format_.read_request(path, sent)
    messages = [message for each in request.messages for message in format_.read_message(each)]
    return request, messages, format_.read_reply(received, content_type)


@pytest.fixture(scope="module")
def server():
    with Provider(SCRIPT) as provider:
        yield provider


@pytest.fixture
def provider(server):
    server.script, server.traffic = SCRIPT, []
    return server


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_tool_loop_is_read_as_its_sdk_reads_it(provider, client, streamed):
    loop = client(provider, streamed)
    views = [next(loop), next(loop)]
    assert views == [(reply.text, reply.calls, *reply.tokens) for reply in SCRIPT]

    (request, _, first), (_, messages, second) = map(read, provider.traffic)
    for reply, (text, calls, sent, received) in zip((first, second), views, strict=True):
        assert reply.message["content"] == text
        assert [(call.name, call.args) for call in reply.tool_calls] == calls
        assert (reply.usage, reply.error) == (Usage(sent, received), None)
        assert reply.finish_reason
    assert {(call.status, call.executions) for call in first.tool_calls} == {("not_run", 0)}
    assert request.model in ("a-model", "us.a-model:0", "us.anthropic.a-model:0")
    assert list(request.tools) == ["lookup"]
    assert QUESTION not in str(request.settings)
    assert messages == [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": QUESTION},
        first.message,
        *(
            {"role": "tool", "content": "Lima"} | ({"tool_call_id": c.call_id} if c.call_id else {"name": "lookup"})
            for c in first.tool_calls
        ),
    ]


@pytest.mark.parametrize("client", [chat, responses, anthropic, anthropic_on_bedrock, gemini, ollama, converse])
def test_a_stream_cut_at_any_byte_has_the_right_usage_or_none(provider, client):
    provider.script = [Reply("Look 北京", CALLS[1:], (120, 17))]
    next(client(provider, True))
    ((path, _, body, content_type),) = provider.traffic
    refused, usages = [], []
    for end in range(len(body) + 1):
        try:
            reply = format_for(path).read_reply(body[:end], content_type)
        except ValueError:
            refused.append(end)
            continue
        usages.append(reply.usage)
        assert "Look 北京".startswith(reply.message["content"])
        assert [call.name for call in reply.tool_calls] in ([], ["lookup"])
    assert refused == list(range(len(refused)))
    assert len(refused) < len(body) / 2
    assert set(usages) == {None, Usage(120, 17)}


@pytest.mark.parametrize("client", [chat, responses, anthropic, anthropic_on_bedrock, gemini, ollama, converse])
def test_an_error_inside_a_stream_is_kept(provider, client):
    error = {"type": "throttlingException", "message": "Too busy", "code": 503}
    provider.script = [Reply("One two three four", stream_error=error)]
    with pytest.raises(Exception, match=r"Too busy|response\.completed"):
        next(client(provider, True))
    reply = read(provider.traffic[0])[2]
    assert "Too busy" in str(reply.error)
    assert reply.usage is None


@pytest.mark.parametrize("streamed", [False, True])
def test_the_server_can_compress(provider, streamed):
    provider.script = [Reply("One two three", gzip=True)]
    assert next(chat(provider, streamed)) == ("One two three", [], 100, 10)


@pytest.mark.parametrize("streamed", [False, True])
def test_anthropics_cache_counts_are_parts_of_the_input(provider, streamed):
    by_lifetime = {"ephemeral_5m_input_tokens": 50, "ephemeral_1h_input_tokens": 250}
    usage = {"cache_read_input_tokens": 1000, "cache_creation_input_tokens": 300, "cache_creation": by_lifetime}
    provider.script = [Reply("Hi", usage=usage)]
    next(anthropic(provider, streamed))
    assert read(provider.traffic[0])[2].usage == Usage(1400, 10, cache_read=1000, cache_write=300, cache_write_1h=250)


def test_a_request_that_continues_a_response_holds_only_what_is_new(provider):
    api = provider.openai_client().responses
    first = api.create(model="a-model", input=QUESTION)
    result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "Lima"}
    assert api.create(model="a-model", input=[result], previous_response_id=first.id).output_text == "It is in Lima."
    (_, asked, reply), (request, messages, _) = map(read, provider.traffic)
    assert asked == [{"role": "user", "content": QUESTION}]
    assert request.settings["previous_response_id"] == reply.id
    assert messages == [{"role": "tool", "content": "Lima", "tool_call_id": reply.tool_calls[-1].call_id}]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.filterwarnings("ignore:deprecated")
def test_bare_prompts(provider, streamed):
    provider.script = ["One two three"]
    options = {"model": "a-model", "prompt": QUESTION, "stream": streamed}
    list(provider.openai_client().completions.create(**options, stream_options={"include_usage": True}))
    list(provider.ollama_client().generate(**options))
    assert len(provider.traffic) == 2
    for request, messages, reply in map(read, provider.traffic):
        assert (request.model, messages) == ("a-model", [{"role": "user", "content": QUESTION}])
        assert (reply.message["content"], reply.usage) == ("One two three", Usage(100, 10))


def test_embeddings(provider):
    texts = ["one", "two"]
    google = provider.gemini_client()
    assert len(provider.embeddings("an-embedder").embed_documents(texts)) == 2
    assert len(provider.ollama_client().embed("an-embedder", texts).embeddings) == 2
    assert len(google.models.embed_content(model="an-embedder", contents=texts).embeddings) == 2
    provider.openai_client().embeddings.create(model="an-embedder", input=[5, 6, 7])
    provider.bedrock_client().invoke_model(modelId="an-embedder", body=json.dumps({"inputText": "one"}))
    assert all(format_for(path).is_embedding for path, *_ in provider.traffic)
    assert [
        (request.model, [message["content"] for message in messages], reply.usage)
        for request, messages, reply in map(read, provider.traffic)
    ] == [
        ("an-embedder", texts, Usage(8)),
        ("an-embedder", texts, Usage(8)),
        ("an-embedder", texts, None),
        ("an-embedder", ["[3 tokens]"], Usage(8)),
        ("an-embedder", ["one"], Usage(8)),
    ]
