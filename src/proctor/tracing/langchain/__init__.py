"""LangChain as a source of traces: its callbacks fill the recorder, and its cache replays model calls."""
