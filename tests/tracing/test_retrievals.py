"""Each way of retrieving is seen, and counted once."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain_classic.retrievers import ContextualCompressionRetriever, EnsembleRetriever, MultiQueryRetriever
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import create_retriever_tool, tool
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.graph import StateGraph
from msgspec import json

from proctor import EvalHarness, TestCase, Trace, load_run, record_retrieval, rescore
from proctor.model.trace import MAX_PAYLOAD, Node, Retrieval
from proctor.testing import ScriptedChatModel, tool_call

PAGES = {name: Document(f"About {name}.", id=name, metadata={"source": f"kb/{name}.md"}) for name in "abcd"}
STORE = InMemoryVectorStore.from_documents(list(PAGES.values()), DeterministicFakeEmbedding(size=8))
QUERY = "About a."


class Fixed(BaseRetriever):
    names: str

    def _get_relevant_documents(self, query):
        return [PAGES[name] for name in self.names]


class KeepsTheLast(BaseDocumentCompressor):
    def compress_documents(self, documents, query, callbacks=None):
        return documents[-1:]


class PassesNoCallbacksOn(BaseRetriever):
    def _get_relevant_documents(self, query):
        return (Fixed(names="ab").invoke(query) + STORE.similarity_search(query) + Fixed(names="c").invoke(query))[-1:]


def attempt(agent, wanted="a", **options):
    result = EvalHarness(agent, **options).run_case(TestCase("case", QUERY, documents=wanted))
    assert result.answered, result.error
    return result


def found(result):
    return ["".join(document.id for document in each.documents) for each in result.trace.retrievals]


def searching_with(search):
    return create_agent(ScriptedChatModel([tool_call(search.name, query=QUERY), "Done."]), [search])


def both_ways(runnable):
    async def coroutine(query):
        return await runnable.ainvoke(query)

    return [lambda query: runnable.invoke(query), coroutine]


@pytest.mark.parametrize(
    "method", ["similarity_search", "similarity_search_with_score", "max_marginal_relevance_search"]
)
def test_a_store_that_is_searched_directly(method):
    async def coroutine(query):
        return await getattr(STORE, f"a{method}")(query=query, k=1)

    for agent in (lambda query: getattr(STORE, method)(query, k=1), coroutine):
        [retrieval] = attempt(agent).trace.retrievals
        [document] = retrieval.documents
        assert (retrieval.query, document.id, document.source, document.text) == (QUERY, "a", "kb/a.md", QUERY)
        assert document.score == (pytest.approx(1) if "score" in method else None)
    assert "score" not in STORE.get_by_ids(["a"])[0].metadata


def test_a_store_class_that_is_defined_later_and_fails():
    def agent(query):
        class Down(InMemoryVectorStore):
            def similarity_search(self, query, k=4):
                raise ConnectionError("down")

        with pytest.raises(ConnectionError):
            Down(STORE.embeddings).similarity_search(query)
        return STORE.similarity_search(query, k=1)

    failed, second = attempt(agent).trace.retrievals
    assert (failed.name, failed.error, failed.documents) == ("Down", "ConnectionError: down", [])
    assert second.documents[0].id == "a"


def test_a_search_stands_inside_its_node():
    graph = StateGraph(dict).add_node("look", lambda state: {"n": len(STORE.similarity_search(QUERY, k=1))})
    compiled = graph.set_entry_point("look").compile()
    node, retrieval = attempt(lambda query: compiled.invoke({})).trace.spans
    assert isinstance(node, Node) and retrieval.parent == node.id


def test_parallel_searches_are_not_inside_one_another():
    async def gathers(query):
        retrievers = [Fixed(names=name).ainvoke(query) for name in "bc"]
        return await asyncio.gather(*retrievers, STORE.asimilarity_search(query, k=1))

    def pools(query):
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda name: STORE.similarity_search(f"About {name}.", k=1), "abc"))

    assert sorted(found(attempt(gathers))) == sorted(found(attempt(pools))) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("retriever", "expected"),
    [
        (STORE.as_retriever(search_kwargs={"k": 1}), "a"),
        (ContextualCompressionRetriever(base_compressor=KeepsTheLast(), base_retriever=Fixed(names="abc")), "c"),
        (EnsembleRetriever(retrievers=[Fixed(names="ab"), Fixed(names="b")]), "ba"),
        (MultiQueryRetriever.from_llm(Fixed(names="cd"), ScriptedChatModel("one\ntwo")), "cd"),
        (PassesNoCallbacksOn(), "c"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_retriever_is_judged_on_what_it_finally_returns(retriever, expected):
    for agent in both_ways(retriever):
        result = attempt(agent)
        assert found(result) == [expected]
        assert result.passed == ("a" in expected)


@pytest.mark.parametrize("response_format", ["content", "content_and_artifact"])
def test_a_retrievers_tool_is_one_retrieval(response_format):
    search = create_retriever_tool(Fixed(names="ab"), "search", "Search.", response_format=response_format)
    result = attempt(searching_with(search))
    assert found(result) == ["ab"] and sum(isinstance(span, Retrieval) for span in result.trace.spans) == 1


@pytest.mark.parametrize(
    ("searches", "artifact", "expected"),
    [
        (False, [PAGES["b"]], ["b"]),
        (False, {"documents": [{"id": "b", "text": "About b."}]}, ["b"]),
        (False, [(PAGES["b"], 0.5)], ["b"]),
        (False, [{"id": "a", "status": "shipped"}], []),
        (False, [], []),
        (True, [PAGES["b"]], ["b"]),
        (True, [], [""]),
        (True, {"took_ms": 3}, ["a"]),
    ],
)
def test_an_artifact_of_documents_has_the_last_word(searches, artifact, expected):
    @tool(response_format="content_and_artifact")
    def search(query: str):
        """Search."""
        if searches:
            STORE.similarity_search(query, k=1)
        return "Found.", artifact

    result = attempt(searching_with(search))
    assert found(result) == expected and not result.trace.tools_hidden
    assert all(each.query == QUERY and each.parent == result.tool_calls[0].id for each in result.trace.retrievals)


def test_a_report_replaces_the_candidates_of_the_same_search():
    def agent(query):
        Fixed(names="d").invoke("something else")
        candidates = Fixed(names="abc").invoke("reworded")
        record_retrieval(query, candidates[1:2])
        record_retrieval(query, ["c", 7])

    result = attempt(agent)
    assert found(result) == ["d", "b", "c7"] and not result.passed


@pytest.mark.parametrize("documents", ["a", PAGES["a"], [object()], [{"rank": 1}], None])
def test_a_report_of_no_documents_is_an_error(documents):
    record_retrieval(QUERY, documents)  # Outside an evaluation.
    result = EvalHarness(lambda query: record_retrieval(query, documents)).run_case(TestCase("a", "q", documents="a"))
    assert result.status == "error" and "document" in result.error


def test_a_long_document_is_cut_alone():
    long = Document("x" * 2 * MAX_PAYLOAD, id="long", metadata={"source": "l.md", "html": "y" * 2 * MAX_PAYLOAD})
    harness = EvalHarness(lambda query: record_retrieval(query, [long, PAGES["a"]]))
    harness.run_suite([TestCase("case", QUERY, documents=["l.md", "a"])], out="run")
    first, second = load_run("run").case_results[0].trace.retrievals[0].documents
    assert len(first.text) < MAX_PAYLOAD + 100 and len(first.metadata["html"]) < MAX_PAYLOAD + 100
    assert (first.id, second.text) == ("long", QUERY)
    assert rescore("run").passed == 1


def test_retrievals_as_the_first_release_stored_them():
    page = {"id": None, "metadata": {"source": "a.md"}, "page_content": "A", "type": "Document"}
    spans = [
        {"kind": "retriever", "name": "outer", "output": [page]},
        {"kind": "retriever", "name": "inner", "id": 1, "parent": 0, "output": [page, page]},
        {"kind": "retriever", "name": "long", "id": 2, "output": '[{"id": … [9 more characters cut]'},
    ]
    outer, long = json.decode(json.encode({"spans": spans}), type=Trace).retrievals
    assert [each.source for each in outer.documents] == ["a.md"] and long.documents == []
