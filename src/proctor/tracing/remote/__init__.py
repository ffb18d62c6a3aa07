"""Runs on a LangGraph server as a source of traces: their events go to the LangChain handler."""
