"""Builds the trace of one attempt. Each source of spans reports to the same `Recorder`."""
