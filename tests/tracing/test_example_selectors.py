"""Examples for a prompt are no evidence for an answer."""

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.example_selectors import MaxMarginalRelevanceExampleSelector, SemanticSimilarityExampleSelector
from langchain_core.vectorstores import InMemoryVectorStore

from proctor import EvalHarness, TestCase

EMBEDDING = DeterministicFakeEmbedding(size=8)


@pytest.mark.parametrize("kind", [SemanticSimilarityExampleSelector, MaxMarginalRelevanceExampleSelector])
def test_picking_examples_is_no_retrieval(kind):
    selector = kind.from_examples([{"question": "The moon?", "answer": "Cheese"}], EMBEDDING, InMemoryVectorStore)
    pages = InMemoryVectorStore.from_texts(["The moon is rock."], EMBEDDING)

    def agent(question):
        return selector.select_examples({"question": question})[0]["answer"] + str(len(pages.similarity_search("m")))

    async def async_agent(question):
        examples = await selector.aselect_examples({"question": question})
        return examples[0]["answer"] + str(len(await pages.asimilarity_search("m")))

    for each in (agent, async_agent):
        result = EvalHarness(each).run_case(TestCase("a", "And Mars?", "Cheese1"))
        assert result.passed
        assert [found.documents[0].text for found in result.trace.retrievals] == ["The moon is rock."]
