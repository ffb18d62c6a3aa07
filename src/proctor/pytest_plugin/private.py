"""Everything that relies on pytest's internals. tests/test_private_names.py fails when one of them moves."""

from typing import cast

import pytest
from _pytest.runner import runtestprotocol


def rerun_quietly(item: pytest.Item) -> list[pytest.TestReport]:
    """Run a test again with fresh function fixtures, and log nothing. Wider fixtures stay up for the next."""
    return runtestprotocol(item, log=False, nextitem=cast(pytest.Item, item.parent))


def tear_down_fixtures(session: pytest.Session) -> None:
    session._setupstate.teardown_exact(None)
