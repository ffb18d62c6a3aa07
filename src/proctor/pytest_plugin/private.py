"""Everything that relies on pytest's internals. tests/test_private_names.py fails when one of them moves."""

import contextlib
from collections.abc import Iterator
from types import MethodType
from typing import cast

import pytest
from _pytest.runner import runtestprotocol


def rerun_quietly(item: pytest.Item) -> list[pytest.TestReport]:
    """Run a test again with fresh function fixtures, and log nothing. Wider fixtures stay up for the next."""
    if isinstance(item, pytest.Function):  # During its tear-down it still holds the old ones.
        item._initrequest()
    _renew_instance(item)
    reports = runtestprotocol(item, log=False, nextitem=cast(pytest.Item, item.parent))
    _renew_instance(item)  # pytest's own call may be the next.
    return reports


def _renew_instance(item: pytest.Item) -> None:
    """pytest makes one instance of a test's class for each test, however often that is run."""
    if isinstance(item, pytest.Function) and isinstance(item.parent, pytest.Class):
        method, instance = item.obj, item.instance
        item._instance = item.parent.newinstance()  # type: ignore[no-untyped-call]
        if isinstance(method, MethodType) and method.__self__ is instance:
            item.obj = MethodType(method.__func__, item._instance)


@contextlib.contextmanager
def keeping_wider_fixtures(item: pytest.Item) -> Iterator[None]:
    """Within it, a tear-down ends only the test's function fixtures."""
    state = item.session._setupstate
    tear_down = state.teardown_exact
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(state, "teardown_exact", lambda nextitem: tear_down(cast(pytest.Item, item.parent)))
        yield


def tear_down_fixtures(session: pytest.Session, nextitem: pytest.Item | None = None) -> None:
    """All but those that `nextitem` shares."""
    session._setupstate.teardown_exact(nextitem)


def skip_assert_rewriting(config: pytest.Config) -> None:
    """pytest rewrites every module in a plugin's package. That is slow, and Proctor's own code gains nothing."""
    getattr(config.pluginmanager.rewrite_hook, "_must_rewrite", set()).discard("proctor")  # Absent with --assert=plain.
