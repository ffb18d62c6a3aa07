"""The same agent, written with each client and framework. Each takes a Provider, and a function for its one tool."""

import json
import warnings

import httpx

SCHEMA = {"type": "object", "properties": {"order_id": {"type": "integer"}}, "required": ["order_id"]}
TOOL = {"name": "get_order", "description": "Look an order up.", "parameters": SCHEMA}
OPENAI_TOOLS = [{"type": "function", "function": TOOL}]


def chat_loop(complete, tool):
    """`complete` takes the messages, and gives the assistant's next one."""

    def agent(question):
        messages = [{"role": "user", "content": question}]
        while (message := complete(messages)).get("tool_calls"):
            messages += [message, *results_of(message, tool)]
        return message["content"]

    return agent


def results_of(message, tool):
    return [
        {"role": "tool", "tool_call_id": call["id"], "content": tool(**json.loads(call["function"]["arguments"]))}
        for call in message["tool_calls"]
    ]


def openai_loop(provider, tool, **options):
    client = provider.openai_client(**options)

    def complete(messages):
        reply = client.chat.completions.create(model="gpt-4o", messages=messages, tools=OPENAI_TOOLS)
        return reply.choices[0].message.model_dump(exclude_none=True)

    return chat_loop(complete, tool)


def openai_stream(provider, tool):
    client = provider.openai_client()

    def complete(messages):
        message = {"role": "assistant", "content": ""}
        options = {"stream": True, "stream_options": {"include_usage": True}}
        for chunk in client.chat.completions.create(model="gpt-4o", messages=messages, tools=OPENAI_TOOLS, **options):
            for delta in (choice.delta for choice in chunk.choices):
                message["content"] += delta.content or ""
                for call in delta.tool_calls or ():
                    if call.id:
                        function = {"name": call.function.name, "arguments": ""}
                        message.setdefault("tool_calls", []).append({"id": call.id, "function": function})
                    message["tool_calls"][-1]["function"]["arguments"] += call.function.arguments or ""
        return message

    return chat_loop(complete, tool)


def _body(messages):
    return {"model": "gpt-4o", "messages": messages, "tools": OPENAI_TOOLS}


def requests_loop(provider, tool):
    import requests

    def complete(messages):
        return requests.post(f"{provider.url}/chat/completions", json=_body(messages)).json()["choices"][0]["message"]

    return chat_loop(complete, tool)


def httpx_loop(provider, tool):
    client = httpx.Client(base_url=provider.url)
    return chat_loop(
        lambda said: client.post("/chat/completions", json=_body(said)).json()["choices"][0]["message"], tool
    )


def aiohttp_loop(provider, tool):
    import aiohttp

    async def agent(question):
        messages = [{"role": "user", "content": question}]
        async with aiohttp.ClientSession(provider.url, raise_for_status=True) as session:
            while True:
                async with session.post("/chat/completions", json=_body(messages)) as response:
                    message = (await response.json())["choices"][0]["message"]
                if not message.get("tool_calls"):
                    return message["content"]
                messages += [message, *results_of(message, tool)]

    return agent


def anthropic_stream(provider, tool):
    client = provider.anthropic_client(asynchronous=True)
    options = {"model": "claude-haiku-4-5", "max_tokens": 99, "tools": [{"name": "get_order", "input_schema": SCHEMA}]}

    async def agent(question):
        messages = [{"role": "user", "content": question}]
        while True:
            async with client.messages.stream(messages=messages, **options) as stream:
                text = "".join([piece async for piece in stream.text_stream])
                uses = [block for block in (await stream.get_final_message()).content if block.type == "tool_use"]
            if not uses:
                return text
            asked = [{"type": "tool_use", "id": use.id, "name": use.name, "input": use.input} for use in uses]
            results = [{"type": "tool_result", "tool_use_id": use.id, "content": tool(**use.input)} for use in uses]
            messages += [{"role": "assistant", "content": asked}, {"role": "user", "content": results}]

    return agent


def _typed(tool):
    def get_order(order_id: int) -> str:
        """Look an order up."""
        return tool(order_id)

    return get_order


def gemini_stream(provider, tool):
    """Async, so it sends through aiohttp. The SDK runs the tool itself."""
    client = provider.gemini_client()

    async def agent(question):
        config = {"tools": [_typed(tool)]}
        chunks = await client.aio.models.generate_content_stream(
            model="gemini-2.5-flash", contents=question, config=config
        )
        parts = [part async for chunk in chunks for part in chunk.candidates[0].content.parts or ()]
        return "".join(part.text or "" for part in parts)

    return agent


def bedrock_stream(provider, tool):
    client = provider.bedrock_client()
    config = {"tools": [{"toolSpec": {"name": "get_order", "inputSchema": {"json": SCHEMA}}}]}
    model = "us.anthropic.claude-haiku-4-5-20251001-v1:0"

    def agent(question):
        messages = [{"role": "user", "content": [{"text": question}]}]
        while True:
            use, text, arguments = None, "", ""
            for event in client.converse_stream(modelId=model, messages=messages, toolConfig=config)["stream"]:
                use = event.get("contentBlockStart", {}).get("start", {}).get("toolUse", use)
                delta = event.get("contentBlockDelta", {}).get("delta", {})
                text += delta.get("text", "")
                arguments += delta.get("toolUse", {}).get("input", "")
            if not use:
                return text
            result = {"toolUseId": use["toolUseId"], "content": [{"text": tool(**json.loads(arguments))}]}
            messages.append({"role": "assistant", "content": [{"toolUse": {**use, "input": json.loads(arguments)}}]})
            messages.append({"role": "user", "content": [{"toolResult": result}]})

    return agent


def pydantic_ai_agent(provider, tool):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=provider.openai_client(asynchronous=True)))
    inner = Agent(model, tools=[_typed(tool)])

    async def agent(question):
        return (await inner.run(question)).output

    return agent


def openai_agents_sdk(provider, tool):
    with warnings.catch_warnings(action="ignore"):
        from agents import Agent, OpenAIResponsesModel, Runner, function_tool

    model = OpenAIResponsesModel("gpt-4o", provider.openai_client(asynchronous=True))
    inner = Agent("support", model=model, tools=[function_tool(_typed(tool))])

    async def agent(question):
        return (await Runner.run(inner, question)).final_output

    return agent


def langchain_rag(provider, tool):
    from langchain.agents import create_agent
    from langchain_core.vectorstores import InMemoryVectorStore

    graph = create_agent(provider.openai(), [_typed(tool)])

    def agent(question):
        store = InMemoryVectorStore.from_texts(["Orders ship on Fridays."], provider.embeddings())
        [document] = store.as_retriever().invoke(question)
        return graph.invoke({"messages": [("system", document.page_content), ("user", question)]})["messages"][-1].text

    return agent


def langchain_events(provider, tool):
    """Its answer is the chunks, joined."""
    from langchain.agents import create_agent

    graph = create_agent(provider.ollama(), [_typed(tool)])

    async def agent(question):
        events = graph.astream_events({"messages": [("user", question)]})
        return "".join([each["data"]["chunk"].text async for each in events if each["event"] == "on_chat_model_stream"])

    return agent


AGENTS = [
    openai_loop,
    openai_stream,
    requests_loop,
    httpx_loop,
    aiohttp_loop,
    anthropic_stream,
    gemini_stream,
    bedrock_stream,
    pydantic_ai_agent,
    openai_agents_sdk,
    langchain_rag,
    langchain_events,
]
