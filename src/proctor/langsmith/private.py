"""Everything that relies on the LangSmith SDK's internals. tests/test_private_names.py fails when one of them moves.

The SDK has no public way to apply a client's masks. If these names change, a push fails, and does not leak.
"""

import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

from langsmith import Client

Hide = Callable[[dict[str, Any]], object]


class ClientMasks(NamedTuple):
    inputs: Hide
    outputs: Hide
    metadata: Hide
    error: Callable[[str], object]
    hides_fields: bool
    """`hide_inputs` or `hide_outputs` is set."""
    changes_values: bool
    """`anonymizer` or `hide_metadata` is set."""
    rewrites_runs: bool
    """`process_buffered_run_ops` is set."""


def masks_of(client: Client) -> ClientMasks:
    return ClientMasks(
        inputs=client._hide_run_inputs,
        outputs=client._hide_run_outputs,
        metadata=client._hide_run_metadata,
        error=client._hide_run_error,
        hides_fields=client._hide_inputs is not False or client._hide_outputs is not False,
        changes_values=client._anonymizer is not None or client._hide_metadata is not False,
        rewrites_runs=client._process_buffered_run_ops is not None,
    )


def runtime_details(client: Client) -> dict[str, Any]:
    """What the client adds to each run's `extra`: the platform under `runtime`, and some variables under `metadata`."""
    run: dict[str, Any] = {"extra": {}}
    client._insert_runtime_env([run])
    details: dict[str, Any] = run["extra"]
    return details


def has_credentials(client: Client) -> bool:
    """An API key, or a login in the user's profile."""
    return bool(client.api_key or client._profile_auth)


def skip_tenant_lookup(client: Client) -> None:
    """It is only for links that we never show, and in a workspace with no project it is repeated for every example."""
    client._tenant_id = uuid.UUID(int=0)
