import pytest

from proctor import EvalHarness, TestCase, load_run
from proctor.config.suite import Suite
from proctor.runs.lifecycle import Run


@pytest.mark.parametrize("is_live", [False, True])
def test_a_collected_run_has_no_pass_or_fail(server, is_live, tmp_path):
    cases = [TestCase("answer", "1"), TestCase("crash", "x")]

    def agent(text):
        return int(text)

    if is_live:
        run = Run(Suite(agent=agent, collect=True, push=True), cases, out=tmp_path / "run")
        run.publish(run.execute())
    else:
        EvalHarness(agent, collect=True).run_suite(cases, out="run")
        load_run("run").push()
    [experiment] = server.experiments()
    assert [item["key"] for item in server.feedback_of(experiment) if "pass" in item["key"]] == []
    assert experiment["extra"]["metadata"].get("pass_rate") is None
    errors = {run["extra"]["metadata"]["case_id"]: bool(run.get("error")) for run in server.runs.values()}
    assert errors == {"answer": False, "crash": True}
