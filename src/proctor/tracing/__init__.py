"""Builds the trace of one attempt, from LangChain's callbacks or from what an agent reports."""
