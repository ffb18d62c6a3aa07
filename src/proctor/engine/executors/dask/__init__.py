"""Dask. `cluster` runs in the client, and `worker` on each Dask worker."""
