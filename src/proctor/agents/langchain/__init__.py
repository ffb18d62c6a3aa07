"""LangChain runnables and LangGraph graphs as agents."""
