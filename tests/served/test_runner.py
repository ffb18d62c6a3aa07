import json
import os
import re
import signal
import subprocess
import sys
import types
from pathlib import Path
from shutil import copytree

import pytest
import yaml
from langchain.agents import create_agent
from langchain_core.tools import tool
from langsmith import utils

from proctor._util.imports import import_object
from proctor.render import FORMATS
from proctor.testing import ScriptedChatModel, tool_call

from support import ROOT, harnest_host, write
from support.harnest_app import create_app
from support.langsmith_server import LangSmithServer
from support.shop_agent import graph


def case(text, name=None, **fields):
    return {"id": name or text, "input": text, "not_contains": "sorry", **fields}


GOOD, BAD = case("hello"), case("order 1", tools=[])


def test_a_pass_returns_every_format(harnest, capsys):
    run = harnest([GOOD])
    assert (run.status, run.code, run.row["artifacts"][0]) == ("passed", 0, "report.json")
    assert sorted(run.row["artifacts"]) == sorted(FORMATS.values())
    assert json.loads((run.folder / "report.json").read_text())["passed"] == 1
    assert (run.report.run.name, run.report.run.agent) == ("checks", "shop")
    assert str(run.folder) in capsys.readouterr().err
    assert os.listdir() == ["shop"]


def test_a_fixture_is_set_up_and_read_around_each_case(harnest):
    write("shop/world.py", "def fresh(case):\n    yield {'asked': case.input_data}\n    open('torn', 'a').write('x')")
    cases = [case("hello", name, expected_state={"asked": name}) for name in ("hello", "other")]
    assert harnest(cases, fixture="world.py:fresh").statuses == ["passed", "failed"]
    assert Path("torn").read_text() == "xx"


def test_the_gate_decides_the_status(harnest):
    assert harnest([GOOD, BAD]).status == "failed"
    assert harnest(min_pass_rate=0.5).status == "passed"
    assert harnest(min_pass_rate=0.6).status == "failed"


def test_a_floor_on_a_metric_decides_the_status(harnest):
    write("shop/lib/figures.py", "def passes(results):\n    return sum(result.passed for result in results)\n")
    run = harnest([GOOD, BAD], metrics="lib/figures.py:passes", min_metrics={"passes": 1}, min_pass_rate=0)
    assert (run.status, run.report.metrics) == ("passed", {"passes": 1})
    assert harnest(metrics="lib/figures.py:passes", min_metrics={"passes": 2}).status == "failed"


@pytest.mark.parametrize("empty", [[], {"cases": []}])
def test_an_empty_suite_is_not_evaluated(harnest, empty):
    run = harnest(empty, push=True)
    assert (run.status, run.code, run.report.total_cases) == ("not_evaluated", 1, 0)


def test_a_baseline_is_found_from_the_project(harnest):
    harnest([GOOD, BAD], repeats=3).report.save_baseline("shop/evals/base.json")
    assert harnest(baseline="evals/base.json").status == "passed"
    sorry = create_app(create_agent(ScriptedChatModel("sorry"), []))
    run = harnest(app=sorry, baseline="evals/base.json")
    assert (run.status, run.report.comparison.broke) == ("failed", ["hello"])


def test_options_beat_the_suite_and_find_the_projects_scorers(harnest):
    write("shop/lib/marks.py", "def polite(actual):\n    return 'said' in actual\n")
    suite = {"agent": "nowhere.py:graph", "scorers": ["fuzzy"], "cases": [case("hi", expected="You said hi")]}
    assert "fuzzy" in harnest(suite).report.scores
    run = harnest(scorer="lib/marks.py:polite")
    assert (run.status, set(run.report.scores)) == ("passed", {"polite", "keyword"})


@pytest.mark.parametrize("suite", ["table", "table.csv", "datasets/table.csv", "absolute"])
def test_a_suite_is_a_name_or_a_path(harnest, suite):
    path = write("shop/datasets/table.csv", "input,expected\nhi,You said hi.\n")
    assert harnest(suite=str(path.absolute()) if suite == "absolute" else suite).status == "passed"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"suite": None}, "need `suite`"),
        ({"suite": "cheks"}, "Did you mean 'checks.yaml'"),
        ({"suite": "twice"}, "may be twice.json or twice.csv"),
        ({"concurency": 2}, "Did you mean 'concurrency'"),
        ({"timeout": -1}, "timeout cannot be -1"),
        ({"scorers": ["exat"]}, "Did you mean 'exact'"),
        ({"baseline": [5]}, "baseline cannot be [5]"),
        ({"baseline": "latest"}, "Name a baseline file"),
        ({"baseline": "gone.json"}, "gone.json"),
        ({"agent": "x.py:y"}, "Harnest supplies the agent"),
        ({"processes": 2}, "processes cannot apply"),
        ({"dask": "local"}, "dask cannot apply"),
        ({"record": "calls"}, "record cannot apply"),
        ({"replay": "calls"}, "replay cannot apply"),
        ({"push": True}, "LANGSMITH_API_KEY"),
    ],
)
def test_bad_options_are_explained_before_any_call(harnest, capsys, options, cause):
    write("shop/datasets/twice.csv", "input\nhi\n")
    write("shop/datasets/twice.json", "[]")
    run = harnest([GOOD], **options)
    assert (run.status, run.code, run.row["error"], run.seen.requests) == ("error", 2, "ProctorError", [])
    assert cause in run.cause
    assert cause in capsys.readouterr().err


def test_a_suites_processes_can_be_overridden(harnest):
    assert "`processes: null`" in harnest({"processes": 4, "cases": [GOOD]}).cause
    assert harnest(processes=None).status == "passed"


def test_the_projects_authentication(harnest, monkeypatch):
    def app():
        return create_app(graph, headers={"authorization": "Bearer open-sesame"})

    assert re.match(r"shop answered .* 401 .* PROCTOR_AGENT_TOKEN", harnest([GOOD], app()).cause)
    monkeypatch.setenv("PROCTOR_AGENT_TOKEN", "open-sesame")
    assert harnest([GOOD], app()).status == "passed"


def test_a_broken_set_up_ends_the_run_with_its_cause(harnest):
    broken = create_app(create_agent(ScriptedChatModel([ImportError("no module named stock")]), []))
    run = harnest([case(f"hi {number}") for number in range(20)], broken)
    assert (run.status, len(run.seen.requests)) == ("error", 5)
    assert "no module named stock" in run.cause
    assert (run.folder / "report.json").is_file()


@pytest.fixture
def langsmith(monkeypatch):
    with LangSmithServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        utils.get_env_var.cache_clear()
        yield server
    utils.get_env_var.cache_clear()


def test_a_push_adds_the_experiments_url(harnest, langsmith):
    run = harnest([GOOD, BAD], push=True)
    assert (run.status, run.row["artifacts"][-1]) == ("failed", "experiment-url.txt")
    url = (run.folder / "experiment-url.txt").read_text().strip()
    [experiment] = langsmith.experiments()
    assert experiment["id"] in url
    assert len(langsmith.runs_of(experiment, roots=True)) == 2
    assert json.loads((run.folder / "report.json").read_text())["experiment_url"] == url


def test_concurrency_stops_where_harnest_would_queue(harnest):
    run = harnest([case("dawdle await 0.3", str(number)) for number in range(12)], concurrency=64)
    assert (run.status, run.seen.most_running, run.report.run.settings["concurrency"]) == ("passed", 8, 8)
    assert "lowered from 64 to 8" in (run.folder / "report.txt").read_text()


def write_evalset(text, order_id=1, **turn):
    calls = {"toolUses": [{"name": "get_order", "args": {"order_id": order_id}}]}
    turn = {"userContent": {"parts": [{"text": text}]}, "intermediateData": calls, **turn}
    evalset = {"eval_set_id": "orders", "eval_cases": [{"evalId": "one", "conversation": [turn]}]}
    write("shop/evals/orders.evalset.json", json.dumps(evalset))


def write_criteria(name="test_config.json", **criteria):
    write(f"shop/evals/{name}", json.dumps({"criteria": criteria}))


@pytest.mark.parametrize("match_type", [None, "EXACT", "ANY_ORDER"])
def test_harnests_policy_replaces_a_match_type(harnest, match_type):
    write_evalset("order 1 2")
    write_criteria(tool_trajectory_avg_score={"threshold": 1, "matchType": match_type})
    run = harnest(suite="orders")
    assert run.status == "passed"
    assert "matched IN_ORDER" in (run.folder / "report.json").read_text()
    assert harnest(suite="orders", trajectory="strict").status == "failed"


def test_harnest_compares_arguments_whatever_the_file_says(harnest):
    write_evalset("order 1", order_id=2)
    write_criteria(tool_trajectory_avg_score={"threshold": 1, "matchType": "IN_ORDER", "ignoreArgs": True})
    assert harnest(suite="orders").status == "failed"


def test_a_trajectory_that_cannot_apply_is_refused(harnest):
    write_evalset("order 1")
    assert "business, strict" in harnest(suite="orders", trajectory="loose").cause
    assert "applies only to" in harnest([GOOD], trajectory="strict").cause


def test_a_sets_own_criteria_come_first(harnest):
    app = create_app(create_agent(ScriptedChatModel("one two three five"), []))
    write_evalset("count", finalResponse={"parts": [{"text": "one two three four"}]})
    write_criteria(response_match_score=0.5)
    assert harnest(app=app, suite="orders").status == "passed"
    write_criteria("orders.test_config.json", response_match_score=0.95)
    run = harnest(app=app, suite="orders")
    assert (run.status, run.report.avg_correctness) == ("failed", 0.75)


def test_hung_requests_give_their_places_back(harnest):
    hung = [case(f"dawdle {how} 3600", f"{how}{n}", timeout=0.3) for how in ("await", "thread") for n in range(8)]
    run = harnest([*hung, case("order 1")], concurrency=8, timeout=10)
    assert run.statuses == ["timeout"] * 16 + ["passed"]
    assert run.seen.running == 0
    assert {result.tokens_used for result in run.report.case_results[:16]} == {None}


def test_a_case_that_blocks_the_app_costs_the_next_one_nothing(harnest):
    run = harnest([GOOD, case("dawdle block 1.5", timeout=0.3), case("hi", timeout=0.8)])
    assert run.statuses == ["passed", "timeout", "passed"]


def test_the_runner_outwaits_a_request_that_will_not_be_cancelled(harnest, monkeypatch, capsys):
    monkeypatch.setattr("proctor.harnest._SETTLE_SECONDS", 0)
    monkeypatch.setattr("proctor.agents.http.borrowed._QUIET_WAIT_SECONDS", 0.01)
    run = harnest([GOOD, case("dawdle deaf 1.5", timeout=0.3)])
    assert (run.statuses, run.seen.running) == (["passed", "timeout"], 0)
    assert "waiting for a request" in capsys.readouterr().err


def test_a_provider_failure_inside_the_agent_is_tried_again_only_on_request(harnest):
    assert len(harnest([case("disconnect")]).seen.requests) == 1
    assert len(harnest(tools_safe_to_repeat=True, retries=1).seen.requests) == 2


def test_an_exit_inside_the_agent_fails_only_its_case(harnest):
    run = harnest([case("exit"), GOOD])
    assert (run.code, run.statuses) == (1, ["error", "passed"])
    assert "sys.exit(0)" in run.report.case_results[0].error


HOST = """
    import json, sys, threading
    from proctor import load_run
    from support import harnest_host, shop_agent
    from support.harnest_app import create_app

    threading.Thread(target=lambda: shop_agent.started.wait() and print("null", flush=True), daemon=True).start()
    runner = {"name": "p", "entrypoint": "proctor.harnest:run", "options": {"suite": "checks", "concurrency": 4}}
    for _ in range(int(sys.argv[1])):
        app = create_app(shop_agent.graph)
        _, folder, code = harnest_host.evaluate(lambda: app, ".", [runner])
        statuses = [result.status for result in load_run(folder / "p" / "run").case_results]
        print(json.dumps([code, app.state.running, statuses]), flush=True)
"""


def start_host(cases, times):
    write("datasets/checks.yaml", yaml.safe_dump(cases))
    command = [sys.executable, write("host.py", HOST), str(times)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), *sys.path])}
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_each_kind_of_trouble_fails_its_own_case_and_the_host_exits_25_times():
    slow = [case(f"dawdle {how} 3600", timeout=0.15) for how in ("await", "thread")]
    host = start_host([GOOD, case("raise"), case("refund 1"), case("blank"), *slow, case("order 1")], 25)
    try:
        out, err = host.communicate(timeout=120)
    finally:
        host.kill()
    statuses = ["passed", "error", "interrupted", "error", "timeout", "timeout", "passed"]
    assert [row for row in map(json.loads, out.splitlines()) if row] == [[1, 0, statuses]] * 25
    assert host.returncode == 0
    assert "the shelf fell" in err


@pytest.mark.skipif(os.name == "nt", reason="needs SIGINT")
def test_ctrl_c_ends_the_host_and_keeps_a_report():
    host = start_host([case("dawdle await 3600", timeout=3000), case("dawdle thread 3600", timeout=3000)], 1)
    try:
        assert host.stdout.readline() == "null\n"
        host.send_signal(signal.SIGINT)
        _, err = host.communicate(timeout=30)
    finally:
        host.kill()
    assert host.returncode != 0
    assert "Interrupted" in err
    [report] = Path().glob(".harnest/eval-results/*/p/report.json")
    errors = [result["error"] for result in json.loads(report.read_text())["case_results"]]
    assert ["stopped during this case" in error for error in errors] == [True, True]


@pytest.mark.parametrize(
    "result",
    [
        types.SimpleNamespace(status="passed", artifacts=()),
        harnest_host.EvalRunnerResult("error"),
        *(harnest_host.EvalRunnerResult("passed", names) for names in (["a"], (Path("a"),), ("b",), ("../c",))),
    ],
)
def test_the_stand_in_refuses_what_harnest_refuses(result):
    folder = write("reports/a", "").parent.resolve()
    write("c", "")
    harnest_host.check(harnest_host.EvalRunnerResult("passed", ("a",)), folder)
    with pytest.raises(harnest_host.BrokenContract):
        harnest_host.check(result, folder)


def test_the_example(monkeypatch):
    def reply(messages):
        if messages[-1].type == "tool":
            return messages[-1].text
        number = re.search(r"\d+", messages[-1].text)
        return tool_call("get_order", order_id=int(number[0])) if number else "What is your order number?"

    project = copytree(ROOT / "examples" / "harnest", Path("example"))
    harnest_host.install()
    monkeypatch.setitem(sys.modules, "harnest.agent", types.SimpleNamespace(tool=tool))
    tools = [import_object("example/tools/get_order.py:get_order", "tool")]
    agent = create_agent(ScriptedChatModel(reply), tools, system_prompt=(project / "instructions.md").read_text())
    runners = yaml.safe_load((project / "config.yaml").read_text())["spec"]["evaluation"]["runners"]
    _, folder, code = harnest_host.evaluate(lambda: create_app(agent), project, runners)
    assert (code, json.loads((folder / "proctor" / "report.json").read_text())["passed"]) == (0, 4)
