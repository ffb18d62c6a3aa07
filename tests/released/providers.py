"""The agents from which format-1/providers.db was made, each under a case of its own name."""

from langchain.agents import create_agent
from langchain_core.language_models import FakeListLLM
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from proctor import TestCase

from released.suite import lookup


class Order(BaseModel):
    day: str


def case(name):
    return TestCase(name, "Where is order 7 on 2026-03-01?", {"day": "Friday"} if name == "schema" else "Friday")


def agents(url):
    reach = {"base_url": url, "api_key": "unused", "max_retries": 0}
    model = ChatOpenAI(model="gpt-4o", **reach)

    async def events(text):
        stream = create_agent(model).astream_events({"messages": [text]})
        return "".join([each["data"]["chunk"].text async for each in stream if each["event"] == "on_chat_model_stream"])

    return {
        "tools": create_agent(model, [lookup]),
        "schema": model.with_structured_output(Order),
        "events": events,
        "ollama": ChatOllama(model="llama3.2", base_url=url),
        "text": FakeListLLM(responses=["Friday"]),
    }
