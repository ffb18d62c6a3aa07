"""OpenTelemetry as a source of traces, for the tool runs and the models that the wire cannot show."""
