"""LangChain as a source of traces: its callbacks fill the recorder, and models that use no HTTP are replayed here."""
