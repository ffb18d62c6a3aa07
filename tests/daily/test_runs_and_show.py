import json
import re
import shutil
from pathlib import Path

import pytest
from langchain.agents import create_agent

from proctor import EvalHarness, ProctorError, TestCase, compare_agents, load_cases, load_run
from proctor.runs import listing
from proctor.runs.importing import import_traces
from proctor.store.folder import RunFolder
from proctor.testing import ScriptedChatModel, tool_call

from support import ROOT

CASES = [TestCase("a", "a", "A"), TestCase("b", "b", "b")]
HOSTILE = "\x1b[2J\x1b]0;title\x07\r\u202e[red]x"


def run(name, cases=CASES, **settings):
    return EvalHarness(str.upper, **settings).run_suite(cases, out=f".proctor/runs/{name}")


def listed(cli):
    return {Path(each["path"]).name: each for each in json.loads(cli("runs", "--json").stdout)}


def test_each_kind_of_folder_is_one_row(cli):
    for name in ("whole", "torn", "cut", "busy", "garbled"):
        run(name)
    run("collected", collect=True)
    shutil.copytree(ROOT / "tests/released/format-1/run", ".proctor/runs/released")
    Path(".proctor/runs/torn/manifest.json").write_text("{")
    Path(".proctor/runs/garbled/results.jsonl").write_text("nonsense\n")
    for name in ("cut", "busy"):
        Path(f".proctor/runs/{name}/results.jsonl").write_text("")
    with RunFolder.open("busy").locked():
        rows, text = listed(cli), cli("runs").stdout
    assert rows.pop("released")["pass_rate"] == load_run("released").overall_pass_rate
    assert {name: (row["verdict"], row["pass_rate"]) for name, row in rows.items()} == {
        "whole": ("failed", 0.5),
        "collected": ("collected", None),
        "torn": ("damaged", None),
        "garbled": ("damaged", None),
        "cut": ("partial", None),
        "busy": ("running", None),
    }
    assert len(text.splitlines()) == 8
    assert rows["whole"]["cost_usd"] is None


def test_listing_reads_no_results(cli, monkeypatch):
    run("first")
    monkeypatch.delattr(listing, "load_run")
    assert listed(cli)["first"]["passed"] == 1


def test_there_is_no_trend_across_other_cases(cli):
    run("first")
    run("easier", CASES[:1])
    run("again")
    assert [row["trend"] for row in listed(cli).values()] == [0, None, None]


def test_a_run_is_named_by_the_end_of_its_id_or_folder():
    first, second = run("nightly-wx-12ab"), run("nightly-yz-12ab")
    assert load_run(first.run.id[-8:]).run.id == first.run.id
    assert load_run("z-12ab").run.id == second.run.id
    with pytest.raises(ProctorError, match=r"2 runs end in -12ab.*wx.*yz"):
        load_run("-12ab")
    with pytest.raises(ProctorError, match="not a run folder"):
        load_run("")


def test_the_runs_of_a_group_are_listed_and_named_one_by_one(cli):
    big = compare_agents({"mini": str.upper, "big": str.upper}, CASES, out=".proctor/runs/group").reports["big"]
    rows = listed(cli).values()
    assert {row["variant"]: (row["passed"], row["trend"]) for row in rows} == {"mini": (1, None), "big": (1, None)}
    assert load_run(big.run.id[-8:]).path == big.path


def test_show_has_the_steps_and_the_reasons_as_text(cli):
    def get_order(order_id: int) -> str:
        """Look up an order."""
        return f"arrives Friday {HOSTILE} {'x' * 2000} the end"

    model = ScriptedChatModel([tool_call("get_order", order_id=881), f"Friday {HOSTILE}"], usage=(100, 20))
    cases = [TestCase(f"order {HOSTILE}", f"Where is it? {HOSTILE}", "Monday")]
    EvalHarness(create_agent(model, [get_order])).run_suite(cases, out="run")
    text, full = cli("show", "run", "ORDER").stdout, cli("show", "run", "order", "--full").stdout
    for part in ("Where is it?", "get_order(order_id=881)", "arrives Friday", "tokens 120", "expected 'Monday'"):
        assert part in text
    assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", text + full)
    assert [("the end" in each, "Prompt" in each) for each in (text, full)] == [(False, False), (True, True)]


def test_show_gives_a_broken_scorers_reason_once(cli):
    EvalHarness(str.upper, lambda actual: 1 / 0).run_suite([TestCase("a", "a")], out="run")
    assert cli("show", "run", "a").stdout.count("ZeroDivisionError: division by zero") == 1


def test_show_names_the_choices(cli):
    run("r", [TestCase(name, "a", "A") for name in ("refund", "refund-late", "refund-twice")])
    assert cli("show", "r", "refund").stdout.startswith("refund\n")
    with pytest.raises(ProctorError, match=r"Several cases.*'refund-late', 'refund-twice'"):
        cli("show", "r", "fund-")
    with pytest.raises(ProctorError, match=r"No case.*'refund'"):
        cli("show", "r", "refnud")


def test_an_imported_run_is_listed_shown_and_made_into_cases(cli):
    call = {"id": "1", "type": "function", "function": {"name": "get_order", "arguments": '{"id": 881}'}}
    messages = [
        {"role": "user", "content": "Where is 881?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "shipped"},
        {"role": "assistant", "content": "On its way"},
    ]
    Path("log.jsonl").write_text(json.dumps({"id": "chat", "messages": messages}))
    import_traces("log.jsonl", out=".proctor/runs/imported")
    assert listed(cli)["imported"]["verdict"] == "collected"
    assert "Result  shipped" in cli("show", "imported", "chat").stdout
    assert load_run("imported").to_pandas()["latency_ms"].isna().all()
    cli("cases", "imported", "-o", "cases.csv", "--answers", "--tools")
    [case] = load_cases("cases.csv")
    assert (case.expected_output, case.tools[0].args) == ("On its way", {"id": 881})
    assert case.metadata["origin"] == "log.jsonl:1"


def test_show_and_cases_read_a_released_run(cli):
    folder = ROOT / "tests/released/format-1/run"
    report = load_run(folder)
    for case in report.cases:
        assert "Attempt 1" in cli("show", folder, case.case_id).stdout
    assert re.match(r"Added [1-9]", cli("cases", folder, "-o", "cases.yaml", "--answers", "--tools").stderr)
