import gc
import os
import socket
import sys
from copy import copy

import pytest
from hypothesis import settings

from proctor._util import secrets

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

# The tests import thousands of modules, and each full collection of garbage walks them all.
gc.set_threshold(20_000, 20, 100)

# Before any client exists, aim every service at a loopback port that is ours and never listens.
_SINK = socket.socket()
_SINK.bind(("127.0.0.1", 0))
NOWHERE = f"http://127.0.0.1:{_SINK.getsockname()[1]}"

for _name in list(os.environ):
    if _name.startswith(("COLUMNS", "LANGSMITH_", "LANGCHAIN_", "OPENAI_", "ANTHROPIC_", "PYTEST_XDIST_")):
        del os.environ[_name]
os.environ.update(LANGSMITH_ENDPOINT=NOWHERE, OPENAI_BASE_URL=NOWHERE, ANTHROPIC_BASE_URL=NOWHERE)
os.environ.update(OLLAMA_HOST=NOWHERE, GOOGLE_GEMINI_BASE_URL=NOWHERE, AWS_ENDPOINT_URL=NOWHERE)
os.environ.update(AWS_EC2_METADATA_DISABLED="true", OPENAI_AGENTS_DISABLE_TRACING="1")


def pytest_collection_finish():
    """A stored run digests each of the user's modules that is loaded. A test's run must not depend on other tests."""
    for name in list(sys.modules):
        if name.startswith("tests.") and name.rpartition(".")[2].startswith("test_"):
            del sys.modules[name]


@pytest.fixture(autouse=True)
def own_module_loaded(request, monkeypatch):
    monkeypatch.setitem(sys.modules, request.module.__name__, request.module)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def forgetting_secrets():
    """A process keeps every secret that it has seen. One test's would garble, and slow down, all that follow."""
    secrets.known()
    before = {name: copy(getattr(secrets, name)) for name in ("_names", "_secrets", "_lasting", "_recent")}
    yield
    vars(secrets).update(before)


@pytest.fixture
def nowhere():
    """A URL at which connections are refused."""
    return NOWHERE
