"""An agent that answers from the help pages, and a second version that retrieves worse."""

from handbook import index
from langchain.agents import create_agent
from langchain_core.tools import create_retriever_tool
from langchain_core.vectorstores import VectorStore
from stand_ins import model


def build(store: VectorStore) -> object:
    retriever = store.as_retriever(search_kwargs={"k": 2})
    search = create_retriever_tool(retriever, "search_help", "Search the help pages.")
    return create_agent(model, [search], system_prompt="Answer from the help pages.")


agent = build(index())

# Someone has made indexing cheaper by embedding only the start of each page.
agent_v2 = build(index(characters=30))
