"""Variants side by side: the ranking, the race, and a group of runs from start to end."""

import json
import os
import random
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from proctor import AgentOutput, EvalHarness, ProctorError, TestCase, compare, compare_agents, load_ranking, load_run
from proctor.analysis.race import Race
from proctor.cli.options import read_agents
from proctor.config.suite import Suite
from proctor.runs.group import Group, GroupInterrupted
from proctor.runs.lifecycle import Run
from proctor.testing import ScriptedChatModel

from support import write
from support.provider import Provider, Reply
from support.runs import stored_text

CASES = [TestCase(f"c{n}", n, "right") for n in range(100)]
PRICING = {"input": 1, "output": 1}


def passing(share, tokens=None):
    def agent(n):
        answer = "right" if n % 10 < share * 10 else "wrong"
        return AgentOutput(answer, input_tokens=tokens, output_tokens=0) if tokens else answer

    return agent


def proctor(*arguments):
    return subprocess.run([sys.executable, "-m", "proctor", *arguments], capture_output=True, text=True, timeout=200)


def test_the_worse_are_ruled_out_and_the_cheapest_leader_is_named():
    agents = {"bad": passing(0.3, 1), "dear": passing(0.8, 20), "cheap": passing(0.8, 10)}
    ranking = compare_agents(agents, CASES, pricing=PRICING)
    assert (ranking.leaders, ranking.winner, ranking.cheapest) == (["dear", "cheap"], None, "cheap")
    assert ranking.worse["bad"].p_value == pytest.approx(3 * 2 / 2**50)
    assert (ranking.frontier, ranking.exit_code) == (["bad", "cheap"], 0)
    assert "dear and cheap cannot be told apart on 100 cases; cheap is the cheapest" in str(ranking)
    assert json.loads(ranking.render("json"))["variants"]["bad"]["summary"]["overall_pass_rate"] == 0.3
    assert "| bad | worse | 30% |" in ranking.render("markdown")


def test_an_unknown_cost_leaves_nobody_the_cheapest():
    ranking = compare_agents({"priced": passing(1, 5), "unseen": passing(1)}, CASES[:5], pricing=PRICING)
    assert (ranking.cheapest, ranking.frontier) == (None, ["priced"])
    assert "the cost of unseen is unknown" in str(ranking)


def test_pairs_are_corrected_for_their_number_and_repeats_add_no_cases():
    two = {"all": passing(1), "some": passing(0.4)}
    assert compare_agents(two, CASES[:10]).winner == "all"  # Six flips: p = 0.031.
    three = compare_agents(two | {"most": passing(0.9)}, CASES[:10], repeats=5)
    assert three.leaders == ["all", "most", "some"] and three.more_cases > 50


@pytest.mark.parametrize("settings", [{"concurrency": 7}, {"repeats": 3}, {"min_pass_rate": 0.5}])
def test_a_race_ranks_the_same_however_it_runs(settings):
    agents = {"crash": lambda n: 1 / 0, "half": passing(0.5), "best": passing(0.9)}
    plain = compare_agents(agents, CASES, race=True)
    other = compare_agents(agents, CASES, race=True, out="group", **settings)
    assert (plain.winner, list(plain.summaries), plain.exit_code) == ("best", ["best", "half"], 0)
    assert plain.worse == other.worse == load_ranking("group").worse
    assert {each.total_cases for each in other.summaries.values()} == {plain.worse["half"].cases}
    assert plain.attempts_saved == 300 - plain.attempts > 150
    assert other.reports["best"].partial == ("min_pass_rate" not in settings)
    with pytest.raises(ProctorError, match="is partial"):
        EvalHarness(passing(1)).run_suite(CASES, baseline="group/half")
    with pytest.raises(ProctorError, match="is a group of variants"):
        load_run("group")


def test_a_race_of_equals_seldom_drops_one():
    chance, order, dropped = random.Random(1), list(map(str, range(150))), 0
    for _ in range(100):
        race = Race("abc")
        race.advance(order, {name: {case: [chance.random() < 0.5] for case in order} for name in "abc"})
        dropped += bool(race.dropped)
    assert dropped <= 5


def test_one_cost_cap_stops_all_and_only_shared_cases_are_compared():
    ranking = compare_agents({"a": passing(1, 1000), "b": passing(1, 1000)}, CASES, pricing=PRICING, max_total_cost=9)
    assert (ranking.attempts, ranking.cases, ranking.partial, ranking.exit_code) == (9, 4, True, 1)
    assert [each.total_cost_usd for each in ranking.summaries.values()] == [4, 4]
    assert ranking.stopped == "The variants have spent $9 together, and max_total_cost is $9."


def test_an_interrupted_race_resumes_to_the_same_ranking():
    write(
        "racers.py",
        "import os\ndef good(n):\n    if n == int(os.environ.get('STOP_AT', -1)): raise KeyboardInterrupt\n"
        "    return 'right'\ndef half(n): return 'right' if n % 2 else 'wrong'\n",
    )
    agents = {"good": "racers.py:good", "half": "racers.py:half"}
    whole = compare_agents(agents, CASES, race=True)
    early = whole.reports["half"].case_results[3].case_id
    with pytest.MonkeyPatch.context() as patch, pytest.raises(GroupInterrupted):
        patch.setenv("STOP_AT", early[1:])
        compare_agents(agents, CASES, race=True, out="group", timeout=None)
    assert load_ranking("group").partial
    resumed = Group.resumed(Path("group"), Suite(processes=0), retry_errors=False, allow_changes=False).execute()
    assert (resumed.winner, resumed.worse) == ("good", whole.worse)


def test_each_variant_replays_its_own_replies():
    def models():
        return {"a": ScriptedChatModel(lambda chat: "right"), "b": ScriptedChatModel(lambda chat: "wrong")}

    cases = [TestCase(f"c{n}", f"q{n}", "right") for n in range(8)]
    with pytest.raises(ProctorError, match=r"--record \S*calls\.db\b"):
        compare_agents(models(), cases, replay="calls.db")
    recorded = compare_agents(models(), cases[:7], record="calls.db")
    replayed = compare_agents(models(), cases, replay="calls.db")
    assert recorded.worse == replayed.worse and replayed.winner == "a"
    assert (replayed.cases, replayed.partial, replayed.summaries["a"].replayed_calls) == (7, True, 7)
    stored = str(compare_agents(models(), cases, replay="calls.db", out="group"))
    assert "is not in the recording" in stored and "proctor resume" not in stored


def test_nothing_is_paid_for_if_one_cannot_load():
    calls = []
    with pytest.raises(ProctorError, match="Variant 'b': Cannot load"):
        compare_agents({"a": calls.append, "b": "missing.py:agent"}, CASES, out="group")
    assert not calls and not os.path.exists("group")


def test_the_gate_is_met_by_a_leader():
    agents = {"a": passing(0.8), "b": passing(0.2)}
    assert [compare_agents(agents, CASES, min_pass_rate=floor).exit_code for floor in (0.7, 0.9)] == [0, 1]
    assert compare_agents(agents, [*CASES, TestCase("vital", 9, "right", must_pass=True)], race=True).exit_code == 1
    assert compare_agents({"a": passing(0), "b": passing(0)}, CASES).exit_code == 1


def test_a_run_that_had_no_gate_is_not_said_to_meet_one():
    EvalHarness(passing(0.8), min_pass_rate=0.95).run_suite(CASES[:20], out="gated")
    assert EvalHarness(passing(0.8)).run_suite(CASES[:20], out="free").exit_code == 1
    first_line = load_ranking("gated", "free").render("markdown").splitlines()[0]
    assert "gated fails the gate" in first_line and "meet" not in first_line


def test_a_leader_that_fails_the_gate_is_not_the_cheapest():
    agents = {"dear": passing(1, 20), "cheap": passing(0.9, 1)}
    vital = TestCase("vital", 9, "right", must_pass=True)
    for cases, gate in [(CASES[:20], {"min_pass_rate": 0.95}), ([*CASES[:5], vital], {})]:
        ranking = compare_agents(agents, cases, pricing=PRICING, **gate)
        assert (ranking.leaders, ranking.cheapest, ranking.exit_code) == (["dear", "cheap"], "dear", 0)
        assert "cheap fails the gate" in ranking.render("markdown").splitlines()[0]
    assert (
        compare_agents(agents, [TestCase("no", 0, "-", must_pass=True), *CASES[:3]], pricing=PRICING).cheapest is None
    )


def test_a_made_up_price_is_neither_cheapest_nor_on_the_frontier():
    def named(n):
        return AgentOutput("right", input_tokens=1000, output_tokens=0, model="gpt-4o")

    ranking = compare_agents({"named": named, "guessed": passing(1, 1)}, CASES[:5])
    assert (ranking.cheapest, ranking.frontier) == (None, ["named"])
    assert "the cost of guessed is unknown" in str(ranking)


@pytest.mark.parametrize("race", [False, True])
def test_a_scorers_failure_shows_no_variant_to_be_worse(race):
    def judge(actual):
        return {"right": True, "wrong": False}[actual]

    agents = {"a": passing(1), "b": lambda n: "right" if n < 20 else "also right", "c": passing(0)}
    ranking = compare_agents(agents, CASES[:40], judge, race=race, out="group")
    assert (ranking.leaders, ranking.more_cases, ranking.exit_code) == (["a", "b"], None, 3)
    assert "INCONCLUSIVE" in str(ranking) and "proctor resume group --retry-errors" in str(ranking)
    assert load_ranking("group").exit_code == 3
    assert compare_agents(agents, CASES[:40], [judge, "exact"], race=race).winner == "a"
    few = {"a": passing(1), "b": lambda n: "wrong" if n else "also right"}
    assert compare_agents(few, CASES[:40], judge, race=race).winner == "a"


def test_a_budget_that_cannot_be_verified_shows_no_variant_to_be_worse():
    def metered(model):
        return lambda n: AgentOutput("right", input_tokens=10, output_tokens=1, model=model)

    cases = [TestCase(n, n, "right", max_cost_usd=1) for n in range(40)]
    ranking = compare_agents({"priced": metered("gpt-4o"), "unpriced": metered("my-model")}, cases)
    assert (ranking.winner, list(ranking.undecided), ranking.exit_code) == (None, ["unpriced"], 3)


@pytest.mark.parametrize(("status", "leaders"), [(402, ["a", "b"]), (429, ["a", "b"]), (500, ["a"])])
def test_a_refusal_is_not_held_against_a_variant_and_its_own_error_is(status, leaders):
    class Refused(Exception):
        status_code = status

    def spent(n):
        if n % 3:
            raise Refused
        return "right"

    assert compare_agents({"a": passing(1), "b": spent}, CASES[:40], race=True, retries=0).leaders == leaders


def test_a_providers_outage_is_not_held_against_a_variant():
    with Provider([Reply(status=503)]) as provider:
        model = ChatOpenAI(model="gpt-4o", base_url=provider.url, api_key="unused", max_retries=0)
        ranking = compare_agents({"a": passing(1), "b": lambda n: model.invoke("?")}, CASES[:8], retries=0)
    assert (ranking.winner, ranking.exit_code) == (None, 3)


def test_cases_that_an_interrupt_cut_off_are_not_held_against_their_variant():
    together, released = threading.Barrier(8, lambda: group._interrupt(), timeout=60), threading.Event()

    @tool
    def wait() -> str:
        """Has an effect, so it is not run again."""
        together.wait()
        released.wait(60)
        return "right"

    def slow(n):
        return wait.invoke({})

    suite = Suite.parse({"variants": {"a": passing(1), "b": slow}, "concurrency": 8}, "suite")
    group = Group.new(suite, CASES[:8], Path("group"))
    group.execute()
    released.set()
    ranking = load_ranking("group")
    assert (ranking.reports["b"].errors, ranking.winner, ranking.exit_code) == (8, None, 3)


def test_params_go_to_a_named_chat_model():
    with Provider(["right"]) as provider:
        client = {"base_url": provider.url, "api_key": "unused"}
        agents = {str(t): {"agent": "openai:gpt-4o", "params": {"temperature": t, **client}} for t in (0, 1)}
        compare_agents(agents, [TestCase("c", "?", "right")])
        assert [request["temperature"] for request in provider.requests] == [0, 1]
        with pytest.raises(ProctorError, match="params are for"):
            compare_agents({name: {"agent": provider.url, "params": {"a": 1}} for name in "ab"}, CASES)


def test_stored_runs_are_ranked_on_what_they_share():
    edited = [TestCase("c0", 0, "other"), *CASES[1:50]]
    for name, share, cases, scorer in [("a", 1, CASES, None), ("b", 0.5, edited, None), ("c", 1, CASES, "fuzzy")]:
        EvalHarness(passing(share), scorer).run_suite(cases, out=name)
    ranking = load_ranking("a", "b")
    assert (ranking.winner, ranking.cases, ranking.summaries["a"].total_cases) == ("a", 49, 49)
    for runs, problem in [("abc", "judged differently"), ("aab", "each named once")]:
        with pytest.raises(ProctorError, match=problem):
            load_ranking(*runs)


@pytest.mark.parametrize(
    ("agents", "problem"),
    [
        ({"a": str}, "at least two"),
        ({"a b": str, "A/b": str}, "share a folder"),
        ({"a": str, "b": {"agent": str, "param": {}}}, "params"),
        ({"a": str, "b": {"params": {}}}, "has no agent"),
        ({"a": str, "b": {"agent": str, "environ": {"X": 1}}}, "need a process each"),
        ({"a": "one/app.py:agent", "b": "two/app.py:agent"}, "need a process each"),
    ],
)
def test_mistakes_are_refused(agents, problem):
    with pytest.raises(ProctorError, match=problem):
        compare_agents(agents, CASES, processes=0)


def test_whatever_makes_one_run_refuses_variants():
    with pytest.raises(ProctorError, match="Variants make several runs"):
        Run(Suite.parse({"agent": str, "variants": {"a": {}, "b": {}}}, "suite"), CASES)


def test_flags_name_their_variants():
    assert read_agents(("http://host/?a=b",)) == {"agent": "http://host/?a=b"}
    assert list(read_agents(("x:a", "y:a", "x:b", "n=x:c"))["variants"]) == ["x:a", "y:a", "b", "n"]
    with pytest.raises(Exception, match="two variants are called a"):
        read_agents(("a=x.py:one", "a=x.py:two"))


def test_a_suite_keeps_environments_apart_and_is_resumed_and_rescored_as_a_group():
    write(
        "app.py",
        "import os\nSEEN = os.environ.get('A', '') + os.environ.get('B', '')\n"
        "def build(end=''): return lambda text: SEEN + end\n",
    )
    variants = {"a": {"environ": {"A": "a"}}, "b": {"environ": {"B": "b"}, "params": {"end": "!"}}}
    cases = [{"input": str(n), "expected": "a"} for n in range(8)]
    write("suite.json", json.dumps({"agent": "app.py:build", "variants": variants, "cases": cases}))
    stopped = proctor("run", "suite.json", "--max-total-cost", "1", "--out", "group")
    assert stopped.returncode == 1 and "PARTIAL" in stopped.stdout, stopped.stderr
    for name in "ab":  # The cap cannot be enforced on these agents, so take it away.
        manifest = json.loads(Path("group", name, "manifest.json").read_text())
        del manifest["run"]["settings"]["max_total_cost"]
        write(f"group/{name}/manifest.json", json.dumps(manifest))
    resumed = proctor("resume", "--json")
    assert (resumed.returncode, json.loads(resumed.stdout)["winner"]) == (0, "a"), resumed.stderr
    answers = [{each.actual_output for each in load_run(f"group/{name}").case_results} for name in "ab"]
    assert answers == [{"a"}, {"b!"}]
    rescored = proctor("rescore", "--scorer", "fuzzy", "--processes", "0", "--json")
    assert list(json.loads(rescored.stdout)["variants"]["b"]["summary"]["scores"]) == ["fuzzy"], rescored.stderr


def test_a_rise_at_many_times_the_cost_is_not_called_unchanged():
    cheap, dear = (EvalHarness(passing(*how), pricing=PRICING).run_suite(CASES[:6]) for how in [(0.4, 1), (1, 17)])
    text = str(compare(cheap, dear))
    assert text.startswith("Against the baseline: NO CLEAR CHANGE")
    assert "rose from 66.7% to 100%" in text and "17 times as much" in text
    assert str(compare(cheap, cheap)).startswith("Against the baseline: UNCHANGED")


def test_a_comparison_tells_of_a_rise_and_its_cost_whatever_its_verdict():
    cheap, dear = (EvalHarness(passing(*how), pricing=PRICING).run_suite(CASES) for how in [(0.4, 1), (1, 17)])
    assert "IMPROVED" in str(compare(cheap, dear)) and "17 times as much" in str(compare(cheap, dear))
    mixed = str(compare(cheap, EvalHarness(lambda n: "right" if n % 10 else "wrong").run_suite(CASES)))
    assert "INCONCLUSIVE" in mixed and "rose from 40% to 90%, which is more than chance explains" in mixed


def test_a_key_among_a_variants_params_is_not_stored():
    variants = {
        "plain": {"params": {"api_key": "made-up-4711"}},
        "nested": {"params": {"servers": [{"url": "postgres://ann:made-up-4712@db/shop"}]}},
    }
    suite = Suite.parse({"agent": lambda **params: str.upper, "variants": variants}, "test")
    Group.new(suite, [TestCase("a", "x", "X")], Path("group")).execute()
    assert "[secret:api_key]" in stored_text("group/plain")
    assert "made-up" not in stored_text("group/plain") + stored_text("group/nested")


def test_nothing_leads_when_nothing_passed():
    def unreadable(text):
        raise KeyError("answer")

    ranking = compare_agents({"wrong": passing(0), "unreadable": unreadable}, CASES[:3])
    assert (ranking.leaders, ranking.winner, ranking.exit_code) == ([], None, 1)
    for format in ("text", "markdown", "html"):
        assert "LEADER" not in ranking.render(format) and "told apart" not in ranking.render(format)
    assert "| leader" not in ranking.render("markdown")
