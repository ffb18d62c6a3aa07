"""The viewer in a real browser."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from proctor import EvalHarness, TestCase, compare_agents
from proctor.testing import ScriptedChatModel

from support import ROOT, write
from support.viewed_runs import RUNS, WORDS, cases_of, going, make_run, shouter

expect.set_options(timeout=15_000)


def case_button(page, name):
    return page.locator("#table").get_by_role("button", name=name, exact=True)


def test_from_the_list_to_a_case_to_its_history_and_back(page):
    make_run("first")
    make_run("second", ["two"])
    page.goto("/")
    expect(page.locator("#rows b")).to_have_text(["75%", "100%"])
    page.locator("#rows td").get_by_text("3/4").click()
    expect(page.locator(".headline")).to_contain_text("3 of 4 cases passed")
    case_button(page, "two").click()
    expect(page.locator("#case-body")).to_contain_text("TWO")
    page.get_by_role("link", name="History", exact=True).click()
    expect(page.locator("#rows .pill")).to_have_text(["FAIL", "PASS"])
    expect(page.locator("#rows .answer")).to_have_text(["?", "TWO"])

    page.locator("#rows .open").last.click()
    expect(page.locator("#case-title")).to_contain_text("PASS")
    page.go_back()
    page.go_back()
    expect(page.locator("#case-title")).to_contain_text("FAIL")


def test_runs_are_found_compared_and_ranked_from_the_keyboard(page):
    make_run("first")
    make_run("second", ["one"])
    make_run("third", WORDS)
    page.goto("/")
    for key in "jxjjxc":
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile(r"/compare\?base=first&run=third"))
    expect(page.locator("#outcome")).to_have_text(page.locator("#comparison h2 .pill").inner_text())
    expect(page.locator("#table .move.broke")).to_have_count(4)

    page.go_back()
    expect(page.locator("#compare")).to_have_text("Compare 2 runs")
    page.get_by_label("Choose second").check()
    page.get_by_text("Rank 3 runs").click()
    expect(page.locator("#grid th")).to_have_text(["Case", "first", "second", "third"])
    page.locator("#grid tbody tr", has_text="one").get_by_role("button", name="FAIL").first.click()
    expect(page.locator("#case-title")).to_contain_text("second")
    expect(page.locator("#grid th a").last).to_have_attribute("href", "/runs/third")

    page.goto("/")
    page.keyboard.press("/")
    page.keyboard.type("seco")
    expect(page.locator("#count")).to_have_text("1 of 3")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("/runs/second"))


def test_a_run_is_followed_to_its_end(page):
    with going(lambda agent: EvalHarness(agent).run_suite(cases_of(WORDS), out=RUNS / "live")) as allow:
        listing = page.context.new_page()
        listing.goto("/")
        page.goto("/runs/live")
        expect(page.locator("#outcome")).to_have_text("RUNNING")
        page.locator("#search").fill("t")
        allow(2)
        expect(page.locator(".failure-reasons")).to_have_text(re.compile("2 of 4 attempts are made[^`]*alone.\\s*$"))
        expect(case_button(page, "two")).to_be_visible()
        expect(page.locator("#note")).to_contain_text("More are to come")
        expect(page.locator("#search")).to_be_focused()
        expect(listing.locator("#rows")).to_contain_text("2 of 4 attempts made, 1 failed")
        case_button(page, "two").click()
        expect(page.locator("#case-title")).to_contain_text("two")
    expect(page.locator("#outcome")).to_have_text("FAILED")
    expect(page.locator("#note")).to_be_empty()
    expect(page.locator("dialog")).to_be_visible()
    assert page.evaluate("rows.size") == 4
    expect(listing.locator("#rows b")).to_have_text("75%")


def test_variants_are_followed_too(page):
    def start(agent):
        compare_agents({"slow": agent, "quick": shouter()}, cases_of(WORDS), out=RUNS / "group")

    with going(start):
        while page.goto("/runs/group").status != 200:  # Its folders are made one by one.
            pass
        expect(page.locator("#outcome")).to_have_text("RUNNING")
    expect(page.locator("#grid tbody button")).to_have_count(8)
    expect(page.locator("#outcome")).not_to_have_text("RUNNING")
    expect(page.locator("#filters button", has_text="All")).to_have_count(1)
    page.locator("#grid").get_by_role("button", name="FAIL").click()
    expect(page.locator("#case-title")).to_contain_text("slow")


def test_a_large_run_is_true_before_its_cases_are_read(page):
    words = [f"w{number}" for number in range(4000)]
    make_run("large", words[-3:], words=words)
    held = []
    page.route("**/api/rows*", lambda route: held.append(route))
    page.goto("/runs/large#case=w2000")
    expect(page.locator(".headline")).to_contain_text("3,997 of 4,000 cases passed")
    expect(page.locator("#note")).to_contain_text("Reading")
    expect(page.locator("#cost")).to_contain_text("still being read")
    held[0].continue_()
    expect(page.locator("#case-title")).to_contain_text("w2000")
    expect(page.locator("#note")).to_be_empty()
    expect(page.locator("#table td button").first).to_have_text("w3997")
    expect(page.locator("#filters button", has_text="All")).to_contain_text("4,000")
    expect(page.locator("#cost .bins")).to_have_attribute("data-top", "4000")


def test_a_slow_comparison_says_so_and_then_takes_that_page_s_place(page, client, monkeypatch):
    monkeypatch.setattr("proctor.viewer.reports._SLOW_BYTES", 0)
    make_run("first")
    make_run("second", ["one"])
    assert "Reading every result" in client.get("/compare?base=first&run=second").text
    page.goto("/")
    page.goto("/compare?base=first&run=second#filter=Broke")
    expect(page.locator("#table td button")).to_have_text(["one"])
    page.go_back()
    expect(page.locator("h1")).to_have_text("Runs")


def test_a_run_of_the_first_format_opens(page):
    shutil.copytree(ROOT / "tests/released/format-1/run", RUNS / "old")
    page.goto("/")
    page.locator("#rows .open").click()
    case_button(page, "eta").click()
    expect(page.locator("#case-body .span.tool")).to_contain_text("lookup(order_id=7)")


def test_a_prompt_is_compared_with_that_of_a_baseline_that_was_renamed(page):
    def agent(rule, reply):
        return lambda word: ScriptedChatModel([reply]).invoke([("system", rule), ("user", word)]).content

    make_run("base", words=["one"], agent=agent("Always shout.", "ONE"))
    make_run("new", words=["one"], agent=agent("Always whisper.", "one"), baseline=str(RUNS / "base"))
    (RUNS / "base").rename(RUNS / "renamed")
    for path in ("/runs/new", "/compare?base=renamed&run=new"):
        page.goto(f"{path}#case=one")
        page.locator("#case-body .span.model").first.evaluate("(step) => (step.open = true)")
        expect(page.locator("#case-body del").filter(has_text="shout")).to_be_visible()
        expect(page.locator("#links").get_by_text("Baseline")).to_have_attribute("href", "/runs/renamed")


def test_a_run_that_is_deleted_while_it_is_shown_says_so(page):
    make_run("brief")
    page.goto("/runs/brief")
    expect(case_button(page, "one")).to_be_visible()
    shutil.rmtree(RUNS / "brief")
    expect(page.locator("#trouble")).to_contain_text("There is no run brief")


@pytest.mark.parametrize("width", [375, 1280])
def test_users_text_stays_text_and_fits(page, width):
    text = "</script><img src=x onerror=alert(1)>\"' {{7*7}} #?&%41/../" + "long" * 20
    folder = "a <b> & #1?%41"
    make_run(folder, agent=lambda _: text, name=text, cases=[TestCase(text, text, "no")])
    write(RUNS / "<img src=x>" / "manifest.json", "{")
    page.set_viewport_size({"width": width, "height": 700})

    def check(heading):
        expect(page.locator("h1")).to_have_text(heading)
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == width

    page.goto("/")
    check("Runs")
    page.locator(".suite h2 a").click()
    check(text)
    page.locator(".squares .case").click()
    expect(page.locator("#rows .answer")).to_have_text(text)
    check(text)
    page.locator("#rows .open").click()
    expect(page.locator("#case-title")).to_contain_text(text)
    check(text)
    page.goto("/")
    page.locator("#rows tr", has_text="DAMAGED").locator(".open").click()
    check("This cannot be shown")


def test_a_link_opens_its_case_before_the_rows_have_come(page):
    make_run("run")
    page.route("**/api/rows?*", lambda route: None)  # Never answered.
    page.goto("/runs/run#case=three")
    expect(page.locator("#case-title")).to_contain_text("three")
    page.goto("/runs/run#case=four")
    expect(page.locator("#case-title")).to_contain_text("four")
    expect(page.locator("#note")).to_have_text("Reading the cases…")
