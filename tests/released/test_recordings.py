"""A recording that the first release made of HTTP models, through LangChain's cache."""

import shutil
from pathlib import Path

import pytest

from proctor import EvalHarness

from released.providers import agents, case
from support import ROOT
from support.provider import Provider


@pytest.fixture
def provider():
    shutil.copy(ROOT / "tests" / "released" / "format-1" / "providers.db", "calls.db")
    with Provider(["Friday"]) as server:
        yield server


def outcomes(provider, **mode):
    results = {name: EvalHarness(agent, **mode).run_case(case(name)) for name, agent in agents(provider.url).items()}
    return {name: (result.status, result.tokens_used, result.replayed) for name, result in results.items()}


RECORDED = {
    "tools": ("passed", 220, True),
    "schema": ("passed", 110, True),
    "events": ("passed", None, True),
    "ollama": ("passed", 110, True),
    "text": ("passed", None, True),
}


def test_it_replays_and_is_left_as_it_was(provider):
    before = Path("calls.db").read_bytes()
    assert (outcomes(provider, replay="calls.db"), provider.requests) == (RECORDED, [])
    assert Path("calls.db").read_bytes() == before


def test_recording_onto_it_keeps_what_it_holds(provider):
    assert outcomes(provider, record="calls.db") == RECORDED
    for mode in ("record", "replay"):
        assert EvalHarness(provider.openai("gpt-4o-mini"), **{mode: "calls.db"}).run_case(case("tools")).passed
    assert (outcomes(provider, replay="calls.db"), len(provider.requests)) == (RECORDED, 1)


def test_a_key_that_lacks_the_models_name_answers_for_no_other_model(provider):
    result = EvalHarness(provider.ollama("llama3"), replay="calls.db").run_case(case("ollama"))
    assert (result.status, provider.requests) == ("error", [])
    assert "not in the recording" in result.error


def test_patterns_apply_to_it(provider):
    agent, later = agents(provider.url)["tools"], case("tools").replace(input_data="Where is order 7 on 2027-01-04?")
    assert "replay_ignore" in EvalHarness(agent, replay="calls.db").run_case(later).error
    assert EvalHarness(agent, replay="calls.db", replay_ignore=r"\d{4}-\d\d-\d\d").run_case(later).passed
