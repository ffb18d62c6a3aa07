"""What a recording holds besides each case's own calls."""

import base64
import random
from pathlib import Path

import pytest
from langchain_core.language_models import FakeListLLM

from proctor import EvalHarness, ProctorError, TestCase

from support import proctor, write
from support.provider import Provider
from support.sdk_agents import openai_stream

RAG = """
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import OpenAIEmbeddings

embeddings = OpenAIEmbeddings(base_url={url!r}, api_key="unused", check_embedding_ctx_length=False)
store = InMemoryVectorStore.from_texts([{text!r}], embeddings)

def agent(question):
    return store.similarity_search(question)[0].page_content
"""


def test_documents_that_are_embedded_on_import_replay():
    write("cases.csv", "input,expected\nWhen?,Friday\n")
    with Provider([]) as provider:
        write("rag.py", RAG.format(url=provider.url, text="Friday"))
        assert EvalHarness("rag.py:agent", record="calls.db").run_suite([TestCase("a", "When?", "Friday")]).passed
        done = proctor("run", "cases.csv", "--agent", "rag.py:agent", "--replay", "calls.db")
        assert done.returncode == 0, done.stderr
        write("changed.py", RAG.format(url=provider.url, text="Monday"))
        with pytest.raises(ProctorError, match=r"(?s)While the agent was loading: .* not in the recording.*Monday"):
            EvalHarness("changed.py:agent", replay="calls.db").run_case(TestCase("a", "When?", "Monday"))
    assert len(provider.requests) == 2


def test_an_index_that_the_first_case_builds_replays_in_any_order():
    cases = [TestCase(name, name, name) for name in "ab"]
    with Provider([]) as provider:
        embeddings, index = provider.embeddings(), []

        def agent(question):
            index[:] = index or embeddings.embed_documents(["Friday"])
            return question

        EvalHarness(agent, record="calls.db", concurrency=1).run_suite(cases)
        index.clear()
        assert EvalHarness(agent, replay="calls.db").run_suite(cases[1:]).passed == 1
    assert len(provider.requests) == 1


def test_a_long_streamed_reply_is_stored_once_and_replays_whole():
    text = base64.b85encode(random.Random(0).randbytes(160_000)).decode() + ' "é\\\n😀'
    with Provider([text]) as provider:
        once = openai_stream(provider, print)

        def agent(question):
            return once(once(question))

        for setting in ("record", "replay"):
            assert EvalHarness(agent, **{setting: "calls.db"}).run_case(TestCase("a", "?", text)).passed
    assert Path("calls.db").stat().st_size < 1.2 * len(text)


def test_an_async_text_model_still_tells_the_agents_own_handlers():
    model = FakeListLLM(responses=["Friday"])

    async def agent(question):
        return [event["event"] async for event in model.astream_events(question) if event["event"].endswith("start")]

    result = EvalHarness(agent).run_case(TestCase("a", "?", ["on_llm_start"]))
    assert (result.passed, result.model_calls) == (True, 1)
