"""HTTP as a source of traces: it sees a model call whichever client makes it."""
