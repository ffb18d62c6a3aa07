import os

import pytest
from langchain.chat_models import base

from proctor import load_run
from proctor._util.chat_models import PROVIDERS

from support import proctor, write
from support.provider import Provider

JUDGE = """
from proctor.testing import ScriptedChatModel
judge = ScriptedChatModel(['{"reason": "Fine.", "score": 1}'])
"""


@pytest.fixture(autouse=True)
def cases(in_scratch_folder):
    write("cases.csv", "id,input,expected\na,Capital of Peru?,Lima")


@pytest.mark.parametrize(
    ("file", "reference"),
    [
        ("myapp/__init__.py", "myapp:judge"),
        ("myapp/models.py", "myapp.models:judge"),
        ("models.py", "models:judge"),
        ("together/__init__.py", "together:judge"),
    ],
)
def test_a_judge_is_found_in_a_package_or_a_module(file, reference):
    write(file, JUDGE)
    done = proctor("run", "cases.csv", "--agent", "builtins:str", "--scorer", "judge", "--judge-model", reference)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("model", ["gpt-4o-mini", "o3"])
def test_a_chat_models_name_is_an_agent(model):
    with Provider(["Lima"]) as provider:
        environment = {**os.environ, "OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "unused"}
        done = proctor("run", "cases.csv", "--agent", f"openai:{model}", env=environment)
    assert (done.returncode, [request["model"] for request in provider.requests]) == (0, [model])
    assert load_run("latest").total_tokens == provider.tokens


def test_a_misspelt_name_is_not_taken_for_a_model():
    write("claude_judges.py", JUDGE)
    judging = ("--scorer", "judge", "--judge-model", "claude_judges:jugde")
    assert "Did you mean 'judge'" in proctor("run", "cases.csv", "--agent", "builtins:str", *judging).stderr


def test_a_child_that_fails_while_loading_is_not_said_to_be_killed():
    write("odd.py", "import os, time\nos.closerange(3, 9)\ntime.sleep(0.3)\nos._exit(7)")
    assert "exited with code 7 while loading" in proctor("run", "cases.csv", "--agent", "odd.py:agent").stderr


def test_we_know_each_provider_that_langchain_does():
    assert set(base._BUILTIN_PROVIDERS) <= PROVIDERS
