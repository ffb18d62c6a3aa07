import enum

import numpy
import pytest

from proctor import AgentOutput, EvalHarness, ProctorError, TestCase, load_run, record_model_call
from proctor.model.trace import ModelCall, ToolCall, Usage
from proctor.testing import ScriptedChatModel
from proctor.tracing.pricing.prices import Prices
from proctor.tracing.recorder import Recorder, Stop


def test_any_source_gets_steps_prices_and_budgets():
    recorder = Recorder(Prices({"input": 1, "output": 1}), TestCase("a", "x", max_steps=2))
    model, tool = ModelCall(name="mine"), ToolCall(name="search", status="not_run")
    recorder.start(model)
    model.usage = Usage(600, 400)
    recorder.finish(model)
    recorder.add(tool)
    for _ in range(2):  # A retry is the same step.
        recorder.start(tool)
        tool.status = "ok"
        recorder.finish(tool)
    with pytest.raises(Stop, match="it would make 3 steps"):
        recorder.start(ModelCall(name="mine"))
    trace = recorder.close()
    assert [(span.id, span.name) for span in trace.spans] == [(0, "mine"), (1, "search")]
    assert (trace.model_calls[0].cost_usd, recorder.stopped.status) == (1, "over_budget")


def test_a_placeholder_hides_the_tools_until_it_is_discarded():
    recorder = Recorder(Prices())
    placeholder = recorder.add_placeholder("a request")
    assert recorder.close().tools_hidden
    recorder.discard(placeholder)
    assert not recorder.close().tools_hidden


def test_a_field_that_is_spoilt_after_the_start_is_cleared():
    recorder, call = Recorder(Prices()), ModelCall(name="mine")
    recorder.start(call)
    call.model, call.usage = object(), Usage(-1, 0)
    with pytest.raises(ProctorError):
        recorder.finish(call)
    assert (recorder.close().model_calls[0].model, call.usage) == ("", None)


@pytest.mark.parametrize("processes", [0, 1])
def test_a_bad_report_costs_only_its_case(processes):
    def agent(name):
        reports = {
            "object": lambda: AgentOutput("ok", tokens=5, model=object()),
            "chat model": lambda: AgentOutput("ok", tokens=5, model=ScriptedChatModel(["x"])),
            "huge": lambda: AgentOutput("ok", steps=10**400),
            "provider": lambda: record_model_call("m", 1, 1, provider=3),
            "tokens": lambda: record_model_call("m", "many", 1),
            "fine": lambda: AgentOutput(
                "ok", input_tokens=numpy.int64(5), model=enum.StrEnum("Model", {"SMALL": "gpt-4o-mini"}).SMALL
            ),
        }
        return reports[name]()

    names = ["object", "chat model", "huge", "provider", "tokens", "fine"]
    EvalHarness(agent, processes=processes).run_suite([TestCase(name, name, "ok") for name in names], out="run")
    *bad, fine = load_run("run").case_results
    assert [(result.status, result.error[:12]) for result in bad] == [("error", "ProctorError")] * 5
    assert (fine.passed, fine.tokens_used, fine.trace.model_calls[0].name) == (True, 5, "gpt-4o-mini")
