"""Runs attempts.

`attempt` runs one: `conversation` calls the agent, and `scoring` judges its answer. A `pool` of `workers` runs many
at once in one process. The `scheduler` decides what runs next, and an executor connects it to one pool or several.
"""
