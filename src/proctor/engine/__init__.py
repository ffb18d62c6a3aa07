"""Runs attempts.

`attempt` runs one and scores it; `workers` run many at once in a process; `schedule` decides what runs next.
`local`, `supervisor` and `cluster` connect a schedule to workers here, in child processes, and on Dask.
"""
