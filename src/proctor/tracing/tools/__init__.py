"""Stands between an agent and its tools: stops forbidden ones, and answers for those that are mocked or replayed."""
