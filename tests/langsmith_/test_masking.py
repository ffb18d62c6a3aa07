"""What the user masks on runs does not leave in any other way."""

import re

import pytest
from langchain.agents import create_agent
from langsmith.anonymizer import create_anonymizer

from proctor import EvalHarness, ProctorError, TestCase, load_cases
from proctor.testing import ScriptedChatModel

EMAIL = "mallory@example.com"


def everywhere():
    """A run with the address in the input, the answer, a check, a label, a reason and an error."""

    def agent(data):
        if data.get("crash"):
            raise ValueError(f"cannot mail {data['email']}")
        return {"email": data["email"]}

    def recipient(outputs):
        return outputs["email"]

    def cut_short(outputs):
        return {"score": 0, "comment": f"wrote to {outputs['email'][:9]}…", "correction": outputs, "value": outputs}

    cases = [
        TestCase("a", {"email": EMAIL}, {"email": f"not.{EMAIL}"}).expect_output_not_contains(EMAIL),
        TestCase("b", {"email": EMAIL, "crash": True}),
        TestCase("c", turns=[{"input": {"email": EMAIL}, "expected": {"email": EMAIL}}]),
        TestCase("clean", {"email": "nobody"}),
    ]
    return EvalHarness(agent, ["exact", recipient, cut_short]).run_suite(cases)


def without_email(data):
    return {key: value for key, value in data.items() if key not in ("email", "turns")}


def blank_runs(runs):
    return [run | {"inputs": {}, "outputs": {}} for run in runs]


def test_unmasked_it_would_be_sent(server):
    everywhere().push()
    assert EMAIL in str(server.examples())
    assert EMAIL in str(server.feedback)


@pytest.mark.parametrize(
    "settings",
    [
        {"hide_inputs": True, "hide_outputs": True},
        {"hide_inputs": without_email, "hide_outputs": without_email},
        {"anonymizer": create_anonymizer([{"pattern": re.compile(r"\S+@example\.com"), "replace": "<email>"}])},
        {"process_buffered_run_ops": blank_runs, "run_ops_buffer_size": 10},
    ],
    ids=["hidden", "functions", "anonymizer", "hook"],
)
def test_masked_data_stays_here(server, settings):
    everywhere().push(client=server.client(**settings))
    assert len(server.runs) == 4
    assert "mallory" not in server.everything_received()
    assert ("wrote to nobody" in server.everything_received()) == ("anonymizer" in settings)


@pytest.mark.parametrize(("hidden", "shown"), [("INPUTS", "OUTPUTS"), ("OUTPUTS", "INPUTS")])
def test_masks_from_the_environment(server, setenv, hidden, shown):
    setenv(**{f"LANGSMITH_HIDE_{hidden}": "true"})
    cases = [
        TestCase("a", "INPUTS-1", "OUTPUTS-2", contains="OUTPUTS-3"),
        TestCase("b", turns=[{"input": "INPUTS-4", "expected": "OUTPUTS-5"}]),
    ]
    EvalHarness(lambda _: "OUTPUTS-6").run_suite(cases).push(dataset="d")
    assert f"{hidden}-" not in server.everything_received()
    assert f"{shown}-" in server.everything_received()
    with pytest.raises(ProctorError, match="masked"):
        load_cases("langsmith://d")


@pytest.mark.parametrize("is_masked", [False, True])
def test_a_graphs_state_and_parameters_are_masked_too(server, is_masked):
    model = ScriptedChatModel(f"Mailed {EMAIL}").bind(user=EMAIL)
    report = EvalHarness(create_agent(model, [])).run_suite([TestCase("a", {"messages": "Mail them."}, max_steps=5)])
    report.push(client=server.client(hide_inputs=is_masked, hide_outputs=is_masked))
    assert (EMAIL in server.everything_received()) is not is_masked


def test_hidden_metadata(server, setenv):
    setenv(LANGSMITH_HIDE_METADATA="true")

    def tenant(case):
        return case.metadata["tenant"]

    cases = [TestCase("acme-1", "a", "A", category="acme", metadata={"tenant": "acme"})]
    for _ in range(2):
        EvalHarness(str.upper, ["exact", tenant]).run_suite(cases).push()
    assert "acme" not in server.everything_received()
    assert (len(server.examples()), len(server.runs)) == (1, 2)


def test_a_masking_function_that_fails_stops_the_push(server):
    with pytest.raises(ProctorError, match="masking function failed: KeyError"):
        everywhere().push(client=server.client(hide_inputs=lambda data: data["absent"]))
    assert "mallory" not in server.everything_received()
