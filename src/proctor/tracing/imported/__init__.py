"""Traces that were recorded elsewhere, read through the sources that trace a live agent."""
