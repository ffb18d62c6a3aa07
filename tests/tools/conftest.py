import pytest

from support.payments import paid


@pytest.fixture(autouse=True)
def _nothing_paid():
    paid.clear()
