import pytest
from langsmith import utils
from langsmith.env import get_langchain_env_var_metadata

from proctor.langsmith import connection

from support.langsmith_server import LangSmithServer


@pytest.fixture
def setenv(monkeypatch):
    """Sets variables, and makes the SDK read them again."""

    def forget():
        utils.get_env_var.cache_clear()
        get_langchain_env_var_metadata.cache_clear()

    def setenv(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        forget()

    yield setenv
    forget()


@pytest.fixture
def reading():
    return None


@pytest.fixture
def server(reading, setenv, monkeypatch):
    monkeypatch.setattr(connection, "WRITE_TIMEOUT", 0.15)
    with LangSmithServer(reading) as server:
        setenv(**server.env)
        yield server


@pytest.fixture
def client(server):
    client = server.client()
    yield client
    client.close()
